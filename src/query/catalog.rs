//! The SQL files of a lake: the core's, its packs' and its own, each overriding the one before by name.

use std::borrow::Cow;
use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock};

use datafusion::arrow::datatypes::{DataType, Field, Schema, SchemaRef};
use datafusion::sql::parser::{DFParser, Statement};
use datafusion::sql::resolve::resolve_table_references;

use super::internal::time_type;
use crate::config::{self, Config, Source};
use crate::error::{Error, Result};
use crate::lake::{self, Lake};

const STEPS: &str = "core/source/";
const HEADERS: [&str; 5] = ["cached", "deferred", "needs", "include", "empty"];

/// The views that each source has, as a suffix of its name, and the step that gives each.
pub(super) const SOURCE_VIEWS: [(&str, &str); 5] = [
    ("records", "records"),
    ("history", "history"),
    ("snapshots", "history"),
    ("current", "current"),
    ("changes", "changes"),
];

/// A view that users can query.
#[derive(Debug, Clone)]
pub struct View {
    pub name: String,
    /// The comment that opens its SQL.
    pub description: String,
    /// `core`, a pack's name, `lake` for the lake's own, or `source` for one that every source has.
    pub origin: String,
}

/// One SQL file.
#[derive(Debug)]
pub(super) struct SqlFile {
    /// As errors show it.
    pub path: String,
    origin: &'static str,
    pub text: Cow<'static, str>,
    parsed: OnceLock<Result<(Statement, Vec<String>)>>,
}

impl SqlFile {
    pub fn new(path: String, origin: &'static str, text: impl Into<Cow<'static, str>>) -> Arc<Self> {
        Arc::new(Self { path, origin, text: text.into(), parsed: OnceLock::new() })
    }

    fn comments(&self) -> impl Iterator<Item = &str> {
        let lines = self.text.lines().map(str::trim).filter(|line| !line.is_empty());
        lines.map_while(|line| line.strip_prefix("--")).map(str::trim)
    }

    /// What follows `-- name` or `-- name:` in the opening comment.
    pub fn header(&self, name: &str) -> Option<&str> {
        self.comments().find_map(|line| header(line, name))
    }

    fn description(&self) -> String {
        let prose = self.comments().filter(|line| !HEADERS.iter().any(|name| header(line, name).is_some()));
        prose.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join(" ")
    }

    /// The query, and the names of the tables that it reads.
    pub fn parsed(&self) -> Result<&(Statement, Vec<String>)> {
        let parse = || {
            let mut statements = DFParser::parse_sql(&self.text)?;
            let statement = statements.pop_front().filter(|_| statements.is_empty());
            let statement = statement.ok_or_else(|| Error::Query("a view is exactly one query".into()))?;
            let (tables, _) = resolve_table_references(&statement, true)?;
            Ok((statement, tables.iter().map(|table| table.table().to_owned()).collect()))
        };
        self.parsed.get_or_init(parse).as_ref().map_err(|error: &Error| error.clone().at(&self.path))
    }

    /// The columns that a `-- deferred:` header declares. The first is its key.
    pub fn deferred(&self) -> Result<Option<SchemaRef>> {
        let Some(list) = self.header("deferred") else { return Ok(None) };
        let (mut fields, mut depth) = (Vec::new(), 0);
        let ends_column = |c: char| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        for column in list.split(ends_column).map(str::trim) {
            let (name, kind) = column.split_once(' ').unwrap_or((column, "text"));
            let unknown = || Error::Query(format!("{}: `{kind}` is no type for a deferred column", self.path));
            fields.push(Field::new(name, data_type(&kind.replace(' ', "")).ok_or_else(unknown)?, true));
        }
        Ok(Some(Arc::new(Schema::new(fields))))
    }
}

fn header<'a>(line: &'a str, name: &str) -> Option<&'a str> {
    let rest = line.strip_prefix(name)?;
    rest.strip_prefix(':').map(str::trim).or(rest.is_empty().then_some(rest))
}

fn data_type(name: &str) -> Option<DataType> {
    Some(match name {
        "text" | "varchar" => DataType::Utf8View,
        "bigint" => DataType::Int64,
        "int" | "integer" => DataType::Int32,
        "double" => DataType::Float64,
        "bool" | "boolean" => DataType::Boolean,
        "date" => DataType::Date32,
        "timestamp" => time_type(),
        _ => {
            let (precision, scale) = name.strip_prefix("decimal(")?.strip_suffix(')')?.split_once(',')?;
            DataType::Decimal128(precision.parse().ok()?, scale.parse().ok()?)
        }
    })
}

/// Every SQL file of a lake.
#[derive(Debug, Default)]
pub(super) struct Catalog {
    /// By name, with the one that overrides the others last.
    files: BTreeMap<String, Vec<Arc<SqlFile>>>,
    /// The steps that every source goes through.
    pub steps: BTreeMap<&'static str, Arc<SqlFile>>,
}

/// The embedded files, so that a long-lived process parses each only once.
#[derive(Default)]
struct Embedded(OnceLock<Vec<(&'static str, Arc<SqlFile>)>>);

impl Catalog {
    pub async fn load(lake: &Lake) -> Result<Self> {
        let mut catalog = Self::default();
        let embed = |(path, text): (&'static str, &'static str)| {
            let pack = path.split('/').next().unwrap_or_default();
            (path, SqlFile::new(format!("sql/{path} (built in)"), pack, text))
        };
        let embedded = lake.kept::<Embedded>();
        for (path, file) in
            embedded.0.get_or_init(|| config::pack_views(&lake.config().packs).into_iter().map(embed).collect())
        {
            match path.strip_prefix(STEPS) {
                Some(_) => drop(catalog.steps.insert(stem(path), Arc::clone(file))),
                None => catalog.add(stem(path), Arc::clone(file)),
            }
        }
        for entry in lake.store().list("sql").await? {
            let is_view = entry.path.to_lowercase().ends_with(".sql") && !entry.path.contains("/.");
            if is_view && let Some(bytes) = lake.store().get(&entry.path).await? {
                let text = lake::text(&entry.path, &bytes)?;
                let name = stem(&entry.path).to_lowercase();
                if let Some(twin) = catalog.file(&name).filter(|file| file.origin == "lake") {
                    return Err(Error::Query(format!("{} and {} are both the view {name}", twin.path, entry.path)));
                }
                catalog.add(&name, SqlFile::new(entry.path, "lake", text));
            }
        }
        catalog.include()?;
        Ok(catalog)
    }

    /// Adds a view, over any other of its name.
    pub fn add(&mut self, name: &str, file: Arc<SqlFile>) {
        self.files.entry(name.to_owned()).or_default().push(file);
    }

    /// Puts the text of each fragment in place of the `-- include:` line that names it.
    fn include(&mut self) -> Result<()> {
        const MARK: &str = "-- include:";
        let mut whole = Vec::new();
        for (name, files) in &self.files {
            for (at, file) in files.iter().enumerate().filter(|(_, file)| file.text.contains(MARK)) {
                let expand = |line: &'_ str| match line.trim().strip_prefix(MARK).map(str::trim) {
                    None => Ok(format!("{line}\n")),
                    Some(name) => match self.file(name) {
                        None => Err(Error::Query(format!("{}: there is no {name}.sql to include", file.path))),
                        Some(part) if part.text.lines().any(|line| line.trim().starts_with(MARK)) => {
                            Err(Error::Query(format!("{}: it is included, so it cannot include another", part.path)))
                        }
                        Some(part) => Ok(format!("{}\n", part.text)),
                    },
                };
                let text: String = file.text.lines().map(expand).collect::<Result<_>>()?;
                whole.push((name.clone(), at, SqlFile::new(file.path.clone(), file.origin, text)));
            }
        }
        for (name, at, file) in whole {
            self.files.entry(name).or_default()[at] = file;
        }
        Ok(())
    }

    /// The files of this name, with the one that overrides the others first.
    pub fn overrides(&self, name: &str) -> impl Iterator<Item = &Arc<SqlFile>> {
        self.files.get(name).into_iter().flatten().rev()
    }

    pub fn file(&self, name: &str) -> Option<&Arc<SqlFile>> {
        self.overrides(name).next()
    }

    pub fn all(&self) -> impl Iterator<Item = &Arc<SqlFile>> {
        self.files.values().flatten().chain(self.steps.values())
    }

    pub fn mapping(&self, source: &Source) -> Result<&Arc<SqlFile>> {
        let name = format!("{}_mapping", source.name);
        self.file(&name).ok_or_else(|| {
            Error::Query(format!(
                "the source `{}` has no mapping; write sql/{name}.sql, or use `varve source add`",
                source.name
            ))
        })
    }

    pub fn assembly(&self, source: &Source) -> Option<&Arc<SqlFile>> {
        self.file(&format!("{}_assembly", source.name))
    }

    pub fn views(&self, config: &Config) -> Vec<View> {
        let mut views = BTreeMap::new();
        for source in config.sources.values() {
            for (suffix, step) in SOURCE_VIEWS.iter().filter(|(suffix, _)| source.entities || *suffix == "records") {
                views.insert(format!("{}_{suffix}", source.name), (self.steps.get(step), Some("source")));
            }
        }
        let is_step = |name: &str| {
            let source = name.strip_suffix("_mapping").or(name.strip_suffix("_assembly"));
            source.is_some_and(|source| config.sources.contains_key(source))
        };
        for name in self.files.keys().filter(|name| !name.starts_with('_') && !is_step(name)) {
            views.insert(name.clone(), (self.file(name), None));
        }
        let describe = |(name, (file, origin)): (String, (Option<&Arc<SqlFile>>, Option<&str>))| {
            file.map(|file| View {
                name,
                description: file.description(),
                origin: origin.unwrap_or(file.origin).into(),
            })
        };
        views.into_iter().filter_map(describe).collect()
    }
}

fn stem(path: &str) -> &str {
    let name = path.rsplit('/').next().unwrap_or(path);
    &name[..name.len() - ".sql".len()]
}
