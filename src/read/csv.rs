//! Delimited text.
//!
//! The tokenizer is our own because a reader of found files must know what
//! libraries hide: that a line was blank, that the file ended inside quotes, and
//! that a quote was only part of the text, as in `"Aurora" hotel`.

use memchr::{memchr, memchr3};

use super::header::HEAD_ROWS;
use super::table::{Origin, Tabulator};
use super::text::{BYTE_ORDER_MARK, Text};
use super::{Row, Settings, Sink, fold_name, limits};
use crate::error::{Error, Result};

/// From the least likely inside a value to the most, which settles a tie.
const SEPARATORS: [u8; 4] = *b"\t;|,";
/// Programs that date from DOS end a file with Ctrl-Z.
const END_OF_FILE: &str = "\x1a";

pub fn read(mut text: Text, part: &str, settings: &Settings, sink: &mut dyn Sink) -> Result<()> {
    text.extend()?;
    // Further down, a zero byte is only the padding that some exports leave in a value.
    let first_line = text.rest().find('\n').map_or(usize::MAX, |end| end + 2);
    if text.rest().bytes().take(first_line).any(|byte| byte == 0) {
        return Err(Error::Input(
            "this is not text, nor a format that varve reads. If it is UTF-16, pass --encoding utf-16le".into(),
        ));
    }
    let mut number = 1;
    let separator = match (announced_separator(text.rest()), settings.separator) {
        (Some((separator, length)), _) => {
            text.consume(length);
            number += 1;
            separator
        }
        (None, Some(separator)) if separator.is_ascii() && !"\"\r\n".contains(separator) => separator as u8,
        (None, Some(other)) => {
            return Err(Error::Input(format!("{other:?} cannot be a separator. Use one like \";\"")));
        }
        (None, None) => likeliest_separator(text.rest(), text.ended(), settings),
    };
    let mut table = Tabulator::new(part, Origin::Delimited, settings, sink);
    let mut row = Row::default();
    while !(text.ended() && text.rest().is_empty()) {
        match split_row(text.rest(), separator, text.ended(), &mut row) {
            Ending::Line(length) => {
                text.consume(length);
                table.push(number, &mut row)?;
                number += 1;
            }
            Ending::File if text.rest() == END_OF_FILE => break,
            Ending::File if !text.ended_in_character() => return table.finish_unterminated(number, &mut row),
            _ if text.ended() => return table.finish_cut(number, text.rest()),
            _ if text.rest().len() > limits::ROW_BYTES => {
                let error = limits::too_large("the row, which may have an unclosed quote,", limits::ROW_BYTES);
                return Err(error.at(format_args!("row {number}")));
            }
            _ => text.extend().map_err(|error| error.at(format_args!("row {number}")))?,
        }
    }
    if text.ended_in_character() { table.finish_cut(number, "") } else { table.finish() }
}

/// Excel's `sep=;` line: the separator, and the line's length.
fn announced_separator(text: &str) -> Option<(u8, usize)> {
    let end = text.find(['\r', '\n'])?;
    let line = text[..end].trim_start_matches('"').as_bytes();
    let (word, rest) = line.split_at_checked(4)?;
    let separator = *rest.first().filter(|byte| word.eq_ignore_ascii_case(b"sep=") && byte.is_ascii())?;
    Some((separator, end + line_break(&text.as_bytes()[end..])))
}

/// The separator that shows the expected names, else the one that splits most rows alike.
fn likeliest_separator(head: &str, ended: bool, settings: &Settings) -> u8 {
    let expected: Vec<_> = settings.header_has.iter().map(|name| fold_name(name)).collect();
    let score = |&separator: &u8| {
        let (mut rest, mut row, mut widths) = (head, Row::default(), Vec::new());
        let (mut named, mut alone) = (false, false);
        for _ in 0..HEAD_ROWS {
            let ending = split_row(rest, separator, ended, &mut row);
            let has_name =
                !named && row.filled().any(|(_, cell)| cell.len() < 512 && expected.contains(&fold_name(cell)));
            if row.width() > 1 && !row.text().starts_with("# ") {
                widths.push(row.width());
                named |= has_name;
            } else {
                alone |= has_name;
            }
            let Ending::Line(length) = ending else { break };
            rest = &rest[length..];
        }
        let alike = widths.iter().map(|width| widths.iter().filter(|other| *other == width).count()).max();
        // Under a header of one column, what looks like a separator belongs to the values.
        if alone && !named { (false, 0) } else { (named, widths.len() + alike.unwrap_or(0)) }
    };
    SEPARATORS.into_iter().rev().max_by_key(score).unwrap_or(b',')
}

enum Ending {
    /// A line break, after which the row has taken this many bytes.
    Line(usize),
    /// The end of the file, outside quotes.
    File,
    /// More text is needed.
    Open,
}

/// Splits the first row of `text` into `row`. `ended` says that no text follows.
fn split_row(text: &str, separator: u8, ended: bool, row: &mut Row) -> Ending {
    let bytes = text.as_bytes();
    row.clear();
    let mut start = if text.starts_with(BYTE_ORDER_MARK) { BYTE_ORDER_MARK.len_utf8() } else { 0 };
    loop {
        let opening = skip_spaces(bytes, start, separator);
        let quoted = match bytes.get(opening) {
            Some(b'"') => unquote(text, opening + 1, separator, &mut row.text),
            _ => Quoted::No,
        };
        let end = match quoted {
            Quoted::Until(end) => end,
            Quoted::Unclosed => return Ending::Open,
            Quoted::No => {
                let end = memchr3(separator, b'\n', b'\r', &bytes[start..]).map_or(bytes.len(), |at| start + at);
                row.text.push_str(&text[start..end]);
                end
            }
        };
        row.end_cell();
        match bytes.get(end) {
            Some(&byte) if byte == separator => start = end + 1,
            None if ended => return Ending::File,
            None => return Ending::Open,
            // The rest of the line break may be in the next window.
            Some(b'\r') if !ended && matches!(bytes[end + 1..], [] | [b'\r']) => return Ending::Open,
            _ => return Ending::Line(end + line_break(&bytes[end..])),
        }
    }
}

enum Quoted {
    Until(usize),
    Unclosed,
    /// The cell does not end where its quotes do, so they are part of its text.
    No,
}

fn unquote(text: &str, mut from: usize, separator: u8, out: &mut String) -> Quoted {
    let (bytes, before) = (text.as_bytes(), out.len());
    while let Some(offset) = memchr(b'"', &bytes[from..]) {
        let quote = from + offset;
        if bytes.get(quote + 1) == Some(&b'"') {
            out.push_str(&text[from..=quote]);
            from = quote + 2;
            continue;
        }
        let end = skip_spaces(bytes, quote + 1, separator);
        if bytes.get(end).is_some_and(|&next| next != separator && next != b'\r' && next != b'\n') {
            out.truncate(before);
            return Quoted::No;
        }
        out.push_str(&text[from..quote]);
        return Quoted::Until(end);
    }
    Quoted::Unclosed
}

fn skip_spaces(bytes: &[u8], mut at: usize, separator: u8) -> usize {
    while bytes.get(at) == Some(&b' ') && separator != b' ' {
        at += 1;
    }
    at
}

fn line_break(bytes: &[u8]) -> usize {
    match bytes {
        // What a program on Windows writes when it translates line ends twice.
        [b'\r', b'\r', b'\n', ..] => 3,
        [b'\r', b'\n', ..] => 2,
        _ => 1,
    }
}
