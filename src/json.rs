//! Stepping through JSON text without building anything.
//!
//! Every JSON record is walked twice, by its reader and by its mapping, and serde's visitors made that most of an
//! ingest. Each function takes the position at which a value starts, and gives the position after it, or None if
//! the text is not JSON.

use std::borrow::Cow;

/// Walks the one value that `json` must be, with `value`.
pub fn whole(json: &str, value: impl FnOnce(usize) -> Option<usize>) -> Option<()> {
    let bytes = json.as_bytes();
    (space(bytes, value(space(bytes, 0))?) == bytes.len()).then_some(())
}

/// Passes over any value that nests at most `depth` deep.
#[inline]
pub fn skip(json: &str, at: usize, depth: usize) -> Option<usize> {
    let bytes = json.as_bytes();
    let word = |word: &[u8]| bytes[at..].starts_with(word).then_some(at + word.len());
    match bytes.get(at)? {
        b'"' => Some(string(bytes, at)?.0),
        b'-' | b'0'..=b'9' => number(bytes, at),
        b't' => word(b"true"),
        b'f' => word(b"false"),
        b'n' => word(b"null"),
        _ => skip_nested(json, at, depth.checked_sub(1)?),
    }
}

fn skip_nested(json: &str, at: usize, depth: usize) -> Option<usize> {
    match json.as_bytes().get(at)? {
        b'{' => members(json, at, |_, at| skip(json, at, depth)),
        _ => elements(json, at, |at| skip(json, at, depth)),
    }
}

/// Walks an object. `member` gets each key, and passes over its value.
#[inline]
pub fn members(json: &str, at: usize, mut member: impl FnMut(&str, usize) -> Option<usize>) -> Option<usize> {
    let bytes = json.as_bytes();
    list(bytes, at, *b"{}", |at| {
        let (end, has_escapes) = string(bytes, at)?;
        let colon = space(bytes, end);
        if bytes.get(colon) != Some(&b':') {
            return None;
        }
        let key = if has_escapes { unquote(&json[at..end]) } else { json[at + 1..end - 1].into() };
        member(&key, space(bytes, colon + 1))
    })
}

/// Walks an array. `element` passes over each value.
pub fn elements(json: &str, at: usize, element: impl FnMut(usize) -> Option<usize>) -> Option<usize> {
    list(json.as_bytes(), at, *b"[]", element)
}

/// A JSON string without its quotes and escapes; any other value as it is written.
pub fn unquote(json: &str) -> Cow<'_, str> {
    match json.strip_prefix('"').and_then(|rest| rest.strip_suffix('"')) {
        Some(inner) if !inner.bytes().fold(false, |any, byte| any | (byte == b'\\')) => inner.into(),
        // Half a surrogate pair is no text, so such a string keeps its escapes.
        Some(inner) => serde_json::from_str::<String>(json).map_or(inner.into(), Cow::Owned),
        None => json.into(),
    }
}

#[inline]
fn list(
    bytes: &[u8],
    at: usize,
    [open, close]: [u8; 2],
    mut item: impl FnMut(usize) -> Option<usize>,
) -> Option<usize> {
    if *bytes.get(at)? != open {
        return None;
    }
    let mut at = space(bytes, at + 1);
    if *bytes.get(at)? == close {
        return Some(at + 1);
    }
    loop {
        at = space(bytes, item(at)?);
        match *bytes.get(at)? {
            b',' => at = space(bytes, at + 1),
            other => return (other == close).then_some(at + 1),
        }
    }
}

#[inline]
fn space(bytes: &[u8], mut at: usize) -> usize {
    while matches!(bytes.get(at), Some(b' ' | b'\n' | b'\r' | b'\t')) {
        at += 1;
    }
    at
}

/// Also says whether the string has escapes.
#[inline(always)]
fn string(bytes: &[u8], at: usize) -> Option<(usize, bool)> {
    if *bytes.get(at)? != b'"' {
        return None;
    }
    let (mut at, mut has_escapes) = (at + 1, false);
    loop {
        at = plain_end(bytes, at);
        at += match bytes[at..] {
            [b'"', ..] => return Some((at + 1, has_escapes)),
            [b'\\', b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't', ..] => 2,
            [b'\\', b'u', a, b, c, d, ..] if [a, b, c, d].iter().all(u8::is_ascii_hexdigit) => 6,
            _ => return None,
        };
        has_escapes = true;
    }
}

/// The next quote, backslash or control character. Most strings are too short for a call of memchr to pay.
#[inline(always)]
fn plain_end(bytes: &[u8], mut at: usize) -> usize {
    const ONES: u64 = u64::MAX / 255;
    let below = |word: u64, limit: u64| word.wrapping_sub(ONES * limit) & !word & (ONES << 7);
    while let Some(&chunk) = bytes[at..].first_chunk() {
        let word = u64::from_le_bytes(chunk);
        let equal = |byte: u8| below(word ^ (ONES * u64::from(byte)), 1);
        let marks = equal(b'"') | equal(b'\\') | below(word, 0x20);
        if marks != 0 {
            return at + marks.trailing_zeros() as usize / 8;
        }
        at += 8;
    }
    at + bytes[at..].iter().take_while(|byte| !matches!(byte, b'"' | b'\\' | ..0x20)).count()
}

fn number(bytes: &[u8], mut at: usize) -> Option<usize> {
    let digits = |at: usize| {
        let count = bytes[at..].iter().take_while(|byte| byte.is_ascii_digit()).count();
        (count > 0).then_some(at + count)
    };
    at += usize::from(bytes[at] == b'-');
    at = if *bytes.get(at)? == b'0' { at + 1 } else { digits(at)? };
    if bytes.get(at) == Some(&b'.') {
        at = digits(at + 1)?;
    }
    match bytes[at..] {
        [b'e' | b'E', b'+' | b'-', ..] => digits(at + 2),
        [b'e' | b'E', ..] => digits(at + 1),
        _ => Some(at),
    }
}

#[cfg(test)]
mod tests {
    use serde::de::IgnoredAny;

    /// Every text that one changed, dropped or last character makes of a document with each part of the grammar.
    #[test]
    fn it_takes_exactly_what_serde_takes() {
        let document =
            r#" {"a": [-0.5e+3, 10, 2E1, true, false, null, {}, []], "long я key\n": {"b": "\u044f \"x\""}} "#;
        for (at, letter) in document.char_indices() {
            let (before, after) = (&document[..at], &document[at + letter.len_utf8()..]);
            let changed = "{}[]\",:\\0 1-+.eEux\n\u{1}я".chars().map(|other| format!("{before}{other}{after}"));
            for text in changed.chain([format!("{before}{after}"), before.into()]) {
                let is_taken = super::whole(&text, |at| super::skip(&text, at, 8)).is_some();
                assert_eq!(is_taken, serde_json::from_str::<IgnoredAny>(&text).is_ok(), "{text}");
            }
        }
    }
}
