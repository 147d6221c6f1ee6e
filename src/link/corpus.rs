//! Two tables, read once into the forms that are compared.

use foldhash::HashMap;
use rayon::prelude::*;

use super::marks::Marks;
use super::settings::Settings;
use super::terms::{Term, TermKind, Vector, Vocabulary, rarity};
use super::text;
use super::value::{self, Kind, Level};

/// The records of one source.
#[derive(Debug, Clone, Default)]
pub struct Table {
    pub columns: Vec<String>,
    pub records: Vec<Record>,
}

/// A key, and a cell for each column of its table. An empty or absent cell is unknown.
#[derive(Debug, Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Record {
    pub key: String,
    pub cells: Vec<String>,
}

impl Record {
    pub(super) fn cell(&self, column: usize) -> &str {
        self.cells.get(column).map_or("", |cell| cell.trim())
    }
}

/// A distinct cell, however many records hold it.
pub(super) struct Value {
    /// Its letters and digits alone.
    spelling: Box<str>,
    kind: Kind,
    /// In order of id.
    words: Box<[Term]>,
}

pub(super) type ValueId = u32;

pub(super) struct Side {
    pub table: Table,
    pub vectors: Vec<Vector>,
    pub marks: Vec<Marks>,
    /// By column, then by record.
    pub values: Vec<Vec<Option<ValueId>>>,
}

pub(super) struct Corpus {
    pub sides: [Side; 2],
    /// By term.
    pub weights: Vec<f32>,
    pub vocabulary: Vocabulary,
    values: Vec<Value>,
}

#[derive(Default)]
struct Reader {
    vocabulary: Vocabulary,
    ids: HashMap<Box<str>, ValueId>,
    values: Vec<Value>,
}

impl Reader {
    fn side(&mut self, mut table: Table, settings: &Settings) -> Side {
        // Ids, ties and sums all follow this order, which is why the order of the input cannot matter.
        table.records.par_sort_unstable();
        let strict: Vec<_> = (table.columns.iter().enumerate()).filter(|(_, name)| settings.is_strict(name)).collect();
        let marks_of =
            |record: &Record| Marks::read(strict.iter().map(|(column, name)| (name.as_str(), record.cell(*column))));
        let marks = table.records.par_iter().map(marks_of).collect();
        let weights: Vec<f32> = table.columns.iter().map(|name| settings.weight(name)).collect();
        let mut values = vec![Vec::new(); weights.len()];
        let mut vectors = Vec::with_capacity(table.records.len());
        for records in table.records.chunks(4096) {
            let mut read = |record: &Record| {
                let mut occurrences = Vec::new();
                for (column, &weight) in weights.iter().enumerate() {
                    let cell = if weight > 0.0 { record.cell(column) } else { "" };
                    let (terms, value) = self.cell(cell, settings.max_words);
                    occurrences.extend(terms.into_iter().map(|term| (term, weight)));
                    values[column].push(value);
                }
                occurrences
            };
            let occurrences: Vec<_> = records.iter().map(&mut read).collect();
            vectors.par_extend(occurrences.into_par_iter().map(Vector::counted));
        }
        Side { table, vectors, marks, values }
    }

    fn cell(&mut self, cell: &str, max_words: usize) -> (Vec<Term>, Option<ValueId>) {
        let typed = value::typed(cell);
        let (cell, kind) = typed.as_ref().map_or((cell, Kind::Text), |(plain, kind)| (plain, *kind));
        let terms = self.vocabulary.read(cell, max_words);
        if terms.is_empty() {
            return (terms, None);
        }
        let spelling = match kind {
            Kind::Number(_) => cell.to_owned(),
            _ => text::fold(cell).chars().filter(|letter| text::is_in_word(*letter)).collect(),
        };
        let id = self.ids.get(spelling.as_str()).copied().unwrap_or_else(|| {
            let mut words: Vec<Term> = terms.iter().copied().filter(|term| term.kind() == TermKind::Word).collect();
            words.sort_unstable();
            words.dedup();
            let id = self.values.len() as ValueId;
            self.ids.insert(spelling.as_str().into(), id);
            self.values.push(Value { spelling: spelling.into(), kind, words: words.into() });
            id
        });
        (terms, Some(id))
    }
}

impl Corpus {
    pub fn new(tables: [Table; 2], settings: &Settings) -> Self {
        let mut reader = Reader::default();
        let mut sides = tables.map(|table| reader.side(table, settings));
        let weights = term_weights(&sides, reader.vocabulary.len());
        for side in &mut sides {
            side.vectors.par_iter_mut().for_each(|vector| vector.weigh(|term| weights[term.index()]));
        }
        Self { sides, weights, vocabulary: reader.vocabulary, values: reader.values }
    }

    pub fn sizes(&self) -> [usize; 2] {
        self.sides.each_ref().map(|side| side.vectors.len())
    }

    pub fn compare(&self, one: ValueId, other: ValueId) -> Level {
        if one == other {
            return Level::Equal;
        }
        let (one, other) = (&self.values[one as usize], &self.values[other as usize]);
        match value::distance(one.kind, other.kind) {
            Some(Level::Close) if matches!(one.kind, Kind::Date(_)) => Level::Close,
            _ if value::one_edit_apart(&one.spelling, &other.spelling) => Level::Typo,
            Some(level) => level,
            None => self.compare_words(one, other),
        }
    }

    fn compare_words(&self, one: &Value, other: &Value) -> Level {
        let square = |word: &Term| self.weights[word.index()].powi(2);
        let shared: f32 = one.words.iter().filter(|word| other.words.binary_search(word).is_ok()).map(square).sum();
        if shared == 0.0 {
            let [a, b] = [&one.spelling, &other.spelling];
            let short = a.len().max(b.len()) <= 16 && a.chars().next() == b.chars().next();
            return if short && strsim::jaro_winkler(a, b) >= 0.82 { Level::Near } else { Level::Different };
        }
        let [a, b] = [one, other].map(|value| value.words.iter().map(square).sum::<f32>());
        match shared / (a * b).sqrt() {
            cosine if cosine >= 0.8 || (cosine >= 0.5 && shared >= 0.99 * a.min(b)) => Level::Close,
            cosine if cosine >= 0.5 => Level::Near,
            cosine if cosine >= 0.2 => Level::Far,
            _ => Level::Different,
        }
    }
}

/// Rare terms weigh most, and wording that only one source uses is turned down.
fn term_weights(sides: &[Side; 2], terms: usize) -> Vec<f32> {
    let mut holders = vec![[0_usize; 2]; terms];
    for (at, side) in sides.iter().enumerate() {
        side.vectors.iter().flat_map(|vector| &vector.0).for_each(|(term, _)| holders[term.index()][at] += 1);
    }
    let sizes = sides.each_ref().map(|side| side.vectors.len());
    let weight = |holders: &[usize; 2]| {
        let [a, b] = [0, 1].map(|at| (holders[at] as f32 + 0.5) / sizes[at].max(1) as f32);
        rarity(holders[0] + holders[1], sizes[0] + sizes[1]) * 2.0 * (a * b).sqrt() / (a + b)
    };
    holders.iter().map(weight).collect()
}
