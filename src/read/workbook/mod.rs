//! Workbooks: XLSX, XLSB, XLS and ODS.

mod cells;
mod ods;
mod xlsx;

use std::fs;
use std::io::{BufReader, Seek};
use std::ops::ControlFlow;

use calamine::{Data, DataRef, Ods, Reader, SheetType, SheetVisible, Sheets, Xls, Xlsb, Xlsx};

pub use self::ods::check_extent;
use super::header::{self, HEAD_ROWS};
use super::table::{Links, Origin, Tabulator};
use super::{File, Omission, Row, Settings, Sink, damaged, fold_name, limits};
use crate::error::{Error, Result};

#[derive(Clone, Copy, PartialEq)]
pub enum Kind {
    Xlsx,
    Xlsb,
    Xls,
    Ods,
}

type Book = Sheets<BufReader<fs::File>>;
type Visit<'a> = &'a mut dyn FnMut(u64, &mut Row) -> Result<ControlFlow<()>>;

pub fn read(file: File, kind: Kind, mut bytes: fs::File, sink: &mut dyn Sink) -> Result<()> {
    bytes.rewind()?;
    let mut book = open(kind, BufReader::with_capacity(64 << 10, bytes)).map_err(unreadable)?;
    let (chosen, passed_over) = choose(&mut book, file.settings)?;
    for sheet in &chosen {
        let part = file.part_named(sheet);
        read_sheet(&mut book, sheet, File { part: &part, ..file }, sink)
            .map_err(|error| error.at(format_args!("sheet {sheet}")))?;
    }
    let reason = "another sheet: to read it, set `sheet` in the source's [read] table";
    passed_over.iter().try_for_each(|sheet| sink.omit(0, Omission::Skipped, reason, sheet))
}

fn open(kind: Kind, bytes: BufReader<fs::File>) -> Result<Book, calamine::Error> {
    Ok(match kind {
        Kind::Xlsx => Sheets::Xlsx(Xlsx::new(bytes)?),
        Kind::Xlsb => Sheets::Xlsb(Xlsb::new(bytes)?),
        Kind::Xls => Sheets::Xls(Xls::new(bytes)?),
        Kind::Ods => Sheets::Ods(Ods::new(bytes)?),
    })
}

fn unreadable(error: impl std::fmt::Display) -> Error {
    Error::Input(format!("the workbook is damaged or has a password ({error}). Download or save it again, without one"))
}

/// The sheets to read, and the others that hold something which nobody has ruled out.
fn choose(book: &mut Book, settings: &Settings) -> Result<(Vec<String>, Vec<String>)> {
    let sheets = book.sheets_metadata().iter().filter(|sheet| sheet.typ == SheetType::WorkSheet);
    let all: Vec<_> = sheets.clone().map(|sheet| sheet.name.clone()).collect();
    let visible: Vec<_> =
        sheets.filter(|sheet| sheet.visible == SheetVisible::Visible).map(|sheet| sheet.name.clone()).collect();
    match settings.sheet.as_deref() {
        // A lone sheet is often named after the day or the subscriber.
        _ if all.len() == 1 => return Ok((all, Vec::new())),
        Some("*") => return Ok((visible, Vec::new())),
        Some(wanted) => {
            let found = all.iter().find(|name| *name == wanted);
            let found = found.or_else(|| all.iter().find(|name| fold_name(name) == fold_name(wanted)));
            return found.map(|name| (vec![name.clone()], Vec::new())).ok_or_else(|| {
                Error::Input(format!(
                    "no sheet is named {wanted:?}. Set `sheet` (--sheet) to one of: {}",
                    all.join(", ")
                ))
            });
        }
        None => {}
    }
    let mut scored = Vec::new();
    for sheet in visible {
        let (mut seen, mut named, mut is_table) = (0, 0, false);
        rows(book, &sheet, None, &mut |_, row| {
            seen += 1;
            named = named.max(header::names_in(row, &settings.header_has));
            is_table |= row.filled().count() > 1;
            Ok(if seen < HEAD_ROWS { ControlFlow::Continue(()) } else { ControlFlow::Break(()) })
        })?;
        if seen > 0 {
            scored.push((sheet, (named, is_table)));
        }
    }
    let best = scored.iter().rev().max_by_key(|(_, score)| *score).map(|(sheet, _)| sheet.clone());
    Ok(scored.into_iter().map(|(sheet, _)| sheet).partition(|sheet| Some(sheet) == best.as_ref()))
}

fn read_sheet(book: &mut Book, sheet: &str, file: File, sink: &mut dyn Sink) -> Result<()> {
    let File { part, settings, allowance, .. } = file;
    let links = match book {
        // They follow the cells in the file, so they cost a pass of their own.
        Sheets::Xlsx(book) if !settings.links.is_empty() => Some(links(book, sheet)?),
        _ => None,
    };
    let mut table = Tabulator::new(part, Origin::Positioned(links), settings, sink);
    rows(book, sheet, settings.decimal, &mut |number, row| {
        allowance.spend_on(row)?;
        table.push(number, row).map(ControlFlow::Continue)
    })?;
    table.finish()
}

fn links(book: &mut Xlsx<BufReader<fs::File>>, sheet: &str) -> Result<Links> {
    let found = book.hyperlinks_by_sheet_name(sheet).map_err(unreadable)?;
    let placed = found.into_iter().filter_map(|link| {
        let target = link.target? + &link.location.map(|anchor| format!("#{anchor}")).unwrap_or_default();
        Some(((u64::from(link.range.start.0) + 1, link.range.start.1 as usize), target))
    });
    Ok(placed.collect())
}

/// Visits the rows that have cells. A sheet's declared dimension is never trusted.
fn rows(book: &mut Book, sheet: &str, decimal: Option<char>, visit: Visit) -> Result<()> {
    let mut rows = Rows { row: Row::default(), number: 0, decimal, visit, stopped: false };
    match book {
        Sheets::Xlsx(book) => xlsx::add_cells(book, sheet, &mut rows)?,
        Sheets::Xlsb(book) => {
            let mut reader = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
            while let (false, Some(cell)) = (rows.stopped, reader.next_cell().map_err(unreadable)?) {
                rows.add(cell.get_position(), cell.get_value(), 0)?;
            }
        }
        Sheets::Xls(_) | Sheets::Ods(_) => {
            let range = book.worksheet_range(sheet).map_err(unreadable)?;
            let (top, left) = range.start().unwrap_or_default();
            for (row, column, value) in range.used_cells() {
                rows.add((top + row as u32, left + column as u32), &borrowed(value), 0)?;
            }
        }
    }
    rows.flush()
}

fn borrowed(value: &Data) -> DataRef<'_> {
    match value {
        Data::Int(number) => DataRef::Int(*number),
        Data::Float(number) => DataRef::Float(*number),
        Data::String(text) | Data::DurationIso(text) => DataRef::SharedString(text),
        Data::Bool(truth) => DataRef::Bool(*truth),
        Data::DateTime(moment) => DataRef::DateTime(*moment),
        Data::DateTimeIso(text) => DataRef::DateTimeIso(text.clone()),
        Data::Error(error) => DataRef::Error(error.clone()),
        Data::Empty => DataRef::Empty,
    }
}

/// Gathers a stream of cells into rows.
struct Rows<'a> {
    row: Row,
    number: u64,
    decimal: Option<char>,
    visit: Visit<'a>,
    stopped: bool,
}

impl Rows<'_> {
    fn add(&mut self, (row, column): (u32, u32), value: &DataRef, padding: usize) -> Result<()> {
        if matches!(value, DataRef::Empty) {
            return Ok(());
        }
        let (number, column) = (u64::from(row) + 1, column as usize);
        if number < self.number || (number == self.number && column < self.row.width()) {
            return Err(damaged("workbook", format_args!("a cell of row {number} is out of place")));
        }
        if number > self.number {
            self.flush()?;
            self.number = number;
        }
        // Beyond the limit its place no longer matters, and the gap would only cost time.
        self.row.resize(column.min(limits::COLUMNS).max(self.row.width()));
        cells::write(value, padding, self.decimal, &mut self.row.text).map_err(unreadable)?;
        self.row.end_cell();
        if self.row.text().len() > limits::ROW_BYTES {
            return Err(limits::too_large(&format!("row {number}"), limits::ROW_BYTES));
        }
        Ok(())
    }

    fn flush(&mut self) -> Result<()> {
        if self.row.width() > 0 && !self.stopped {
            self.stopped = (self.visit)(self.number, &mut self.row)?.is_break();
        }
        self.row.clear();
        Ok(())
    }
}
