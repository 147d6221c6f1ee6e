//! The lake's views as a Postgres client expects to find them: in schema `public`, described by `pg_catalog`.

use std::collections::BTreeMap;
use std::sync::Arc;

use async_trait::async_trait;
use datafusion::arrow::datatypes::SchemaRef;
use datafusion::catalog::{CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, SchemaProvider};
use datafusion::common::TableReference;
use datafusion::datasource::TableType;
use datafusion::error::Result as Planned;
use datafusion::execution::SessionStateBuilder;
use datafusion::prelude::SessionContext;
use datafusion::sql::sqlparser::ast::Statement;
use datafusion::sql::sqlparser::dialect::PostgreSqlDialect;
use datafusion::sql::sqlparser::parser::Parser;
use datafusion::sql::sqlparser::tokenizer::{Token, Tokenizer};
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::catalog_info::CatalogInfo;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::context::EmptyContextProvider;
use datafusion_postgres::datafusion_pg_catalog::pg_catalog::{PgCatalogSchemaProvider, PgCatalogStaticTables, setup_pg_catalog};
use datafusion_postgres::datafusion_pg_catalog::sql::PostgresCompatibilityParser;
use datafusion_postgres::pgwire::error::PgWireResult;
use tokio::sync::OnceCell;

use super::failure;
use crate::{Error, Lake, QueryOptions, Result};

const DATABASE: &str = "varve";
const PUBLIC: &str = "public";
const PG_CATALOG: &str = "pg_catalog";

pub struct Catalog {
    lake: Lake,
    /// One for all connections and commits, so that an oid keeps its meaning from one query to the next.
    pg_catalog: Arc<dyn SchemaProvider>,
    /// Holds the functions and types that catalogue queries use, which are slow to set up.
    template: SessionContext,
    compatible: PostgresCompatibilityParser,
}

impl Catalog {
    pub fn new(lake: Lake) -> Result<Self> {
        let shapes = Shapes { lake: lake.clone(), columns: Arc::default() };
        let tables = Arc::new(PgCatalogStaticTables::try_new()?);
        let pg_catalog = Arc::new(PgCatalogSchemaProvider::try_new(shapes, tables, EmptyContextProvider)?);
        let config = datafusion::prelude::SessionConfig::new().with_default_catalog_and_schema(DATABASE, PUBLIC);
        let template = SessionContext::new_with_config(config);
        setup_pg_catalog(&template, DATABASE, EmptyContextProvider).map_err(|error| *error)?;
        Ok(Self { lake, pg_catalog, template, compatible: PostgresCompatibilityParser::new() })
    }

    pub async fn commit(&self) -> Result<u64> {
        Ok(self.lake.state().await?.commit)
    }

    /// The newest commit, and a context over it that no other connection shares.
    pub async fn context(&self) -> Result<(u64, SessionContext)> {
        let snapshot = self.lake.snapshot(QueryOptions::default()).await?;
        let (own, template) = (snapshot.context().state(), self.template.state());
        let database = MemoryCatalogProvider::new();
        database.register_schema(PUBLIC, own.schema_for_ref(TableReference::bare(""))?)?;
        database.register_schema(PG_CATALOG, self.pg_catalog.clone())?;
        let databases = MemoryCatalogProviderList::new();
        databases.register_catalog(DATABASE.into(), Arc::new(database));

        let added = template.scalar_functions().iter().filter(|(name, _)| !own.scalar_functions().contains_key(*name));
        let added: Vec<_> = added.map(|(_, function)| function.clone()).collect();
        let config = own.config().clone().with_default_catalog_and_schema(DATABASE, PUBLIC);
        let mut builder = SessionStateBuilder::new_from_existing(own)
            .with_config(config.with_create_default_catalog_and_schema(false).with_information_schema(true))
            .with_catalog_list(Arc::new(databases))
            .with_table_functions(template.table_functions().clone())
            .with_type_planner(Arc::new(datafusion_postgres::datafusion_pg_catalog::pg_catalog::oid_type_planner::PgOidTypePlanner));
        builder.scalar_functions().get_or_insert_default().extend(added);
        Ok((snapshot.commit(), SessionContext::new_with_state(builder.build())))
    }

    /// Only a text that speaks of the catalogue is rewritten for compatibility. The rewrites put null in place of a
    /// correlated subquery, which suits a tool's browsing but would falsify a query on the data.
    pub fn parse(&self, sql: &str) -> PgWireResult<Vec<Statement>> {
        let tokens = Tokenizer::new(&PostgreSqlDialect {}, sql).tokenize().unwrap_or_default();
        let parsed = if tokens.iter().any(is_of_the_catalogue) {
            self.compatible.parse(sql)
        } else {
            Parser::parse_sql(&PostgreSqlDialect {}, sql)
        };
        parsed.map_err(|error| failure("ERROR", "42601", &error.to_string()))
    }
}

fn is_of_the_catalogue(token: &Token) -> bool {
    const NAMES: [&str; 9] = [
        "abort", "current_schema", "current_schemas", "current_setting", "current_user", "information_schema", "regclass", "regtype", "session_user",
    ];
    let Token::Word(word) = token else { return false };
    let word = word.value.to_ascii_lowercase();
    word.starts_with("pg_") || NAMES.contains(&word.as_str())
}

/// Every view's columns. Finding them means planning every view, so it is done once: no commit changes them.
#[derive(Clone)]
struct Shapes {
    lake: Lake,
    columns: Arc<OnceCell<BTreeMap<String, SchemaRef>>>,
}

impl Shapes {
    async fn of(&self, schema: &str) -> Result<Option<&BTreeMap<String, SchemaRef>>> {
        let plan = async || {
            let snapshot = self.lake.snapshot(QueryOptions::default()).await?;
            let mut columns = BTreeMap::new();
            for view in snapshot.views() {
                // One broken view must not hide the others from a tool.
                match snapshot.context().table_provider(TableReference::bare(view.name.as_str())).await {
                    Ok(table) => drop(columns.insert(view.name.clone(), table.schema())),
                    Err(error) => eprintln!("warning: {} is left out of the catalogue: {error}", view.name),
                }
            }
            Ok::<_, Error>(columns)
        };
        if schema == PUBLIC { self.columns.get_or_try_init(plan).await.map(Some) } else { Ok(None) }
    }
}

impl std::fmt::Debug for Shapes {
    fn fmt(&self, formatter: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        formatter.debug_struct("Shapes").finish_non_exhaustive()
    }
}

#[async_trait]
impl CatalogInfo for Shapes {
    async fn catalog_names(&self) -> Planned<Vec<String>> {
        Ok(vec![DATABASE.into()])
    }

    async fn schema_names(&self, _: &str) -> Planned<Option<Vec<String>>> {
        Ok(Some(vec![PG_CATALOG.into(), PUBLIC.into()]))
    }

    async fn table_names(&self, _: &str, schema: &str) -> Planned<Option<Vec<String>>> {
        Ok(self.of(schema).await?.map(|views| views.keys().cloned().collect()))
    }

    async fn table_schema(&self, _: &str, schema: &str, view: &str) -> Planned<Option<SchemaRef>> {
        Ok(self.of(schema).await?.and_then(|views| views.get(view).cloned()))
    }

    async fn table_type(&self, _: &str, _: &str, _: &str) -> Planned<Option<TableType>> {
        Ok(Some(TableType::View))
    }
}
