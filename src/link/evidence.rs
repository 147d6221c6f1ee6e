//! Why a link exists: `evidence_json`, and the same in words.

use serde::{Deserialize, Serialize};

use super::text;
use super::value::Level;

/// The longest value that is quoted.
const MAX_QUOTE_CHARS: usize = 120;
const MAX_SHARED_WORDS: usize = 16;

/// The content of `evidence_json`.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Evidence {
    /// For a link that a rule or a person made, the reason as a sentence.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub reason: Option<String>,
    /// How alike the two records' texts are, from 0 to 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub similarity: Option<f32>,
    /// The rarest words in both records, as the first spells them.
    pub shared_words: Vec<String>,
    pub agreed: Vec<Comparison>,
    pub conflicted: Vec<Comparison>,
    /// The most similar other candidate of either record.
    pub rival: Option<Rival>,
}

/// One field of the two records.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Comparison {
    pub field: String,
    pub how: String,
    pub from: String,
    pub to: String,
}

/// Another record that one of the two might have been linked to.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Rival {
    pub key: String,
    pub similarity: f32,
}

/// To three places, which is all that a score can claim.
pub(super) fn rounded(score: f32) -> f32 {
    (score * 1000.0).round() / 1000.0
}

fn quote(value: &str) -> String {
    value.char_indices().nth(MAX_QUOTE_CHARS).map_or(value.to_owned(), |(end, _)| format!("{}…", &value[..end]))
}

impl Evidence {
    /// Reads `evidence_json`. What a lake's own rule wrote in another shape becomes the reason, as it is.
    pub fn parse(json: &str) -> Self {
        let known = serde_json::from_str(json).ok().filter(|evidence| *evidence != Self::default());
        known.unwrap_or_else(|| Self { reason: Some(json.to_owned()), ..Self::default() })
    }

    pub(super) fn json(&self) -> String {
        serde_json::to_string(self).unwrap_or_default()
    }

    pub(super) fn compared(&mut self, field: &str, level: Level, [from, to]: [&str; 2]) {
        let (list, how) = match level {
            Level::Equal => (&mut self.agreed, "equal"),
            Level::Typo => (&mut self.conflicted, "one character apart"),
            Level::Close => (&mut self.agreed, "close"),
            Level::Near => (&mut self.agreed, "alike"),
            Level::Far => (&mut self.conflicted, "far apart"),
            Level::Different => (&mut self.conflicted, "different"),
        };
        list.push(Comparison { field: field.to_owned(), how: how.to_owned(), from: quote(from), to: quote(to) });
    }

    /// Lists the words of these cells that have a weight, heaviest first.
    pub(super) fn share_words<'a>(
        &mut self,
        cells: impl Iterator<Item = &'a str>,
        weight: impl Fn(&str) -> Option<f32>,
    ) {
        let mut words: Vec<(f32, &str)> = Vec::new();
        for word in cells.flat_map(|cell| cell.split_whitespace().take(100)) {
            let word = word.trim_matches(|letter| !text::is_in_word(letter));
            let weights: Option<Vec<f32>> = text::runs(&text::fold(word)).map(&weight).collect();
            let heaviest = weights.into_iter().flatten().fold(0.0, f32::max);
            if heaviest > 0.0 && words.iter().all(|(_, listed)| *listed != word) {
                words.push((heaviest, word));
            }
        }
        words.sort_by(|a, b| b.0.total_cmp(&a.0));
        self.shared_words = words.into_iter().take(MAX_SHARED_WORDS).map(|(_, word)| quote(word)).collect();
    }
}

/// A link's `evidence_json` as sentences.
pub fn describe(evidence_json: &str) -> Vec<String> {
    let Evidence { reason, similarity, shared_words, agreed, conflicted, rival } = Evidence::parse(evidence_json);
    let mut sentences = Vec::from_iter(reason);
    let percent = |share: f32| (share * 100.0).round();
    sentences.extend(similarity.map(|share| format!("The texts are {}% alike.", percent(share))));
    if !shared_words.is_empty() {
        sentences.push(format!("Both say: {}.", shared_words.join(", ")));
    }
    for (verb, comparisons) in [("Agrees", agreed), ("Differs", conflicted)] {
        sentences.extend(comparisons.into_iter().map(|Comparison { field, how, from, to }| match from == to {
            true => format!("{verb} on {field}: “{from}”."),
            false => format!("{verb} on {field} ({how}): “{from}” and “{to}”."),
        }));
    }
    sentences
        .extend(rival.map(|rival| format!("The next rival is {}, {}% alike.", rival.key, percent(rival.similarity))));
    sentences
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn evidence_reads_as_sentences() {
        let rival = Some(Rival { key: "b:7".into(), similarity: 0.31 });
        let mut evidence = Evidence { similarity: Some(0.824), rival, ..Evidence::default() };
        evidence.compared("zip", Level::Equal, ["0421", "0421"]);
        evidence.compared("phone", Level::Different, ["555", "901"]);
        let expected = [
            "The texts are 82% alike.",
            "Agrees on zip: “0421”.",
            "Differs on phone (different): “555” and “901”.",
            "The next rival is b:7, 31% alike.",
        ];
        assert_eq!(describe(&evidence.json()), expected);
    }

    #[test]
    fn evidence_of_another_shape_is_shown_as_it_is() {
        assert_eq!(describe(r#"{"permit":7}"#), [r#"{"permit":7}"#]);
    }
}
