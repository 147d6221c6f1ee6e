//! EGRZ, the register of design expertise: OData pages in order of entry into the register.

use std::collections::HashSet;

use chrono::SecondsFormat;
use serde::Deserialize;
use serde_json::Value;

use super::http::Request;
use super::journal::Window;
use super::session::Session;
use super::{Api, items, number, text};
use crate::error::Result;

/// A larger `$top` is refused.
const PAGE: u64 = 100;
const COUNT: &str = "/@odata.count";

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub(super) struct Egrz {
    /// An OData condition that records must meet as well.
    filter: Option<String>,
    /// Fetch everything each time, and retire what is gone.
    full_refresh: bool,
}

impl Api for Egrz {
    const BASE_URL: &'static str = "https://open-api.egrz.ru";

    async fn fetch(&mut self, session: &mut Session, window: Window) -> Result<Window> {
        let (mut seen, mut skip) = (HashSet::new(), 0);
        // The highest count given. If a record leaves meanwhile, another slips onto a page already read.
        let mut total = 0;
        loop {
            let answer = session.ask(&self.page(window, skip)).await?.ok()?;
            let records = items(&answer, "/value");
            total = total.max(number(&answer, COUNT).unwrap_or_default());
            let before = seen.len();
            seen.extend(records.iter().map(|row| text(row, "/ExpertiseNumber").unwrap_or_else(|| row.to_string())));
            skip += records.len() as u64;
            if seen.len() == before || skip >= total {
                break;
            }
        }
        if (seen.len() as u64) < total {
            let gap = format!("the register gave {} of {total} records, so nothing is retired; pull again", seen.len());
            session.report.problems.push(gap);
            return Ok(Window { to: window.from, ..window });
        }
        Ok(window)
    }

    fn is_full(&self) -> bool {
        self.full_refresh
    }

    fn records(_call: &str, answer: &Value) -> usize {
        items(answer, "/value").len()
    }
}

impl Egrz {
    fn page(&self, window: Window, skip: u64) -> Request {
        let mut conditions: Vec<String> = self.filter.iter().map(|filter| format!("({filter})")).collect();
        if !self.full_refresh {
            let [from, to] = [window.from, window.to].map(|time| time.to_rfc3339_opts(SecondsFormat::Secs, true));
            conditions.push(format!("ExpertiseDate ge {from} and ExpertiseDate le {to}"));
        }
        let mut query = vec![
            ("$count", "true".into()),
            ("$orderby", "ExpertiseDate,ExpertiseNumber".into()),
            ("$top", PAGE.to_string()),
            ("$skip", skip.to_string()),
        ];
        query.extend((!conditions.is_empty()).then(|| ("$filter", conditions.join(" and "))));
        Request { query, ..Request::new("register", "api/PublicRegistrationBook", COUNT) }
    }
}
