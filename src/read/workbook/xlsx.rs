//! The cells of an XLSX sheet. Parsing its XML is most of an ingest, so a thread does nothing else.

use std::fs;
use std::io::BufReader;
use std::sync::mpsc::{SyncSender, sync_channel};
use std::{mem, panic, thread};

use calamine::{Cell, DataRef, Xlsx};

use super::{Rows, cells, unreadable};
use crate::error::Result;

/// A chunk is handed over at this size, counting the text that its cells own.
const CHUNK_BYTES: usize = 128 << 10;
const CHUNKS_IN_FLIGHT: usize = 8;

type Book = Xlsx<BufReader<fs::File>>;
/// Cells, each with its [`cells::padding`].
type Chunk<'a> = Vec<(Cell<DataRef<'a>>, usize)>;

pub(super) fn add_cells(book: &mut Book, sheet: &str, rows: &mut Rows) -> Result<()> {
    thread::scope(|scope| {
        let (sender, chunks) = sync_channel(CHUNKS_IN_FLIGHT);
        let parser = scope.spawn(move || parse(book, sheet, &sender));
        for chunk in chunks {
            chunk.iter().try_for_each(|(cell, padding)| rows.add(cell.get_position(), cell.get_value(), *padding))?;
            if rows.stopped {
                return Ok(());
            }
        }
        parser.join().unwrap_or_else(|cause| panic::resume_unwind(cause))
    })
}

/// Ends early, with no error, once nobody takes the chunks.
fn parse<'a>(book: &'a mut Book, sheet: &str, sender: &SyncSender<Chunk<'a>>) -> Result<()> {
    let mut reader = book.worksheet_cells_reader(sheet).map_err(unreadable)?;
    let paddings: Vec<_> = reader.styles().iter().map(cells::padding).collect();
    let (mut chunk, mut bytes) = (Chunk::new(), 0);
    while let Some((cell, style)) = reader.next_cell_with_style_id().map_err(unreadable)? {
        bytes += size_of_val(&cell) + if let DataRef::String(text) = cell.get_value() { text.len() } else { 0 };
        chunk.push((cell, paddings.get(style).copied().unwrap_or(0)));
        if bytes >= CHUNK_BYTES {
            let next = Chunk::with_capacity(chunk.len());
            if sender.send(mem::replace(&mut chunk, next)).is_err() {
                return Ok(());
            }
            bytes = 0;
        }
    }
    sender.send(chunk).ok();
    Ok(())
}
