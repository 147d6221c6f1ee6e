//! Times as users type them and as files carry them in their names.

use std::str::FromStr;

use chrono::{DateTime, Datelike, NaiveDate, NaiveDateTime, NaiveTime, TimeDelta, Utc};
use chrono_tz::Tz;

use crate::error::{Error, Result};

/// A stated time, which may lack its clock or its zone.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// `2026-03-01`
    Day(NaiveDate),
    /// `2026-03-01 09:30`
    Bare(NaiveDateTime),
    /// `2026-03-01T09:30:00+03:00`
    Instant(DateTime<Utc>),
}

impl FromStr for Moment {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self> {
        let plain = text.trim().replacen('T', " ", 1);
        let clocks = ["%Y-%m-%d %H:%M:%S%.f", "%Y-%m-%d %H:%M"];
        let zoned = |clock: &&str| DateTime::parse_from_str(&plain, &format!("{clock}%#z")).ok();
        let bare = |clock: &&str| NaiveDateTime::parse_from_str(&plain, clock).ok();
        let day = |form: &&str| NaiveDate::parse_from_str(&plain, form).ok();
        // The parser would take `03-04-26` for a day of the year 3.
        let has_year = plain.split(|c: char| !c.is_ascii_digit()).take(3).any(|digits| digits.len() == 4);
        (clocks.iter().find_map(zoned).map(|time| Self::Instant(time.to_utc())))
            .or_else(|| clocks.iter().find_map(bare).map(Self::Bare))
            .or_else(|| ["%Y-%m-%d", "%d.%m.%Y"].iter().find_map(day).map(Self::Day))
            .filter(|_| has_year)
            .ok_or_else(|| {
                Error::Usage(format!("`{text}` is no time; write 2026-03-01, 2026-03-01T09:30 or 2026-03-01T09:30:00Z"))
            })
    }
}

/// The instant at which the clocks of `zone` show `local`.
///
/// A time that a change of clocks repeats is its first occurrence. One that it skips is read by the old clock.
pub(crate) fn instant(local: NaiveDateTime, zone: Tz) -> DateTime<Utc> {
    let day = TimeDelta::days(1);
    let first = |local: NaiveDateTime| local.and_local_timezone(zone).earliest().map(|time| time.to_utc());
    first(local).or_else(|| Some(first(local - day)? + day)).unwrap_or(local.and_utc())
}

/// The last date in a file's name (YYYY-MM-DD, YYYYMMDD or DD.MM.YYYY), with the time that follows it.
pub(crate) fn in_name(name: &str) -> Option<NaiveDateTime> {
    let digit_at = |at: usize| name.as_bytes().get(at).is_some_and(u8::is_ascii_digit);
    let shaped = |at: usize, shape: &str| {
        let fits = |(byte, wanted): (u8, u8)| if wanted == b'0' { byte.is_ascii_digit() } else { byte == wanted };
        name.get(at..at + shape.len()).filter(|text| text.bytes().zip(shape.bytes()).all(fits))
    };
    let clock = |at: usize| {
        let gap = ["T", "_", "-", " ", ""].iter().find(|gap| shaped(at, gap).is_some())?.len();
        let shapes =
            ["00:00:00", "00-00-00", "00.00.00", "00_00_00", "000000", "00:00", "00-00", "00.00", "00_00", "0000"];
        let text =
            shapes.iter().find_map(|shape| shaped(at + gap, shape).filter(|_| !digit_at(at + gap + shape.len())))?;
        let digits: String = text.chars().filter(char::is_ascii_digit).collect();
        NaiveTime::parse_from_str(&format!("{digits:0<6}"), "%H%M%S").ok()
    };
    let forms =
        [("0000-00-00", "%Y-%m-%d"), ("0000_00_00", "%Y_%m_%d"), ("00.00.0000", "%d.%m.%Y"), ("00000000", "%Y%m%d")];
    (0..name.len()).rev().filter(|&at| at == 0 || !digit_at(at - 1)).find_map(|at| {
        forms.iter().find_map(|(shape, form)| {
            let day = NaiveDate::parse_from_str(shaped(at, shape)?, form).ok()?;
            let end = at + shape.len();
            let time = clock(end).or((!digit_at(end)).then_some(NaiveTime::MIN))?;
            (1970..2100).contains(&day.year()).then(|| day.and_time(time))
        })
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_give_their_last_date() {
        for (name, time) in [
            ("egrz_2026-04-20.csv", Some("2026-04-20 00:00:00")),
            ("выгрузка 20.04.2026 09-30.xlsx", Some("2026-04-20 09:30:00")),
            ("dump20260420T093015.csv.gz", Some("2026-04-20 09:30:15")),
            ("dump_20260420093015.csv", Some("2026-04-20 09:30:15")),
            ("2026-04-01_2026-04-20.csv", Some("2026-04-20 00:00:00")),
            ("2026-04-20 (1).csv", Some("2026-04-20 00:00:00")),
            ("notice_0373200597926000045.json", None),
            ("2026-13-01.csv", None),
        ] {
            assert_eq!(in_name(name).map(|time| time.to_string()).as_deref(), time, "{name}");
        }
    }

    #[test]
    fn a_year_is_written_in_full() {
        for text in ["03-04-26", "03.04.26", "03-04-26 09:30", "03-04-26T09:30+0300"] {
            assert!(text.parse::<Moment>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_zone_is_kept() {
        let expected = Moment::Instant("2026-03-01T06:30:00Z".parse().unwrap());
        for text in ["2026-03-01T09:30:00+03:00", "2026-03-01 09:30+03", "2026-03-01T06:30:00Z"] {
            assert_eq!(text.parse::<Moment>().unwrap(), expected);
        }
    }
}
