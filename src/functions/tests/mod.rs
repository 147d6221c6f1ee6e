//! Each line of `cases.txt` is a SQL expression and its answer. The properties are in their own module.

mod properties;

use datafusion::arrow::util::display::{ArrayFormatter, FormatOptions};
use datafusion::common::Result;
use datafusion::prelude::SessionContext;

fn session() -> SessionContext {
    let session = SessionContext::new();
    for udf in super::all() {
        session.register_udf(udf.as_ref().clone());
    }
    for udaf in super::aggregates() {
        session.register_udaf(udaf.as_ref().clone());
    }
    session
}

/// The first column of a query, with ` | ` between its rows.
async fn answer(session: &SessionContext, query: &str) -> Result<String> {
    let mut values = Vec::new();
    for batch in session.sql(query).await?.collect().await? {
        batch.column(0).to_data().validate_full()?;
        let formatter = ArrayFormatter::try_new(batch.column(0), &FormatOptions::new().with_null("null"))?;
        values.extend((0..batch.num_rows()).map(|row| formatter.value(row).to_string()));
    }
    Ok(values.join(" | "))
}

#[tokio::test]
async fn expressions_give_their_stated_answers() {
    let (session, mut wrong) = (session(), Vec::new());
    for line in include_str!("cases.txt").lines().filter(|line| !line.is_empty() && !line.starts_with('#')) {
        let (expression, expected) = line.rsplit_once(" => ").unwrap();
        match (answer(&session, &format!("select {expression}")).await, expected.strip_prefix("error: ")) {
            (Ok(value), None) if value == expected => {}
            (Err(error), Some(part)) if error.to_string().contains(part) => {}
            (other, _) => wrong.push(format!("{line}, but got {other:?}")),
        }
    }
    assert!(wrong.is_empty(), "{}", wrong.join("\n"));
}

#[tokio::test]
async fn an_id_is_the_same_in_sql_and_in_rust() {
    let long = "я".repeat(300);
    let query = format!("select content_id('egrz', arrow_cast(t, 'LargeUtf8'), 7) from (values ('{long}')) v (t)");
    assert_eq!(answer(&session(), &query).await.unwrap(), super::content_id(&["egrz", &long, "7"]));
}

#[test]
fn only_a_rounded_code_is_a_mangled_key() {
    for key in ["1,18281E+13", "3.732E+17", "1E+15", "1.18281e13"] {
        assert!(super::is_mangled_key(key), "{key}");
    }
    for key in ["", "1E10", "12e345", "5C1", "1.5", "1,2E+", "1e5f0c2a-0000", "1.2E+13-a", "E+1"] {
        assert!(!super::is_mangled_key(key), "{key}");
    }
}

#[tokio::test]
async fn arg_min_agrees_with_first_value_over_many_batches() {
    let session = session();
    session.sql("set datafusion.execution.batch_size = 64").await.unwrap();
    // A group that follows the order of the rows is emitted piece by piece, and any other at the end.
    for group in ["value % 300", "value / 7"] {
        let query = format!(
            "with parts as (
                select {group} as g, value * 7919 % 2003 as r, case when value % 3 > 0 then content_id(value) end as v
                from generate_series(1, 2000)
            ), picks as (
                select arg_min(v, r) filter (where r % 5 > 0) as ours,
                    first_value(v order by r) filter (where r % 5 > 0 and v is not null) as theirs
                from parts group by g
            )
            select count(ours) > 150 and bool_and(ours is not distinct from theirs) from picks"
        );
        assert_eq!(answer(&session, &query).await.unwrap(), "true", "{group}");
    }
}
