//! The pairs worth scoring, from a pruned inverted index.
//!
//! A search reads the lists of a record's rarest terms until a fixed budget is spent, and scores only the best of
//! what it met in full. So the work per record is bounded whatever the data: a value that 100,000 records share has
//! a list over the budget, which is never read.

use rayon::prelude::*;

use super::corpus::{Corpus, Side};
use super::marks::Marks;
use super::terms::{Overlap, Term, TermKind, Vector, text_similarity};

/// Index entries that one search reads for words, and as many again for trigrams.
const BUDGET: usize = 1500;
/// Records that one search scores in full.
const SHORTLIST: usize = 24;
/// Candidates for each record of the smaller table.
const NEIGHBOURS: usize = 10;
/// Candidates for each record of the larger table that was reached, so that its rivals are known too.
const BACK_NEIGHBOURS: usize = 3;

/// A record of each table, by position.
#[derive(Debug, Clone, Copy)]
pub(super) struct Pair {
    pub records: [u32; 2],
    pub overlap: Overlap,
}

impl Pair {
    pub fn record(&self, side: usize) -> usize {
        self.records[side] as usize
    }
}

struct Index<'a> {
    side: &'a Side,
    /// Where each term's list starts in `entries`.
    starts: Vec<usize>,
    entries: Vec<(u32, f32)>,
}

/// One thread's working memory, all zero between searches.
struct Scratch {
    by_record: Vec<f32>,
    by_term: Vec<f32>,
}

impl<'a> Index<'a> {
    fn new(side: &'a Side, terms: usize) -> Self {
        let mut lengths = vec![0; terms];
        side.vectors.iter().flat_map(|vector| &vector.0).for_each(|(term, _)| lengths[term.index()] += 1);
        let mut starts = vec![0; terms + 1];
        for (term, &length) in lengths.iter().enumerate() {
            starts[term + 1] = starts[term] + if length <= BUDGET { length } else { 0 };
        }
        let (mut entries, mut next) = (vec![(0, 0.0); starts[terms]], starts.clone());
        for (record, vector) in (0..).zip(&side.vectors) {
            for (term, weight) in vector.0.iter().filter(|(term, _)| lengths[term.index()] <= BUDGET) {
                entries[next[term.index()]] = (record, *weight);
                next[term.index()] += 1;
            }
        }
        Self { side, starts, entries }
    }

    fn list(&self, term: Term) -> &[(u32, f32)] {
        &self.entries[self.starts[term.index()]..self.starts[term.index() + 1]]
    }

    /// The records that share one of the query's rarest terms, scored by those terms alone.
    fn meet(&self, query: &Vector, scores: &mut [f32]) -> Vec<(u32, f32)> {
        let mut lists: Vec<_> = query.0.iter().map(|&(term, weight)| (self.list(term), term, weight)).collect();
        lists.retain(|(list, term, _)| !list.is_empty() && term.kind() != TermKind::Number);
        lists.sort_unstable_by_key(|(list, term, _)| (list.len(), *term));
        let (mut spent, mut met, mut count) = ([0; 2], vec![0; 2 * BUDGET + 1], 0);
        for (list, term, weight) in lists {
            spent[term.kind() as usize] += list.len();
            if spent[term.kind() as usize] <= BUDGET {
                for &(record, there) in list {
                    let score = &mut scores[record as usize];
                    met[count] = record;
                    count += usize::from(*score == 0.0);
                    *score += weight * there + f32::MIN_POSITIVE;
                }
            }
        }
        met[..count].iter().map(|&record| (record, std::mem::take(&mut scores[record as usize]))).collect()
    }

    fn nearest(&self, query: &Vector, marks: &Marks, count: usize, scratch: &mut Scratch) -> Vec<(u32, f32)> {
        let mut found = self.meet(query, &mut scratch.by_record);
        keep_best(&mut found, 4 * SHORTLIST);
        found.retain(|(record, _)| !marks.conflict(&self.side.marks[*record as usize]));
        keep_best(&mut found, SHORTLIST);
        query.0.iter().for_each(|(term, weight)| scratch.by_term[term.index()] = *weight);
        for (record, score) in &mut found {
            let mut cosines = [0.0; 3];
            for (term, weight) in &self.side.vectors[*record as usize].0 {
                cosines[term.kind() as usize] += weight * scratch.by_term[term.index()];
            }
            *score = text_similarity(cosines);
        }
        query.0.iter().for_each(|(term, _)| scratch.by_term[term.index()] = 0.0);
        keep_best(&mut found, count);
        found
    }
}

/// Keeps the `count` highest scores, in no order. Of equal scores the earlier record stays.
pub(super) fn keep_best(found: &mut Vec<(u32, f32)>, count: usize) {
    if found.len() > count {
        // Scores are not negative, so their bits sort as they do.
        found.select_nth_unstable_by_key(count, |(record, score)| {
            u64::from(!score.to_bits()) << 32 | u64::from(*record)
        });
        found.truncate(count);
    }
}

/// The nearest `count` records of the other table, for these records of table `from`.
fn search(corpus: &Corpus, from: usize, records: &[u32], count: usize) -> Vec<[u32; 2]> {
    let (side, terms) = (&corpus.sides[from], corpus.weights.len());
    let index = Index::new(&corpus.sides[1 - from], terms);
    let scratch = || Scratch { by_record: vec![0.0; index.side.vectors.len()], by_term: vec![0.0; terms] };
    let nearest = |scratch: &mut Scratch, &record: &u32| -> Vec<[u32; 2]> {
        let found = index.nearest(&side.vectors[record as usize], &side.marks[record as usize], count, scratch);
        found.into_iter().map(|(other, _)| if from == 0 { [record, other] } else { [other, record] }).collect()
    };
    records.par_iter().with_min_len(256).map_init(scratch, nearest).flatten_iter().collect()
}

/// The candidate pairs, in order of their records.
pub(super) fn candidates(corpus: &Corpus) -> Vec<Pair> {
    let sizes = corpus.sizes();
    let small = usize::from(sizes[1] < sizes[0]);
    let mut pairs = search(corpus, small, &(0..sizes[small] as u32).collect::<Vec<_>>(), NEIGHBOURS);
    let mut reached: Vec<u32> = pairs.iter().map(|pair| pair[1 - small]).collect();
    reached.par_sort_unstable();
    reached.dedup();
    pairs.extend(search(corpus, 1 - small, &reached, BACK_NEIGHBOURS));
    pairs.par_sort_unstable();
    pairs.dedup();
    let [left, right] = &corpus.sides;
    let overlap = |[a, b]: [u32; 2]| {
        left.vectors[a as usize].overlap(&right.vectors[b as usize], |term| corpus.weights[term.index()])
    };
    pairs.into_par_iter().map(|records| Pair { records, overlap: overlap(records) }).collect()
}
