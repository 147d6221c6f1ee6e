//! Column names: how they are compared, and made distinct.

use std::collections::HashSet;

use unicode_normalization::UnicodeNormalization;

/// The form in which column names are compared. Case, spacing, underscores,
/// Unicode form and the shape of dashes and apostrophes make no difference.
pub fn fold_name(name: &str) -> String {
    if name.is_ascii() {
        let kept = name.chars().filter(|&letter| !letter.is_whitespace() && letter != '_');
        return kept.map(|letter| letter.to_ascii_lowercase()).collect();
    }
    let letters = name.nfkc().flat_map(char::to_lowercase);
    letters
        .filter(|&letter| !letter.is_whitespace() && letter != '_' && !is_invisible(letter))
        .map(|letter| match letter {
            'ё' => 'е',
            'ς' => 'σ',
            '‘' | '’' => '\'',
            '‐' | '–' | '—' => '-',
            other => other,
        })
        .collect()
}

fn is_invisible(letter: char) -> bool {
    matches!(letter, '\u{feff}' | '\u{200b}' | '\u{ad}')
}

/// The text on one line, with single spaces.
pub fn tidy(text: &str) -> String {
    let words = text.split(|letter: char| letter.is_whitespace() || letter.is_control());
    let words: Vec<_> = words.filter(|word| !word.is_empty()).collect();
    words.join(" ").nfc().filter(|&letter| !is_invisible(letter)).collect()
}

/// Names fit for a [`super::Table`]: an empty one becomes `column 7`, a repeated one `Name (2)`.
///
/// Leading underscores are dropped. Of `_id` and `id`, the second keeps its name wherever it stands.
pub fn distinct<S: AsRef<str>>(names: impl IntoIterator<Item = S>) -> Vec<String> {
    let names: Vec<_> = names.into_iter().collect();
    let is_marked = |name: &S| name.as_ref().trim_start().starts_with('_');
    let mut order: Vec<_> = names.iter().enumerate().collect();
    order.sort_by_key(|(_, name)| is_marked(name));
    let (mut named, mut taken) = (vec![String::new(); names.len()], HashSet::new());
    for (index, name) in order {
        let name = tidy(name.as_ref().trim_start_matches(|letter: char| letter == '_' || letter.is_whitespace()));
        let name = if fold_name(&name).is_empty() { format!("column {}", index + 1) } else { name };
        let (mut candidate, mut count) = (name.clone(), 1);
        while !taken.insert(fold_name(&candidate)) {
            count += 1;
            candidate = format!("{name} ({count})");
        }
        named[index] = candidate;
    }
    named
}
