//! The text of Word and Excel files.

use std::io::Cursor;

use calamine::{Data, Reader, Xlsx, XlsxError};
use quick_xml::events::Event;

use super::text::Fault;

pub(super) const DOCX_BODY: &str = "word/document.xml";

/// A DOCX has no fixed pages: these follow its own breaks and those that Word last drew.
pub(super) fn docx(xml: &[u8]) -> Result<Vec<String>, Fault> {
    let mut reader = quick_xml::Reader::from_reader(xml);
    let (mut pages, mut page, mut in_text) = (Vec::new(), String::new(), false);
    loop {
        match reader.read_event()? {
            Event::Start(tag) if tag.local_name().as_ref() == "t" => in_text = true,
            // A text box is written twice, the second time for old readers.
            Event::Start(tag) if tag.local_name().as_ref() == "Fallback" => _ = reader.read_to_end(tag.name())?,
            Event::Text(text) if in_text => page.push_str(&text.xml10_content()),
            Event::GeneralRef(name) if in_text => {
                page.push_str(&quick_xml::escape::unescape(&format!("&{};", name.xml10_content()))?);
            }
            Event::End(tag) => match tag.local_name().as_ref() {
                "t" => in_text = false,
                "p" => page.push('\n'),
                _ => {}
            },
            Event::Empty(tag) => match tag.local_name().as_ref() {
                "br" if tag.attributes().flatten().any(|attribute| attribute.value == "page") => {
                    pages.push(std::mem::take(&mut page));
                }
                // Word repeats a hard break as a drawn one.
                "lastRenderedPageBreak" if !page.trim().is_empty() => pages.push(std::mem::take(&mut page)),
                "br" | "cr" => page.push('\n'),
                "tab" => page.push(' '),
                "noBreakHyphen" => page.push('-'),
                _ => {}
            },
            Event::Eof => break,
            _ => {}
        }
    }
    if !page.trim().is_empty() {
        pages.push(page);
    }
    Ok(pages)
}

/// A page for each sheet and a line for each row, `limit` bytes in all.
pub(super) fn xlsx(bytes: &[u8], mut limit: usize) -> Result<Vec<String>, Fault> {
    let mut workbook = Xlsx::new(Cursor::new(bytes))?;
    let mut pages = Vec::new();
    for name in workbook.sheet_names() {
        let (mut page, mut row) = (String::new(), 0);
        // Cell by cell, because a range would allocate the sheet's whole rectangle.
        let mut cells = match workbook.worksheet_cells_reader(&name) {
            Err(XlsxError::NotAWorksheet(_)) => continue,
            cells => cells?,
        };
        while let Some(cell) = cells.next_cell()? {
            let text = match Data::from(cell.get_value().clone()) {
                Data::DateTime(time) => time.as_datetime().map(|time| time.to_string()).unwrap_or_default(),
                other => other.to_string(),
            };
            limit = limit.checked_sub(text.len() + 1).ok_or("it has too much text")?;
            page.push(if cell.get_position().0 == row { ' ' } else { '\n' });
            page.push_str(&text);
            row = cell.get_position().0;
        }
        pages.push(page);
    }
    Ok(pages)
}
