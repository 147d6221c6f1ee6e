//! Words, trigrams and numbers as integers, and records as weighted vectors of them.

use std::hash::Hash;

use foldhash::HashMap;

use super::text;

/// Whole words' part of text similarity. The rest is trigrams, which forgive typos and endings.
const WORD_SHARE: f32 = 1.0 / 3.0;
/// Numbers' part of similarity, when both records hold one.
const NUMBER_SHARE: f32 = 0.2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum TermKind {
    Word,
    Trigram,
    Number,
}

/// The kind of a word of letters and digits, such as a model number.
const CODE: u32 = 3;

/// A term's id, with its kind in the two lowest bits, so that no table is read to learn it.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Term(u32);

impl Term {
    pub fn index(self) -> usize {
        (self.0 >> 2) as usize
    }

    pub fn kind(self) -> TermKind {
        match self.0 & 3 {
            1 => TermKind::Trigram,
            2 => TermKind::Number,
            _ => TermKind::Word,
        }
    }

    fn is_code(self) -> bool {
        self.0 & 3 == CODE
    }
}

/// Numbers terms in the order in which they are first seen.
#[derive(Default)]
pub(super) struct Vocabulary {
    runs: HashMap<Box<str>, Box<[Term]>>,
    words: HashMap<String, Term>,
    trigrams: HashMap<[char; 3], Term>,
    numbers: HashMap<String, Term>,
    size: u32,
}

impl Vocabulary {
    pub fn len(&self) -> usize {
        self.size as usize
    }

    /// The terms of the first `max_words` words of a text, with repeats.
    pub fn read(&mut self, cell: &str, max_words: usize) -> Vec<Term> {
        let (mut terms, mut words) = (Vec::new(), 0);
        for run in text::runs(&text::fold(cell)) {
            let before = terms.len();
            match self.runs.get(run) {
                Some(known) => terms.extend_from_slice(known),
                None => {
                    self.learn(run, &mut terms);
                    self.runs.insert(run.into(), terms[before..].into());
                }
            }
            words += usize::from(terms.len() > before);
            if words >= max_words {
                break;
            }
        }
        terms
    }

    /// The weight in `one` of a run's heaviest word, if `other` holds all its words too. Filler weighs nothing.
    pub fn shared_weight(&self, run: &str, one: &Vector, other: &Vector) -> Option<f32> {
        let mut words = self.runs.get(run)?.iter().filter(|term| term.kind() == TermKind::Word);
        words.try_fold(0.0, |heaviest: f32, &word| {
            other.weight(word).and(one.weight(word)).map(|weight| heaviest.max(weight))
        })
    }

    fn learn(&mut self, run: &str, terms: &mut Vec<Term>) {
        fn intern<K: Hash + Eq>(map: &mut HashMap<K, Term>, key: K, kind: u32, size: &mut u32) -> Term {
            *map.entry(key).or_insert_with(|| {
                *size += 1;
                Term((*size - 1) << 2 | kind)
            })
        }
        let size = &mut self.size;
        for word in text::words_of(run) {
            terms.extend(
                text::trigrams(&word).map(|gram| intern(&mut self.trigrams, gram, TermKind::Trigram as u32, size)),
            );
            let is_code = word.len() >= 5 && word.contains(char::is_numeric) && word.contains(char::is_alphabetic);
            terms.push(intern(&mut self.words, word, if is_code { CODE } else { TermKind::Word as u32 }, size));
        }
        let numbers = text::numbers(run).take(8);
        terms.extend(numbers.map(|digits| intern(&mut self.numbers, digits.to_owned(), TermKind::Number as u32, size)));
    }
}

/// The weight of a term that `holders` of `records` records hold.
pub(super) fn rarity(holders: usize, records: usize) -> f32 {
    1.0 + ((1 + records) as f32 / (1 + holders) as f32).ln()
}

/// A record's terms in order of id, each with its weight.
#[derive(Debug, Clone, Default)]
pub(super) struct Vector(pub Box<[(Term, f32)]>);

impl Vector {
    /// From every occurrence of a term, each with its column's weight. Repeats count by their logarithm.
    pub fn counted(mut occurrences: Vec<(Term, f32)>) -> Self {
        occurrences.sort_unstable_by_key(|(term, _)| *term);
        let weigh = |same: &[(Term, f32)]| {
            let weight = same.iter().map(|(_, weight)| *weight).fold(0.0, f32::max);
            (same[0].0, if same.len() == 1 { weight } else { weight * (1.0 + (same.len() as f32).ln()) })
        };
        Self(occurrences.chunk_by(|a, b| a.0 == b.0).map(weigh).collect())
    }

    /// Applies the terms' weights, and scales each kind of term to unit length.
    pub fn weigh(&mut self, weight_of: impl Fn(Term) -> f32) {
        let mut squares = [f32::MIN_POSITIVE; 3];
        for (term, weight) in &mut self.0 {
            *weight *= weight_of(*term);
            squares[term.kind() as usize] += *weight * *weight;
        }
        let lengths = squares.map(f32::sqrt);
        self.0.iter_mut().for_each(|(term, weight)| *weight /= lengths[term.kind() as usize]);
    }

    fn weight(&self, term: Term) -> Option<f32> {
        self.0.binary_search_by_key(&term, |(term, _)| *term).ok().map(|at| self.0[at].1)
    }

    fn has_number(&self) -> bool {
        self.0.iter().any(|(term, _)| term.kind() == TermKind::Number)
    }

    fn has_code(&self) -> bool {
        self.0.iter().any(|(term, _)| term.is_code())
    }

    /// The terms in both vectors, with their weight in each.
    fn shared<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (Term, f32, f32)> {
        let (mut here, mut there) = (0, 0);
        std::iter::from_fn(move || {
            loop {
                let (a, b) = (self.0.get(here)?, other.0.get(there)?);
                here += usize::from(a.0 <= b.0);
                there += usize::from(b.0 <= a.0);
                if a.0 == b.0 {
                    return Some((a.0, a.1, b.1));
                }
            }
        })
    }

    pub fn overlap(&self, other: &Self, weight_of: impl Fn(Term) -> f32) -> Overlap {
        let mut rarest_code = 0.0_f32;
        let (mut cosines, mut here, mut there) = ([0.0; 3], [0.0; 3], [0.0; 3]);
        for (term, a, b) in self.shared(other) {
            let kind = term.kind() as usize;
            cosines[kind] += a * b;
            here[kind] += a * a;
            there[kind] += b * b;
            if term.is_code() {
                rarest_code = rarest_code.max(weight_of(term));
            }
        }
        let numbers = self.has_number() && other.has_number();
        let unshared = |kind: TermKind| 1.0 - f32::max(here[kind as usize], there[kind as usize]);
        let share = if numbers { NUMBER_SHARE } else { 0.0 };
        Overlap {
            similarity: (1.0 - share) * text_similarity(cosines) + share * cosines[TermKind::Number as usize],
            rarest_code,
            other_codes: rarest_code == 0.0 && self.has_code() && other.has_code(),
            other_words: unshared(TermKind::Word),
            other_trigrams: unshared(TermKind::Trigram),
            other_numbers: if numbers { unshared(TermKind::Number) } else { 0.0 },
        }
    }
}

/// From the cosine of each kind of term.
pub(super) fn text_similarity(cosines: [f32; 3]) -> f32 {
    WORD_SHARE * cosines[TermKind::Word as usize] + (1.0 - WORD_SHARE) * cosines[TermKind::Trigram as usize]
}

/// What two records' texts have in common.
///
/// A second description of one thing mostly adds or drops words, whereas a sibling replaces one. So the `other_`
/// figures are the unshared part of whichever record has less of it: zero when one record holds the other.
#[derive(Debug, Clone, Copy)]
pub(super) struct Overlap {
    pub similarity: f32,
    /// The weight of the rarest shared code, or 0.
    pub rarest_code: f32,
    /// Both hold codes, and share none.
    pub other_codes: bool,
    pub other_words: f32,
    pub other_trigrams: f32,
    pub other_numbers: f32,
}
