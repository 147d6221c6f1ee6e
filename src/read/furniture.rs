//! Telling records from what else stands among a table's rows: headings, totals, repeated headers.

use regex::RegexSet;

use super::header::{Line, is_figure};
use super::{Row, Settings, fold_name};
use crate::error::{Error, Result};

const TOTALS: [&str; 17] = [
    "total",
    "totals",
    "subtotal",
    "grand total",
    "sum",
    "итого",
    "итог",
    "общий итог",
    "всего",
    "total geral",
    "total general",
    "totais",
    "totale",
    "summe",
    "gesamt",
    "gesamtergebnis",
    "insgesamt",
];

pub enum Kind {
    Record,
    /// A section's heading, or a footer if no record follows.
    Heading,
    /// One cell that looks like its column's values: a record, unless the header is repeated under it.
    Lone,
    RepeatedHeader,
    Skipped(&'static str),
}

/// What the header and the first rows say about the rows to come.
#[derive(Default)]
pub struct Furniture {
    header: Vec<Vec<String>>,
    /// The first column with a name, where headings stand.
    leading: usize,
    named: usize,
    usual: Option<Looks>,
    skip: RegexSet,
    sections: Option<bool>,
    totals: bool,
}

/// What the sampled values of the leading column have in common.
struct Looks {
    longest: usize,
    have_digits: bool,
    lack_spaces: bool,
    lack_colons: bool,
    lack_capitals: bool,
}

impl Furniture {
    pub fn new(header: &[Line], names: &[String], sample: &[Line], settings: &Settings) -> Result<Self> {
        let skip = RegexSet::new(&settings.skip)
            .map_err(|error| Error::Input(format!("correct `skip` in the source's [read] table: {error}")))?;
        let mut furniture = Self {
            header: header.iter().map(|line| line.row.filled().map(|(_, cell)| fold_name(cell)).collect()).collect(),
            leading: names.iter().position(|name| !name.is_empty()).unwrap_or(0),
            named: names.iter().filter(|name| !name.is_empty()).count(),
            usual: None,
            skip,
            sections: settings.sections,
            totals: settings.totals,
        };
        let rows = sample.iter().map(|line| &line.row);
        let records = rows.filter(|row| row.filled().count() > 1 && !is_total(row) && !furniture.repeats_header(row));
        let values: Vec<_> = records.map(|row| row.value(furniture.leading)).filter(|cell| !cell.is_empty()).collect();
        // Not all, since a total under an odd label may be among them.
        let mostly = |test: fn(&str) -> bool| values.iter().filter(|value| test(value)).count() * 3 >= values.len() * 2;
        furniture.usual = values.iter().map(|value| value.len()).max().map(|longest| Looks {
            longest,
            have_digits: mostly(has_digits),
            lack_spaces: mostly(|value| !value.contains(' ')),
            lack_colons: !values.iter().any(|value| value.contains(':')),
            lack_capitals: !values.iter().any(|value| is_capitals(value)),
        });
        Ok(furniture)
    }

    /// `apart` says that the row's place suggests a heading: it follows a blank row or another heading.
    pub fn judge(&self, row: &Row, apart: bool) -> Kind {
        let mut filled = row.filled();
        let Some((column, first)) = filled.next() else { return Kind::Record };
        if !self.skip.is_empty() && self.skip.is_match(first) {
            Kind::Skipped("matches the source's `skip`")
        } else if self.repeats_header(row) {
            Kind::RepeatedHeader
        } else if first.starts_with("# ") && row.extent() < self.named {
            Kind::Skipped("comment")
        } else if filled.next().is_none() {
            self.judge_lone(column, first, apart)
        } else if !self.totals && is_total(row) {
            Kind::Skipped("total")
        } else if row.filled().all(|(_, cell)| cell.len() > 2 && cell.bytes().all(|byte| b"-=+".contains(&byte))) {
            Kind::Skipped("rule")
        } else {
            Kind::Record
        }
    }

    fn judge_lone(&self, column: usize, text: &str, apart: bool) -> Kind {
        match self.sections {
            _ if self.named < 2 => Kind::Record,
            Some(true) => Kind::Heading,
            Some(false) => Kind::Record,
            None if column > self.leading => Kind::Lone,
            None if column < self.leading || self.stands_out(text, apart) => Kind::Heading,
            None => Kind::Lone,
        }
    }

    fn stands_out(&self, text: &str, apart: bool) -> bool {
        let is_phrase = text.contains(' ');
        let Some(usual) = &self.usual else { return is_phrase };
        (usual.have_digits && !has_digits(text) && (is_phrase || self.named > 2))
            || (usual.lack_colons && text.contains(':'))
            || (is_phrase && (apart || text.starts_with(['*', '(']) || text.len() > 2 * usual.longest))
            || (is_phrase && usual.lack_spaces && usual.have_digits)
            || (usual.lack_capitals && is_capitals(text) && self.named > 2)
    }

    fn repeats_header(&self, row: &Row) -> bool {
        self.header.iter().any(|names| {
            let mut cells = row.filled().map(|(_, cell)| cell);
            names
                .iter()
                .all(|name| cells.next().is_some_and(|cell| may_fold_to(cell, name) && fold_name(cell) == *name))
                && cells.next().is_none()
        })
    }
}

/// A quick test that spares nearly every record the cost of folding.
fn may_fold_to(cell: &str, name: &str) -> bool {
    let digits = |text| str::bytes(text).filter(u8::is_ascii_digit);
    match (cell.bytes().next(), name.bytes().next()) {
        (Some(ours), Some(theirs)) if ours.is_ascii_alphanumeric() && ours.to_ascii_lowercase() != theirs => false,
        _ => !cell.is_ascii() || digits(cell).eq(digits(name)),
    }
}

/// A word for a total, then figures alone. With more words, as in `Total for May`, some cell must be empty.
fn is_total(row: &Row) -> bool {
    let mut cells = row.filled().map(|(_, cell)| cell);
    let Some(label) = cells.next() else { return false };
    if label.starts_with(|letter: char| letter.is_ascii_digit()) || !cells.all(|cell| is_figure(cell) || cell == "-") {
        return false;
    }
    let label = label.to_lowercase();
    TOTALS.iter().filter_map(|word| label.strip_prefix(word)).any(|rest| {
        rest.is_empty()
            || rest.starts_with(':')
            || [" for ", " по ", " за "].iter().any(|word| rest.starts_with(word))
            || (rest.starts_with(" (") && row.filled().count() < row.extent())
    })
}

/// The row `1, 2, 3…` that official forms put under their header.
pub fn is_numbering(row: &Row, next: Option<&Row>) -> bool {
    row.filled().count() > 3
        && row.filled().zip(1u32..).all(|((_, cell), position)| cell.parse() == Ok(position))
        && next.is_some_and(|next| !next.filled().all(|(_, cell)| is_figure(cell)))
}

fn has_digits(text: &str) -> bool {
    text.bytes().any(|byte| byte.is_ascii_digit())
}

fn is_capitals(text: &str) -> bool {
    text.chars().filter(|letter| letter.is_uppercase()).count() > 3 && !text.chars().any(char::is_lowercase)
}
