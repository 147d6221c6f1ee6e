//! A guard for ODS, whose sheets calamine can only load as whole rectangles.

use std::io::BufRead;

use quick_xml::events::{BytesStart, Event};

use crate::error::{Error, Result};
use crate::read::{damaged, limits};

/// Refuses a workbook whose filled cells span more than the limit, before any of it is allocated.
pub fn check_extent(content: impl BufRead) -> Result<()> {
    let mut xml = quick_xml::Reader::from_reader(content);
    let mut buffer = Vec::new();
    let (mut rows, mut columns, mut width, mut sheet_cells, mut earlier_cells) = (0u64, 0u64, 0u64, 0u64, 0u64);
    loop {
        buffer.clear();
        let tag = match xml.read_event_into(&mut buffer).map_err(|error| damaged("workbook", error))? {
            Event::Start(tag) | Event::Empty(tag) => tag,
            Event::Eof => return Ok(()),
            _ => continue,
        };
        match tag.name().as_ref() {
            "table:table" => (earlier_cells, sheet_cells, rows, width) = (earlier_cells + sheet_cells, 0, 0, 0),
            "table:table-row" => (rows, columns) = (rows + repeats(&tag, "table:number-rows-repeated"), 0),
            "table:table-cell" | "table:covered-table-cell" => {
                columns += repeats(&tag, "table:number-columns-repeated");
                let has = |name| tag.try_get_attribute(name).is_ok_and(|found| found.is_some());
                if has("office:value-type") || has("office:value") || has("table:formula") {
                    width = width.max(columns);
                    sheet_cells = rows.saturating_mul(width);
                }
            }
            _ => {}
        }
        if earlier_cells.saturating_add(sheet_cells) > limits::ODS_CELLS {
            return Err(Error::Input(format!(
                "a cell in row {rows}, column {width} makes the workbook span over {} cells. \
                 Delete it if it is a stray, or save the workbook as XLSX",
                limits::ODS_CELLS
            )));
        }
    }
}

fn repeats(tag: &BytesStart, name: &str) -> u64 {
    let count = tag.try_get_attribute(name).ok().flatten().and_then(|found| found.value.parse::<u64>().ok());
    count.unwrap_or(1).min(u32::MAX.into())
}
