//! Scores the matcher on labelled sets, and fits the weights in `src/link/signals.rs` again.
//!
//! `cargo bench --bench link_fit -- [--fit] SET...`, where each SET is a folder with `left.csv` and `right.csv`
//! (the key first) and `truth.csv` (pairs of keys). Each set is also thinned, down to no partners at all, so that
//! the weights hold however rare partners are. After `--fit`, score sets that were left out of it.

use std::collections::{HashMap, HashSet};
use std::error::Error;
use std::path::Path;

use varve::link::fitting::{Model, SIGNALS, WEIGHTS, confidence};
use varve::link::{Record, Settings, Table};

type Weights = [f32; SIGNALS];
type Rows = Vec<Vec<String>>;

/// F1 peaks where about a third of the marginal links are right. This moves that point to a confidence of 0.5.
const SHIFT: f32 = 0.9;
const RIDGE: f64 = 0.002;

/// A way to thin a set.
struct Cut {
    name: &'static str,
    /// The share of partners that stay together.
    partners: f64,
    /// About how many records of the smaller table stay.
    records: f64,
    /// How much the cut counts in the fit.
    weight: f32,
}

const CUTS: [Cut; 8] = [
    Cut { name: "whole", partners: 1.0, records: f64::MAX, weight: 1.8 },
    Cut { name: "quarter", partners: 0.25, records: 800.0, weight: 0.5 },
    Cut { name: "eighth", partners: 0.125, records: f64::MAX, weight: 0.7 },
    Cut { name: "sparse", partners: 0.06, records: f64::MAX, weight: 1.4 },
    Cut { name: "rare", partners: 0.01, records: f64::MAX, weight: 0.3 },
    Cut { name: "none", partners: 0.0, records: f64::MAX, weight: 2.0 },
    Cut { name: "small", partners: 0.4, records: 30.0, weight: 0.3 },
    Cut { name: "tiny", partners: 0.6, records: 5.0, weight: 0.15 },
];

struct Case {
    model: Model,
    /// By candidate pair.
    labels: Vec<bool>,
    true_pairs: usize,
    smaller_table: usize,
    weight: f32,
}

fn read(path: &Path) -> Result<Rows, Box<dyn Error>> {
    let file = std::fs::File::open(path).map_err(|error| format!("{}: {error}", path.display()))?;
    let mut reader = simd_csv::ReaderBuilder::new().has_headers(false).from_reader(file);
    let text = |cell: &[u8]| String::from_utf8_lossy(cell).into_owned();
    reader.byte_records().map(|row| Ok(row?.iter().map(text).collect())).collect()
}

fn thin(tables: &[Rows; 2], truth: &[Vec<String>], cut: &Cut) -> Case {
    let mut groups: HashMap<&str, &str> = HashMap::new();
    for pair in truth.iter().cycle().take(6 * truth.len()) {
        let group = pair.iter().filter_map(|key| groups.get(key.as_str()).copied()).fold(pair[0].as_str(), Ord::min);
        groups.extend(pair.iter().map(|key| (key.as_str(), group)));
    }
    let toss = |key: &str, seed| xxhash_rust::xxh3::xxh3_64_with_seed(key.as_bytes(), seed) as f64 / u64::MAX as f64;
    let keeps = |key: &str, side: usize| {
        let group = groups.get(key);
        toss(group.unwrap_or(&key), 3) < cut.records / tables[0].len().min(tables[1].len()) as f64
            && group.is_none_or(|group| {
                toss(group, cut.partners.to_bits()) < cut.partners || (toss(group, 2) < 0.5) == (side == 0)
            })
    };
    let record = |row: &Vec<String>| Record { key: row[0].clone(), cells: row[1..].to_vec() };
    let kept = [0, 1].map(|side| Table {
        columns: tables[side][0][1..].to_vec(),
        records: tables[side][1..].iter().filter(|row| keeps(&row[0], side)).map(record).collect(),
    });
    let truth = truth.iter().map(|pair| [pair[0].as_str(), pair[1].as_str()]);
    let truth: HashSet<_> = truth.filter(|[left, right]| keeps(left, 0) && keeps(right, 1)).collect();
    let smaller_table = kept[0].records.len().min(kept[1].records.len());
    let model = Model::new(kept, &Settings::default());
    let labels = model.keys().map(|keys| truth.contains(&keys)).collect();
    let weight = cut.weight / (5 + if cut.partners == 0.0 { smaller_table } else { truth.len() }) as f32;
    Case { model, labels, true_pairs: truth.len(), smaller_table, weight }
}

/// F1 in per cent or, where no pair is true, links per 100 records of the smaller table.
fn score(case: &Case, weights: &Weights) -> f32 {
    let confidences = case.model.last_round(weights).confidences(weights);
    let links = confidences.iter().zip(&case.labels).filter(|(confidence, _)| **confidence >= 0.5);
    let (links, right) = links.fold((0, 0), |(links, right), (_, label)| (links + 1, right + usize::from(*label)));
    match case.true_pairs {
        0 => 100.0 * links as f32 / case.smaller_table.max(1) as f32,
        true_pairs => 200.0 * right as f32 / (links + true_pairs) as f32,
    }
}

/// One step of Newton's method for logistic regression, on the signals that the present weights lead to.
fn improve(cases: &[Case], weights: &Weights) -> Weights {
    let mut plain = *weights;
    plain[0] -= SHIFT;
    let mut system = [[0.0; SIGNALS + 1]; SIGNALS];
    for case in cases {
        let round = case.model.last_round(weights);
        for (at, &label) in case.labels.iter().enumerate() {
            let signals = round.signals(at);
            let belief = confidence(&signals, &plain);
            let [slope, curve] =
                [f32::from(label) - belief, belief * (1.0 - belief)].map(|x| f64::from(case.weight * x));
            let signals = signals.map(f64::from);
            for (row, signal) in system.iter_mut().zip(signals) {
                row.iter_mut().zip(signals).for_each(|(cell, other)| *cell += curve * signal * other);
                row[SIGNALS] += slope * signal;
            }
        }
    }
    for (at, row) in system.iter_mut().enumerate() {
        row[at] += RIDGE;
        row[SIGNALS] -= RIDGE * f64::from(plain[at]);
    }
    for at in 0..SIGNALS {
        let pivot = system[at];
        for (_, row) in system.iter_mut().enumerate().filter(|(other, _)| *other != at) {
            let factor = row[at] / pivot[at];
            row.iter_mut().zip(pivot).for_each(|(cell, above)| *cell -= factor * above);
        }
    }
    // The signals move with the weights, so a full step can overshoot.
    std::array::from_fn(|at| weights[at] + 0.6 * (system[at][SIGNALS] / system[at][at]) as f32)
}

fn main() -> Result<(), Box<dyn Error>> {
    let (flags, sets): (Vec<_>, Vec<_>) = std::env::args().skip(1).partition(|word| word.starts_with("--"));
    let mut cases = Vec::new();
    for set in sets.iter().map(Path::new) {
        let tables = [read(&set.join("left.csv"))?, read(&set.join("right.csv"))?];
        let truth = read(&set.join("truth.csv"))?;
        cases.extend(CUTS.iter().map(|cut| thin(&tables, &truth[1..], cut)));
    }
    let mut weights = WEIGHTS;
    if flags.iter().any(|flag| flag == "--fit") {
        weights = (0..10).fold(weights, |weights, _| improve(&cases, &weights));
        println!("{weights:.2?}");
    }
    println!("{}", CUTS.map(|cut| format!("{:>8}", cut.name)).concat());
    for (set, cases) in sets.iter().zip(cases.chunks(CUTS.len())) {
        let scores: Vec<_> = cases.iter().map(|case| format!("{:8.1}", score(case, &weights))).collect();
        println!("{}  {set}", scores.concat());
    }
    Ok(())
}
