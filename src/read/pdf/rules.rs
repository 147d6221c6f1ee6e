//! The horizontal and vertical lines that are drawn on a page.

pub(super) type Point = (f32, f32);

/// Strokes whose positions differ by less are one rule, and one that slopes by less is straight.
pub(super) const TOLERANCE: f32 = 1.0;

struct Rule {
    at: f32,
    from: f32,
    to: f32,
}

impl Rule {
    fn new(at: f32, one_end: f32, other_end: f32) -> Self {
        Self { at, from: one_end.min(other_end), to: one_end.max(other_end) }
    }

    fn covers(&self, position: f32) -> bool {
        (self.from..=self.to).contains(&position)
    }
}

/// Both lists are sorted by position.
#[derive(Default)]
pub(super) struct Rules {
    horizontal: Vec<Rule>,
    vertical: Vec<Rule>,
}

impl Rules {
    pub fn new(strokes: impl Iterator<Item = (Point, Point)>) -> Self {
        let mut rules = Self::default();
        for ((x0, y0), (x1, y1)) in strokes {
            match ((x1 - x0).abs() < TOLERANCE, (y1 - y0).abs() < TOLERANCE) {
                (true, false) => rules.vertical.push(Rule::new(x0, y0, y1)),
                (false, true) => rules.horizontal.push(Rule::new(y0, x0, x1)),
                _ => {}
            }
        }
        rules.horizontal.sort_by(|a, b| a.at.total_cmp(&b.at));
        rules.vertical.sort_by(|a, b| a.at.total_cmp(&b.at));
        rules
    }

    /// Where vertical rules cross the height `y`, from left to right.
    pub fn walls(&self, y: f32) -> Vec<f32> {
        self.vertical.iter().filter(|rule| rule.covers(y)).map(|rule| rule.at).collect()
    }

    /// The nearest rules above and below a point, if they are at most `reach` apart.
    pub fn band(&self, (x, y): Point, reach: f32) -> Option<(f32, f32)> {
        let (above, below) = self.horizontal.split_at(self.horizontal.partition_point(|rule| rule.at < y));
        let near = |rule: &&Rule| (rule.at - y).abs() <= reach;
        let ceiling = above.iter().rev().take_while(near).find(|rule| rule.covers(x))?.at;
        let floor = below.iter().take_while(near).find(|rule| rule.covers(x))?.at;
        (floor - ceiling <= reach).then_some((ceiling, floor))
    }
}
