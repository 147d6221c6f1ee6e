//! Columns compared as whole values, with weights learnt from the two tables (Fellegi and Sunter's model).

use foldhash::HashMap;
use rayon::prelude::*;

use super::candidates::Pair;
use super::corpus::{Corpus, ValueId};
use super::settings::Settings;
use super::value::{LEVELS, Level};

/// How often partners reach each level, until the tables show otherwise.
const PARTNER_PRIOR: [f32; LEVELS] = [0.4, 0.05, 0.2, 0.15, 0.1, 0.1];
/// The same for two records taken at random.
const CHANCE_PRIOR: [f32; LEVELS] = [0.002, 0.002, 0.006, 0.02, 0.07, 0.9];
/// The number of pairs that a prior is worth.
const PRIOR_PAIRS: f32 = 10.0;
const RANDOM_PAIRS: usize = 20_000;
/// The likeliest pairs, on which columns of different names are tried against each other.
pub(super) const TRIAL_PAIRS: usize = 200;
/// How much more often two such columns must agree on those pairs than by chance.
const MIN_LIFT: f32 = 0.3;

/// A column of each table that hold the same thing.
pub(super) struct Field {
    pub columns: [usize; 2],
    weight: f32,
    /// By candidate pair; `None` where either value is unknown.
    pub levels: Vec<Option<Level>>,
    /// By left record: the logarithm of the share of records that hold its value.
    commonness: Vec<f32>,
    /// The share of all pairs at each level.
    chance: [f32; LEVELS],
}

/// What the fields say of a pair, as logarithms of odds.
#[derive(Debug, Clone, Copy, Default)]
pub(super) struct Odds {
    /// Of being partners rather than two records taken at random.
    pub over_chance: f32,
    /// Of being partners rather than look-alikes.
    pub over_lookalikes: f32,
}

fn level(corpus: &Corpus, columns: [usize; 2], records: [usize; 2]) -> Option<Level> {
    let [a, b] = [0, 1].map(|side| corpus.sides[side].values[columns[side]][records[side]]);
    Some(corpus.compare(a?, b?))
}

fn shares(counts: [f32; LEVELS], prior: [f32; LEVELS]) -> [f32; LEVELS] {
    let total = counts.iter().sum::<f32>() + PRIOR_PAIRS;
    std::array::from_fn(|level| (counts[level] + PRIOR_PAIRS * prior[level]) / total)
}

/// Pairs columns of one name, and then those that agree on the `likely` pairs.
fn align(corpus: &Corpus, settings: &Settings, likely: &[[usize; 2]]) -> Vec<[usize; 2]> {
    let [left, right] = corpus.sides.each_ref().map(|side| &side.table.columns);
    let lift = |columns: [usize; 2]| {
        let agree =
            |records| level(corpus, columns, records).map(|level| [1.0, 0.8, 0.8, 0.5, 0.1, 0.0][level as usize]);
        let shifted = likely.iter().zip(likely.iter().cycle().skip(likely.len() / 2));
        let chance: Vec<f32> = shifted.filter_map(|(one, other)| agree([one[0], other[1]])).collect();
        let paired: Vec<f32> = likely.iter().filter_map(|records| agree(*records)).collect();
        let mean = |values: &[f32], prior: f32| values.iter().sum::<f32>() / (values.len() as f32 + prior);
        mean(&paired, 3.0) - mean(&chance, 0.01)
    };
    // An empty column, such as one of blanked ids, is no field: the number of fields is itself a signal.
    let [ours, theirs]: [Vec<usize>; 2] = corpus
        .sides
        .each_ref()
        .map(|side| (0..side.values.len()).filter(|&column| side.values[column].iter().any(Option::is_some)).collect());
    let every: Vec<_> = ours.iter().flat_map(|&a| theirs.iter().map(move |&b| [a, b])).collect();
    let mut ranked: Vec<_> = (every.into_par_iter())
        .filter(|[a, b]| settings.weight(&left[*a]) > 0.0 && settings.weight(&right[*b]) > 0.0)
        .map(|[a, b]| (if left[a] == right[b] { MIN_LIFT + lift([a, b]).max(0.0) } else { lift([a, b]) }, [a, b]))
        .collect();
    ranked.sort_by(|a, b| b.0.total_cmp(&a.0));
    let mut aligned: Vec<[usize; 2]> = Vec::new();
    for (lift, [a, b]) in ranked {
        if lift >= MIN_LIFT && aligned.iter().all(|taken| taken[0] != a && taken[1] != b) {
            aligned.push([a, b]);
        }
    }
    aligned.sort_unstable();
    aligned
}

impl Field {
    pub fn all(corpus: &Corpus, settings: &Settings, pairs: &[Pair], likely: &[[usize; 2]]) -> Vec<Self> {
        let field = |columns: [usize; 2]| Self {
            columns,
            weight: settings.weight(&corpus.sides[0].table.columns[columns[0]]),
            levels: pairs.par_iter().map(|pair| level(corpus, columns, [pair.record(0), pair.record(1)])).collect(),
            commonness: commonness(corpus, columns),
            chance: chance(corpus, columns),
        };
        align(corpus, settings, likely).into_par_iter().map(field).collect()
    }

    /// Adds this field's odds to each pair's. `partner` and `lookalike` say how far each pair is now believed to be one.
    pub fn add_odds(&self, pairs: &[Pair], partner: &[f32], lookalike: &[f32], odds: &mut [Odds]) {
        let count = |beliefs: &[f32]| {
            let mut counts = [0.0_f64; LEVELS];
            for (level, belief) in self.levels.iter().zip(beliefs) {
                level.inspect(|level| counts[*level as usize] += f64::from(*belief));
            }
            counts.map(|count| count as f32)
        };
        let partners = shares(count(partner), PARTNER_PRIOR);
        let lookalikes = shares(count(lookalike), CHANCE_PRIOR.map(|share| 0.5 * share + 0.5 / LEVELS as f32));
        let [partners, lookalikes, chance] = [partners, lookalikes, self.chance].map(|shares| shares.map(f32::ln));
        for ((odds, level), pair) in odds.iter_mut().zip(&self.levels).zip(pairs) {
            let Some(level) = *level else { continue };
            let at = level as usize;
            let equal = partners[0] - self.commonness[pair.record(0)];
            // Nearly agreeing with a common value cannot say more than agreeing with it.
            let over_chance =
                if level == Level::Equal { equal } else { (partners[at] - chance[at]).min(equal.max(0.0)) };
            odds.over_chance += self.weight * over_chance;
            odds.over_lookalikes += self.weight * (partners[at] - lookalikes[at]);
        }
    }
}

fn commonness(corpus: &Corpus, columns: [usize; 2]) -> Vec<f32> {
    let [left, right] = [0, 1].map(|side| &corpus.sides[side].values[columns[side]]);
    let mut holders = HashMap::<ValueId, u32>::default();
    left.iter().chain(right).flatten().for_each(|value| *holders.entry(*value).or_default() += 1);
    let total = holders.values().sum::<u32>() as f32 + PRIOR_PAIRS;
    let share = |value: ValueId| (holders[&value].max(2) - 1) as f32 / total;
    left.iter().map(|value| value.map_or(0.0, |value| share(value).ln())).collect()
}

fn chance(corpus: &Corpus, columns: [usize; 2]) -> [f32; LEVELS] {
    let [left, right]: [Vec<ValueId>; 2] =
        [0, 1].map(|side| corpus.sides[side].values[columns[side]].iter().flatten().copied().collect());
    let mut counts = [0.0; LEVELS];
    for draw in 0..RANDOM_PAIRS.min(left.len() * right.len()) {
        let bits = xxhash_rust::xxh3::xxh3_64(&(draw as u64).to_le_bytes());
        let [a, b] = [bits >> 32, bits & 0xffff_ffff].map(|bits| bits as usize);
        counts[corpus.compare(left[a % left.len()], right[b % right.len()]) as usize] += 1.0;
    }
    shares(counts, CHANCE_PRIOR).map(|share| share.max(0.5 / RANDOM_PAIRS as f32))
}
