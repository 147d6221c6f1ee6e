//! Choosing a column's type from its values. A column is typed only where that loses nothing.

use chrono_tz::Tz;

use crate::functions::{self, DateOrder, DecimalMark};
use crate::output::count;

/// Words of a name whose digits are a code: a later value may well start with a zero.
const CODE_WORDS: &str = "id code codes zip zipcode postcode phone tel fax isbn ean sku inn kpp ogrn cep cpf cnpj cod \
    codigo código codice код номер инн кпп огрн окпо оквэд октмо окато бик индекс телефон";
const MONEY_WORDS: &str = "price amount cost fee salary revenue budget rub usd eur brl preco preço valor custo \
    цена сумма стоимость нмц руб";
/// Ten digits in a row are an INN or a telephone far more often than a count.
const CODE_DIGITS: usize = 10;
/// After this many values, a column that is mostly words is not examined further.
const ENOUGH: u64 = 200;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Type {
    Text,
    Integer,
    Money,
    Number,
    Date,
    Time,
    Bool,
    /// A JSON array, kept as text in one spelling.
    List,
}

impl Type {
    /// The SQL function that reads it.
    pub fn parser(self) -> Option<&'static str> {
        Some(match self {
            Self::Text | Self::List => return None,
            Self::Integer => "parse_integer",
            Self::Money => "parse_money",
            Self::Number => "parse_number",
            Self::Date => "parse_date",
            Self::Time => "parse_time",
            Self::Bool => "parse_bool",
        })
    }

    pub fn name(self) -> &'static str {
        self.parser().map_or("text", |parser| parser.trim_start_matches("parse_"))
    }
}

/// What a source declares of `1,234` and of `03/04/2026`. Each is an index into [`MARKS`] or [`ORDERS`].
#[derive(Debug, Clone, Copy, Default)]
pub struct Conventions {
    pub decimal: Option<usize>,
    pub date_order: Option<usize>,
}

pub const MARKS: [&str; 2] = [".", ","];
pub const ORDERS: [&str; 2] = ["dmy", "mdy"];

/// Values of one kind, under each of the two conventions for that kind.
#[derive(Default)]
struct Readings {
    count: u64,
    /// The first value of another kind.
    exception: Option<String>,
    /// Per convention, whether some value shows it.
    shows: [bool; 2],
    /// Per convention, the first value that it cannot read.
    fails: [Option<String>; 2],
    /// The first value that only a declared convention can read.
    ambiguous: Option<String>,
}

impl Readings {
    fn add<T>(&mut self, value: &str, readings: &[Option<T>; 2], is_ambiguous: bool) -> bool {
        let keep = |slot: &mut Option<String>| _ = slot.get_or_insert_with(|| value.into());
        if readings.iter().all(Option::is_none) {
            keep(&mut self.exception);
            return false;
        }
        self.count += 1;
        self.fails.iter_mut().zip(readings).filter(|(_, reading)| reading.is_none()).for_each(|(slot, _)| keep(slot));
        if is_ambiguous {
            keep(&mut self.ambiguous);
        }
        true
    }

    /// Why some value would be lost under this convention.
    fn loss(&self, convention: Option<usize>, setting: &str) -> Option<String> {
        match convention {
            Some(index) => self.fails[index].as_ref().map(|value| format!("{value:?} goes against `{setting}`")),
            None => self.ambiguous.as_ref().map(|value| format!("{value:?} has two readings, and needs `{setting}`")),
        }
    }
}

/// What a column's values have in common.
#[derive(Default)]
pub struct Evidence {
    pub values: u64,
    numbers: Readings,
    dates: Readings,
    truths: [u64; 2],
    /// The first number that would not come back as it is written, and why.
    code: Option<String>,
    longest_digits: usize,
    currency: Option<String>,
    /// Per decimal mark, whether some number has a fraction, and whether one is finer than cents.
    has_fraction: [bool; 2],
    is_fine: [bool; 2],
    has_time: bool,
    has_true_or_false: bool,
}

impl Evidence {
    pub fn add(&mut self, value: &str) {
        self.values += 1;
        let most_typed = self.numbers.count.max(self.dates.count).max(self.truths.iter().sum());
        if self.values > ENOUGH && most_typed * 2 < self.values {
            return;
        }
        if self.add_number(value) {
            self.dates.exception.get_or_insert_with(|| value.into());
        } else if !self.add_date(value)
            // A single letter is as likely a grade or a direction.
            && let Some(truth) = functions::parse_bool(value).filter(|_| value.chars().count() > 1)
        {
            self.truths[usize::from(truth)] += 1;
            self.has_true_or_false |= ["true", "false"].iter().any(|word| value.eq_ignore_ascii_case(word));
        }
    }

    fn add_number(&mut self, value: &str) -> bool {
        const ONE: i128 = 10i128.pow(10);
        let readings = [DecimalMark::Point, DecimalMark::Comma].map(|mark| functions::parse_decimal(value, mark, 10));
        let is_ambiguous = matches!(readings, [Some(point), Some(comma)] if point != comma);
        if !self.numbers.add(value, &readings, is_ambiguous) {
            return false;
        }
        let bare = value.trim_matches(|letter: char| !letter.is_ascii_digit());
        self.numbers.shows[0] |= !is_ambiguous && readings[0].is_some() && bare.contains(['.', ',']);
        self.numbers.shows[1] |= readings[0].is_none();
        for (mark, (units, _)) in readings.iter().enumerate().filter_map(|(mark, reading)| Some((mark, (*reading)?))) {
            self.has_fraction[mark] |=
                units % ONE != 0 || (!is_ambiguous && bare.ends_with("0") && has_mark(bare, mark));
            self.is_fine[mark] |= units % (ONE / 100) != 0 || units.abs() >= ONE * 10i128.pow(15);
        }
        if bare.bytes().all(|byte| byte.is_ascii_digit()) {
            self.longest_digits = self.longest_digits.max(bare.len());
        }
        let currency = value.replace(bare, "").replace(|letter: char| " +-−–().,".contains(letter), "");
        let has_other_currency = !currency.is_empty() && *self.currency.get_or_insert(currency.clone()) != currency;
        let fault = match value.as_bytes() {
            [b'0', b'0'..=b'9', ..] => "has a leading zero",
            [b'+', ..] if bare.len() >= CODE_DIGITS => "looks like a telephone number",
            _ if has_other_currency => "is in a second currency",
            _ if bare.contains(['e', 'E']) && !bare.contains(['.', ',', '-', '+']) => "looks like a code",
            _ if readings.iter().flatten().any(|&(units, exact)| !exact || units.abs() >= ONE * 10i128.pow(18)) => {
                "has more digits than a number keeps"
            }
            _ => return true,
        };
        self.code.get_or_insert_with(|| format!("{value:?} {fault}"));
        true
    }

    fn add_date(&mut self, value: &str) -> bool {
        // Without a year in full, `1.2.10` is as likely a version or a clause.
        let has_year =
            value.len() < 64 && value.split(|letter: char| !letter.is_ascii_digit()).any(|run| run.len() == 4);
        let read = |order| has_year.then(|| functions::parse_time(value, order, Tz::UTC)).flatten();
        let readings = [DateOrder::DayFirst, DateOrder::MonthFirst].map(read);
        if !self.dates.add(value, &readings, read(DateOrder::Undeclared).is_none()) {
            return false;
        }
        // Dotted dates have their day first unless declared otherwise, and say nothing of slashed ones.
        self.dates.shows[0] |= readings[1].is_none() && !value.contains('.');
        self.dates.shows[1] |= readings[0].is_none();
        self.has_time |= value.contains(':');
        true
    }

    /// The type, and where a reader might expect another, the reason.
    pub fn decide(&self, name: &str, conventions: Conventions) -> (Type, Option<String>) {
        let text = |reason| (Type::Text, Some(reason));
        if self.values == 0 {
            return text("empty in the sample".into());
        }
        if self.numbers.count == self.values {
            return self.number_type(name, conventions).map_or_else(text, |kind| (kind, None));
        }
        if self.dates.count == self.values {
            let kind = if self.has_time { Type::Time } else { Type::Date };
            return self.dates.loss(conventions.date_order, "date_order").map_or((kind, None), text);
        }
        if self.truths.iter().sum::<u64>() == self.values && (self.has_true_or_false || !self.truths.contains(&0)) {
            return (Type::Bool, None);
        }
        let mostly = [(&self.numbers, "number"), (&self.dates, "date")].into_iter().find_map(|(readings, kind)| {
            let exception = readings.exception.as_ref().filter(|_| readings.count * 2 > self.values)?;
            Some(format!("no {kind} in {}, such as {exception:?}", count(self.values - readings.count, "row")))
        });
        (Type::Text, mostly)
    }

    fn number_type(&self, name: &str, conventions: Conventions) -> Result<Type, String> {
        let has_word = |words: &str| name.split('_').any(|word| words.split(' ').any(|known| known == word));
        let is_money = self.currency.is_some() || has_word(MONEY_WORDS);
        if let Some(reason) = self.code.clone() {
            return Err(reason);
        }
        if has_word(CODE_WORDS) && self.currency.is_none() {
            return Err("its name says that it is a code".into());
        }
        if let Some(reason) = self.numbers.loss(conventions.decimal, "decimal") {
            return Err(reason);
        }
        let under_mark = |flags: [bool; 2]| conventions.decimal.map_or(flags.contains(&true), |mark| flags[mark]);
        match (is_money && !under_mark(self.is_fine), under_mark(self.has_fraction)) {
            (true, _) => Ok(Type::Money),
            (false, true) => Ok(Type::Number),
            _ if self.longest_digits >= CODE_DIGITS => Err(format!("a code of {} digits", self.longest_digits)),
            _ => Ok(Type::Integer),
        }
    }
}

fn has_mark(number: &str, mark: usize) -> bool {
    number.matches(MARKS[mark]).count() == 1
}

impl Conventions {
    /// Fills in what is not declared with what the columns show, if they agree.
    pub fn or_shown<'a>(self, columns: impl Iterator<Item = &'a Evidence> + Clone) -> Self {
        let agreed = |kind: fn(&Evidence) -> &Readings| {
            let typed = columns.clone().filter(|column| kind(column).count == column.values && column.code.is_none());
            match [0, 1].map(|index| typed.clone().any(|column| kind(column).shows[index])) {
                [true, false] => Some(0),
                [false, true] => Some(1),
                _ => None,
            }
        };
        Self {
            decimal: self.decimal.or_else(|| agreed(|column| &column.numbers)),
            date_order: self.date_order.or_else(|| agreed(|column| &column.dates)),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_column_is_typed_only_where_nothing_is_lost() {
        for (name, values, expected) in [
            ("staff", "0|12|1 200|-3", Type::Integer),
            ("weight", "1,5|2,125|3", Type::Number),
            ("weight", "2.0|3.0", Type::Number),
            ("weight", "1.5e-3|2", Type::Number),
            ("price", "12|15000000000", Type::Money),
            ("price", "1.5|2.125", Type::Number),
            ("sold", "R$ 3,50|R$1.200,00", Type::Money),
            ("sold", "$3|€4", Type::Text),
            ("region", "12|04", Type::Text),
            ("payer", "7704076129", Type::Text),
            ("post_code", "10115", Type::Text),
            ("model", "1E5|2E3", Type::Text),
            ("people", "462|2.644", Type::Text),
            ("people", "12|15|n/a", Type::Text),
            ("share", "0.12345678901234", Type::Text),
            ("day", "03.04.2026|2026-04-05|7 May 2026", Type::Date),
            ("day", "03/04/2026|04/25/2026", Type::Date),
            ("day", "03/04/2026|05/06/2026", Type::Text),
            ("day", "2026-04-03 09:30|2026-04-04", Type::Time),
            ("clause", "1.2.10|1.3.11", Type::Text),
            ("open", "Да|нет", Type::Bool),
            ("country", "NO|NO", Type::Text),
        ] {
            let mut column = Evidence::default();
            values.split('|').for_each(|value| column.add(value));
            let conventions = Conventions::default().or_shown(std::iter::once(&column));
            assert_eq!(column.decide(name, conventions).0, expected, "{values}");
        }
    }
}
