//! Typed cells as text: what the same table would hold as CSV.

use std::fmt::Write;

use calamine::{DataRef, ExcelDateTime, Style};

use crate::read::mark_number;

/// The digits that a spreadsheet keeps. Any beyond them are noise of binary fractions.
const PRECISION: usize = 15;
/// From here on a float no longer holds every integer.
const EXACT_INTEGERS: f64 = (1u64 << 53) as f64;

/// The width to which a format such as `000000` pads a code; 0 for any other.
pub fn padding(style: &Style) -> usize {
    let code = style.number_format.as_ref().map_or("", |format| &format.format_code);
    if code.len() <= 32 && code.bytes().all(|byte| byte == b'0') { code.len() } else { 0 }
}

pub fn write(value: &DataRef, padding: usize, decimal: Option<char>, out: &mut String) -> std::fmt::Result {
    match value {
        DataRef::Empty => Ok(()),
        DataRef::SharedString(text) => out.write_str(text),
        DataRef::String(text) | DataRef::DurationIso(text) => out.write_str(text),
        DataRef::DateTimeIso(text) => out.write_str(&text.trim_end_matches("T00:00:00").replacen('T', " ", 1)),
        DataRef::Int(number) => write!(out, "{number:0padding$}"),
        DataRef::Float(number) if number.fract() == 0.0 && !may_be_rounded(*number) => {
            write!(out, "{:0padding$}", *number as i64)
        }
        DataRef::Float(number) => {
            let start = out.len();
            write_float(*number, out)?;
            mark_number(out, start, decimal);
            Ok(())
        }
        DataRef::Bool(truth) => out.write_str(if *truth { "TRUE" } else { "FALSE" }),
        DataRef::DateTime(moment) => write_moment(moment, out),
        DataRef::Error(error) => write!(out, "{error}"),
    }
}

/// A spreadsheet makes the sixteenth digit a zero, although a float could often hold it.
fn may_be_rounded(number: f64) -> bool {
    number.abs() >= EXACT_INTEGERS || (number.abs() >= 1e15 && number % 10.0 == 0.0)
}

fn write_float(number: f64, out: &mut String) -> std::fmt::Result {
    // A long code that became a number has lost digits. The exponent shows that, so it cannot pass for a key.
    if may_be_rounded(number) {
        return out.write_str(&format!("{number:E}").replace('E', "E+"));
    }
    let start = out.len();
    write!(out, "{number}")?;
    if out.len() - start > PRECISION + 1 {
        out.truncate(start);
        write!(out, "{}", format!("{number:.*e}", PRECISION - 1).parse().unwrap_or(number))?;
    }
    Ok(())
}

fn write_moment(moment: &ExcelDateTime, out: &mut String) -> std::fmt::Result {
    const DAY: i64 = 86_400;
    const LAST_DAY: f64 = 2_958_466.0;
    let serial = moment.as_f64();
    if !(0.0..LAST_DAY).contains(&serial) {
        return write!(out, "{serial}");
    }
    if moment.is_duration() || serial < 1.0 {
        let seconds = (serial * DAY as f64).round() as i64;
        return write!(out, "{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60);
    }
    match moment.as_datetime() {
        Some(time) if time.time() == chrono::NaiveTime::MIN => write!(out, "{}", time.date()),
        Some(time) => write!(out, "{time}"),
        None => write!(out, "{serial}"),
    }
}
