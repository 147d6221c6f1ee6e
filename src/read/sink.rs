//! What a reader hands on: tables, their rows, and what it left out.

use crate::error::Result;

/// The one column of a JSON table. It holds each record's own text.
pub const JSON_COLUMN: &str = "_json";

/// A run of rows with the same columns: a file, a sheet, or a member of an archive.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Table {
    /// The member of the archive, the sheet, or both; empty for a plain file.
    pub part: String,
    /// Distinct (also ignoring case) and not empty. None but [`JSON_COLUMN`] starts with `_`.
    pub columns: Vec<String>,
    /// The title and comment lines above the header, one per line.
    pub title: String,
}

/// One row's cells, end to end in one buffer. An empty cell is no value.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Row {
    pub(super) text: String,
    pub(super) ends: Vec<u32>,
}

impl Row {
    pub fn push(&mut self, cell: &str) {
        self.text.push_str(cell);
        self.end_cell();
    }

    /// Makes a cell of the text appended since the last one.
    pub(super) fn end_cell(&mut self) {
        self.ends.push(self.text.len() as u32);
    }

    pub(super) fn width(&self) -> usize {
        self.ends.len()
    }

    /// Drops cells, or adds empty ones.
    pub(super) fn resize(&mut self, width: usize) {
        self.ends.resize(width, self.text.len() as u32);
        self.text.truncate(self.ends.last().map_or(0, |&end| end as usize));
    }

    /// The cell without its surrounding spaces; empty beyond the row's end.
    pub(super) fn value(&self, index: usize) -> &str {
        let Some(&end) = self.ends.get(index) else { return "" };
        let start = index.checked_sub(1).map_or(0, |before| self.ends[before]);
        self.text[start as usize..end as usize].trim()
    }

    /// The values that are not empty, with their positions.
    pub(super) fn filled(&self) -> impl DoubleEndedIterator<Item = (usize, &str)> {
        (0..self.width()).map(|index| (index, self.value(index))).filter(|(_, value)| !value.is_empty())
    }

    /// The width without trailing empty cells.
    pub(super) fn extent(&self) -> usize {
        self.filled().next_back().map_or(0, |(index, _)| index + 1)
    }

    /// The values on one line, to show to a person.
    pub(super) fn shown(&self, separator: &str) -> String {
        self.filled().map(|(_, value)| value).collect::<Vec<_>>().join(separator)
    }

    pub fn clear(&mut self) {
        self.text.clear();
        self.ends.clear();
    }

    /// All cells with nothing between them.
    pub fn text(&self) -> &str {
        &self.text
    }

    /// Where each cell ends in [`Self::text`].
    pub fn ends(&self) -> &[u32] {
        &self.ends
    }

    pub fn cells(&self) -> impl Iterator<Item = &str> {
        let starts = std::iter::once(&0).chain(&self.ends);
        starts.zip(&self.ends).map(|(&start, &end)| &self.text[start as usize..end as usize])
    }
}

/// Why a line of the original is not a record.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Omission {
    /// It is no data: a title, a total, a footer, a repeated header.
    Skipped,
    /// It is data that cannot be read.
    Rejected,
    /// The file ends in the middle of it. It counts as rejected, and holds the batch.
    CutShort,
}

/// Receives what a reader finds, in the order of the original. Rows are numbered
/// from 1, as an editor or a spreadsheet shows them.
pub trait Sink {
    /// Starts a table. It comes before any row or omission of that table.
    fn table(&mut self, table: Table) -> Result<()>;
    /// A record, with exactly one cell per column of the table.
    fn row(&mut self, number: u64, row: &Row) -> Result<()>;
    /// A heading among the rows, which applies to those that follow. It counts as skipped.
    fn section(&mut self, number: u64, text: &str) -> Result<()>;
    /// A line that is not blank and is no record.
    fn omit(&mut self, number: u64, kind: Omission, reason: &str, text: &str) -> Result<()>;
    /// The paths, such as `organization.inn`, that the current JSON table's records hold.
    fn json_paths(&mut self, paths: Vec<String>) -> Result<()>;
}
