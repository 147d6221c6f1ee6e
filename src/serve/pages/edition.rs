//! The commit that the pages show, with the lists that they browse held in memory.
//!
//! Under a stream of webhooks the lake has a new commit many times a second, and deriving a large registry takes
//! longer than a visitor should wait. So pages are served from the last edition while the next is prepared, and say
//! so. They wait for the next one if that is quick, if the last is old, or if a visitor has just changed the lake.

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use datafusion::common::ScalarValue;
use datafusion::prelude::{DataFrame, col, lit};
use tokio::sync::OnceCell;

use crate::serve::rows::{Row, collect};
use crate::{Error, Lake, QueryOptions, Result, Snapshot, locked};

const QUICK: Duration = Duration::from_millis(150);
const OLD: Duration = Duration::from_secs(60);
/// Preparing editions unasked takes at most one part in this many of the time.
const REST: u32 = 10;

pub struct Edition {
    snapshot: Snapshot,
    made: Instant,
    lists: Mutex<HashMap<&'static str, Arc<OnceCell<DataFrame>>>>,
    asked: Mutex<HashSet<&'static str>>,
    /// The time that deriving its lists has taken.
    cost: Mutex<Duration>,
    is_stale: Mutex<bool>,
}

impl Edition {
    /// The result of a query without parameters, derived once and then read from memory.
    pub async fn list(&self, sql: &'static str) -> Result<DataFrame> {
        locked(&self.asked).insert(sql);
        let timed = async {
            let began = Instant::now();
            let list = self.snapshot.sql(sql).await?.cache().await?;
            *locked(&self.cost) += began.elapsed();
            Ok(list)
        };
        self.once(sql, timed).await
    }

    /// The same for a summary of a list, which is cheap enough to be left to its first visitor.
    pub async fn keep(
        &self,
        name: &'static str,
        summary: impl Future<Output = Result<DataFrame>>,
    ) -> Result<DataFrame> {
        self.once(name, async { Ok(summary.await?.cache().await?) }).await
    }

    async fn once(&self, name: &'static str, derive: impl Future<Output = Result<DataFrame>>) -> Result<DataFrame> {
        let cell = locked(&self.lists).entry(name).or_default().clone();
        cell.get_or_try_init(|| self.watch(derive)).await.cloned()
    }

    /// The rows of a query whose `$1`, `$2`… are these texts.
    pub async fn rows(&self, sql: &str, parameters: &[&str]) -> Result<Vec<Row>> {
        let parameters: Vec<_> = parameters.iter().map(|&text| ScalarValue::from(text)).collect();
        self.watch(async { collect(self.snapshot.sql(sql).await?.with_param_values(parameters)?).await }).await
    }

    /// The rows of a list that have this value in this column.
    pub async fn about(&self, sql: &'static str, column: &str, value: &str) -> Result<Vec<Row>> {
        collect(self.list(sql).await?.filter(col(column).eq(lit(value)))?).await
    }

    /// Whether the lake has a view, which may come with a pack.
    pub fn has(&self, view: &str) -> bool {
        self.snapshot.context().table_exist(view).unwrap_or(false)
    }

    pub fn snapshot(&self) -> &Snapshot {
        &self.snapshot
    }

    fn is_usable(&self, newest: &Snapshot) -> bool {
        !*locked(&self.is_stale) && self.snapshot.fingerprint() == newest.fingerprint()
    }

    /// Once a cache file that its plans name is gone, an edition is of no use.
    async fn watch<T>(&self, query: impl Future<Output = Result<T>>) -> Result<T> {
        query.await.inspect_err(|error| *locked(&self.is_stale) |= matches!(error, Error::StaleCache(_)))
    }
}

/// An edition, and whether the lake has moved on since.
pub struct Shown {
    edition: Arc<Edition>,
    pub is_behind: bool,
}

impl std::ops::Deref for Shown {
    type Target = Edition;

    fn deref(&self) -> &Edition {
        &self.edition
    }
}

pub struct Editions {
    lake: Lake,
    last: Mutex<Option<Arc<Edition>>>,
    preparing: Arc<tokio::sync::Mutex<()>>,
}

impl Editions {
    pub fn new(lake: Lake) -> Self {
        Self { lake, last: Mutex::default(), preparing: Arc::default() }
    }

    /// The edition for a page that only looks.
    pub async fn current(self: &Arc<Self>) -> Result<Shown> {
        let newest = self.lake.snapshot(QueryOptions::default()).await?;
        let last = locked(&self.last).clone().filter(|last| last.is_usable(&newest));
        if let Some(edition) = last {
            let (is_behind, cost, age) =
                (edition.snapshot.commit() < newest.commit(), *locked(&edition.cost), edition.made.elapsed());
            if !is_behind {
                return Ok(Shown { edition, is_behind });
            }
            if cost > QUICK && age < OLD.max(cost * REST * 2) {
                if age > cost * REST {
                    self.prepare(&edition);
                }
                return Ok(Shown { edition, is_behind });
            }
        }
        self.renew().await
    }

    /// Moves the pages to the newest commit.
    pub async fn renew(&self) -> Result<Shown> {
        Ok(Shown { edition: self.publish(self.blank().await?), is_behind: false })
    }

    /// Derives, in the background, the lists that the last edition was asked for.
    fn prepare(self: &Arc<Self>, last: &Edition) {
        let Ok(turn) = self.preparing.clone().try_lock_owned() else { return };
        let (editions, wanted) = (self.clone(), locked(&last.asked).clone());
        tokio::spawn(async move {
            let _turn = turn;
            if let Ok(next) = editions.blank().await {
                for sql in wanted {
                    // A list that fails here fails again for the page that wants it, which shows the error.
                    drop(next.list(sql).await);
                }
                editions.publish(next);
            }
        });
    }

    async fn blank(&self) -> Result<Edition> {
        let snapshot = self.lake.snapshot(QueryOptions::default()).await?;
        let (lists, asked, cost, is_stale) = Default::default();
        Ok(Edition { snapshot, made: Instant::now(), lists, asked, cost, is_stale })
    }

    /// Never goes back to an older commit.
    fn publish(&self, next: Edition) -> Arc<Edition> {
        let mut last = locked(&self.last);
        last.take_if(|last| last.snapshot.commit() < next.snapshot.commit() || !last.is_usable(&next.snapshot));
        last.get_or_insert_with(|| Arc::new(next)).clone()
    }
}
