//! What a source's mapping has to say about whole batches.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};
use std::sync::Arc;

use datafusion::arrow::array::{Array, AsArray};
use datafusion::arrow::datatypes::Int64Type;
use futures::TryStreamExt;

use crate::error::Result;
use crate::lake::{Batch, Status, raw};
use crate::query::Snapshot;

/// The records of one batch that its mapping does not simply accept, by their pointers.
#[derive(Default)]
pub(super) struct Tally {
    pub rejected: HashSet<i64>,
    pub keyless: HashSet<i64>,
    pub skipped: HashSet<i64>,
    /// Why one of them is rejected.
    pub rejection: Option<String>,
    /// By column, with one of the values.
    pub unreadable: BTreeMap<String, (HashSet<i64>, String)>,
    /// The mapping's own reasons to hold the batch.
    pub holds: BTreeSet<String>,
}

/// By slot.
pub(super) async fn tallies(
    snapshot: &Snapshot,
    source: &str,
    batches: Vec<Arc<Batch>>,
) -> Result<HashMap<u32, Tally>> {
    let mut tallies: HashMap<_, _> = batches.iter().map(|batch| (batch.slot, Tally::default())).collect();
    let mut flagged = snapshot.step(source, "flagged", batches).await?.execute_stream().await?;
    while let Some(rows) = flagged.try_next().await? {
        let (is_keyless, rejects) = (rows.column(1).as_boolean(), rows.column(2).as_string_view());
        let (is_skipped, holds) = (rows.column(3).as_boolean(), rows.column(4).as_string_view());
        let unreadable = rows.column(5).as_list::<i32>();
        for (row, &record) in rows.column(0).as_primitive::<Int64Type>().values().iter().enumerate() {
            let tally = tallies.entry(raw::slot_of(record)).or_default();
            tally.holds.extend(holds.is_valid(row).then(|| holds.value(row).to_owned()));
            if is_skipped.value(row) {
                tally.skipped.insert(record);
                continue;
            }
            if rejects.is_valid(row) {
                tally.rejected.insert(record);
                tally.keyless.extend(is_keyless.value(row).then_some(record));
                tally.rejection.get_or_insert_with(|| rejects.value(row).to_owned());
            }
            let entries = unreadable.is_valid(row).then(|| unreadable.value(row));
            for entry in entries.iter().flat_map(|entries| entries.as_string_view().iter().flatten()) {
                let (column, value) = entry.split_once('\t').unwrap_or_default();
                let example = || (HashSet::new(), value.chars().take(60).collect());
                tally.unreadable.entry(column.to_owned()).or_insert_with(example).0.insert(record);
            }
        }
    }
    Ok(tallies)
}

/// For each of these full dumps, by slot: the entities that its scope had before it, and those that it retires.
/// `standing` is every batch that applies, in the order of history.
pub(super) async fn retirements(
    snapshot: &Snapshot,
    source: &str,
    dumps: &[Arc<Batch>],
    standing: &[Arc<Batch>],
) -> Result<HashMap<u32, (u64, u64)>> {
    let times: HashSet<_> = dumps.iter().map(|dump| dump.observed_at).collect();
    let at_one_time = standing.chunk_by(|one, other| one.observed_at == other.observed_at);
    let tied: Vec<_> =
        at_one_time.filter(|same| same.len() > 1 && times.contains(&same[0].observed_at)).flatten().cloned().collect();
    let mut counts = HashMap::new();
    for (step, batches) in [("retirements", dumps), ("tied_retirements", &tied)] {
        if batches.is_empty() {
            continue;
        }
        // A dump that is held has no place in the calendar, and would seem to retire nothing.
        let accepted = |batch: &Arc<Batch>| Arc::new(Batch { status: Status::Accepted, ..Batch::clone(batch) });
        for rows in snapshot.step(source, step, batches.iter().map(accepted).collect()).await?.collect().await? {
            let value = |column: usize, row| rows.column(column).as_primitive::<Int64Type>().value(row) as u64;
            counts.extend((0..rows.num_rows()).map(|row| (value(0, row) as u32, (value(1, row), value(2, row)))));
        }
    }
    Ok(counts)
}
