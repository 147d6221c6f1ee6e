//! `varve pull`

use crate::Result;
use crate::pull::{self, When};

use super::{App, Exit, progress, report};

/// Fetch a source from its API
///
/// The source needs a [sources.SOURCE.pull] table in varve.toml. A pull that was cut short goes on where it stopped.
#[derive(clap::Args)]
#[command(after_help = "Credentials: KONTUR_API_KEY; SELDON_LOGIN and SELDON_PASSWORD. EGRZ needs none.")]
pub struct Args {
    /// Such as kontur, seldon or egrz
    source: String,
}

pub async fn run(args: Args, app: &App) -> Result<Exit> {
    let lake = app.lake().await?;
    let pulled = progress::spinning("Pulling", pull::pull(&lake, &args.source, When::Now)).await?;
    let status = report::outcomes(app, &pulled.batches)?;
    tell!("{}: {pulled}", args.source);
    Ok(if pulled.is_complete() { status } else { Exit::Failed })
}
