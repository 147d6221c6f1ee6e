//! The commit log, which alone says what a lake holds.
//!
//! ```text
//! files/, raw/    written and synced first, under names that nothing refers to yet
//! log/<n>.json    then created with put-if-absent: this is the commit
//! ```
//!
//! A writer reads the state at commit `n`, decides on its actions, and tries to create `n + 1`. If another writer
//! was first, it reads on and decides again. So commits are serial without a lock, a reader sees a batch whole or
//! not at all, and a crash leaves at most files that no commit names.
//!
//! `log/checkpoint.json` is the state at some recent commit. It only saves reading: if it is missing or damaged,
//! the log is read from its start. `log/latest.json` is the number of a recent commit. Only `verify` and `gc` read
//! it: without it, a log that has lost its end looks whole.

use bytes::Bytes;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;
use xxhash_rust::xxh3::xxh3_64;

use super::state::{Action, State};
use crate::error::{Error, Result};
use crate::store::{Durability, Store};

/// The version of the lake's format that this release writes, and the newest that it reads.
pub const FORMAT: u32 = 1;
/// Where the checkpoint lies in a lake.
pub const CHECKPOINT: &str = "log/checkpoint.json";
/// Where the number of a recent commit lies in a lake.
pub const LATEST: &str = "log/latest.json";

const COMMITS_PER_CHECKPOINT: u64 = 32;
const ACTIONS_PER_CHECKPOINT: usize = 256;

/// One entry of the log.
#[derive(Debug, Serialize, Deserialize)]
pub struct Commit {
    /// Tells a writer its own commit from another's, when the store's reply was lost.
    id: u64,
    pub actions: Vec<Action>,
}

#[derive(Serialize, Deserialize)]
struct Sealed<'a> {
    format: u32,
    sum: u64,
    #[serde(borrow)]
    body: &'a RawValue,
}

#[derive(Deserialize)]
struct Versioned {
    format: u32,
}

/// Where a commit lies in a lake.
pub fn path(commit: u64) -> String {
    format!("log/{commit:010}.json")
}

/// The commit that lies at a path.
pub fn number(path: &str) -> Option<u64> {
    path.strip_prefix("log/")?.strip_suffix(".json")?.parse().ok().filter(|&commit| self::path(commit) == path)
}

/// JSON with the format's version and a checksum around it.
pub fn seal(value: &impl Serialize) -> Result<Bytes> {
    let failed = |error: serde_json::Error| Error::Io(error.to_string());
    let body = serde_json::value::to_raw_value(value).map_err(failed)?;
    let sealed = Sealed { format: FORMAT, sum: xxh3_64(body.get().as_bytes()), body: &body };
    Ok(serde_json::to_vec(&sealed).map_err(failed)?.into())
}

/// The value that [`seal`] wrote.
pub fn unseal<T: DeserializeOwned>(bytes: &[u8]) -> Result<T> {
    let damaged = || Error::Damaged("the file is damaged; restore it from a backup".into());
    match serde_json::from_slice::<Sealed>(bytes) {
        Ok(Sealed { format: FORMAT, sum, body }) if xxh3_64(body.get().as_bytes()) == sum => {
            serde_json::from_str(body.get()).map_err(|_| damaged())
        }
        _ => Err(match serde_json::from_slice(bytes) {
            Ok(Versioned { format }) if format > FORMAT => Error::Damaged(format!(
                "the lake has format {format}, and this release reads up to format {FORMAT}; upgrade varve"
            )),
            _ => damaged(),
        }),
    }
}

/// One commit, if it exists.
pub async fn read(store: &Store, commit: u64) -> Result<Option<Commit>> {
    let path = path(commit);
    store.get(&path).await?.map(|bytes| unseal(&bytes).map_err(|error| error.at(&path))).transpose()
}

/// The state at the checkpoint, or before the first commit.
pub(super) async fn checkpoint(store: &Store) -> Result<State> {
    Ok(store.get(CHECKPOINT).await?.and_then(|bytes| unseal(&bytes).ok()).unwrap_or_default())
}

/// The commits that follow `commit`.
pub(super) async fn after(store: &Store, commit: u64) -> Result<Vec<Commit>> {
    let mut commits = Vec::new();
    loop {
        let next = commit + commits.len() as u64 + 1;
        match read(store, next).await? {
            Some(commit) => commits.push(commit),
            // A gap must not pass for the end: a writer would fill it and fork the history.
            None if read(store, next + 1).await?.is_none() => return Ok(commits),
            None => commits.push(read(store, next).await?.ok_or_else(|| {
                Error::Damaged(format!(
                    "{} is missing, though later commits exist; restore it from a backup",
                    path(next)
                ))
            })?),
        }
    }
}

/// Tries to make `actions` the commit after `state`. Gives the new state, or none if another writer was first.
pub(super) async fn append(store: &Store, state: &State, actions: Vec<Action>) -> Result<Option<State>> {
    let (number, commit) = (state.commit + 1, Commit { id: rand::random(), actions });
    let created = store.create(&path(number), seal(&commit)?).await?;
    if !created && read(store, number).await?.is_none_or(|found| found.id != commit.id) {
        return Ok(None);
    }
    let is_due = number % COMMITS_PER_CHECKPOINT == 0 || commit.actions.len() >= ACTIONS_PER_CHECKPOINT;
    let mut state = State::clone(state);
    state.commit = number;
    commit.actions.into_iter().for_each(|action| state.apply(action));
    // The commit stands with or without these two.
    store.put(LATEST, seal(&number)?, Durability::Lazy).await.ok();
    if is_due {
        store.put(CHECKPOINT, seal(&state)?, Durability::Synced).await.ok();
    }
    Ok(Some(state))
}
