//! Looking text up in a rule table that a user can edit.
//!
//! The table comes as one list of `[phrases, value]` pairs, which `(select array_agg([...]) from rules)` gives. Its
//! order does not matter. A join with `like` would do the same work once per rule; here it is done once per word.

use std::cmp::Reverse;
use std::sync::Arc;

use datafusion::arrow::array::{Array, ArrayRef, AsArray, Int64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};
use datafusion::logical_expr::ColumnarValue;
use foldhash::HashMap;

use super::column::map_text;
use super::function::{Call, Function};
use super::text::{fold, fold_word};

pub(super) const FUNCTIONS: &[Function] = &[
    Function { usage: "match_words(text, rules)", arity: 2..=2, returns: |_| DataType::Utf8View, run: match_words },
    Function { usage: "drop_words(text, rules)", arity: 2..=2, returns: |_| DataType::Utf8View, run: drop_words },
    Function { usage: "match_prefix(code, rules)", arity: 2..=2, returns: |_| DataType::Utf8View, run: match_prefix },
    Function { usage: "sum_rules(names, rules)", arity: 2..=2, returns: |_| DataType::Int64, run: sum_rules },
];

/// The pairs of the second argument. A plan that joins the table gives it on every row: the first is read.
fn pairs(call: &Call) -> Result<Vec<(String, String)>> {
    let table = match &call.args[1] {
        ColumnarValue::Array(array) => array.slice(0, array.len().min(1)),
        ColumnarValue::Scalar(value) => value.to_array()?,
    };
    if !matches!(table.data_type(), DataType::List(pair) if matches!(pair.data_type(), DataType::List(_))) {
        return exec_err!("the rules must be a list of [phrases, value] pairs, such as array_agg([words, code]) gives");
    }
    let kind = DataType::new_list(DataType::new_list(DataType::Utf8, true), true);
    let table = datafusion::arrow::compute::cast(&table, &kind)?;
    let Some(table) = table.as_list::<i32>().iter().flatten().next() else { return Ok(Vec::new()) };
    let pair = |pair: ArrayRef| {
        let mut texts = pair.as_string::<i32>().iter();
        Some((texts.next()??.to_owned(), texts.next()??.to_owned()))
    };
    Ok(table.as_list::<i32>().iter().flatten().filter_map(pair).collect())
}

/// A word of a phrase. With `*` after it, it matches every word that begins so.
struct Word {
    text: String,
    is_stem: bool,
}

impl Word {
    fn matches(&self, word: &str) -> bool {
        if self.is_stem { word.starts_with(&self.text) } else { word == self.text }
    }
}

struct Phrase<'a> {
    /// How many semicolons stand before it. It counts only where no phrase of a lower rank is found.
    rank: usize,
    words: Vec<Word>,
    value: &'a str,
}

/// Phrases by the first bytes of their first word, the best first.
struct Phrases<'a> {
    opening: usize,
    by_opening: HashMap<Vec<u8>, Vec<Phrase<'a>>>,
}

impl<'a> Phrases<'a> {
    fn new(pairs: &'a [(String, String)]) -> Self {
        let mut phrases = Vec::new();
        for (list, value) in pairs {
            for (rank, group) in list.split(';').enumerate() {
                phrases.extend(group.split(',').map(|phrase| Phrase { rank, words: words_of(phrase), value }));
            }
        }
        phrases.retain(|phrase| !phrase.words.is_empty());
        let length = |phrase: &Phrase| phrase.words.iter().map(|word| word.text.len()).sum::<usize>();
        phrases.sort_by_key(|phrase| (phrase.rank, Reverse(length(phrase)), phrase.value));
        let stems = phrases.iter().map(|phrase| &phrase.words[0]).filter(|word| word.is_stem);
        let opening = stems.map(|word| word.text.len()).fold(6, usize::min);
        let mut by_opening = HashMap::<_, Vec<_>>::default();
        for phrase in phrases {
            by_opening.entry(phrase.words[0].text.bytes().take(opening).collect()).or_default().push(phrase);
        }
        Self { opening, by_opening }
    }

    /// The best phrase that begins with `word` and goes on in `rest`, and what is left after it.
    fn at<'t>(&self, word: &str, rest: &'t str, next: &mut String) -> Option<(&Phrase<'a>, &'t str)> {
        let candidates = self.by_opening.get(&word.as_bytes()[..word.len().min(self.opening)])?;
        candidates.iter().filter(|phrase| phrase.words[0].matches(word)).find_map(|phrase| {
            let mut rest = rest.chars();
            let follows = |wanted: &Word| {
                next.clear();
                fold_word(&mut rest, next) && wanted.matches(next)
            };
            phrase.words[1..].iter().all(follows).then_some((phrase, rest.as_str()))
        })
    }
}

fn words_of(phrase: &str) -> Vec<Word> {
    let (mut rest, mut words, mut text) = (phrase.chars(), Vec::new(), String::new());
    while fold_word(&mut rest, &mut text) {
        let is_stem = phrase[..phrase.len() - rest.as_str().len()].ends_with('*');
        words.push(Word { text: std::mem::take(&mut text), is_stem });
    }
    words
}

fn match_words(call: &Call) -> Result<ArrayRef> {
    let (texts, pairs) = (call.text(0)?, pairs(call)?);
    let (phrases, mut word, mut next) = (Phrases::new(&pairs), String::new(), String::new());
    Ok(map_text(&texts, |text| {
        let (mut rest, mut best) = (text.chars(), None::<&Phrase>);
        word.clear();
        while best.is_none_or(|best| best.rank > 0) && fold_word(&mut rest, &mut word) {
            let found = phrases.at(&word, rest.as_str(), &mut next).map(|(phrase, _)| phrase);
            best = best.into_iter().chain(found).min_by_key(|phrase| phrase.rank);
            word.clear();
        }
        best.map(|phrase| phrase.value)
    }))
}

fn drop_words(call: &Call) -> Result<ArrayRef> {
    let (texts, pairs) = (call.text(0)?, pairs(call)?);
    let (phrases, mut next) = (Phrases::new(&pairs), String::new());
    Ok(map_text(&texts, |text| {
        let folded = fold(text)?;
        let (mut rest, mut kept) = (folded.as_str(), Vec::new());
        while !rest.is_empty() {
            let (word, after) = rest.split_once(' ').unwrap_or((rest, ""));
            let found = phrases.at(word, after, &mut next);
            kept.extend(found.is_none().then_some(word));
            rest = found.map_or(after, |(_, after)| after);
        }
        (!kept.is_empty()).then(|| kept.join(" "))
    }))
}

fn match_prefix(call: &Call) -> Result<ArrayRef> {
    let mut pairs = pairs(call)?;
    pairs.sort_by(|one, other| other.1.cmp(&one.1));
    let entries = pairs.iter().flat_map(|(prefixes, value)| prefixes.split(',').map(move |it| (it.trim(), value)));
    let values: HashMap<_, _> = entries.collect();
    let longest = values.keys().map(|prefix| prefix.len()).max().unwrap_or(0);
    Ok(map_text(&call.text(0)?, |code| (1..=longest).rev().find_map(|length| values.get(code.get(..length)?))))
}

fn sum_rules(call: &Call) -> Result<ArrayRef> {
    let mut points = HashMap::<String, i64>::default();
    for (name, value) in pairs(call)? {
        let Ok(value) = value.parse::<i32>() else {
            return exec_err!("the rule {name} gives {value} points: make it a whole number");
        };
        *points.entry(name).or_default() += i64::from(value);
    }
    let sum = |names: &str| names.split_ascii_whitespace().filter_map(|name| points.get(name)).sum::<i64>();
    Ok(Arc::new(call.text(0)?.iter().map(|names| names.map(sum)).collect::<Int64Array>()))
}
