//! `varve rebuild`

use crate::Result;

use super::{App, Exit, cluster, progress, terminal};

/// Drop everything derived, and derive it again from raw
///
/// No change of SQL or settings needs this: every query already sees them.
#[derive(clap::Args)]
pub struct Args {
    #[command(flatten)]
    place: cluster::Place,
}

pub async fn run(args: Args, app: &App) -> Result<Exit> {
    let lake = args.place.lake(app).await?;
    progress::spinning("Rebuilding", lake.rebuild()).await?;
    let commit = lake.state().await?.commit;
    match app.json {
        true => terminal::json(&serde_json::json!({ "commit": commit }))?,
        false => say!("Rebuilt history from raw, at commit {commit}"),
    }
    Ok(Exit::Done)
}
