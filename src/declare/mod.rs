//! Declaring a source from a sample: its entry in `varve.toml`, and its mapping view.

mod key;
mod render;
mod sample;
mod typing;

use std::fs::File;

use self::sample::Sample;
pub use self::typing::Type;
use self::typing::{Conventions, MARKS, ORDERS};
use crate::config::{self, Config, Source};
use crate::error::{Error, Result};
use crate::lake::{self, Lake};
use crate::output::count;
use crate::read::Settings;
use crate::store::Durability;

/// What the user says of a new source. The sample shows the rest.
#[derive(Debug, Clone, Default)]
pub struct Request {
    pub name: String,
    /// The columns that together identify an entity.
    pub keys: Vec<String>,
    pub title: Option<String>,
    pub full_refresh: bool,
    pub decimal: Option<String>,
    pub date_order: Option<String>,
    pub timezone: Option<String>,
    pub read: Settings,
}

/// What was decided.
#[derive(Debug)]
pub struct Declaration {
    pub columns: Vec<Column>,
    /// What the sample showed of its rows, its key and its conventions, a sentence each.
    pub notes: Vec<String>,
    /// Where the mapping lies in the lake.
    pub mapping_path: String,
    mapping: String,
    entry: String,
}

/// A column of the mapping.
#[derive(Debug)]
pub struct Column {
    /// As the source names it.
    pub name: String,
    /// As the views name it.
    pub output: String,
    pub kind: Type,
    /// Why it stays text, where that is not plain.
    pub reason: Option<String>,
    is_optional: bool,
}

/// Declares a source from the sample in `file`. Nothing is ingested, and a refusal changes nothing.
pub async fn add(lake: &Lake, request: Request, file_name: &str, file: File) -> Result<Declaration> {
    let (name, file_name) = (request.name.clone(), file_name.to_owned());
    check_name(lake, &name).await?;
    let declaration = tokio::task::spawn_blocking(move || decide(&request, &file_name, &file)).await??;

    let (store, path) = (lake.store(), &declaration.mapping_path);
    let settings = lake::text(config::FILE, &store.get(config::FILE).await?.unwrap_or_default())?;
    let settings = format!("{}\n{}", settings.trim_end(), declaration.entry);
    Config::parse(&settings)?;
    if !store.create(path, declaration.mapping.clone().into()).await? {
        return Err(Error::Input(format!("{path} exists already. Delete it, or take another name than `{name}`")));
    }
    if let Err(error) = store.put(config::FILE, settings.into(), Durability::Synced).await {
        store.delete(path).await?;
        return Err(error);
    }
    Ok(declaration)
}

async fn check_name(lake: &Lake, name: &str) -> Result<()> {
    Source::default().named(name).map_err(|error| Error::Usage(error.to_string()).at(format_args!("{name:?}")))?;
    if lake.config().sources.contains_key(name) {
        return Err(Error::Input(format!(
            "there is a source `{name}` already. Edit it in {} and sql/{name}_mapping.sql, \
             delete it from both to start again, or take another name",
            config::FILE
        )));
    }
    let own = lake.store().list("sql").await?;
    let packed = config::pack_views(&lake.config().packs);
    let paths: Vec<_> =
        packed.iter().map(|(path, _)| *path).chain(own.iter().map(|entry| entry.path.as_str())).collect();
    for view in ["mapping", "assembly", "records", "history", "snapshots", "current", "changes"]
        .map(|suffix| format!("{name}_{suffix}"))
    {
        if let Some(path) = paths.iter().find(|path| path.ends_with(&format!("/{view}.sql"))) {
            return Err(Error::Input(format!(
                "the view {view} exists already, in {path}. Take another name than `{name}`"
            )));
        }
    }
    Ok(())
}

fn decide(request: &Request, file_name: &str, file: &File) -> Result<Declaration> {
    let stated = Conventions {
        decimal: choice("--decimal", request.decimal.as_deref(), MARKS)?,
        date_order: choice("--date-order", request.date_order.as_deref(), ORDERS)?,
    };
    let decimal = request.decimal.as_ref().and_then(|mark| mark.chars().next());
    let mut settings = Settings { decimal, header_has: request.keys.clone(), ..request.read.clone() };
    let sample = Sample::of(file_name, file, &request.keys, &mut settings)?;
    describe(request, &sample, stated, settings).map_err(|error| error.at(file_name))
}

fn choice(flag: &str, value: Option<&str>, choices: [&str; 2]) -> Result<Option<usize>> {
    let wrong = || Error::Usage(format!("{flag} is {:?} or {:?}", choices[0], choices[1]));
    value.map(|value| choices.iter().position(|choice| *choice == value).ok_or_else(wrong)).transpose()
}

fn describe(request: &Request, sample: &Sample, stated: Conventions, mut settings: Settings) -> Result<Declaration> {
    if sample.rows == 0 || request.keys.is_empty() {
        let cause = sample.rejected.describe("cannot be read").unwrap_or_else(|| "it has no records".into());
        return Err(Error::Input(format!("{cause}. A source needs a --key, and a sample with a header and some rows")));
    }
    let keys = request.keys.iter().map(|key| sample.find("--key", key)).collect::<Result<Vec<_>>>()?;
    let title = request.title.as_ref().map(|title| sample.find("--title", title)).transpose()?;
    let key_notes = sample.key.verdict().map_err(|error| Error::Input(format!("{error}. {}", sample.key_advice())))?;
    let mut conventions = stated.or_shown(sample.columns.iter().map(|column| &column.evidence));
    if sample.has_typed_numbers && stated.decimal.is_none() {
        // The point is the reader's own, and says nothing of the CSV that the publisher may send next.
        conventions.decimal = conventions.decimal.filter(|&mark| MARKS[mark] != ".");
    }

    let mapped: Vec<_> = (0..sample.columns.len()).filter(|&index| sample.is_mapped(index)).collect();
    let column = |&index: &usize| {
        let found = &sample.columns[index];
        let output = render::snake_case(&found.name);
        let is_key = keys.contains(&index);
        let (kind, reason) = match found.evidence.decide(&output, conventions) {
            _ if title == Some(index) && !is_key => (Type::Text, None),
            (kind @ (Type::Date | Type::Time), _) => (kind, None),
            _ if is_key => (Type::Text, None),
            _ if found.has_lists => (Type::List, None),
            decided => decided,
        };
        let is_optional = !is_key && (found.present < sample.rows || found.is_unnamed());
        Column { name: found.name.clone(), output, kind, reason, is_optional }
    };
    let mut columns: Vec<_> = mapped.iter().map(column).collect();
    render::resolve_clashes(&mut columns);
    let at = |index: &usize| mapped.binary_search(index).ok().map(|position| &columns[position]);
    let key_columns: Vec<_> = keys.iter().filter_map(at).collect();
    settings.header_has = key_columns.iter().map(|column| column.name.clone()).collect();

    Ok(Declaration {
        notes: notes(request, sample, &settings, conventions, &columns).into_iter().chain(key_notes).collect(),
        mapping_path: format!("sql/{}_mapping.sql", request.name),
        mapping: render::mapping(&request.name, &columns, &key_columns, sample.key.padded_width()),
        entry: render::entry(request, &columns, title.as_ref().and_then(at), conventions, &settings)?,
        columns,
    })
}

fn notes(
    request: &Request,
    sample: &Sample,
    settings: &Settings,
    conventions: Conventions,
    columns: &[Column],
) -> Vec<String> {
    let places = if sample.parts.is_empty() { &settings.records } else { &sample.parts };
    let place = if places.is_empty() { String::new() } else { format!(" in {}", places.join(", ")) };
    let has_times = columns.iter().any(|column| column.kind == Type::Time);
    let needs =
        |setting: &str| columns.iter().flat_map(|column| &column.reason).any(|reason| reason.ends_with(setting));
    let advise =
        |flag: &str| format!("the sample does not settle {flag}: declare the source with it to type those columns");
    let notes = [
        Some(format!("{}{place}", count(sample.rows, "record"))),
        sample.skipped.describe("skipped"),
        sample.rejected.describe("rejected"),
        conventions.decimal.map(|mark| format!("the decimal mark is {:?}", MARKS[mark])),
        conventions.date_order.map(|order| format!("dates have their {} first", ["day", "month"][order])),
        needs("needs `decimal`").then(|| advise("--decimal")),
        needs("needs `date_order`").then(|| advise("--date-order")),
        (has_times && request.timezone.is_none())
            .then(|| "a time with no zone is read as UTC, unless you set `timezone`".into()),
    ];
    let shadowed =
        sample.shadowed.iter().map(|name| format!("{name} is left out, as the name is varve's own; `_json` has it"));
    notes.into_iter().flatten().chain(shadowed).collect()
}
