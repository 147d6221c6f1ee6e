//! From candidate pairs to confidences.
//!
//! Each round learns from the last round's confidences how partners differ in these two tables: how often each
//! field agrees, how many records have a partner, and whether they have several. It then weighs a fixed list of
//! signals for each pair. The weights of the signals are the only thing that is not learnt from the tables at hand:
//! `benches/link_fit.rs` fits them on public labelled sets.

use rayon::prelude::*;

use super::candidates::{Pair, candidates};
use super::corpus::{Corpus, Table};
use super::fields::{Field, Odds, TRIAL_PAIRS};
use super::rivals::Contests;
use super::settings::Settings;
use super::signals::{Context, SIGNALS, Standing, WEIGHTS, signals};

const ROUNDS: usize = 3;
/// However rare partners are, a clear enough pair is still proposed.
const MIN_SHARE: f32 = 0.008;
/// A smaller table is judged as one of this size: having no rival in it proves little.
const MIN_HAYSTACK: usize = 300;
/// A mean over partners starts from a usual value that is worth this many pairs.
const PRIOR_PAIRS: f32 = 3.0;

/// Two tables, their candidate pairs, and all that can be said of those before any is believed.
pub struct Model {
    pub(super) corpus: Corpus,
    pub(super) pairs: Vec<Pair>,
    pub(super) contests: Contests,
    pub(super) fields: Vec<Field>,
    /// By pair: the similarity of each record's best rival.
    rivals: Vec<[f32; 2]>,
    /// By pair: a first belief, from how far its text stands out.
    guesses: Vec<f32>,
}

/// What one round has learnt.
pub struct Round<'a> {
    model: &'a Model,
    context: Context,
    odds: Vec<Odds>,
    rival_over_chance: Vec<[f32; 2]>,
    rival_over_lookalikes: Vec<[f32; 2]>,
    rival_belief: Vec<[f32; 2]>,
}

/// The confidence that these weights give these signals.
pub fn confidence(signals: &[f32; SIGNALS], weights: &[f32; SIGNALS]) -> f32 {
    sigmoid(signals.iter().zip(weights).map(|(signal, weight)| signal * weight).sum())
}

fn sigmoid(x: f32) -> f32 {
    1.0 / (1.0 + (-x).exp())
}

impl Model {
    pub fn new(tables: [Table; 2], settings: &Settings) -> Self {
        let corpus = Corpus::new(tables, settings);
        let pairs = candidates(&corpus);
        let contests = Contests::new(&pairs, corpus.sizes(), settings.several);
        let similar: Vec<f32> = pairs.iter().map(|pair| pair.overlap.similarity).collect();
        let rivals = contests.best_other(&similar, 0.0);
        let lead = |at: usize| similar[at] - 0.3 * (rivals[at][0] + rivals[at][1]);
        let mut best: Vec<_> = (0..pairs.len()).filter(|&at| similar[at] >= rivals[at][0].max(rivals[at][1])).collect();
        let mut guesses = vec![0.0; pairs.len()];
        best.iter().for_each(|&at| guesses[at] = sigmoid(20.0 * (lead(at) - 0.36)));
        best.sort_by(|a, b| lead(*b).total_cmp(&lead(*a)));
        best.truncate((best.len() / 4).max(20));
        let spread = best.iter().step_by(best.len().div_ceil(TRIAL_PAIRS).max(1));
        let likely: Vec<_> = spread.map(|&at| [pairs[at].record(0), pairs[at].record(1)]).collect();
        let fields = Field::all(&corpus, settings, &pairs, &likely);
        Self { corpus, pairs, contests, fields, rivals, guesses }
    }

    /// The keys of each candidate pair.
    pub fn keys(&self) -> impl Iterator<Item = [&str; 2]> {
        self.pairs.iter().map(|pair| [0, 1].map(|side| self.key(side, pair.record(side))))
    }

    pub(super) fn key(&self, side: usize, record: usize) -> &str {
        &self.corpus.sides[side].table.records[record].key
    }

    /// The confidence of each candidate pair.
    pub fn confidences(&self) -> Vec<f32> {
        self.last_round(&WEIGHTS).confidences(&WEIGHTS)
    }

    pub fn last_round(&self, weights: &[f32; SIGNALS]) -> Round<'_> {
        let mut round = self.round(&self.guesses);
        for _ in 1..ROUNDS {
            let beliefs = round.confidences(weights);
            drop(round);
            round = self.round(&beliefs);
        }
        round
    }

    fn round(&self, beliefs: &[f32]) -> Round<'_> {
        let sizes = self.corpus.sizes();
        let small = usize::from(sizes[1] < sizes[0]);
        // A record's look-alike is its most similar candidate that is not a partner.
        let (mut lookalikes, mut partnered) = (vec![0.0; beliefs.len()], 0.0);
        for record in 0..sizes[small] {
            let (own, mut unassigned) = (self.contests.of(small, record), 1.0);
            for &at in own {
                lookalikes[at as usize] = unassigned * (1.0 - beliefs[at as usize]);
                unassigned *= beliefs[at as usize];
            }
            partnered += own.iter().map(|&at| beliefs[at as usize]).fold(0.0, f32::max);
        }
        let mut odds = vec![Odds::default(); beliefs.len()];
        self.fields.iter().for_each(|field| field.add_odds(&self.pairs, beliefs, &lookalikes, &mut odds));
        let rival =
            |of: fn(&Odds) -> f32, floor| self.contests.best_other(&odds.iter().map(of).collect::<Vec<_>>(), floor);
        let rival_over_chance = rival(|odds| odds.over_chance, 0.0);
        let rival_over_lookalikes = rival(|odds| odds.over_lookalikes, -5.0);

        let total: f32 = beliefs.iter().sum();
        let among_partners = |usual: f32, of: &dyn Fn(usize) -> f32| {
            let sum: f32 = beliefs.iter().enumerate().map(|(at, belief)| belief * of(at)).sum();
            (sum + PRIOR_PAIRS * usual) / (total + PRIOR_PAIRS)
        };
        let searched = (0..sizes[small]).filter(|&record| !self.contests.of(small, record).is_empty()).count();
        let share = |records: f32| ((records + 1.0) / (searched as f32 + 8.0)).clamp(MIN_SHARE, 1.0);
        let haystack = (sizes[1 - small].max(MIN_HAYSTACK) as f32).ln();
        let has_twin = |at: usize| sigmoid(rival_over_chance[at][0].max(rival_over_chance[at][1]) - haystack - 3.0);
        let context = Context {
            haystack,
            fields: self.fields.len(),
            guessed_share: share(self.guesses.iter().sum()),
            partnered_share: share(partnered),
            usual_similarity: among_partners(0.7, &|at| self.pairs[at].overlap.similarity),
            twinned_share: among_partners(0.0, &has_twin),
        };
        let rival_belief = self.contests.best_other(beliefs, 0.0);
        Round { model: self, context, odds, rival_over_chance, rival_over_lookalikes, rival_belief }
    }
}

impl Round<'_> {
    /// The signals of the candidate pair at this position.
    pub fn signals(&self, at: usize) -> [f32; SIGNALS] {
        let Model { pairs, contests, rivals, .. } = self.model;
        let crowd = |side: usize| {
            let record = pairs[at].record(side);
            let third = contests.of(side, record).get(contests.twins(side, record).max(1) + 1);
            third.map_or(0.0, |&third| pairs[third as usize].overlap.similarity)
        };
        let stronger = |[left, right]: [f32; 2]| left.max(right);
        let standing = Standing {
            overlap: pairs[at].overlap,
            odds: self.odds[at],
            rival_similarity: stronger(rivals[at]),
            rival_odds: Odds {
                over_chance: stronger(self.rival_over_chance[at]),
                over_lookalikes: stronger(self.rival_over_lookalikes[at]),
            },
            rival_beliefs: self.rival_belief[at],
            crowd_similarity: (crowd(0) + crowd(1)) / 2.0,
        };
        signals(&standing, &self.context)
    }

    pub fn confidences(&self, weights: &[f32; SIGNALS]) -> Vec<f32> {
        (0..self.odds.len()).into_par_iter().map(|at| confidence(&self.signals(at), weights)).collect()
    }
}
