//! Marks tell siblings apart: two records that bear different marks of one label are never linked.

use super::text;

/// A record's labels and values, in order.
#[derive(Debug, Clone, Default)]
pub(super) struct Marks(Box<[(Box<str>, Box<str>)]>);

impl Marks {
    /// From columns' names and cells. A cell is a list parted by `;`, of values or of `label=value`.
    pub fn read<'a>(cells: impl IntoIterator<Item = (&'a str, &'a str)>) -> Self {
        let mut marks: Vec<(Box<str>, Box<str>)> = Vec::new();
        for (column, cell) in cells {
            for mark in cell.split(';').take(64) {
                let (label, value) = mark.split_once('=').unwrap_or((column, mark));
                if !value.trim().is_empty() {
                    marks.push((label.trim().into(), text::fold(value.trim()).into()));
                }
            }
        }
        marks.sort_unstable();
        marks.dedup();
        Self(marks.into())
    }

    /// For each label that both records bear, a value that they share, if there is one.
    pub fn compare<'a>(&'a self, other: &'a Self) -> impl Iterator<Item = (&'a str, Option<&'a str>)> {
        (self.0.chunk_by(|a, b| a.0 == b.0))
            .filter(|same| other.0.iter().any(|(label, _)| *label == same[0].0))
            .map(|same| (&*same[0].0, same.iter().find(|mark| other.0.contains(mark)).map(|(_, value)| &**value)))
    }

    pub fn conflict(&self, other: &Self) -> bool {
        self.compare(other).any(|(_, shared)| shared.is_none())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_label_on_both_sides_with_no_shared_value_conflicts() {
        let marks = |cell| Marks::read([("town", cell)]);
        assert!(marks("New York").conflict(&marks("New Haven")));
        assert!(marks("Leeds;stage=1").conflict(&marks("Leeds;stage=2")));
        assert!(!marks("stage=1;stage=2").conflict(&marks("LEEDS; stage=2")));
        assert!(!marks("").conflict(&marks("Leeds")));
    }
}
