//! The cache: results kept as Parquet, which may be deleted at any moment and never change an answer.
//!
//! ```text
//! cache/<name>/<fingerprint>-<n>-<hash of the first n units>.json     an entry: a schema and a list of files
//! cache/<name>/<random>.parquet                                       files, which entries share
//! ```
//!
//! The fingerprint covers the logic. The units are the batches that went in, in order. A warm query asks for the
//! entry of all its units with one request. After a commit, the longest prefix that has an entry is extended.
//!
//! Nothing here is synced, so nothing is trusted: each block is checked as it is read. A bad file fails the query
//! with [`Error::StaleCache`], and the next attempt passes over every entry that lists it.

use std::collections::HashSet;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, OnceLock};

use datafusion::arrow::array::{Array, AsArray, RecordBatch, RecordBatchOptions};
use datafusion::arrow::datatypes::{Field, Schema, SchemaRef};
use datafusion::arrow::ipc::reader::StreamReader;
use datafusion::arrow::ipc::writer::StreamWriter;
use datafusion::common::DFSchema;
use datafusion::execution::SessionState;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder};
use datafusion::prelude::DataFrame;
use futures::TryStreamExt;
use serde::{Deserialize, Serialize};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::planner::{Table, scan};
use super::scan::{File, Files};
use super::sweep;
use crate::error::{Error, Result};
use crate::lake::sums::Summed;
use crate::lake::{Lake, log};
use crate::locked;
use crate::parquet::{Purpose, Writer};
use crate::store::{Durability, Store};

/// An entry with this many files has its smallest ones merged into the next.
const MAX_FILES: usize = 12;
const FILES_PER_MERGE: usize = 8;

/// The results of one piece of logic over a growing list of units.
#[derive(Clone)]
pub(super) struct Chain {
    name: String,
    fingerprint: u64,
    /// The hash of the first `n` units, for each `n` from 0.
    prefixes: Vec<u64>,
}

impl Chain {
    pub fn new(name: String, fingerprint: u64, units: impl IntoIterator<Item = u32>) -> Self {
        let mut prefixes = vec![0];
        prefixes.extend(units.into_iter().scan(0, |hash, unit| {
            *hash = xxh3_64_with_seed(&unit.to_le_bytes(), *hash);
            Some(*hash)
        }));
        Self { name, fingerprint, prefixes }
    }

    pub fn prefix(&self, units: usize) -> Self {
        Self { prefixes: self.prefixes[..=units].to_vec(), ..self.clone() }
    }

    fn units(&self) -> usize {
        self.prefixes.len() - 1
    }

    fn path(&self, units: usize) -> String {
        format!("cache/{}/{:016x}-{units}-{:016x}.json", self.name, self.fingerprint, self.prefixes[units])
    }
}

/// The fingerprint and the number of units in the path of an entry.
pub(super) fn parse_path(path: &str) -> Option<(&str, usize)> {
    let mut parts = path.rsplit('/').next()?.strip_suffix(".json")?.split('-');
    Some((parts.next()?, parts.next()?.parse().ok()?))
}

/// A cached result.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Entry {
    /// An empty Arrow stream, in hex.
    schema: String,
    pub files: Vec<CachedFile>,
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct CachedFile {
    pub path: String,
    pub size: u64,
    pub sums: Vec<u64>,
    weights: Vec<u64>,
    #[serde(skip)]
    is_scratch: bool,
}

/// The cache files that this process found damaged.
#[derive(Default)]
struct Distrusted(Mutex<HashSet<String>>);

/// The cache as one snapshot uses it.
pub(super) struct Cache {
    store: Store,
    reads: bool,
    writes: AtomicBool,
    /// Takes what cannot or must not be written to the lake.
    scratch: OnceLock<Result<(tempfile::TempDir, Store)>>,
    distrusted: Arc<Distrusted>,
    _reading: Option<std::fs::File>,
}

impl Cache {
    pub fn open(lake: &Lake, is_off: bool) -> Self {
        let (store, distrusted) = (lake.store().clone(), lake.kept());
        let _reading = (!is_off).then(|| sweep::keep_away(&store)).flatten();
        Self { store, reads: !is_off, writes: AtomicBool::new(!is_off), scratch: OnceLock::new(), distrusted, _reading }
    }

    /// The schema that a plan's result has once it is cached.
    pub fn stored_schema(schema: &DFSchema) -> SchemaRef {
        let fields = schema.fields().iter().map(|field| Field::new(field.name(), field.data_type().clone(), true));
        Arc::new(Schema::new(fields.collect::<Vec<_>>()))
    }

    /// Notes that a file is damaged.
    pub fn distrust(&self, path: &str) -> Error {
        locked(&self.distrusted.0).insert(path.to_owned());
        Error::StaleCache(format!(
            "the cache file {path} is missing or damaged; run the query again, or `varve rebuild`"
        ))
    }

    /// The entry for all of a chain's units.
    pub async fn exact(&self, chain: &Chain) -> Result<Option<Entry>> {
        let bytes = if self.reads { self.store.get(&chain.path(chain.units())).await? } else { None };
        let is_sound = |file: &CachedFile| {
            let is_there =
                |root: &std::path::Path| root.join(&file.path).metadata().is_ok_and(|m| m.len() == file.size);
            !locked(&self.distrusted.0).contains(&file.path) && self.store.local_root().is_none_or(is_there)
        };
        Ok(bytes.and_then(|bytes| log::unseal::<Entry>(&bytes).ok()).filter(|entry| entry.files.iter().all(is_sound)))
    }

    /// The entry for the most of a chain's first units that `may_end` allows, and their number.
    pub async fn longest(&self, chain: &Chain, may_end: impl Fn(usize) -> bool) -> Result<(usize, Option<Entry>)> {
        let listed = if self.reads { self.store.list(&format!("cache/{}", chain.name)).await? } else { Vec::new() };
        let fits =
            |path: &str| parse_path(path).map(|(_, n)| n).filter(|&n| n <= chain.units() && chain.path(n) == path);
        let mut lengths: Vec<_> = listed.iter().filter_map(|entry| fits(&entry.path)).filter(|&n| may_end(n)).collect();
        lengths.sort_unstable();
        for units in lengths.into_iter().rev() {
            if let Some(entry) = self.exact(&chain.prefix(units)).await? {
                return Ok((units, Some(entry)));
            }
        }
        Ok((0, None))
    }

    /// Keeps the rows of `earlier` and of `plan` as the entry for all of a chain's units.
    pub async fn extend(
        self: &Arc<Self>,
        session: &SessionState,
        chain: &Chain,
        earlier: Option<Entry>,
        mut plan: LogicalPlan,
    ) -> Result<Entry> {
        let schema = Self::stored_schema(plan.schema());
        let mut stream = StreamWriter::try_new(Vec::new(), &schema)?;
        stream.finish()?;
        let mut entry = Entry { schema: hex::encode(stream.get_ref()), files: earlier.map_or(Vec::new(), |e| e.files) };
        if entry.files.len() >= MAX_FILES {
            entry.files.sort_by_key(|file| file.size);
            let small = Entry { schema: entry.schema.clone(), files: entry.files.drain(..FILES_PER_MERGE).collect() };
            plan = LogicalPlanBuilder::from(plan).union(scan("small", self.table(&small)?)?.build()?)?.build()?;
        }
        let path = format!("cache/{}/{:016x}.parquet", chain.name, rand::random::<u64>());
        let rows = DataFrame::new(session.clone(), plan);
        let mut written = None;
        if self.writes.load(Ordering::Relaxed) {
            match write(&self.store, &path, &schema, rows.clone()).await {
                // A read-only or full lake still answers.
                Err(Error::Io(_)) => self.writes.store(false, Ordering::Relaxed),
                file => written = Some(file?),
            }
        }
        entry.files.extend(match written {
            Some(file) => file,
            None => {
                write(self.scratch()?, &path, &schema, rows).await?.map(|file| CachedFile { is_scratch: true, ..file })
            }
        });
        if self.writes.load(Ordering::Relaxed) {
            self.store.put(&chain.path(chain.units()), log::seal(&entry)?, Durability::Lazy).await.ok();
        }
        Ok(entry)
    }

    fn scratch(&self) -> Result<&Store> {
        let make = || {
            let folder = tempfile::Builder::new().prefix("varve-").tempdir()?;
            let store = Store::open(folder.path())?;
            Ok((folder, store))
        };
        self.scratch.get_or_init(make).as_ref().map(|(_, store)| store).map_err(Clone::clone)
    }

    /// An entry's rows.
    pub fn table(self: &Arc<Self>, entry: &Entry) -> Result<Table> {
        let stream = hex::decode(&entry.schema).map_err(|error| Error::Io(error.to_string()))?;
        let schema = StreamReader::try_new(stream.as_slice(), None)?.schema();
        let weight = |at: usize| entry.files.iter().filter_map(|file| file.weights.get(at)).sum();
        let weights = (0..schema.fields().len()).map(weight).collect();
        let mut files = Vec::new();
        for CachedFile { path, size, sums, is_scratch, .. } in entry.files.iter().cloned() {
            let store = if is_scratch { self.scratch()? } else { &self.store }.clone();
            let (cache, metadata) = (Some(Arc::clone(self)), Default::default());
            files.push(Arc::new(File { store, path, size, sums, cache, metadata }));
        }
        Ok(Arc::new(Files { schema, files, weights, constants: Vec::new() }))
    }
}

/// Writes rows to a file, unless there are none.
async fn write(store: &Store, path: &str, schema: &SchemaRef, rows: DataFrame) -> Result<Option<CachedFile>> {
    let (sender, mut receiver) = tokio::sync::mpsc::channel::<Option<RecordBatch>>(2);
    let (store, path, schema) = (store.clone(), path.to_owned(), Arc::clone(schema));
    // Planning may bring other cached results up to date, so it comes before a thread is taken.
    let mut stream = rows.execute_stream().await?;
    let writing = tokio::task::spawn_blocking(move || {
        let out = Summed::new(store.stage(Durability::Lazy)?);
        let purpose = Purpose::Cache { compressed: store.local_root().is_none() };
        let mut writer = Writer::new(out, Arc::clone(&schema), purpose)?;
        let (mut weights, mut is_empty) = (vec![0; schema.fields().len()], true);
        // The end is sent, so that a query that failed or was dropped leaves no file.
        while let Some(batch) = receiver.blocking_recv().ok_or_else(|| Error::Query("the query stopped".into()))? {
            weights.iter_mut().zip(batch.columns()).for_each(|(sum, column)| *sum += weight(column));
            is_empty &= batch.num_rows() == 0;
            let options = RecordBatchOptions::new().with_match_field_names(false);
            writer.write(RecordBatch::try_new_with_options(
                Arc::clone(&schema),
                batch.columns().to_vec(),
                &options,
            )?)?;
        }
        let (staged, size, sums) = writer.finish()?.finish();
        if is_empty {
            return Ok(None);
        }
        staged.finish(&path)?;
        Ok(Some(CachedFile { path, size, sums, weights, is_scratch: false }))
    });
    loop {
        let batch = stream.try_next().await?;
        let is_end = batch.is_none();
        if sender.send(batch).await.is_err() || is_end {
            return writing.await?;
        }
    }
}

fn weight(column: &dyn Array) -> u64 {
    let text = column.as_string_view_opt().map_or(0, |texts| texts.total_buffer_bytes_used());
    (column.len() * column.data_type().primitive_width().unwrap_or(16) + text) as u64
}
