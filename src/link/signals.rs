//! The signals that decide a link, and their weights.

use super::fields::Odds;
use super::terms::Overlap;

/// How many signals there are.
pub const SIGNALS: usize = 31;

/// The weight of each signal, in order, as printed by `cargo bench --bench link_fit`.
pub const WEIGHTS: [f32; SIGNALS] = [
    6.34, -5.70, 2.33, 1.78, -2.81, -0.82, 1.81, -0.19, 0.95, 1.77, 3.41, 4.26, 2.57, 0.69, 0.72, -0.77, -3.03, 1.18,
    6.91, -0.13, 0.44, 1.50, -1.89, 2.50, -2.69, 5.34, -4.06, -3.80, 4.06, -2.45, -5.75,
];

/// What is known of one pair. A rival is the best other candidate of either record.
pub(super) struct Standing {
    pub overlap: Overlap,
    pub odds: Odds,
    pub rival_similarity: f32,
    pub rival_odds: Odds,
    /// For each record, the last round's confidence in its best other candidate.
    pub rival_beliefs: [f32; 2],
    /// The similarity of the records' third candidates, which is what strangers reach nearby.
    pub crowd_similarity: f32,
}

/// What is known of the two tables.
pub(super) struct Context {
    /// The logarithm of the larger table's size: the odds that a pair needs to be more than chance.
    pub haystack: f32,
    pub fields: usize,
    /// The share of records with a partner, by text alone. No round changes it, so beliefs cannot run away.
    pub guessed_share: f32,
    pub partnered_share: f32,
    pub usual_similarity: f32,
    /// The share of partners that have a second good match, as when a source lists things twice.
    pub twinned_share: f32,
}

/// Bends a figure of any size into -1 to 1, so that no signal can outvote all others. `half` gives 0.5.
fn bend(figure: f32, half: f32) -> f32 {
    figure / (half + figure.abs())
}

pub(super) fn signals(pair: &Standing, tables: &Context) -> [f32; SIGNALS] {
    let Standing { overlap, odds, rival_odds, rival_beliefs: [left, right], .. } = *pair;
    let similarity = overlap.similarity;
    let lead = bend(similarity - pair.rival_similarity, 0.05);
    let field_odds = bend(odds.over_chance - tables.haystack, 8.0);
    let field_lead = bend(odds.over_chance - rival_odds.over_chance, 4.0);
    // With one field, its odds only repeat what the text has said.
    let lone = 1.0 / tables.fields.max(1) as f32;
    [
        1.0,
        // The text.
        similarity,
        (similarity - 0.9).max(0.0) * 10.0,
        overlap.other_words,
        overlap.other_trigrams,
        overlap.other_numbers,
        (overlap.rarest_code / tables.haystack).min(1.2),
        f32::from(overlap.other_codes),
        // The text against its rivals'.
        lead,
        (similarity - pair.rival_similarity).min(0.0),
        similarity - pair.crowd_similarity,
        // The fields, and against their rivals'.
        field_odds,
        bend(odds.over_lookalikes, 4.0),
        field_lead,
        bend(odds.over_lookalikes - rival_odds.over_lookalikes, 4.0),
        // Whether one record, or both, are taken.
        left.max(right),
        left.min(right),
        // How common partners are, and how alike.
        tables.guessed_share.ln(),
        tables.partnered_share * similarity,
        tables.partnered_share * lead,
        tables.usual_similarity,
        (similarity - tables.usual_similarity).min(0.0),
        // Where twins are common, a rival says less.
        tables.twinned_share,
        tables.twinned_share * lead,
        tables.twinned_share * field_lead,
        tables.twinned_share * left.max(right),
        // The tables' shape. Size is capped at that of the largest set that the weights were fitted on.
        tables.haystack.min(10.0) / 8.0,
        lone,
        lone * similarity,
        lone * overlap.other_trigrams,
        lone * field_odds,
    ]
}
