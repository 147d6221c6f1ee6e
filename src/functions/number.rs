//! Numbers and money as people write them, read exactly.

use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, Decimal128Array, Int64Array};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::{Result, exec_err};

use super::function::{Call, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "parse_number(text [, decimal_mark])",
        arity: 1..=2,
        returns: |_| DataType::Decimal128(38, 10),
        run: |call| decimals(call, 38, 10),
    },
    Function {
        usage: "parse_money(text [, decimal_mark])",
        arity: 1..=2,
        returns: |_| DataType::Decimal128(18, 2),
        run: |call| decimals(call, 18, 2),
    },
    Function {
        usage: "parse_integer(text [, decimal_mark])",
        arity: 1..=2,
        returns: |_| DataType::Int64,
        run: integers,
    },
];

/// Longer spellings come before their own beginnings.
const CURRENCIES: &[&str] = &[
    "R$",
    "US$",
    "$",
    "€",
    "£",
    "₽",
    "¥",
    "RUB",
    "RUR",
    "BRL",
    "USD",
    "EUR",
    "GBP",
    "рублей",
    "рубля",
    "рубль",
    "руб.",
    "руб",
    "Руб.",
    "р.",
];

/// Which of `.` and `,` a source puts before a fraction.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum DecimalMark {
    Point,
    Comma,
    /// `1,234` and `1.234` have two readings each, so they are not read.
    Undeclared,
}

impl DecimalMark {
    fn of(call: &Call) -> Result<Self> {
        match call.constant(1)? {
            "." => Ok(Self::Point),
            "," => Ok(Self::Comma),
            "" => Ok(Self::Undeclared),
            other => exec_err!("'{other}' is not a decimal mark: use '.' or ','"),
        }
    }
}

/// The number `digits × 10^exponent`.
#[derive(Debug, Clone, Copy)]
struct Number {
    digits: i128,
    exponent: i32,
}

impl Number {
    fn parse(text: &str, mark: DecimalMark) -> Option<Self> {
        let (is_negative, text) = undress(text)?;
        let (text, power) = match text.bytes().position(|byte| byte | 0x20 == b'e') {
            Some(at) => (&text[..at], Some(text[at + 1..].parse::<i16>().ok()?)),
            None => (text, None),
        };
        let with = |decimal| Self::unsigned(text, decimal, power.is_none());
        let number = match mark {
            DecimalMark::Point => with('.'),
            // Spreadsheet cells, Parquet and JSON use a point whatever the source's text does.
            DecimalMark::Comma => with(',').or_else(|| Self::unsigned(text, '.', false)),
            DecimalMark::Undeclared => match (with('.'), with(',')) {
                (Some(point), Some(comma)) if point.exponent != comma.exponent => None,
                (point, comma) => point.or(comma),
            },
        }?;
        let digits = if is_negative { -number.digits } else { number.digits };
        Some(Self { digits, exponent: number.exponent.checked_add(power.unwrap_or(0).into())? })
    }

    fn unsigned(text: &str, decimal: char, may_group: bool) -> Option<Self> {
        let (whole, fraction) = text.split_once(decimal).unwrap_or((text, ""));
        let is_whole = is_digits(whole) || may_group && is_grouped(whole);
        if !is_whole || !is_digits(fraction) || whole.is_empty() && fraction.is_empty() {
            return None;
        }
        let append = |digits: i128, byte: u8| digits.checked_mul(10)?.checked_add((byte - b'0').into());
        let mut number = Self { digits: whole.bytes().filter(u8::is_ascii_digit).try_fold(0, append)?, exponent: 0 };
        // Digits past the 38th cannot change a value of any type that is given here.
        for byte in fraction.bytes() {
            let Some(digits) = append(number.digits, byte) else { break };
            number = Self { digits, exponent: number.exponent - 1 };
        }
        Some(number)
    }

    /// In units of `10^-scale`, rounded half away from zero, and whether that lost nothing.
    fn scaled(self, scale: i8) -> Option<(i128, bool)> {
        let shift = self.exponent.checked_add(scale.into())?;
        match 10i128.checked_pow(shift.unsigned_abs()) {
            Some(factor) if shift >= 0 => Some((self.digits.checked_mul(factor)?, true)),
            Some(divisor) => {
                let rest = self.digits % divisor;
                Some((self.digits / divisor + rest / (divisor / 2), rest == 0))
            }
            None => (shift < 0 || self.digits == 0).then_some((0, self.digits == 0)),
        }
    }
}

fn is_digits(text: &str) -> bool {
    text.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether these are thousands with one kind of separator, such as `1 234 567`.
fn is_grouped(whole: &str) -> bool {
    let Some(separator) = whole.chars().find(|c| !c.is_ascii_digit()) else { return false };
    let is_separator = |c: char| if separator.is_whitespace() { c.is_whitespace() } else { c == separator };
    let mut groups = whole.split(is_separator);
    (separator.is_whitespace() || matches!(separator, '.' | ',' | '\'' | '’'))
        && groups.next().is_some_and(|first| (1..=3).contains(&first.len()) && !first.starts_with('0'))
        && groups.all(|group| group.len() == 3 && is_digits(group))
}

/// Takes off the sign, an accountant's brackets and a currency, and says whether the number is negative.
fn undress(text: &str) -> Option<(bool, &str)> {
    let is_digit = |c: char| c.is_ascii_digit();
    let mut text = super::text::trim(text)?;
    if text.starts_with(is_digit) && text.ends_with(is_digit) {
        return Some((false, text));
    }
    let (mut is_negative, mut has_currency) = (None, false);
    loop {
        let bracketed = text.strip_prefix('(').and_then(|rest| rest.strip_suffix(')'));
        let negative = bracketed.or_else(|| text.strip_prefix(['-', '−', '–']));
        let priced = || CURRENCIES.iter().find_map(|name| text.strip_prefix(name).or_else(|| text.strip_suffix(name)));
        if let Some(rest) = negative.or_else(|| text.strip_prefix('+')).filter(|_| is_negative.is_none()) {
            (is_negative, text) = (Some(negative.is_some()), rest.trim());
        } else if let Some(rest) = priced().filter(|_| !has_currency) {
            (has_currency, text) = (true, rest.trim());
        } else {
            return Some((is_negative == Some(true), text));
        }
    }
}

/// The number in `text`, in units of `10^-scale`, and whether that lost no digit.
pub fn parse_decimal(text: &str, mark: DecimalMark, scale: i8) -> Option<(i128, bool)> {
    Number::parse(text, mark)?.scaled(scale)
}

/// Whether a spreadsheet has turned this long code into a rounded number, such as `1,18281E+13`.
///
/// The exponent needs its sign, or a fraction before it, because `1E10` and `12e345` are ordinary codes.
/// In a key that is joined by colons, any part counts.
pub fn is_mangled_key(text: &str) -> bool {
    text.split(':').any(is_rounded)
}

fn is_rounded(text: &str) -> bool {
    let [b'1'..=b'9', rest @ ..] = text.as_bytes() else { return false };
    let fraction = match rest {
        [b'.' | b',', digits @ ..] => 1 + digits.iter().take_while(|byte| byte.is_ascii_digit()).count(),
        _ => 0,
    };
    let exponent = match &rest[fraction..] {
        [b'E' | b'e', b'+', exponent @ ..] => exponent,
        [b'E' | b'e', exponent @ ..] if fraction > 1 => exponent,
        _ => return false,
    };
    (1..=3).contains(&exponent.len()) && exponent.iter().all(u8::is_ascii_digit)
}

fn decimals(call: &Call, precision: u8, scale: i8) -> Result<ArrayRef> {
    let (mark, limit) = (DecimalMark::of(call)?, 10u128.pow(precision.into()));
    let parse = |text: Option<&str>| Some(parse_decimal(text?, mark, scale)?.0).filter(|n| n.unsigned_abs() < limit);
    Ok(Arc::new(
        call.text(0)?.iter().map(parse).collect::<Decimal128Array>().with_precision_and_scale(precision, scale)?,
    ))
}

fn integers(call: &Call) -> Result<ArrayRef> {
    let mark = DecimalMark::of(call)?;
    let parse = |text: Option<&str>| {
        let (number, is_exact) = parse_decimal(text?, mark, 0)?;
        i64::try_from(number).ok().filter(|_| is_exact)
    };
    Ok(Arc::new(call.text(0)?.iter().map(parse).collect::<Int64Array>()))
}
