//! `varve batch`

use std::io::Write;
use std::sync::Arc;

use crate::output::{Format, Printer, count};
use crate::{Batch, Error, Lake, Result};
use datafusion::arrow::array::{ArrayRef, RecordBatch, StringArray, UInt64Array};

use super::report::{self, batch_json, short};
use super::terminal::{self, time};
use super::{App, Status, progress};

/// List batches, apply a held one, undo or erase one, or get its original back
#[derive(clap::Args)]
#[command(after_help = "An ID may be cut short, as long as only one batch starts with it.

Examples:
  varve batch list --held
  varve batch accept 3fa9
  varve batch cat 3fa9 > original.csv")]
pub struct Args {
    #[command(subcommand)]
    verb: Verb,
}

#[derive(clap::Subcommand)]
enum Verb {
    /// List batches in the order of history
    List {
        /// Only this source's [default: those of every source of entities]
        source: Option<String>,
        /// Only the held ones, with their reasons
        #[arg(long)]
        held: bool,
    },
    /// Apply a held or retracted batch
    Accept { id: String },
    /// Undo a batch by a later commit; its original stays
    Retract { id: String },
    /// Erase a retracted batch's original and rows for good, apart from rows that other batches have too
    Purge { id: String },
    /// Read a batch's original again, with today's reader and settings
    Reread { id: String },
    /// Write a batch's original bytes to stdout
    Cat {
        id: String,
        /// Which file, if the batch has several
        file: Option<String>,
    },
}

pub async fn run(args: Args, app: &App) -> Result<Status> {
    let lake = app.lake().await?;
    match args.verb {
        Verb::List { source, held } => list(app, &lake, source.as_deref(), held).await?,
        Verb::Accept { id } => changed(app, &*lake.accept(&id).await?)?,
        Verb::Retract { id } => changed(app, &*lake.retract(&id).await?)?,
        Verb::Purge { id } => purge(app, &lake, &id).await?,
        Verb::Reread { id } => return report::outcomes(app, &[lake.reread(&id).await?]),
        Verb::Cat { id, file } => cat(&lake, lake.state().await?.batch(&id)?, file.as_deref())?,
    }
    Ok(Status::Done)
}

fn changed(app: &App, batch: &Batch) -> Result<()> {
    if app.json {
        return terminal::json(&batch_json(batch));
    }
    say!("{}: batch {} of {} is {}", batch.file_name, short(&batch.id), batch.source, batch.status);
    Ok(())
}

async fn purge(app: &App, lake: &Lake, id: &str) -> Result<()> {
    let purged = progress::spinning("Erasing", crate::upkeep::purge(lake, id)).await?;
    if app.json {
        return terminal::json(&purged);
    }
    let Batch { file_name, id, source, .. } = purged.batch.as_ref();
    say!("{file_name}: batch {} of {source} is purged", short(id));
    if purged.payloads_kept > 0 {
        say!("Kept {} that other batches have too", count(purged.payloads_kept, "row"));
    }
    tell!("Exports, backups and the inbox are not touched; the log keeps the batch's name, time and hash");
    Ok(())
}

async fn list(app: &App, lake: &Lake, source: Option<&str>, held: bool) -> Result<()> {
    let (state, source) = (lake.state().await?, source.map(|name| lake.config().source(name)).transpose()?);
    let is_own = |batch: &Batch| lake.config().sources.get(&batch.source).is_none_or(|source| source.entities);
    let mut batches: Vec<&Batch> = state.batches().map(Arc::as_ref).collect();
    batches.retain(|batch| source.map_or(held || is_own(batch), |source| source.name == batch.source));
    batches.retain(|batch| !held || batch.status == crate::Status::Held);
    batches.sort_by_key(|batch| batch.observed_at);
    if app.json {
        return terminal::json(&batches.into_iter().map(batch_json).collect::<Vec<_>>());
    }
    let text = |cell: fn(&Batch) -> String| {
        Arc::new(StringArray::from_iter_values(batches.iter().map(|b| cell(b)))) as ArrayRef
    };
    let mut columns = vec![
        ("id", text(|batch| short(&batch.id).into())),
        ("source", text(|batch| batch.source.clone())),
        ("observed_at", text(|batch| time(batch.observed_at))),
        ("state", text(|batch| if batch.purged { "purged" } else { batch.status.as_str() }.into())),
        ("kind", text(|batch| if batch.full_refresh { "full" } else { "partial" }.into())),
        ("rows", Arc::new(UInt64Array::from_iter_values(batches.iter().map(|batch| batch.rows.read)))),
        ("file_name", text(|batch| batch.file_name.clone())),
    ];
    columns.extend(held.then(|| ("why", text(|batch| batch.hold_reasons.join("; ")))));
    let (rows, format) = (RecordBatch::try_from_iter(columns)?, if held { Format::Lines } else { Format::Table });
    if held && batches.is_empty() {
        tell!("No batch is held");
    }
    let mut printer = Printer::new(terminal::stdout(), format, rows.schema())?;
    printer.write(&rows)?;
    printer.finish().map(drop)
}

fn cat(lake: &Lake, batch: &Batch, file: Option<&str>) -> Result<()> {
    if batch.purged {
        return Err(Error::Input(format!("the batch {} is purged, and its original with it", batch.id)));
    }
    let all = || batch.originals.iter().chain(&batch.attachments);
    let kept = match (file, batch.originals.as_slice()) {
        (None, [only]) => Some(only),
        (file, _) => all().find(|kept| Some(kept.name.as_str()) == file),
    };
    let names = || all().map(|kept| kept.name.as_str()).collect::<Vec<_>>().join(", ");
    let kept = kept.ok_or_else(|| Error::Usage(format!("name one of the batch's files after its id: {}", names())))?;
    let mut out = terminal::stdout();
    tokio::task::block_in_place(|| Ok(std::io::copy(&mut lake.original(&kept.sha256)?, &mut out).and(out.flush())?))
}
