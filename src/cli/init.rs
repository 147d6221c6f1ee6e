//! `varve init`

use crate::{Lake, Result};

use super::{App, Exit, terminal};

/// Make a lake
#[derive(clap::Args)]
#[command(after_help = "Examples:
  varve init
  varve init --lake s3://bucket/leads --pack procurement")]
pub struct Args {
    /// Enable a built-in set of sources and views
    #[arg(long = "pack", value_name = "NAME")]
    #[arg(value_parser = clap::builder::PossibleValuesParser::new(crate::config::pack_names()))]
    packs: Vec<String>,
}

pub async fn run(args: Args, app: &App) -> Result<Exit> {
    let packs: Vec<_> = args.packs.iter().map(String::as_str).collect();
    let lake = Lake::init(app.location(), &packs).await?;
    let sources: Vec<_> = lake.config().sources.values().filter(|s| s.entities).map(|s| s.name.as_str()).collect();
    if app.json {
        terminal::json(&serde_json::json!({ "lake": lake.store().to_string(), "packs": packs, "sources": sources }))?;
        return Ok(Exit::Done);
    }
    say!("Made a lake at {}", lake.store());
    match sources.is_empty() {
        true => tell!("Next, declare a source from a sample: varve source add NAME FILE --key COLUMN"),
        false => tell!("Its sources are {}. Next: varve ingest SOURCE FILE", sources.join(", ")),
    }
    Ok(Exit::Done)
}
