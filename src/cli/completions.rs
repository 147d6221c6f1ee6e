//! `varve completions`

use std::io::Write;

use crate::Result;
use clap::CommandFactory;

use super::{Cli, Exit};

/// Print a script that completes commands and flags in your shell
#[derive(clap::Args)]
#[command(after_help = "Examples:
  varve completions bash > ~/.local/share/bash-completion/completions/varve
  varve completions fish > ~/.config/fish/completions/varve.fish")]
pub struct Args {
    /// The shell that will read the script
    shell: clap_complete::Shell,
}

pub fn run(args: Args) -> Result<Exit> {
    let mut script = Vec::new();
    clap_complete::generate(args.shell, &mut Cli::command(), "varve", &mut script);
    let mut out = super::terminal::stdout();
    out.write_all(&script)?;
    out.flush()?;
    Ok(Exit::Done)
}
