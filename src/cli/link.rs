//! `varve link`

use crate::Result;
use crate::review::{self, Verdict};
use serde_json::json;

use super::{App, Exit, terminal};

/// Match two sources, or confirm or reject a link
#[derive(clap::Args)]
#[command(after_help = r#"Examples:
  varve link add permits tenders
  varve sql "select from_key, to_key, confidence from entity_links order by 3 desc"
  varve link confirm permits:P-101 tenders:T-1"#)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Declare two sources to match; the view entity_links then proposes their likely pairs
    Add {
        /// A source of entities
        #[arg(value_name = "SOURCE")]
        from: String,
        /// The source to match it with
        #[arg(value_name = "SOURCE")]
        to: String,
    },
    /// Record that two entities are one project
    Confirm(Pair),
    /// Record that two entities are not one project, so that the pair is not proposed again
    Reject(Pair),
}

#[derive(clap::Args)]
struct Pair {
    /// An entity, as SOURCE:ID or by its id
    #[arg(value_name = "KEY")]
    from: String,
    /// The other entity
    #[arg(value_name = "KEY")]
    to: String,
    /// Who decided [default: your login name]
    #[arg(long, value_name = "NAME")]
    by: Option<String>,
}

pub async fn run(args: Args, app: &App) -> Result<Exit> {
    match args.command {
        Command::Add { from, to } => add(&from, &to, app).await?,
        Command::Confirm(pair) => judge(pair, Verdict::Confirm, app).await?,
        Command::Reject(pair) => judge(pair, Verdict::Reject, app).await?,
    }
    Ok(Exit::Done)
}

async fn add(from: &str, to: &str, app: &App) -> Result<()> {
    let declared = review::add_pairing(&app.lake().await?, from, to).await?;
    if app.json {
        return terminal::json(&declared);
    }
    let state = if declared.is_new { "now" } else { "already" };
    say!("{from} and {to} are {state} matched, by the settings of [links.{}]", declared.entry);
    tell!("See the proposals: varve sql \"select from_key, to_key, confidence from entity_links order by 3 desc\"");
    Ok(())
}

async fn judge(Pair { from, to, by }: Pair, verdict: Verdict, app: &App) -> Result<()> {
    let login = || {
        ["USER", "USERNAME", "LOGNAME"].iter().find_map(|name| std::env::var(name).ok().filter(|who| !who.is_empty()))
    };
    let who = by.or_else(login).unwrap_or_else(|| "unknown".into());
    review::record_verdict(&app.lake().await?, &from, &to, verdict, &who).await?;
    match (app.json, verdict) {
        (true, _) => terminal::json(&json!({ "from": from, "to": to, "verdict": verdict, "decided_by": who }))?,
        (false, Verdict::Confirm) => say!("Confirmed by {who}: {from} and {to} are one project"),
        (false, Verdict::Reject) => say!("Rejected by {who}: {from} and {to} are not one project"),
    }
    Ok(())
}
