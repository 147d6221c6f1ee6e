//! Tables as found: rows of any format go in, and a header, records and omissions come out.
//!
//! The first rows wait until the header is found among them. After that rows
//! stream, except headings: only what follows tells a section from a footer.

use std::collections::HashMap;
use std::mem::take;

use super::furniture::{self, Furniture, Kind};
use super::header::{self, HEAD_ROWS, Line};
use super::{Omission, Row, Settings, Sink, Table, excerpt, fold_name, limits, names};
use crate::error::Result;

/// Hyperlink targets by row number and column position.
pub type Links = HashMap<(u64, usize), String>;

pub enum Origin {
    /// Separators place the cells, so a row that is too long has shifted values.
    Delimited,
    /// Each cell has its own position. `None` if the format gives no hyperlinks.
    Positioned(Option<Links>),
}

pub struct Tabulator<'a> {
    origin: Origin,
    settings: &'a Settings,
    sink: &'a mut dyn Sink,
    table: Table,
    /// The rows so far, until the header is found.
    head: Option<Vec<Line>>,
    head_bytes: usize,
    furniture: Furniture,
    names: Vec<String>,
    /// The header's cells, with any empty ones at its end.
    header_width: usize,
    /// Rows have the header's width and may end in an empty cell, so one more of those is a sign of shifted values.
    is_strict: bool,
    /// How far apart rows usually are: 2 in a file with a blank line after each.
    spacing: u64,
    narrowest: Option<usize>,
    widenings: u32,
    previous: u64,
    headings: Vec<(u64, String)>,
    lone: Option<Line>,
    linked: Vec<usize>,
    filled_down: Vec<(usize, String)>,
}

impl<'a> Tabulator<'a> {
    pub fn new(part: &str, origin: Origin, settings: &'a Settings, sink: &'a mut dyn Sink) -> Self {
        Self {
            origin,
            settings,
            sink,
            table: Table { part: part.into(), ..Table::default() },
            head: Some(Vec::new()),
            head_bytes: 0,
            furniture: Furniture::default(),
            names: Vec::new(),
            header_width: 0,
            is_strict: false,
            spacing: 1,
            narrowest: None,
            widenings: 0,
            previous: 0,
            headings: Vec::new(),
            lone: None,
            linked: Vec::new(),
            filled_down: Vec::new(),
        }
    }

    /// Takes the next row, and leaves `row` in any state.
    pub fn push(&mut self, number: u64, row: &mut Row) -> Result<()> {
        if row.filled().next().is_none() {
            return Ok(());
        }
        let Some(head) = &mut self.head else { return self.place(number, row) };
        self.head_bytes += row.text().len() + size_of_val(row.ends());
        head.push(Line { number, row: take(row) });
        let is_enough = head.len() >= HEAD_ROWS && self.settings.header_row.is_none_or(|first| number > first + 10);
        if is_enough || self.head_bytes > limits::ROW_BYTES { self.start() } else { Ok(()) }
    }

    pub fn finish(mut self) -> Result<()> {
        self.close()
    }

    /// Ends with a row that has no line break. If it also lacks cells, the file was cut.
    pub fn finish_unterminated(mut self, number: u64, row: &mut Row) -> Result<()> {
        // With at most titles before it, the row may be the header.
        let is_first = |head: &Vec<Line>| head.iter().all(|line| line.row.filled().count() < 2);
        if !self.head.as_ref().is_some_and(is_first) && row.filled().next().is_some() && !self.settings.grid {
            self.start()?;
            let is_short = row.width() < self.narrowest.unwrap_or(self.names.len()).min(self.header_width);
            if is_short && matches!(self.furniture.judge(row, self.is_apart(number)), Kind::Record | Kind::Lone) {
                return self.finish_cut(number, &row.shown(" | "));
            }
        }
        self.push(number, row)?;
        self.finish()
    }

    pub fn finish_cut(mut self, number: u64, text: &str) -> Result<()> {
        self.close()?;
        if self.table.columns.is_empty() {
            self.sink.table(self.table.clone())?;
        }
        self.sink.omit(number, Omission::CutShort, "the file ends in the middle of this row", excerpt(text))
    }

    fn close(&mut self) -> Result<()> {
        self.start()?;
        self.release_lone()?;
        let footers = take(&mut self.headings);
        footers.iter().try_for_each(|(number, text)| self.sink.omit(*number, Omission::Skipped, "footer", text))
    }

    /// Finds the header, if that is still to do, and places the rows that waited for it.
    fn start(&mut self) -> Result<()> {
        let Some(mut head) = self.head.take().filter(|head| !head.is_empty()) else { return Ok(()) };
        let levels = if self.settings.grid { 0..0 } else { header::find(&head, self.settings)? };
        let mut body = head.split_off(levels.end);
        let (titles, levels) = head.split_at(levels.start);
        self.names = header::column_names(levels);
        if self.names.len() > limits::COLUMNS {
            return Err(limits::too_wide(self.names.len()));
        }
        self.header_width = levels.iter().map(|line| line.row.width()).max().unwrap_or(0);
        self.previous = levels.last().map_or(0, |line| line.number);
        let even = || body.iter().map(|line| &line.row).filter(|row| row.width() == self.header_width);
        self.is_strict = even().count() * 2 > body.len() && even().any(|row| row.extent() < self.names.len());
        if body.len() > 2 {
            self.spacing = body.windows(2).map(|pair| pair[1].number - pair[0].number).min().unwrap_or(1);
        }
        self.furniture = Furniture::new(levels, &self.names, &body, self.settings)?;
        if matches!(self.origin, Origin::Positioned(Some(_))) {
            self.linked = self.positions(&self.settings.links);
        }
        self.filled_down = self.positions(&self.settings.fill_down).into_iter().map(|at| (at, String::new())).collect();

        let title_lines: Vec<_> = titles.iter().map(|line| names::tidy(&line.row.shown(" "))).collect();
        self.table.title = title_lines.join("\n");
        let extents = body.iter().filter(|line| self.fault(&line.row).is_none()).map(|line| line.row.extent());
        self.widen(extents.max().unwrap_or(1).max(self.names.len()))?;
        for (line, text) in titles.iter().zip(&title_lines) {
            self.sink.omit(line.number, Omission::Skipped, "title", text)?;
        }
        let next = body.get(1).map(|line| &line.row);
        if !self.settings.grid && body.first().is_some_and(|line| furniture::is_numbering(&line.row, next)) {
            let Line { number, row } = body.remove(0);
            self.sink.omit(number, Omission::Skipped, "column numbers", &row.shown(" | "))?;
            self.previous = number;
        }
        body.iter_mut().try_for_each(|line| self.place(line.number, &mut line.row))
    }

    fn positions(&self, wanted: &[String]) -> Vec<usize> {
        let width = if self.settings.grid { limits::COLUMNS } else { self.names.len() };
        let names = (0..width).map(|index| self.names.get(index).map_or("", String::as_str));
        let folded: Vec<_> = names::distinct(names).iter().map(|name| fold_name(name)).collect();
        wanted.iter().filter_map(|name| folded.iter().position(|other| *other == fold_name(name))).collect()
    }

    /// Announces the table with this many columns of its own.
    fn widen(&mut self, width: usize) -> Result<()> {
        let reach = self.linked.iter().map(|column| column + 1).max().unwrap_or(0);
        self.names.resize(width.max(reach), String::new());
        let own = names::distinct(&self.names);
        let links = self.linked.iter().map(|&column| format!("{} link", own[column]));
        self.table.columns = names::distinct(own.iter().cloned().chain(links));
        self.sink.table(self.table.clone())
    }

    fn is_apart(&self, number: u64) -> bool {
        number > self.previous + self.spacing || !self.headings.is_empty()
    }

    fn place(&mut self, number: u64, row: &mut Row) -> Result<()> {
        let apart = self.is_apart(number);
        self.previous = number;
        let kind = if self.settings.grid { Kind::Record } else { self.furniture.judge(row, apart) };
        match (&kind, &self.lone) {
            (_, None) => {}
            (Kind::RepeatedHeader, Some(lone)) => {
                self.headings.push((lone.number, lone.row.shown(" ")));
                self.lone = None;
            }
            _ => self.release_lone()?,
        }
        match kind {
            Kind::Record => return self.record(number, row),
            Kind::Heading if self.headings.len() >= HEAD_ROWS => {
                self.release_headings()?;
                self.headings.push((number, row.shown(" ")));
            }
            Kind::Heading => self.headings.push((number, row.shown(" "))),
            Kind::Lone => self.lone = Some(Line { number, row: take(row) }),
            Kind::RepeatedHeader => self.skip(number, "repeated header", row)?,
            Kind::Skipped(reason) => self.skip(number, reason, row)?,
        }
        Ok(())
    }

    fn skip(&mut self, number: u64, reason: &str, row: &Row) -> Result<()> {
        self.release_headings()?;
        self.sink.omit(number, Omission::Skipped, reason, &row.shown(" | "))
    }

    fn release_lone(&mut self) -> Result<()> {
        self.lone.take().map_or(Ok(()), |mut line| self.record(line.number, &mut line.row))
    }

    fn release_headings(&mut self) -> Result<()> {
        self.headings.drain(..).try_for_each(|(number, text)| self.sink.section(number, &text))
    }

    /// Why the row cannot be a record.
    fn fault(&self, row: &Row) -> Option<String> {
        let is_delimited = matches!(self.origin, Origin::Delimited) && !self.settings.grid;
        if is_delimited && row.width() > self.header_width && (self.is_strict || row.extent() > self.names.len()) {
            let (cells, columns) = (row.width(), self.header_width);
            Some(format!("{cells} cells under {columns} columns: a value with a separator in it needs quotes"))
        } else if row.width() > limits::COLUMNS && row.extent() > limits::COLUMNS {
            Some(format!("a cell beyond the limit of {} columns", limits::COLUMNS))
        } else {
            limits::check_cells(row).err().map(|error| error.to_string())
        }
    }

    fn record(&mut self, number: u64, row: &mut Row) -> Result<()> {
        self.release_headings()?;
        if let Some(reason) = self.fault(row) {
            return self.sink.omit(number, Omission::Rejected, &reason, excerpt(&row.shown(" | ")));
        }
        self.narrowest = Some(self.narrowest.map_or(row.width(), |width| width.min(row.width())));
        if row.width() > self.names.len() && row.extent() > self.names.len() {
            // Each width is a table of its own to store, so a staircase of cells must not make hundreds.
            self.widenings += 1;
            self.widen(if self.widenings > 8 { (2 * row.extent()).min(limits::COLUMNS) } else { row.extent() })?;
        }
        row.resize(self.names.len());
        if !self.filled_down.is_empty() {
            self.fill_down(row);
        }
        if let Origin::Positioned(Some(links)) = &self.origin {
            self.linked.iter().for_each(|&column| row.push(links.get(&(number, column)).map_or("", String::as_str)));
        }
        self.sink.row(number, row)
    }

    fn fill_down(&mut self, row: &mut Row) {
        let found = take(row);
        for (column, cell) in found.cells().enumerate() {
            match self.filled_down.iter_mut().find(|(position, _)| *position == column) {
                Some((_, above)) if cell.trim().is_empty() => row.push(above),
                Some((_, above)) => {
                    cell.clone_into(above);
                    row.push(cell);
                }
                None => row.push(cell),
            }
        }
    }
}
