//! The tables of a web page.

use std::io::BufRead;
use std::sync::LazyLock;

use encoding_rs::{Encoding, UTF_8};
use regex::bytes::Regex;
use scraper::node::Element;
use scraper::{ElementRef, Html, Node, Selector};

use super::header::{self, HEAD_ROWS};
use super::table::{Links, Origin, Tabulator};
use super::text::Text;
use super::{File, Row, Sink, TextFormat, limits, names};
use crate::error::{Error, Result};

/// Elements that a browser does not show as part of a cell's text.
const UNSEEN: [&str; 4] = ["script", "style", "select", "template"];
const BREAKS: [&str; 6] = ["br", "p", "div", "li", "td", "th"];

/// Reads the tables that the source's selector matches. Without one, it reads the
/// table that has the expected header, else the largest.
pub fn read(file: File, head: &[u8], input: &mut dyn BufRead, sink: &mut dyn Sink) -> Result<()> {
    let settings = file.settings;
    let encoding = settings.encoding_of(TextFormat::Html)?.or_else(|| stated_encoding(head)).unwrap_or(UTF_8);
    let mut text = Text::new(input, encoding);
    let source = text.whole()?;
    let page = Html::parse_document(source);
    let css = settings.table.as_deref().unwrap_or("table");
    let selector = Selector::parse(css).map_err(|_| {
        Error::Input(format!("{css:?} is not a CSS selector. Correct `table` in the source's [read] table"))
    })?;
    let is_table = |element: &ElementRef| element.value().name() == "table";
    let mut tables: Vec<_> = page.select(&selector).filter(is_table).collect();
    let last = tables.last().copied();
    if settings.table.is_none() {
        let score = |table: &ElementRef| {
            let mut named = 0;
            let counted = Grid::default().walk(*table, HEAD_ROWS, |_, row| {
                named = named.max(header::names_in(row, &settings.header_has));
                Ok(())
            });
            (counted.is_ok(), named, rows(*table).flat_map(cells).count())
        };
        tables = tables.into_iter().rev().max_by_key(score).into_iter().collect();
    }
    if tables.is_empty() {
        return Err(Error::Input(format!(
            "the page has no table that matches {css:?}. Check that it is the right page"
        )));
    }
    // A parser closes what a cut file leaves open, so only the text can tell.
    let source = source.to_ascii_lowercase();
    let is_cut =
        source.rfind("<table") > ["</table", "</body", "</html"].iter().filter_map(|tag| source.rfind(tag)).max();
    for table in tables {
        let mut grid = Grid::default();
        if !settings.links.is_empty() {
            grid.walk(table, usize::MAX, |_, _| Ok(()))?;
        }
        let mut tabulator = Tabulator::new(file.part, Origin::Positioned(Some(grid.links)), settings, sink);
        let count = Grid::default().walk(table, usize::MAX, |number, row| {
            file.allowance.spend_on(row)?;
            tabulator.push(number, row)
        })?;
        if is_cut && Some(table) == last { tabulator.finish_cut(count + 1, "") } else { tabulator.finish() }?;
    }
    Ok(())
}

fn stated_encoding(head: &[u8]) -> Option<&'static Encoding> {
    static CHARSET: LazyLock<Option<Regex>> =
        LazyLock::new(|| Regex::new(r#"(?i-u)<meta[^>]+charset\s*=\s*["']?([\w-]+)"#).ok());
    let label = CHARSET.as_ref()?.captures(head)?.get(1)?.as_bytes();
    Encoding::for_label_no_replacement(label).map(Encoding::output_encoding)
}

fn rows(table: ElementRef) -> impl Iterator<Item = ElementRef> {
    let groups = table.child_elements().flat_map(|group| std::iter::once(group).chain(group.child_elements()));
    groups.filter(|element| ["tr", "caption"].contains(&element.value().name()))
}

fn cells(row: ElementRef) -> impl Iterator<Item = ElementRef> {
    let caption = (row.value().name() == "caption").then_some(row);
    caption.into_iter().chain(row.child_elements().filter(|cell| ["td", "th"].contains(&cell.value().name())))
}

/// Lays cells out in columns. One that spans rows is repeated in each; one that spans columns stands in the first.
#[derive(Default)]
struct Grid {
    /// Per column, the last row that a cell from above covers, and its text.
    spans: Vec<(u64, String)>,
    links: Links,
}

impl Grid {
    fn walk(
        &mut self,
        table: ElementRef,
        most: usize,
        mut visit: impl FnMut(u64, &mut Row) -> Result<()>,
    ) -> Result<u64> {
        let (mut row, mut number) = (Row::default(), 0);
        for element in rows(table).take(most) {
            number += 1;
            row.clear();
            for cell in cells(element) {
                self.continue_spans(number, &mut row);
                self.place(cell, number, &mut row)?;
            }
            self.continue_spans(number, &mut row);
            visit(number, &mut row)?;
        }
        Ok(number)
    }

    fn continue_spans(&self, number: u64, row: &mut Row) {
        while let Some((_, text)) = self.spans.get(row.width()).filter(|(last, _)| *last >= number) {
            row.push(text);
        }
    }

    fn place(&mut self, cell: ElementRef, number: u64, row: &mut Row) -> Result<()> {
        let span = |name| cell.attr(name).and_then(|count| count.trim().parse::<u16>().ok()).unwrap_or(1).max(1);
        let (column, end) = (row.width(), row.width() + usize::from(span("colspan").min(1000)));
        if end > limits::COLUMNS {
            return Err(limits::too_wide(end).at(format_args!("row {number}")));
        }
        if let Some(target) = cell.descendent_elements().find_map(|inner| inner.attr("href")) {
            self.links.insert((number, column), target.into());
        }
        let text = shown_text(cell);
        row.push(&text);
        row.resize(end);
        if span("rowspan") > 1 {
            let last = number + u64::from(span("rowspan")) - 1;
            self.spans.resize(self.spans.len().max(end), (0, String::new()));
            self.spans[column..end].fill((last, String::new()));
            // A name that spans the header's levels is given once, as in a workbook.
            if number > 1 && !heads_columns(cell) {
                self.spans[column].1 = text;
            }
        }
        Ok(())
    }
}

/// A `th` beside data heads its row instead.
fn heads_columns(cell: ElementRef) -> bool {
    let around = || cell.ancestors().filter_map(ElementRef::wrap);
    let is_data = |other: ElementRef| other.value().name() == "td" && !shown_text(other).is_empty();
    around().nth(1).is_some_and(|group| group.value().name() == "thead")
        || cell.value().name() == "th"
            && cell.attr("scope") != Some("row")
            && !around().take(1).flat_map(cells).any(is_data)
}

/// Sortable tables hide a key to sort by beside the value.
fn is_seen(element: &Element) -> bool {
    let hides = |style: &str| style.to_ascii_lowercase().replace(' ', "").contains("display:none");
    !UNSEEN.contains(&element.name()) && element.attr("hidden").is_none() && !element.attr("style").is_some_and(hides)
}

fn shown_text(cell: ElementRef) -> String {
    let mut text = String::new();
    let mut pending: Vec<_> = cell.children().rev().map(Some).collect();
    while let Some(next) = pending.pop() {
        match next.map(|node| (node, node.value())) {
            None => text.push(' '),
            Some((_, Node::Text(piece))) => text.push_str(piece),
            Some((node, Node::Element(element))) if is_seen(element) => {
                // A footnote's mark must not become the last digit of a number.
                let is_digit = |letter: char| letter.is_ascii_digit();
                let raised = ElementRef::wrap(node).filter(|_| element.name() == "sup" && text.ends_with(is_digit));
                if raised.and_then(|raised| raised.text().next()).is_some_and(|mark| mark.starts_with(is_digit)) {
                    text.push('^');
                }
                if BREAKS.contains(&element.name()) {
                    text.push(' ');
                    pending.push(None);
                }
                pending.extend(node.children().rev().map(Some));
            }
            Some(_) => {}
        }
    }
    names::tidy(&text)
}
