//! Everything about one entity: its values, its versions, where each came from, and its links.

mod since;

use chrono::{DateTime, Utc};
use datafusion::arrow::array::RecordBatch;
use datafusion::common::ScalarValue;
use serde::{Deserialize, Serialize};

use crate::error::{Error, Result};
use crate::output::{formatters, rows};
use crate::query::Snapshot;

pub use since::changes_since;

/// An entity and its history.
#[derive(Debug, Serialize, Deserialize)]
pub struct Entity {
    pub id: String,
    pub canonical_key: String,
    pub source_system: String,
    pub entity_kind: String,
    pub is_active: bool,
    pub first_discovered_at: DateTime<Utc>,
    pub last_discovered_at: DateTime<Utc>,
    pub processing_status: Option<String>,
    pub relevance_status: Option<String>,
    /// The typed columns of its latest record that have a value, as text.
    #[serde(default)]
    pub values: serde_json::Map<String, serde_json::Value>,
    /// Oldest first.
    #[serde(default)]
    pub versions: Vec<Version>,
    #[serde(default)]
    pub links: Vec<Link>,
}

/// A version, and the line of an original that began it.
#[derive(Debug, Serialize, Deserialize)]
pub struct Version {
    pub version: u64,
    pub valid_from: DateTime<Utc>,
    pub valid_to: Option<DateTime<Utc>>,
    pub publication_state: String,
    pub source_record_id: String,
    #[serde(flatten, skip_deserializing)]
    pub origin: Option<Origin>,
    /// From the version before.
    #[serde(default)]
    pub changes: Vec<Change>,
}

/// Where a record lies in an original.
#[derive(Debug, Clone, Serialize, Deserialize)]
pub struct Origin {
    #[serde(skip_serializing)]
    id: String,
    pub batch_id: String,
    pub file_name: Option<String>,
    /// The sheet, or the member of an archive.
    pub part: Option<String>,
    pub row_number: u64,
}

/// A field that differs from the version before.
#[derive(Debug, Serialize, Deserialize)]
pub struct Change {
    #[serde(skip_serializing)]
    version: u64,
    pub field: String,
    pub old_value: Option<String>,
    pub new_value: Option<String>,
}

/// A link, and the entity at its other end.
#[derive(Debug, Serialize, Deserialize)]
pub struct Link {
    pub link_type: String,
    pub confidence: Option<f64>,
    pub evidence_json: Option<String>,
    pub canonical_key: String,
    pub title: Option<String>,
}

/// The entity with this canonical key or id, or with this external id if only one source has it.
pub async fn entity(snapshot: &Snapshot, key: &str) -> Result<Option<Entity>> {
    let found: Vec<Entity> = rows(&ask(snapshot, include_str!("entity.sql"), key).await?)?;
    if found.len() > 1 && found[0].canonical_key != key {
        let keys: Vec<_> = found.iter().map(|entity| entity.canonical_key.as_str()).collect();
        return Err(Error::Usage(format!("several sources have `{key}`; give one of {}", keys.join(", "))));
    }
    let Some(mut entity) = found.into_iter().next() else { return Ok(None) };
    // Planning these takes longer than running them, so each gets a task.
    let about = |query: &str| {
        let (snapshot, id) = (snapshot.clone(), entity.id.clone());
        let query = query.replace("{source}", &entity.source_system);
        tokio::spawn(async move { ask(&snapshot, &query, &id).await })
    };
    let [links, changes, values] =
        [include_str!("links.sql"), include_str!("changes.sql"), include_str!("values.sql")].map(about);
    entity.versions = versions(snapshot, &entity.id).await?;
    entity.links = rows(&links.await??)?;
    entity.values = texts(&values.await??)?;
    for change in rows::<Change>(&changes.await??)? {
        if let Some(version) = entity.versions.iter_mut().find(|version| version.version == change.version) {
            version.changes.push(change);
        }
    }
    Ok(Some(entity))
}

async fn versions(snapshot: &Snapshot, entity_id: &str) -> Result<Vec<Version>> {
    let mut versions: Vec<Version> = rows(&ask(snapshot, include_str!("versions.sql"), entity_id).await?)?;
    let records: Vec<_> = versions.iter().map(|version| version.source_record_id.as_str()).collect();
    let origins: Vec<Origin> = rows(&ask(snapshot, include_str!("origins.sql"), &records.join(" ")).await?)?;
    for version in &mut versions {
        version.origin = origins.iter().find(|origin| origin.id == version.source_record_id).cloned();
    }
    Ok(versions)
}

async fn ask(snapshot: &Snapshot, query: &str, parameter: &str) -> Result<Vec<RecordBatch>> {
    Ok(snapshot.sql(query).await?.with_param_values(vec![ScalarValue::from(parameter)])?.collect().await?)
}

/// The first row's values. As text, an amount keeps all its digits.
fn texts(batches: &[RecordBatch]) -> Result<serde_json::Map<String, serde_json::Value>> {
    let mut values = serde_json::Map::new();
    if let Some(batch) = batches.iter().find(|batch| batch.num_rows() > 0) {
        for (field, formatter) in batch.schema().fields().iter().zip(formatters(batch)?) {
            let text = formatter.value(0).try_to_string()?;
            values.extend((!text.is_empty()).then(|| (field.name().clone(), text.into())));
        }
    }
    Ok(values)
}
