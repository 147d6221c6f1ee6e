//! `varve docs`

use std::path::PathBuf;

use crate::Result;
use crate::documents::{self, Added, PageState};
use crate::output::count;
use serde_json::json;

use super::{App, Exit, progress, terminal};

/// Attach documents to an entity
#[derive(clap::Args)]
#[command(after_help = "Examples:
  varve docs add kontur:0373200597926000045 contract.pdf terms.docx")]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    /// Store files with an entity, and extract their text: PDF, DOCX, XLSX, or a ZIP of them
    Add {
        /// The entity's canonical key, SOURCE:ID
        key: String,
        /// A later file of the same name replaces an earlier one
        #[arg(required = true, value_name = "FILE")]
        files: Vec<PathBuf>,
        /// From when they belong to it; by default, from now
        #[arg(long, value_name = "TIME")]
        observed_at: Option<String>,
    },
}

pub async fn run(args: Args, app: &App) -> Result<Exit> {
    let Command::Add { key, files, observed_at } = args.command;
    let lake = app.lake().await?;
    let added = progress::spinning("Reading", documents::add(&lake, &key, &files, observed_at.as_deref())).await?;
    if app.json {
        let summary = |added: &Added| {
            let states: Vec<_> = added.pages.iter().flatten().map(|page| page.state).collect();
            json!({"file_name": added.file_name, "repeated": added.pages.is_none(), "pages": states})
        };
        terminal::json(&added.iter().map(summary).collect::<Vec<_>>())?;
    } else {
        added.iter().for_each(print);
    }
    Ok(Exit::Done)
}

fn print(Added { file_name, pages }: &Added) {
    let Some(pages) = pages else { return say!("{file_name}: already attached") };
    let pages_in = |state| pages.iter().filter(move |page| page.state == state);
    let scanned = match pages_in(PageState::Scanned).count() {
        0 => String::new(),
        scanned => format!(" and {scanned} scanned"),
    };
    say!("{file_name}: attached, with {} of text{scanned}", count(pages_in(PageState::Parsed).count() as u64, "page"));
    for page in pages_in(PageState::Unreadable) {
        let part = if page.part.is_empty() { file_name } else { &page.part };
        say!("  {part} is unreadable: {}", page.reason.as_deref().unwrap_or_default());
    }
}
