//! Reading a sample, and gathering what it shows.

use std::borrow::Cow;
use std::collections::BTreeSet;
use std::fs::File;
use std::io::{BufReader, Seek};

use foldhash::{HashMap, HashSet};
use xxhash_rust::xxh3::xxh3_64_with_seed;

use super::key::{KeyCheck, Tally};
use super::typing::Evidence;
use crate::error::{Error, Result};
use crate::functions::clean;
use crate::json;
use crate::output::count;
use crate::read::{self, JSON_COLUMN, Omission, Row, Settings, Sink, Table, fold_name};

/// How many rows decide whether a column is worth suggesting as a key.
const KEY_TRIAL: u64 = 500;

#[derive(Default)]
pub struct Column {
    /// The header's name, or a dotted path.
    pub name: String,
    pub evidence: Evidence,
    /// How many rows have it, even empty.
    pub present: u64,
    pub has_lists: bool,
    is_object: bool,
    first_values: HashSet<u64>,
}

#[derive(Default)]
pub struct Sample {
    pub columns: Vec<Column>,
    pub rows: u64,
    pub is_json: bool,
    pub has_typed_numbers: bool,
    pub key: KeyCheck,
    pub parts: Vec<String>,
    /// Members of JSON records that have the name of one of the engine's columns.
    pub shadowed: BTreeSet<String>,
    pub skipped: Tally,
    pub rejected: Tally,
    /// The key's columns, as the user names them.
    wanted: Vec<String>,
    by_name: HashMap<String, usize>,
    by_folded_name: HashMap<String, usize>,
    /// Where the current table's cells belong, unless it is JSON.
    layout: Option<Vec<usize>>,
    first_record: String,
}

impl Sample {
    /// Reads the file. If it is one JSON document, and one list in it has the key, `settings` gains that path.
    pub fn of(name: &str, file: &File, keys: &[String], settings: &mut Settings) -> Result<Self> {
        let sample = Self::read(name, file, keys, settings)?;
        if !sample.is_json || sample.rows != 1 || !settings.records.is_empty() {
            return Ok(sample);
        }
        let mut found = Vec::new();
        for path in read::record_paths(&sample.first_record) {
            let inner = Self::read(name, file, keys, &Settings { records: vec![path.clone()], ..settings.clone() })?;
            if inner.has_key() {
                found.push((path, inner));
            }
        }
        if found.len() + usize::from(sample.has_key()) > 1 {
            let own = sample.has_key().then_some(". (the document itself)");
            let paths: Vec<_> = found.iter().map(|(path, _)| path.as_str()).chain(own).collect();
            return Err(Error::Input(format!(
                "{name}: the records could be at {}. Say which with --records",
                paths.join(" or ")
            )));
        }
        Ok(found.pop().map_or(sample, |(path, inner)| {
            settings.records = vec![path];
            inner
        }))
    }

    fn read(name: &str, mut file: &File, keys: &[String], settings: &Settings) -> Result<Self> {
        let mut sample = Self { wanted: keys.to_vec(), ..Self::default() };
        sample.has_typed_numbers = read::has_extension(name, &["xlsx", "xlsm", "xlsb", "xls", "ods", "parquet"]);
        file.rewind()?;
        read::read(name, &mut BufReader::with_capacity(1 << 20, file), settings, &mut sample)?;
        Ok(sample)
    }

    fn has_key(&self) -> bool {
        self.wanted.iter().all(|name| self.position(name).is_some())
    }

    fn position(&self, name: &str) -> Option<usize> {
        self.by_name.get(name).or_else(|| self.by_folded_name.get(&fold_name(name))).copied()
    }

    /// The position of the column that a flag names.
    pub fn find(&self, flag: &str, name: &str) -> Result<usize> {
        let folded = fold_name(name);
        if let Some(index) = self.position(name).filter(|&index| self.is_mapped(index)) {
            return Ok(index);
        }
        let mut mapped: Vec<_> = (0..self.columns.len()).filter(|&index| self.is_mapped(index)).collect();
        let likeness = |index: &usize| strsim::jaro_winkler(&folded, &fold_name(&self.columns[*index].name));
        let advice = match mapped.iter().max_by(|a, b| likeness(a).total_cmp(&likeness(b))) {
            Some(index) if likeness(index) > 0.85 => format!("Did you mean {:?}?", self.columns[*index].name),
            _ if self.is_json => "If the records are elsewhere in the document, pass --records.".into(),
            _ => "If those are not the header, pass --header-row or --sheet.".into(),
        };
        let more = if mapped.len() > 40 { ", …" } else { "" };
        mapped.truncate(40);
        Err(Error::Input(format!("{flag} {name:?} is not among the columns: {}{more}. {advice}", self.names(&mapped))))
    }

    /// Left out are objects, whose members are columns, and empty columns with no name.
    pub fn is_mapped(&self, index: usize) -> bool {
        let column = &self.columns[index];
        column.evidence.values > 0 || !(column.is_object || column.is_unnamed())
    }

    /// What to try instead of a key that failed.
    pub fn key_advice(&self) -> String {
        let is_distinct = |&index: &usize| self.columns[index].first_values.len() as u64 == self.rows.min(KEY_TRIAL);
        let distinct: Vec<_> = (0..self.columns.len()).filter(is_distinct).take(5).collect();
        let advice = "Give --key once for each column that it takes";
        if distinct.is_empty() {
            return advice.into();
        }
        format!("{advice}. Distinct in the first {}: {}", count(self.rows.min(KEY_TRIAL), "row"), self.names(&distinct))
    }

    fn names(&self, indices: &[usize]) -> String {
        indices.iter().map(|&index| format!("{:?}", self.columns[index].name)).collect::<Vec<_>>().join(", ")
    }

    /// The column of this name. A name not seen before is a new one, unless `alike` finds it in another spelling.
    fn column(&mut self, name: &str, alike: impl FnOnce(&Self) -> Option<usize>) -> usize {
        if let Some(&index) = self.by_name.get(name) {
            return index;
        }
        let index = alike(self).unwrap_or(self.columns.len());
        if index == self.columns.len() {
            self.columns.push(Column { name: name.into(), ..Column::default() });
            // `--key ID` means `id` sooner than `_id`.
            let meant = self.by_folded_name.entry(fold_name(name)).or_insert(index);
            if self.columns[*meant].name.starts_with('_') {
                *meant = index;
            }
        }
        self.by_name.insert(name.into(), index);
        index
    }

    fn flatten<'a>(&mut self, object: &'a str, prefix: &str, cells: &mut Vec<(usize, Cow<'a, str>)>) -> Result<()> {
        let members = members(object);
        for &(ref key, value) in &members {
            if self.columns.len() >= read::MOST_COLUMNS {
                return Err(Error::Input(format!(
                    "the records have over {} paths, as when keys are data. Write this source's mapping by hand",
                    read::MOST_COLUMNS
                )));
            }
            let path = format!("{prefix}{key}");
            if crate::config::INPUT_COLUMNS.contains(&path.as_str()) {
                self.shadowed.insert(path);
                continue;
            }
            // A path finds a key in another letter case, and only where the object lacks its own.
            let is_alike =
                |other: &str| other.to_lowercase() == key.to_lowercase() && members.iter().all(|(own, _)| own != other);
            let index = self.column(&path, |sample| {
                sample.columns.iter().position(|column| column.name.strip_prefix(prefix).is_some_and(is_alike))
            });
            let column = &mut self.columns[index];
            column.has_lists |= value.starts_with('[');
            if value.starts_with('{') {
                column.is_object = true;
                let prefix = format!("{}.", column.name);
                self.flatten(value, &prefix, cells)?;
            } else {
                cells.push((index, read::json_cell(value, None)));
            }
        }
        Ok(())
    }
}

/// The members of an object that the reader has checked, but for those that no path can name.
fn members(object: &str) -> Vec<(String, &str)> {
    let mut members = Vec::new();
    json::members(object, 0, |key, at| {
        let end = json::skip(object, at, usize::MAX)?;
        members.extend((!key.is_empty() && key != "*").then(|| (key.to_owned(), &object[at..end])));
        Some(end)
    });
    members
}

impl Column {
    pub fn is_unnamed(&self) -> bool {
        self.name.strip_prefix("column ").is_some_and(|position| position.parse::<u32>().is_ok())
    }
}

impl Sink for Sample {
    fn table(&mut self, table: Table) -> Result<()> {
        let is_json = table.columns == [JSON_COLUMN];
        self.is_json |= is_json;
        self.layout = (!is_json)
            .then(|| table.columns.iter().map(|name| self.column(name, |sample| sample.position(name))).collect());
        if !table.part.is_empty() && !self.parts.contains(&table.part) {
            self.parts.push(table.part);
        }
        Ok(())
    }

    fn row(&mut self, number: u64, row: &Row) -> Result<()> {
        let mut cells = Vec::new();
        match &self.layout {
            Some(layout) => cells.extend(layout.iter().copied().zip(row.cells().map(Cow::from))),
            None => self.flatten(row.text(), "", &mut cells)?,
        }
        self.rows += 1;
        if self.rows == 1 {
            self.first_record = row.text().into();
        }
        let mut content = 0u64;
        for (index, cell) in &cells {
            let column = &mut self.columns[*index];
            column.present += 1;
            let Some(value) = clean(cell) else { continue };
            let hash = xxh3_64_with_seed(value.as_bytes(), *index as u64);
            content = content.wrapping_add(hash);
            column.evidence.add(&value);
            if self.rows <= KEY_TRIAL {
                column.first_values.insert(hash);
            }
        }
        let part = |name: &str| {
            let wanted = self.position(name)?;
            clean(&cells.iter().find(|(index, _)| *index == wanted)?.1)
        };
        let parts: Vec<_> = self.wanted.iter().map(|name| part(name).unwrap_or_default()).collect();
        self.key.add(number, &parts.iter().map(Cow::as_ref).collect::<Vec<_>>(), content);
        Ok(())
    }

    fn section(&mut self, number: u64, _: &str) -> Result<()> {
        self.skipped.add(|| format!("row {number} (section)"));
        Ok(())
    }

    fn omit(&mut self, number: u64, kind: Omission, reason: &str, text: &str) -> Result<()> {
        let tally = if kind == Omission::Skipped { &mut self.skipped } else { &mut self.rejected };
        tally.add(|| if number == 0 { format!("{text:?} ({reason})") } else { format!("row {number} ({reason})") });
        Ok(())
    }

    fn json_paths(&mut self, _: Vec<String>) -> Result<()> {
        Ok(())
    }
}
