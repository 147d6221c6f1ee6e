//! Turns the name of a view into its plan, when a query first names it.

use std::collections::{BTreeMap, HashMap};
use std::ops::ControlFlow;
use std::sync::{Arc, Mutex};

use async_trait::async_trait;
use chrono::TimeDelta;
use datafusion::catalog::{
    CatalogProvider, CatalogProviderList, MemoryCatalogProvider, MemoryCatalogProviderList, SchemaProvider,
    TableProvider,
};
use datafusion::datasource::{ViewTable, provider_as_source};
use datafusion::execution::SessionState;
use datafusion::execution::context::SQLOptions;
use datafusion::logical_expr::{LogicalPlan, LogicalPlanBuilder, TableType};
use datafusion::sql::parser::Statement;
use datafusion::sql::sqlparser::ast::{self, visit_expressions_mut};
use futures::FutureExt;
use futures::future::BoxFuture;

use super::cache::{Cache, Chain};
use super::catalog::{Catalog, SOURCE_VIEWS, SqlFile};
use super::lazy::Lazy;
use super::session::Sessions;
use super::source::SourceScope;
use super::{QueryOptions, batches};
use crate::config::Source;
use crate::error::{Error, Result};
use crate::lake::{Batch, Lake, State, Status};
use crate::locked;
use crate::time::Moment;

pub(super) type Table = Arc<dyn TableProvider>;

/// Unions one step over all sources: `_every_changes`.
const EVERY: &str = "_every_";

/// Everything that the queries on one commit share.
pub(super) struct Planner {
    pub lake: Lake,
    pub state: Arc<State>,
    pub options: QueryOptions,
    pub catalog: Catalog,
    pub cache: Arc<Cache>,
    pub sessions: Arc<Sessions>,
    pub base: SessionState,
    /// The accepted and held batches up to `as_of`, by source, in the order of history.
    pub batches: BTreeMap<String, Vec<Arc<Batch>>>,
    pub nonce: u64,
    planned: Mutex<HashMap<String, Table>>,
}

/// What a name stands for.
pub(super) enum Named<'a> {
    File(&'a Arc<SqlFile>),
    Step(&'a Source, &'static str),
    Every(&'a str),
    Batches,
    Matches,
}

impl Planner {
    pub async fn new(lake: Lake, state: Arc<State>, options: QueryOptions) -> Result<Arc<Self>> {
        let catalog = Catalog::load(&lake).await?;
        let sessions = lake.kept::<Sessions>();
        let mut base = sessions.base(&lake)?.clone();
        super::memory::adapt(&mut base);
        let cache = Arc::new(Cache::open(&lake, options.no_cache));
        let (batches, planned, nonce) = (BTreeMap::new(), Mutex::default(), rand::random());
        let mut planner = Self { lake, state, options, catalog, cache, sessions, base, batches, nonce, planned };
        for source in planner.lake.config().sources.values() {
            let live = planner.state.batches_of(&source.name).filter(|batch| batch.status != Status::Retracted);
            let mut batches: Vec<_> = live.filter(|batch| planner.is_in_time(batch)).cloned().collect();
            batches.sort_by_key(|batch| batch.observed_at);
            if !batches.is_empty() {
                planner.batches.insert(source.name.clone(), batches);
            }
        }
        Ok(Arc::new(planner))
    }

    /// Whether a batch was observed by `as_of`.
    pub fn is_in_time(&self, batch: &Batch) -> bool {
        match self.options.as_of {
            None => true,
            Some(Moment::Instant(time)) => batch.observed_at <= time,
            Some(Moment::Bare(time)) => batch.observed_at <= time.and_utc(),
            Some(Moment::Day(day)) => {
                let end = chrono::NaiveDateTime::from(day).checked_add_signed(TimeDelta::days(1));
                let source = self.lake.config().sources.get(&batch.source);
                end.is_none_or(|end| batch.observed_at < source.map_or(end.and_utc(), |source| source.instant(end)))
            }
        }
    }

    /// The sources that have a batch.
    pub fn sources(&self) -> impl Iterator<Item = &Source> {
        self.lake.config().sources.values().filter(|source| self.batches.contains_key(&source.name))
    }

    pub fn scope(self: &Arc<Self>) -> Scope {
        Scope { planner: Arc::clone(self), source: None, bound: HashMap::new(), within: Vec::new() }
    }

    pub fn source_scope(self: &Arc<Self>, source: &str) -> Result<Scope> {
        Ok(self.scope().of_source(self.lake.config().source(source)?))
    }

    /// What a name stands for, by the `-- needs:` headers and the data that there is.
    pub fn named<'a>(&'a self, name: &'a str) -> Option<Named<'a>> {
        let files: Vec<_> = self.catalog.overrides(name).collect();
        for (at, file) in files.iter().enumerate() {
            let Some(needs) = file.header("needs") else { return Some(Named::File(file)) };
            let (needed, instead) = needs.split_once(" else ").map_or((needs, None), |(a, b)| (a, Some(b.trim())));
            let has_data = |needed: &str| match self.catalog.file(needed).filter(|_| needed != name) {
                Some(_) if !self.lake.config().sources.contains_key(needed) => {
                    matches!(self.named(needed), Some(Named::File(file)) if file.header("empty").is_none())
                }
                _ => self.batches.contains_key(needed),
            };
            match instead.and_then(|instead| self.catalog.file(instead)) {
                _ if needed.split(',').map(str::trim).any(has_data) => return Some(Named::File(file)),
                Some(instead) => return Some(Named::File(instead)),
                None if at + 1 == files.len() => return Some(Named::File(file)),
                None => {}
            }
        }
        if let Some(step) = name.strip_prefix(EVERY) {
            return Some(Named::Every(step));
        }
        if name == "_batches" {
            return Some(Named::Batches);
        }
        if name == "_matches" {
            return Some(Named::Matches);
        }
        let (source, suffix) = name.rsplit_once('_')?;
        let (_, step) = SOURCE_VIEWS.iter().find(|(known, _)| *known == suffix)?;
        Some(Named::Step(self.lake.config().sources.get(source)?, step))
    }

    /// The table of this name, planned at most about once. Waiting for another task's planning could deadlock on
    /// views that name each other.
    pub async fn once(&self, name: &str, plan: impl Future<Output = Result<Table>>) -> Result<Table> {
        if let Some(table) = locked(&self.planned).get(name) {
            return Ok(Arc::clone(table));
        }
        let table = plan.await?;
        Ok(Arc::clone(locked(&self.planned).entry(name.to_owned()).or_insert(table)))
    }

    /// Brings the history of every source up to date.
    pub async fn derive(self: &Arc<Self>) -> Result<()> {
        for source in self.sources().collect::<Vec<_>>() {
            let step = if source.entities { "versions" } else { "mapped" };
            Lazy::force(self.scope().of_source(source).table_named(step).await?).await?;
        }
        Ok(())
    }
}

/// The names that one SQL file can use: bound ones, then a source's steps, then the lake's views.
#[derive(Clone)]
pub(super) struct Scope {
    pub planner: Arc<Planner>,
    pub source: Option<SourceScope>,
    bound: HashMap<&'static str, Table>,
    /// The views whose planning led here.
    within: Vec<String>,
}

impl Scope {
    pub fn bind(mut self, name: &'static str, table: Table) -> Self {
        self.bound.insert(name, table);
        self
    }

    /// Only the lake's views.
    pub fn outer(&self) -> Self {
        Self { within: self.within.clone(), ..self.planner.scope() }
    }

    /// Notes that `name` is being planned, which must not lead to itself.
    pub fn entering(mut self, name: &str) -> Result<Self> {
        if let Some(at) = self.within.iter().position(|outer| outer == name) {
            return Err(Error::Query(format!("{name} depends on itself: {} → {name}", self.within[at..].join(" → "))));
        }
        self.within.push(name.to_owned());
        Ok(self)
    }

    pub fn session(&self) -> SessionState {
        let mut state = self.planner.base.clone();
        state.mark_start_execution();
        let (catalog, list) = (MemoryCatalogProvider::new(), MemoryCatalogProviderList::new());
        let names = &state.config_options().catalog;
        // A memory catalogue takes any schema.
        catalog.register_schema(&names.default_schema, Arc::new(self.clone())).ok();
        list.register_catalog(names.default_catalog.clone(), Arc::new(catalog));
        state.register_catalog_list(Arc::new(list));
        state
    }

    /// Plans a file, after `edit` has seen each of its expressions.
    pub async fn plan_edited(&self, file: &SqlFile, edit: impl Fn(&mut ast::Expr)) -> Result<LogicalPlan> {
        let mut statement = file.parsed()?.0.clone();
        if let Statement::Statement(statement) = &mut statement {
            let _ = visit_expressions_mut(statement.as_mut(), |expr| {
                edit(expr);
                ControlFlow::<()>::Continue(())
            });
        }
        let read_only = SQLOptions::new().with_allow_ddl(false).with_allow_dml(false).with_allow_statements(false);
        let plan = self.session().statement_to_plan(statement).await;
        plan.and_then(|plan| read_only.verify_plan(&plan).map(|()| plan)).map_err(|error| match Error::from(error) {
            // One from a view that this one reads has its file's name.
            Error::Query(message) if !message.starts_with("sql/") => Error::Query(message).at(&file.path),
            error => error,
        })
    }

    pub async fn plan(&self, file: &SqlFile) -> Result<LogicalPlan> {
        self.plan_edited(file, |_| {}).await
    }

    pub async fn table_named(&self, name: &str) -> Result<Table> {
        self.resolve(name).await?.ok_or_else(|| Error::Query(format!("there is no view {name}")))
    }

    pub async fn plan_of(&self, name: &str) -> Result<LogicalPlan> {
        Ok(scan(name, self.table_named(name).await?)?.build()?)
    }

    fn resolve<'a>(&'a self, name: &'a str) -> BoxFuture<'a, Result<Option<Table>>> {
        async move {
            if let Some(table) = self.bound.get(name) {
                return Ok(Some(Arc::clone(table)));
            }
            if let Some(source) = &self.source
                && let Some(table) = self.step(source, name).await?
            {
                return Ok(Some(table));
            }
            let Some(named) = self.planner.named(name) else { return Ok(None) };
            let scope = self.outer().entering(name)?;
            let plan = async {
                match named {
                    Named::File(file) => scope.view(name, file).await,
                    Named::Step(source, step) => scope.of_source(source).table_named(step).await,
                    Named::Every(step) => scope.every(step).await,
                    Named::Matches => scope.matches().await,
                    Named::Batches => Ok(batches::table(&self.planner)),
                }
            };
            self.planner.once(name, plan).await.map(Some)
        }
        .boxed()
    }

    async fn view(&self, name: &str, file: &Arc<SqlFile>) -> Result<Table> {
        let Some(schema) = file.deferred()? else { return self.cached_or_plain(name, file).await };
        let (name, file) = (name.to_owned(), Arc::clone(file));
        Ok(Lazy::view(&self.planner, schema, move |planner| {
            let (name, file) = (name.clone(), Arc::clone(&file));
            async move { planner.scope().cached_or_plain(&name, &file).await }.boxed()
        }))
    }

    async fn cached_or_plain(&self, name: &str, file: &SqlFile) -> Result<Table> {
        if file.header("cached").is_none() {
            return Ok(view(self.plan(file).await?));
        }
        self.cached(name, self.planner.fingerprint_of_view(name)?, file, self.plan(file)).await
    }

    /// The result that is kept under this name and fingerprint, or else that of `plan`, which is then kept.
    pub async fn cached(
        &self,
        name: &str,
        fingerprint: u64,
        file: &SqlFile,
        plan: impl Future<Output = Result<LogicalPlan>>,
    ) -> Result<Table> {
        let planner = &self.planner;
        let chain = Chain::new(planner.cache_name(name), fingerprint, []);
        if let Some(entry) = planner.cache.exact(&chain).await? {
            return planner.cache.table(&entry);
        }
        // A union's columns have their final types only once the plan is analysed.
        let plan = planner.base.analyzer().execute_and_check(plan.await?, planner.base.config_options(), |_, _| {});
        let plan = plan.map_err(|error| Error::from(error).at(&file.path))?;
        let schema = Cache::stored_schema(plan.schema());
        let path = file.path.clone();
        Ok(Lazy::files(planner, schema, move |planner| {
            let (chain, plan, path) = (chain.clone(), plan.clone(), path.clone());
            async move {
                let entry = planner.cache.extend(&planner.scope().session(), &chain, None, plan).await;
                planner.cache.table(&entry.map_err(|error| error.at(path))?)
            }
            .boxed()
        }))
    }
}

#[async_trait]
impl SchemaProvider for Scope {
    fn table_names(&self) -> Vec<String> {
        self.planner.catalog.views(self.planner.lake.config()).into_iter().map(|view| view.name).collect()
    }

    async fn table(&self, name: &str) -> datafusion::error::Result<Option<Table>> {
        Ok(self.resolve(name).await?)
    }

    async fn table_type(&self, name: &str) -> datafusion::error::Result<Option<TableType>> {
        Ok(self.table_exist(name).then_some(TableType::View))
    }

    fn table_exist(&self, name: &str) -> bool {
        self.planner.named(name).is_some()
    }
}

impl std::fmt::Debug for Scope {
    fn fmt(&self, out: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(out, "the views of commit {}", self.planner.state.commit)
    }
}

/// A plan as a table, which the plans that read it inline.
pub(super) fn view(plan: LogicalPlan) -> Table {
    Arc::new(ViewTable::new(plan, None))
}

/// A table as the start of a plan.
pub(super) fn scan(name: &str, table: Table) -> Result<LogicalPlanBuilder> {
    Ok(LogicalPlanBuilder::scan(datafusion::common::TableReference::bare(name), provider_as_source(table), None)?)
}
