//! Text: making equal what only looks different, and cutting it up.

use std::borrow::Cow;
use std::sync::Arc;

use datafusion::arrow::array::{ArrayRef, BooleanArray};
use datafusion::arrow::datatypes::DataType;
use datafusion::common::Result;
use memchr::memmem::Finder;
use unicode_normalization::char::canonical_combining_class;
use unicode_normalization::{IsNormalized, UnicodeNormalization, is_nfc_quick};

use super::column::map_text;
use super::function::{Call, Function};

pub(super) const FUNCTIONS: &[Function] = &[
    Function {
        usage: "clean(text)",
        arity: 1..=1,
        returns: |_| DataType::Utf8View,
        run: |call| Ok(map_text(&call.text(0)?, clean)),
    },
    Function {
        usage: "fold_text(text)",
        arity: 1..=1,
        returns: |_| DataType::Utf8View,
        run: |call| Ok(map_text(&call.text(0)?, fold)),
    },
    Function {
        usage: "text_before(text, mark, ...)",
        arity: 2..=usize::MAX,
        returns: |_| DataType::Utf8View,
        run: text_before,
    },
    Function {
        usage: "text_after(text, mark [, quotes])",
        arity: 2..=3,
        returns: |_| DataType::Utf8View,
        run: text_after,
    },
    Function { usage: "digits_after(text, mark)", arity: 2..=2, returns: |_| DataType::Utf8View, run: digits_after },
    Function {
        usage: "null_if_any(text, word, ...)",
        arity: 2..=usize::MAX,
        returns: |_| DataType::Utf8View,
        run: null_if_any,
    },
    Function {
        usage: "unmask(text)",
        arity: 1..=1,
        returns: |_| DataType::Utf8View,
        run: |call| Ok(map_text(&call.text(0)?, |text| (!is_masked(text)).then_some(text))),
    },
    Function { usage: "url_parameter(url, name)", arity: 2..=2, returns: |_| DataType::Utf8View, run: url_parameter },
    Function {
        usage: "parse_bool(text)",
        arity: 1..=1,
        returns: |_| DataType::Boolean,
        run: |call| Ok(Arc::new(call.text(0)?.iter().map(|text| parse_bool(text?)).collect::<BooleanArray>())),
    },
];

/// They look like a plain space, and editors and web pages put one for the other unasked.
const NO_BREAK_SPACES: [char; 3] = ['\u{a0}', '\u{2007}', '\u{202f}'];

/// The text without surrounding spaces, in Unicode form NFC, with `\n` for line ends and a plain space for a
/// no-break one. Nothing, if it is blank. `="007"`, which is how a CSV tells Excel to keep a code, is `007`.
pub fn clean(text: &str) -> Option<Cow<'_, str>> {
    let text = trim(text)?;
    let guarded = text.strip_prefix("=\"").and_then(|rest| rest.strip_suffix('"')).filter(|code| !code.contains('"'));
    let text = guarded.map_or(Some(text), trim)?;
    if is_normal(text) {
        return Some(text.into());
    }
    Some(text.replace("\r\n", "\n").replace('\r', "\n").replace(NO_BREAK_SPACES, " ").nfc().collect())
}

/// Exports of fixed-width fields pad them with zero bytes.
pub(super) fn trim(text: &str) -> Option<&str> {
    Some(text.trim_matches(|c: char| c.is_whitespace() || matches!(c, '\0' | '\u{200b}' | '\u{feff}')))
        .filter(|text| !text.is_empty())
}

/// Characters below U+0300 and the Cyrillic letters U+0400 to U+047F are in NFC wherever they stand, and their
/// first byte tells them from all others. So most text is passed by a vectorised look at its bytes. U+00A0 shares
/// its first byte with `«` and `°`, so it takes a second look.
fn is_normal(text: &str) -> bool {
    const STRIDE: usize = 64;
    let is_doubtful = |byte: u8| ((byte >= 0xCC) & (byte & 0xFE != 0xD0)) | (byte == b'\r');
    let has_doubt = |bytes: &[u8]| bytes.iter().fold(0, |any, &byte| any | u8::from(is_doubtful(byte))) != 0;
    let is_stable = |c: char| {
        c != '\r'
            && !NO_BREAK_SPACES.contains(&c)
            && canonical_combining_class(c) == 0
            && is_nfc_quick([c].into_iter()) == IsNormalized::Yes
    };
    let bytes = text.as_bytes();
    if bytes.iter().fold(0, |any, &byte| any | u8::from(is_doubtful(byte) | (byte == 0xC2))) == 0 {
        return true;
    }
    memchr::memchr_iter(0xC2, bytes).all(|at| !text[at..].starts_with(NO_BREAK_SPACES))
        && bytes.chunks(STRIDE).enumerate().filter(|(_, bytes)| has_doubt(bytes)).all(|(chunk, bytes)| {
            let mut doubtful = (chunk * STRIDE..).zip(bytes).filter(|&(_, &byte)| is_doubtful(byte));
            doubtful.all(|(at, _)| text[at..].starts_with(is_stable))
        })
}

/// Lower-case words with one space between them: no punctuation, no Latin accents, and `е` for `ё`.
pub(super) fn fold(text: &str) -> Option<String> {
    let text = clean(text)?;
    let (mut rest, mut folded) = (text.chars(), String::with_capacity(text.len()));
    while fold_word(&mut rest, &mut folded) {
        folded.push(' ');
    }
    folded.pop().map(|_| folded)
}

/// Moves the next word of `rest`, folded, to the end of `folded`. False if there is none.
pub(super) fn fold_word(rest: &mut std::str::Chars, folded: &mut String) -> bool {
    let start = folded.len();
    for c in rest {
        match c {
            'а'..='я' | 'a'..='z' | '0'..='9' => folded.push(c),
            'А'..='Я' | 'A'..='Z' => folded.extend(char::from_u32(c as u32 + 0x20)),
            'ё' | 'Ё' => folded.push('е'),
            'À'..='ɏ' if c.is_alphabetic() => folded.extend(c.to_lowercase().nfd().take(1)),
            _ if c.is_alphanumeric() => folded.extend(c.to_lowercase()),
            _ if folded.len() > start => break,
            _ => {}
        }
    }
    folded.len() > start
}

/// Yes or no in English, Russian or Portuguese.
pub fn parse_bool(text: &str) -> Option<bool> {
    let word = |word: &str| match word {
        "true" | "t" | "yes" | "y" | "1" | "Да" | "да" | "истина" | "sim" | "s" | "verdadeiro" => Some(true),
        "false" | "f" | "no" | "n" | "0" | "Нет" | "нет" | "ложь" | "não" | "nao" | "falso" => Some(false),
        _ => None,
    };
    word(text).or_else(|| word(&clean(text)?.to_lowercase()))
}

/// Whether a service has hidden this value, or a part of it, from a key that may not see it.
pub(super) fn is_masked(text: &str) -> bool {
    const MASK: &str = "░";
    let bytes = text.as_bytes();
    memchr::memchr_iter(MASK.as_bytes()[0], bytes).any(|at| bytes[at..].starts_with(MASK.as_bytes()))
        || text.len() >= 3 && text.bytes().all(|byte| byte == b'#')
}

fn url_parameter(call: &Call) -> Result<ArrayRef> {
    let name = call.constant(1)?;
    Ok(map_text(&call.text(0)?, |url| {
        let (_, query) = url.split('#').next()?.split_once('?')?;
        url::form_urlencoded::parse(query.as_bytes()).find(|(key, _)| key == name).map(|(_, value)| value)
    }))
}

fn text_before(call: &Call) -> Result<ArrayRef> {
    let marks: Vec<_> = call.constants(1)?.into_iter().map(Finder::new).collect();
    Ok(map_text(&call.text(0)?, |text| {
        trim(marks.iter().fold(text, |text, mark| mark.find(text.as_bytes()).map_or(text, |at| &text[..at])))
    }))
}

fn after<'a>(text: &'a str, mark: &Finder) -> Option<&'a str> {
    trim(&text[mark.find(text.as_bytes())? + mark.needle().len()..])
}

fn text_after(call: &Call) -> Result<ArrayRef> {
    let (mark, quotes) = (Finder::new(call.constant(1)?), call.constant(2)?);
    Ok(map_text(&call.text(0)?, |text| trim(after(text, &mark)?.trim_matches(|c| quotes.contains(c)))))
}

fn digits_after(call: &Call) -> Result<ArrayRef> {
    let mark = Finder::new(call.constant(1)?);
    Ok(map_text(&call.text(0)?, |text| {
        mark.find_iter(text.as_bytes()).find_map(|at| {
            let rest = text.get(at + mark.needle().len()..)?.trim_start();
            Some(&rest[..rest.bytes().take_while(u8::is_ascii_digit).count()]).filter(|digits| !digits.is_empty())
        })
    }))
}

fn null_if_any(call: &Call) -> Result<ArrayRef> {
    let words = call.constants(1)?;
    let is_word = |text: &str, word: &str| {
        text == word
            || text.len() == word.len()
                && text.chars().flat_map(char::to_lowercase).eq(word.chars().flat_map(char::to_lowercase))
    };
    Ok(map_text(&call.text(0)?, |text| {
        let bare = text.trim_matches('"');
        (!words.iter().any(|word| is_word(bare, word))).then_some(text)
    }))
}
