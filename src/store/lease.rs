//! Lets one process at a time work on a store that has no locks.
//!
//! The holder keeps rewriting a file that it made with put-if-absent. Whoever sees that file stand still for long
//! takes its holder for dead, and removes it. No two clocks are compared.

use std::time::Duration;

use bytes::Bytes;
use tokio::time::{Instant, sleep};

use super::{Durability, Store};
use crate::{Error, Result};

const LEASE: &str = ".lease";
const POLL: Duration = Duration::from_millis(250);
const RENEWAL: Duration = Duration::from_secs(5);
const EXPIRY: Duration = Duration::from_secs(30);

fn token() -> Bytes {
    rand::random::<u128>().to_string().into()
}

impl Store {
    /// Does the work while no other process holds the lease.
    pub(crate) async fn leasing<T>(&self, work: impl Future<Output = Result<T>>) -> Result<T> {
        let mut mine = token();
        while !self.create(LEASE, mine.clone()).await? && self.get(LEASE).await?.as_ref() != Some(&mine) {
            self.outwait_lease().await?;
        }
        let mut work = Box::pin(work);
        let result = loop {
            // The lease comes first, so that a process that was suspended finds it lost before it works on.
            tokio::select! {
                biased;
                () = sleep(RENEWAL) => mine = self.renew(&mine).await?,
                result = &mut work => break result,
            }
        };
        self.delete(LEASE).await?;
        result
    }

    async fn renew(&self, mine: &Bytes) -> Result<Bytes> {
        if self.get(LEASE).await?.as_ref() != Some(mine) {
            return Err(Error::Io(format!("this command stalled and lost its lease on {self}; run it again")));
        }
        let next = token();
        self.put(LEASE, next.clone(), Durability::Synced).await?;
        Ok(next)
    }

    /// Waits until nobody holds the lease, and says whether somebody did.
    pub(crate) async fn outwait_lease(&self) -> Result<bool> {
        let (mut seen, mut since) = (None, Instant::now());
        while let theirs @ Some(_) = self.get(LEASE).await? {
            if theirs != seen {
                (seen, since) = (theirs, Instant::now());
            } else if since.elapsed() > EXPIRY {
                self.delete(LEASE).await?;
            }
            sleep(POLL).await;
        }
        Ok(seen.is_some())
    }
}
