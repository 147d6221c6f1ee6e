//! Two tables in, links with their evidence out.

use foldhash::HashSet;
use rayon::prelude::*;

use super::corpus::Table;
use super::evidence::{Evidence, Rival, rounded};
use super::model::Model;
use super::settings::Settings;
use super::value::Level;

/// A shorter id is likely a row number, which two sources share by accident.
const MIN_PUBLIC_ID_BYTES: usize = 8;

/// A proposal that two records describe one thing.
#[derive(Debug, Clone, PartialEq)]
pub struct Link {
    /// The key in the left table, and in the right.
    pub keys: [String; 2],
    pub confidence: f32,
    pub evidence_json: String,
}

/// The links between two tables, in order of their keys. The order of the records does not matter.
pub fn match_tables(mut tables: [Table; 2], settings: &Settings) -> Vec<Link> {
    if tables.iter().any(|table| table.records.is_empty()) {
        return Vec::new();
    }
    blank_own_ids(&mut tables, settings);
    let model = Model::new(tables, settings);
    let link = |(at, confidence): (usize, f32)| Link {
        keys: [0, 1].map(|side| model.key(side, model.pairs[at].record(side)).to_owned()),
        confidence,
        evidence_json: explain(&model, at).json(),
    };
    let is_named =
        |side: usize, column: usize| settings.must_resemble.contains(&model.corpus.sides[side].table.columns[column]);
    let needed: Vec<_> =
        model.fields.iter().filter(|field| (0..2).any(|side| is_named(side, field.columns[side]))).collect();
    let resembles = |at: usize| needed.iter().all(|field| field.levels[at] != Some(Level::Different));
    let confidences = model.confidences().into_par_iter().map(rounded).enumerate();
    confidences.filter(|(at, confidence)| *confidence >= settings.threshold && resembles(*at)).map(link).collect()
}

/// Empties a column that only repeats its source's own ids, unless it was given a weight. A key that is a name
/// stays, and so does a long code that the other table knows too, such as a tax number.
fn blank_own_ids(tables: &mut [Table; 2], settings: &Settings) {
    for side in 0..2 {
        for column in 0..tables[side].columns.len() {
            let cells = || tables[side].records.iter().map(|record| (record.key.as_str(), record.cell(column)));
            let is_key = |(key, cell): (&str, &str)| {
                key.strip_suffix(cell).is_some_and(|rest| rest.is_empty() || rest.ends_with(':'))
            };
            if settings.weights.contains_key(&tables[side].columns[column]) || !cells().all(is_key) {
                continue;
            }
            let ids: HashSet<&str> = cells().map(|(_, cell)| cell).collect();
            let names = ids.iter().filter(|id| id.contains(' ') || !id.contains(char::is_numeric)).count();
            let mut theirs = tables[1 - side].records.iter().flat_map(|record| &record.cells);
            if 2 * names <= ids.len()
                && !theirs.any(|cell| cell.len() >= MIN_PUBLIC_ID_BYTES && ids.contains(cell.as_str()))
            {
                tables[side]
                    .records
                    .iter_mut()
                    .filter_map(|record| record.cells.get_mut(column))
                    .for_each(String::clear);
            }
        }
    }
}

fn explain(model: &Model, at: usize) -> Evidence {
    let (pair, corpus) = (&model.pairs[at], &model.corpus);
    let ([left, right], [a, b]) = (&corpus.sides, [pair.record(0), pair.record(1)]);
    let records = [&left.table.records[a], &right.table.records[b]];
    let similarity = Some(rounded(pair.overlap.similarity));
    let mut evidence = Evidence { similarity, rival: rival(model, at), ..Evidence::default() };
    for field in &model.fields {
        let Some(level) = field.levels[at] else { continue };
        let [from, to] = [&left.table.columns[field.columns[0]], &right.table.columns[field.columns[1]]];
        let name = if from == to { from.clone() } else { format!("{from} / {to}") };
        evidence.compared(&name, level, [0, 1].map(|side| records[side].cell(field.columns[side])));
    }
    for (label, value) in left.marks[a].compare(&right.marks[b]) {
        value.inspect(|value| evidence.compared(label, Level::Equal, [value; 2]));
    }
    let cells = (0..left.values.len()).filter(|&column| left.values[column][a].is_some());
    let weight = |run: &str| corpus.vocabulary.shared_weight(run, &left.vectors[a], &right.vectors[b]);
    evidence.share_words(cells.map(|column| records[0].cell(column)), weight);
    evidence
}

fn rival(model: &Model, at: usize) -> Option<Rival> {
    let of_side = |side: usize| {
        let other =
            model.contests.of(side, model.pairs[at].record(side)).iter().find(|other| **other as usize != at)?;
        let other = &model.pairs[*other as usize];
        let key = model.key(1 - side, other.record(1 - side)).to_owned();
        Some(Rival { key, similarity: rounded(other.overlap.similarity) })
    };
    (0..2).filter_map(of_side).max_by(|a, b| a.similarity.total_cmp(&b.similarity))
}
