//! Errors, by what the caller should do about them.

use datafusion::arrow::error::ArrowError;
use datafusion::common::{Column, SchemaError};
use datafusion::error::DataFusionError;
use datafusion::parquet::errors::ParquetError;

/// The result of anything in varve that can fail.
pub type Result<T, E = Error> = std::result::Result<T, E>;

const OUT_OF_MEMORY: &str = "the query passed its limit of memory or of spilled data";

/// What went wrong. Each message says what happened, where, and what to do next.
#[derive(Debug, Clone, thiserror::Error)]
pub enum Error {
    /// The call was wrong: change its arguments.
    #[error("{0}")]
    Usage(String),
    /// A file, a payload or a setting cannot be used as it is: change it.
    #[error("{0}")]
    Input(String),
    /// A query or a view is wrong, or passed a limit.
    #[error("{0}")]
    Query(String),
    /// The store or the network failed: try again.
    #[error("{0}")]
    Io(String),
    /// A cache file is missing or damaged. It has been dropped: run the query again.
    #[error("{0}")]
    StaleCache(String),
    /// The lake is damaged, or of a format that this release cannot read.
    #[error("{0}")]
    Damaged(String),
}

impl Error {
    /// The same error, with the place where it happened in front.
    #[must_use]
    pub fn at(mut self, place: impl std::fmt::Display) -> Self {
        let (Self::Usage(message)
        | Self::Input(message)
        | Self::Query(message)
        | Self::Io(message)
        | Self::StaleCache(message)
        | Self::Damaged(message)) = &mut self;
        *message = format!("{place}: {message}");
        self
    }

    pub(crate) fn is_out_of_memory(&self) -> bool {
        matches!(self, Self::Query(message) if message.contains(OUT_OF_MEMORY))
    }

    /// One of ours that travelled through a library keeps its kind.
    fn within(error: &(dyn std::error::Error + 'static)) -> Option<Self> {
        std::iter::successors(Some(error), |error| error.source())
            .find_map(|error| error.downcast_ref::<Self>().cloned())
    }
}

impl From<std::io::Error> for Error {
    fn from(error: std::io::Error) -> Self {
        let inner = error.get_ref().and_then(|inner| Self::within(inner));
        inner.unwrap_or_else(|| Self::Io(error.to_string()))
    }
}

/// With its causes, and without its URL, which may hold a token.
impl From<reqwest::Error> for Error {
    fn from(error: reqwest::Error) -> Self {
        let error = error.without_url();
        let causes = std::iter::successors(Some(&error as &dyn std::error::Error), |error| error.source());
        Self::Io(causes.map(ToString::to_string).collect::<Vec<_>>().join(": "))
    }
}

macro_rules! kind_of {
    ($($library:ty => $kind:ident),*) => {$(
        impl From<$library> for Error {
            fn from(error: $library) -> Self {
                Self::within(&error).unwrap_or_else(|| Self::$kind(error.to_string()))
            }
        }
    )*};
}

kind_of!(
    ArrowError => Query,
    ParquetError => Io,
    object_store::Error => Io,
    tokio::task::JoinError => Io
);

impl From<DataFusionError> for Error {
    fn from(error: DataFusionError) -> Self {
        Self::within(&error).unwrap_or_else(|| match error.find_root() {
            DataFusionError::ResourcesExhausted(detail) => {
                Self::Query(format!("{OUT_OF_MEMORY}; narrow it, or raise --memory-limit ({detail})"))
            }
            DataFusionError::SchemaError(cause, _) => Self::Query(match cause.as_ref() {
                SchemaError::FieldNotFound { field, valid_fields } => no_such_field(field, valid_fields),
                _ => error.to_string(),
            }),
            _ => Self::Query(error.to_string()),
        })
    }
}

/// DataFusion's own message repeats the view before each column, and advises settings that a user cannot change.
fn no_such_field(field: &Column, known: &[Column]) -> String {
    let spelt = |column: &Column| match field.relation {
        Some(_) => column.quoted_flat_name(),
        None => Column::from_name(&column.name).quoted_flat_name(),
    };
    let wanted = field.name.to_lowercase();
    let near = known.iter().map(|column| (strsim::jaro_winkler(&wanted, &column.name.to_lowercase()), column));
    let hint = match near.filter(|(likeness, _)| *likeness > 0.85).max_by(|a, b| a.0.total_cmp(&b.0)) {
        Some((_, column)) => format!(" (did you mean {}?)", spelt(column)),
        None if wanted != field.name => " (text goes in single quotes)".into(),
        None => String::new(),
    };
    let mut seen = std::collections::HashSet::new();
    let names: Vec<_> = known.iter().map(spelt).filter(|name| seen.insert(name.clone())).collect();
    let names = if names.is_empty() { "none".into() } else { names.join(", ") };
    format!("No field named {}{hint}. There are: {names}", field.quoted_flat_name())
}

impl From<Error> for DataFusionError {
    fn from(error: Error) -> Self {
        Self::External(Box::new(error))
    }
}
