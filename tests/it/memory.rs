//! Under a small memory limit, work spills and gives the same rows, or fails with a message.

use crate::stock::{self, HISTORY};

#[test]
fn a_rebuild_under_a_small_limit_gives_the_same_rows() {
    let lake = stock::empty();
    for day in 1..=2 {
        let row = |n: u32| format!("k{n},item {n} of day {:0>100}\n", if n.is_multiple_of(7) { day } else { 0 });
        let rows: String = (day * 1000..10_000 + day * 1000).map(row).collect();
        lake.run(&[
            "ingest",
            "stock",
            "--full-refresh",
            &lake.file(&format!("2026-03-0{day}.csv"), format!("sku,name\n{rows}")),
        ]);
    }
    let unlimited = lake.sql(HISTORY);
    lake.run(&["rebuild", "--memory-limit", "16MB"]);
    assert!(lake.sql_with(&["--memory-limit", "16MB"], HISTORY) == unlimited);
}

#[test]
fn a_join_too_large_for_memory_spills() {
    let lake = stock::empty();
    let wide = "(select value as k, repeat('x', 200) || value as text from range(100000))";
    let join = format!("select count(*) from {wide} a join {wide} b on a.k = b.k and a.text = b.text");
    assert_eq!(lake.sql_with(&["--memory-limit", "16MB"], &join), [["100000"]]);
}

#[test]
fn what_cannot_spill_fails_with_a_message() {
    let lake = stock::empty();
    lake.configure("[limits]\nmemory = '16MB'");
    let hoard = "select array_length(array_agg(repeat('x', 1000) || value)) from range(50000)";
    lake.exits(1, &["sql", hoard]).says("raise --memory-limit");
    assert_eq!(lake.sql_with(&["--memory-limit", "1GB"], hoard), [["50000"]]);
    lake.exits(2, &["sql", "--memory-limit", "lots", "select 1"]).says("like 512MB");
}
