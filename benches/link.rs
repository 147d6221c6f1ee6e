//! Links two large tables of invented building projects, and checks leads for duplicates.
//!
//! `cargo bench --bench link -- [RECORDS] [FOLDER]`. RECORDS is the size of each table, 200,000 unless given. With a
//! FOLDER, the tables are written there as CSV instead, to time the `varve` command on them.

use std::error::Error;
use std::time::Instant;

use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};
use varve::link::{Duplicates, Lead, Record, Settings, Table, match_tables};

const COLUMNS: [&str; 4] = ["title", "address", "inn", "day"];
const WORKS: [&str; 4] = ["Строительство", "Реконструкция", "Капитальный ремонт", "Благоустройство"];
const THINGS: [&str; 6] = ["школы", "детского сада", "жилого комплекса", "котельной", "склада", "поликлиники"];
const SYLLABLES: &str =
    "ба ве ги до жу за ки ло ме ни по ру са те фи хо цы ча шу бор вин гор дол кам лес мир нов пол сол тал";

/// One of about `count` names, of which a few are far more common than the rest.
fn name(random: &mut StdRng, count: f64, end: &str) -> String {
    let syllables: Vec<_> = SYLLABLES.split(' ').collect();
    let number = (random.random::<f64>().powi(3) * count) as usize * 7919 + end.len();
    let digits = (0..4).map(|place| syllables[number / syllables.len().pow(place) % syllables.len()]);
    digits.chain([end]).collect()
}

/// Half of all projects have a placeholder for an INN, and one in twenty a stock title.
fn project(random: &mut StdRng) -> Vec<String> {
    let (work, thing) = (WORKS[random.random_range(0..WORKS.len())], THINGS[random.random_range(0..THINGS.len())]);
    let (called, places) = (name(random, 3e5, ""), random.random_range(2..90) * 10);
    let title =
        format!("{work} {thing} «{called}» на {places} мест с инженерными сетями, этап {}", random.random_range(1..5));
    let address =
        format!("г. {}, ул. {}, д. {}", name(random, 3e3, "ск"), name(random, 2e4, "ная"), random.random_range(1..150));
    let inn = if random.random() { 0 } else { random.random_range(1..40_000_u64) * 249_989 };
    let day = format!("2026-{:02}-{:02}", random.random_range(1..13), random.random_range(1..29));
    let title =
        if random.random_bool(0.05) { "Капитальный ремонт кровли".to_owned() } else { title };
    vec![title, address, format!("{inn:010}"), day]
}

/// The same project as another source words it.
fn reworded(random: &mut StdRng, cells: &[String]) -> Vec<String> {
    let mut cells = cells.to_vec();
    for text in &mut cells[..2] {
        *text = text.split(' ').filter(|_| random.random_bool(0.9)).collect::<Vec<_>>().join(" ");
    }
    cells[0].insert_str(0, "Выполнение работ по объекту: ");
    cells[3] = project(random).swap_remove(3);
    cells
}

/// Every third record has a partner, under the same key.
fn tables(count: usize) -> [Table; 2] {
    let random = &mut StdRng::seed_from_u64(1);
    let left: Vec<_> = (0..count).map(|at| Record { key: at.to_string(), cells: project(random) }).collect();
    let counterpart = |(at, record): (usize, &Record)| match at % 3 {
        0 => Record { key: record.key.clone(), cells: reworded(random, &record.cells) },
        _ => Record { key: format!("x{at}"), cells: project(random) },
    };
    let right = left.iter().enumerate().map(counterpart).collect();
    [left, right].map(|records| Table { columns: COLUMNS.map(String::from).into(), records })
}

fn peak_memory() -> String {
    let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
    status.lines().find_map(|line| line.strip_prefix("VmHWM:")).unwrap_or("unknown").trim().to_owned()
}

fn check_leads([known, new]: [Table; 2]) {
    let lead = |record: &Record| {
        let [title, address, org_inn] = [0, 1, 2].map(|column| record.cells[column].clone());
        Lead { title, address, org_inn, ..Lead::default() }
    };
    let (mut index, start) = (Duplicates::default(), Instant::now());
    known.records.iter().for_each(|record| index.insert(&record.key, &lead(record)));
    println!("indexed {} leads in {:.1?}", known.records.len(), start.elapsed());
    let (new, start) = (&new.records[..new.records.len().min(6000)], Instant::now());
    let (mut right, mut wrong) = (0, 0);
    for record in new {
        let key = format!("new {}", record.key);
        match index.check(&key, &lead(record)) {
            Some(found) if found.key == record.key => right += 1,
            found => wrong += usize::from(found.is_some()),
        }
        index.insert(&key, &lead(record));
    }
    let rate = new.len() as f64 / start.elapsed().as_secs_f64();
    println!(
        "{rate:.0} checks and inserts a second; found {right} of {} duplicates, and {wrong} others",
        new.len().div_ceil(3)
    );
}

fn main() -> Result<(), Box<dyn Error>> {
    let mut args = std::env::args().skip(1).filter(|word| !word.starts_with("--"));
    let count: usize = args.next().map_or(Ok(200_000), |count| count.parse())?;
    if let Some(folder) = args.next() {
        for (table, name) in tables(count).iter().zip(["left", "right"]) {
            let line = |record: &Record| format!("{};{}\n", record.key, record.cells.join(";"));
            let lines: String = table.records.iter().map(line).collect();
            std::fs::write(format!("{folder}/{name}.csv"), format!("id;{}\n{lines}", COLUMNS.join(";")))?;
        }
        return Ok(());
    }
    let (input, start) = (tables(count), Instant::now());
    let links = match_tables(input, &Settings::default());
    println!("linked {count} x {count} records in {:.1?}; peak memory {}", start.elapsed(), peak_memory());
    let right = links.iter().filter(|link| link.keys[0] == link.keys[1]).count();
    println!("found {right} of {} partners, and {} others", count.div_ceil(3), links.len() - right);
    drop(links);
    check_leads(tables(count));
    Ok(())
}
