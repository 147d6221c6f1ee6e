//! For each pair, the best other offer that each of its records has.

use super::candidates::Pair;

/// With `several`, up to this many near-equal candidates are all partners. More are a stock phrase.
const MAX_TWINS: usize = 4;
/// Candidates are near-equal when the lesser has this part of the better's similarity.
const TWIN_SHARE: f32 = 0.75;

/// Which pairs compete: by side, then by record, the positions of its pairs, most similar first.
pub(super) struct Contests {
    starts: [Vec<u32>; 2],
    pairs: [Vec<u32>; 2],
    twins: [Vec<u8>; 2],
}

impl Contests {
    pub fn new(pairs: &[Pair], sizes: [usize; 2], several: bool) -> Self {
        let similarity = |at: &u32| pairs[*at as usize].overlap.similarity;
        let mut contests = Self { starts: Default::default(), pairs: Default::default(), twins: Default::default() };
        for side in 0..2 {
            let mut starts = vec![0_u32; sizes[side] + 1];
            pairs.iter().for_each(|pair| starts[pair.record(side) + 1] += 1);
            (0..sizes[side]).for_each(|record| starts[record + 1] += starts[record]);
            let (mut order, mut next) = (vec![0; pairs.len()], starts.clone());
            for (at, pair) in (0..).zip(pairs) {
                order[next[pair.record(side)] as usize] = at;
                next[pair.record(side)] += 1;
            }
            for range in starts.windows(2) {
                let own = &mut order[range[0] as usize..range[1] as usize];
                own.sort_by(|a, b| similarity(b).total_cmp(&similarity(a)));
                let twins = own.iter().take_while(|at| similarity(at) >= TWIN_SHARE * similarity(&own[0])).count();
                contests.twins[side].push(if several && twins <= MAX_TWINS { twins as u8 } else { 0 });
            }
            (contests.starts[side], contests.pairs[side]) = (starts, order);
        }
        contests
    }

    /// The positions of a record's pairs, most similar first.
    pub fn of(&self, side: usize, record: usize) -> &[u32] {
        &self.pairs[side][self.starts[side][record] as usize..self.starts[side][record + 1] as usize]
    }

    /// How many of a record's first pairs do not compete with each other.
    pub fn twins(&self, side: usize, record: usize) -> usize {
        usize::from(self.twins[side][record])
    }

    /// For each pair and each of its records, the highest score of a competing pair, or `floor` if that is higher.
    pub fn best_other(&self, scores: &[f32], floor: f32) -> Vec<[f32; 2]> {
        let mut rivals = vec![[floor; 2]; scores.len()];
        for (side, twins) in self.twins.iter().enumerate() {
            for (record, &twins) in twins.iter().enumerate() {
                let own = self.of(side, record);
                let (mut first, mut second, mut beyond_twins) = (floor, floor, floor);
                for (rank, &at) in own.iter().enumerate() {
                    let score = scores[at as usize];
                    second = second.max(score.min(first));
                    first = first.max(score);
                    if rank >= usize::from(twins) {
                        beyond_twins = beyond_twins.max(score);
                    }
                }
                for (rank, &at) in own.iter().enumerate() {
                    let other = if scores[at as usize] < first { first } else { second };
                    rivals[at as usize][side] = if rank < usize::from(twins) { beyond_twins } else { other };
                }
            }
        }
        rivals
    }
}
