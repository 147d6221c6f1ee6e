//! From a cell's text to the words that are compared.

use unicode_normalization::UnicodeNormalization;
use unicode_normalization::char::is_combining_mark;

use super::russian;

/// A longer run of letters and digits is a blob, and only its start is read.
const MAX_WORD_CHARS: usize = 40;

pub(super) fn is_cyrillic(letter: char) -> bool {
    matches!(letter, '\u{400}'..='\u{4ff}')
}

/// `char::is_alphanumeric`, without its search of Unicode's tables for Russian letters.
pub(super) fn is_in_word(letter: char) -> bool {
    matches!(letter, 'А'..='я') || letter.is_alphanumeric()
}

/// Lower case without accents, and with a space where an export glued Cyrillic to its neighbour.
pub(super) fn fold(text: &str) -> String {
    if text.is_ascii() {
        return text.to_ascii_lowercase();
    }
    let mut folded = String::with_capacity(text.len());
    let mut previous = ' ';
    for letter in text.chars() {
        let changes_script = is_cyrillic(previous) != is_cyrillic(letter);
        let starts_word = matches!((previous, letter), ('а'..='я', 'А'..='Я'));
        if (changes_script || starts_word) && is_in_word(previous) && is_in_word(letter) {
            folded.push(' ');
        }
        match letter {
            'ё' | 'Ё' => folded.push('е'),
            'й' | 'Й' => folded.push('и'),
            '№' => folded.push_str(" № "),
            'а'..='я' => folded.push(letter),
            _ if letter.is_ascii() || is_cyrillic(letter) => folded.extend(letter.to_lowercase()),
            _ => folded.extend(letter.nfkd().filter(|part| !is_combining_mark(*part)).flat_map(char::to_lowercase)),
        }
        previous = letter;
    }
    folded
}

/// The runs of letters and digits in folded text. A code such as `kdl-52` or `23:49:01` stays one run.
pub(super) fn runs(folded: &str) -> impl Iterator<Item = &str> {
    let mut rest = folded;
    std::iter::from_fn(move || {
        rest = rest.trim_start_matches(|letter| !is_in_word(letter));
        let (mut letters, mut previous, mut end) = (rest.char_indices().peekable(), ' ', rest.len());
        while let Some((at, letter)) = letters.next() {
            let next = letters.peek().map_or(' ', |(_, next)| *next);
            let joins = matches!(letter, '-' | '/' | '.' | ':')
                && [previous, next].iter().all(char::is_ascii_alphanumeric)
                && [previous, next].iter().any(char::is_ascii_digit);
            if !is_in_word(letter) && !joins {
                end = at;
                break;
            }
            previous = letter;
        }
        let (run, after) = rest.split_at(end);
        rest = after;
        (!run.is_empty()).then_some(run)
    })
}

/// The words that one run stands for: none for filler, several for an abbreviation.
pub(super) fn words_of(run: &str) -> Vec<String> {
    let word: String = run.chars().filter(|letter| is_in_word(*letter)).take(MAX_WORD_CHARS).collect();
    if word.starts_with(is_cyrillic) { russian::stems(&word) } else { vec![word] }
}

/// The words of a text, in order.
pub(super) fn words(text: &str) -> Vec<String> {
    runs(&fold(text)).flat_map(words_of).collect()
}

/// The runs of digits, without leading zeros.
pub(super) fn numbers(run: &str) -> impl Iterator<Item = &str> {
    run.split(|letter: char| !letter.is_ascii_digit())
        .filter(|digits| !digits.is_empty())
        .map(|digits| &digits[digits.find(|digit| digit != '0').unwrap_or(digits.len() - 1)..])
}

/// Each three letters of a word that is padded with a space at both ends.
pub(super) fn trigrams(word: &str) -> impl Iterator<Item = [char; 3]> {
    let mut window = [' ', ' ', word.chars().next().unwrap_or(' ')];
    word.chars().skip(1).chain([' ']).map(move |letter| {
        window = [window[1], window[2], letter];
        window
    })
}

/// Cuts a text into pieces, and flags those that are a form of one of the `shared` words.
pub fn marked<'a>(text: &'a str, shared: &[String]) -> Vec<(&'a str, bool)> {
    let shared: Vec<String> = shared.iter().flat_map(|word| words(word)).collect();
    let mut pieces = Vec::new();
    for chunk in text.split_inclusive(char::is_whitespace) {
        let word = chunk.trim_end();
        pieces.push((word, words(word).iter().any(|word| shared.contains(word))));
        pieces.push((&chunk[word.len()..], false));
    }
    pieces.retain(|(piece, _)| !piece.is_empty());
    pieces
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn case_accents_and_punctuation_in_codes_do_not_matter() {
        assert_eq!(words("Café KDL-52/x, São-Paulo"), ["cafe", "kdl52x", "sao", "paulo"]);
        assert_eq!(words("участок 16:50:0101:77."), words("УЧАСТКА 16:50:0101:77"));
    }

    #[test]
    fn glued_cyrillic_is_parted() {
        assert_eq!(words("школаНовая на550мест"), words("школа новая на 550 мест"));
    }

    #[test]
    fn marking_keeps_the_text_whole() {
        let pieces = marked(" Ремонт  <школы>\n", &["школа".to_owned()]);
        assert_eq!(
            pieces,
            [(" ", false), ("Ремонт", false), (" ", false), (" ", false), ("<школы>", true), ("\n", false)]
        );
    }
}
