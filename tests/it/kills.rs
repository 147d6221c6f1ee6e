//! Writers that are killed at random moments lose no acknowledged batch, and no reader sees half of one.
//!
//! The suite plays a few rounds. `cargo test -- --ignored --nocapture kills` plays 200.

use std::collections::BTreeSet;
use std::process::{Child, Stdio};
use std::time::{Duration, Instant};

use rand::{RngExt, SeedableRng};

use crate::harness::TestLake;
use crate::stock;

const WRITERS: usize = 4;
const OWN_ROWS: usize = 20;
/// For each batch that a reader can see: its title and its number of entities.
const BATCHES: &str = "select title, count(*) from stock_snapshots where title <> 'shared' group by title";

/// Every batch has rows of its own, and one that they all share.
fn start(lake: &TestLake, name: &str) -> Child {
    let rows: String = (0..OWN_ROWS).map(|row| format!("{name}-{row},{name}\n")).collect();
    let file = lake.file(&format!("{name}.csv"), format!("sku,name\nall,shared\n{rows}"));
    lake.command(&["ingest", "stock", &file]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap()
}

fn whole_batches(rows: Vec<Vec<String>>) -> BTreeSet<String> {
    rows.iter().for_each(|row| assert_eq!(row[1], OWN_ROWS.to_string(), "half a batch: {row:?}"));
    rows.into_iter().map(|mut row| row.remove(0)).collect()
}

/// Whether a writer reported success. One that was not killed must have.
fn succeeded(writer: Child) -> bool {
    let output = writer.wait_with_output().unwrap();
    assert!(matches!(output.status.code(), Some(0) | None), "{}", String::from_utf8_lossy(&output.stderr));
    output.status.success()
}

fn play(rounds: usize) {
    let (lake, mut random) = (stock::empty(), rand::rngs::StdRng::seed_from_u64(9));
    let (mut acknowledged, mut killed) = (BTreeSet::new(), Vec::new());
    // The first round kills nobody. After it, the span follows the time that a writer needs on this machine.
    let mut span = Duration::ZERO;
    for round in 0..=rounds {
        let (began, before) = (Instant::now(), acknowledged.clone());
        let names = (0..WRITERS).map(|writer| format!("r{round}w{writer}"));
        let mut writers: Vec<_> =
            names.map(|name| (span.mul_f64(random.random()), start(&lake, &name), name)).collect();
        writers.sort_by_key(|(moment, ..)| *moment);
        std::thread::scope(|scope| {
            let reader = scope.spawn(|| whole_batches(lake.sql(BATCHES)));
            for (moment, writer, _) in writers.iter_mut().filter(|_| round > 0) {
                std::thread::sleep(moment.saturating_sub(began.elapsed()));
                writer.kill().unwrap();
            }
            assert!(reader.join().unwrap().is_superset(&before));
        });
        for (_, writer, name) in writers {
            if succeeded(writer) { acknowledged.extend([name]) } else { killed.push(name) }
        }
        let survivors = acknowledged.len() - before.len();
        span = if round == 0 { began.elapsed().mul_f64(1.5) } else { span.mul_f64(1.2 - 0.1 * survivors as f64) };
    }

    let stored = whole_batches(lake.sql(BATCHES));
    assert!(stored.is_superset(&acknowledged));
    assert_eq!(whole_batches(lake.sql_with(&["--no-cache"], BATCHES)), stored);
    let collected = lake.run(&["gc", "--older-than", "0"]).stdout;
    lake.run(&["verify"]);
    let late = stored.len() - acknowledged.len();
    println!("{} acknowledged, {} killed ({late} after their commit). {collected}", acknowledged.len(), killed.len());

    // Running the killed commands again gives each batch once, whether or not it had been committed.
    let again: Vec<_> = killed.iter().map(|name| format!("{name}.csv")).collect();
    if !again.is_empty() {
        lake.run(&["ingest", "stock"].into_iter().chain(again.iter().map(String::as_str)).collect::<Vec<_>>());
    }
    let all = (rounds + 1) * WRITERS;
    assert_eq!(lake.row("select count(*), count(distinct file_sha256) from source_batches"), format!("{all}|{all}"));
    assert_eq!(whole_batches(lake.sql(BATCHES)).len(), all);
}

#[test]
fn a_few_rounds_of_kills_lose_nothing() {
    play(3);
}

#[test]
#[ignore = "takes minutes"]
fn two_hundred_rounds_of_kills_lose_nothing() {
    play(200);
}
