//! Fingerprints: a cached result is kept under a hash of all that it depends on.

use std::collections::HashSet;
use std::hash::{Hash, Hasher};

use xxhash_rust::xxh3::Xxh3Default;

use super::catalog::SqlFile;
use super::planner::{Named, Planner};
use crate::config::Source;
use crate::error::Result;
use crate::functions;
use crate::link::{self, Pairing};

/// Whether SQL may give another result at another time, so that its result serves only one snapshot.
pub(crate) fn is_volatile(sql: &str) -> bool {
    let sql: String = sql.to_ascii_lowercase().split_ascii_whitespace().collect();
    ["now()", "today()", "current_date", "current_time", "random()", "uuid()"].iter().any(|call| sql.contains(call))
}

/// Hashes each thing that a result depends on once.
struct Walk<'a> {
    planner: &'a Planner,
    hasher: Xxh3Default,
    seen: HashSet<String>,
}

impl<'a> Walk<'a> {
    fn new(planner: &'a Planner) -> Self {
        let mut hasher = Xxh3Default::new();
        (env!("CARGO_PKG_VERSION"), functions::VERSION, link::VERSION, planner.state.salt, planner.state.fences)
            .hash(&mut hasher);
        planner.catalog.steps.values().for_each(|step| step.text.hash(&mut hasher));
        Self { planner, hasher, seen: HashSet::new() }
    }

    fn file(&mut self, file: &SqlFile) -> Result<()> {
        file.text.hash(&mut self.hasher);
        if is_volatile(&file.text) {
            self.planner.nonce.hash(&mut self.hasher);
        }
        file.parsed()?.1.iter().try_for_each(|table| self.view(table))
    }

    fn view(&mut self, name: &str) -> Result<()> {
        let planner = self.planner;
        if !self.seen.insert(name.to_owned()) {
            return Ok(());
        }
        match planner.named(name) {
            None => Ok(()),
            Some(Named::File(file)) => self.file(file),
            Some(Named::Step(source, _)) => self.source(source),
            Some(Named::Every(_)) => planner.sources().try_for_each(|source| self.source(source)),
            Some(Named::Matches) => planner.pairings()?.iter().try_for_each(|pairing| self.pairing(pairing)),
            Some(Named::Batches) => {
                for batch in planner.state.batches().filter(|batch| planner.is_in_time(batch)) {
                    (batch.slot, batch.status as u8, &batch.hold_reasons).hash(&mut self.hasher);
                }
                Ok(())
            }
        }
    }

    fn pairing(&mut self, pairing: &Pairing) -> Result<()> {
        format!("{pairing:?}").hash(&mut self.hasher);
        self.file(self.planner.pair_template()?)?;
        pairing.sources.iter().try_for_each(|source| self.view(&self.planner.link_fields(source)))
    }

    fn mapping(&mut self, source: &Source) -> Result<()> {
        serde_json::to_string(source).unwrap_or_default().hash(&mut self.hasher);
        self.planner.catalog.assembly(source).is_some().hash(&mut self.hasher);
        self.file(self.planner.catalog.mapping(source)?)
    }

    fn states(&mut self, source: &Source) -> Result<()> {
        self.mapping(source)?;
        self.planner.catalog.assembly(source).map_or(Ok(()), |assembly| self.file(assembly))
    }

    fn source(&mut self, source: &Source) -> Result<()> {
        if self.seen.insert(format!("source {}", source.name)) {
            for batch in self.planner.batches.get(&source.name).into_iter().flatten() {
                (batch.slot, batch.status as u8).hash(&mut self.hasher);
            }
            self.states(source)?;
        }
        Ok(())
    }
}

impl Planner {
    fn fingerprint(&self, visit: impl FnOnce(&mut Walk) -> Result<()>) -> Result<u64> {
        let mut walk = Walk::new(self);
        visit(&mut walk)?;
        Ok(walk.hasher.finish())
    }

    /// Of a view's SQL and data.
    pub fn fingerprint_of_view(&self, name: &str) -> Result<u64> {
        self.fingerprint(|walk| walk.view(name))
    }

    /// Of the settings, SQL and data of two sources that are matched.
    pub fn fingerprint_of_pairing(&self, pairing: &Pairing) -> Result<u64> {
        self.fingerprint(|walk| walk.pairing(pairing))
    }

    /// Of a source's settings and mapping, without its own batches.
    pub fn fingerprint_of_mapping(&self, source: &Source) -> Result<u64> {
        self.fingerprint(|walk| walk.mapping(source))
    }

    /// The same, with its assembly.
    pub fn fingerprint_of_states(&self, source: &Source) -> Result<u64> {
        self.fingerprint(|walk| walk.states(source))
    }

    /// Of all settings and SQL, without parsing any.
    pub fn fingerprint_of_all_logic(&self) -> u64 {
        let mut hasher = Walk::new(self).hasher;
        format!("{:?}", self.lake.config()).hash(&mut hasher);
        self.catalog.all().for_each(|file| (&file.path, &file.text).hash(&mut hasher));
        hasher.finish()
    }

    /// Results as of another time lie apart, so that they never displace the current ones.
    pub fn cache_name(&self, name: &str) -> String {
        if self.options.as_of.is_some() { format!("{name}.as-of") } else { name.to_owned() }
    }
}
