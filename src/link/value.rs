//! Cells as whole values: what kind they are, and how near two of them lie.

use chrono::{Datelike, NaiveDate};

/// Longer values are prose, where one edit is not worth looking for.
const MAX_TYPO_BYTES: usize = 64;
/// A whole number this long that is not round is a code.
const MIN_CODE_DIGITS: usize = 10;

#[derive(Debug, Clone, Copy, PartialEq)]
pub(super) enum Kind {
    Text,
    Number(f64),
    /// Days since the start of the calendar.
    Date(i32),
}

/// How near two values are, from the nearest.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Level {
    Equal,
    Typo,
    /// Dates within 3 days, numbers within 3%, texts of which one holds the other or nearly all of it.
    Close,
    /// Dates within a month, numbers within 20%, texts that share most of their rare words.
    Near,
    /// Dates within a year, numbers within 50%, texts that share some words.
    Far,
    Different,
}

pub(super) const LEVELS: usize = 6;

/// One spelling for a number or a date that sources write in several, or `None` for other text.
pub(super) fn typed(cell: &str) -> Option<(String, Kind)> {
    let digits = cell.strip_prefix('-').unwrap_or(cell);
    if !digits.starts_with(|first: char| first.is_ascii_digit()) || cell.len() > 40 {
        return None;
    }
    if !is_code(cell)
        && digits.bytes().all(|byte| byte.is_ascii_digit() || byte == b'.')
        && let Ok(number) = cell.parse()
    {
        let plain = if cell.contains('.') { cell.trim_end_matches('0').trim_end_matches('.') } else { cell };
        return Some((plain.to_owned(), Kind::Number(number)));
    }
    let (day, time) = cell.split_at_checked(10)?;
    let date = ["%Y-%m-%d", "%d.%m.%Y"].iter().find_map(|format| NaiveDate::parse_from_str(day, format).ok())?;
    let is_time = time.chars().all(|letter| letter.is_ascii_digit() || "TZ :.+-".contains(letter));
    let time =
        if time.contains(|digit| matches!(digit, '1'..='9')) { time.replace(['T', 'Z'], " ") } else { String::new() };
    is_time.then(|| (format!("{date}{}", time.trim_end()), Kind::Date(date.num_days_from_ce())))
}

/// Whether digits name something, as a tax number does, so that lying near another number means nothing.
fn is_code(cell: &str) -> bool {
    let is_long = cell.len() >= MIN_CODE_DIGITS && !cell.ends_with("000");
    (is_long || (cell.starts_with('0') && cell.len() > 1)) && cell.bytes().all(|byte| byte.is_ascii_digit())
}

/// Whether one letter was changed, added, dropped or swapped with its neighbour.
pub(super) fn one_edit_apart(one: &str, other: &str) -> bool {
    if one.len().min(other.len()) < 4 || one.len() > MAX_TYPO_BYTES || one.len().abs_diff(other.len()) > 3 {
        return false;
    }
    let same = |(a, b): &(char, char)| a == b;
    let start: usize = one.chars().zip(other.chars()).take_while(same).map(|(a, _)| a.len_utf8()).sum();
    let (one, other) = (&one[start..], &other[start..]);
    let end: usize = one.chars().rev().zip(other.chars().rev()).take_while(same).map(|(a, _)| a.len_utf8()).sum();
    let (one, other) = (&one[..one.len() - end], &other[..other.len() - end]);
    match (one.chars().count(), other.chars().count()) {
        (0 | 1, 0 | 1) => true,
        (2, 2) => one.chars().eq(other.chars().rev()),
        _ => false,
    }
}

/// The distance between two unequal numbers or dates, or `None` if they are not both of one such kind.
pub(super) fn distance(one: Kind, other: Kind) -> Option<Level> {
    let (gap, steps) = match (one, other) {
        (Kind::Date(a), Kind::Date(b)) => (f64::from(a.abs_diff(b)), [3.0, 31.0, 366.0]),
        (Kind::Number(a), Kind::Number(b)) => ((a - b).abs() / a.abs().max(b.abs()), [0.03, 0.2, 0.5]),
        _ => return None,
    };
    let within = steps.into_iter().zip([Level::Close, Level::Near, Level::Far]).find(|(step, _)| gap <= *step);
    Some(within.map_or(Level::Different, |(_, level)| level))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn spellings_of_one_value_agree() {
        assert_eq!(typed("1200.50"), typed("1200.5"));
        assert_eq!(typed("100.00"), typed("100"));
        assert_eq!(typed("05.03.2026"), typed("2026-03-05T00:00:00Z"));
        assert_ne!(typed("2026-03-05 10:15:00"), typed("2026-03-05"));
        assert_eq!(typed("2026-03-05 report"), None);
    }

    #[test]
    fn codes_are_not_quantities() {
        assert_eq!([typed("5000000112"), typed("00731")], [None, None]);
        for amount in ["5000000112.00", "5200000000", "0.5", "0", "120500"] {
            assert!(matches!(typed(amount), Some((_, Kind::Number(_)))), "{amount}");
        }
    }

    #[test]
    fn a_typo_is_one_edit() {
        for typo in ["школы", "шокла", "шкла", "школаа"] {
            assert!(one_edit_apart("школа", typo), "{typo}");
        }
        assert!(!one_edit_apart("школа", "скала"));
        assert!(!one_edit_apart("12", "13"));
    }
}
