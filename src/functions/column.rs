//! Building a text column that shares the bytes of the column it came from.

use std::sync::Arc;

use datafusion::arrow::array::builder::make_view;
use datafusion::arrow::array::{Array, ArrayRef, ByteView, NullBufferBuilder, StringViewArray};
use datafusion::arrow::buffer::Buffer;

/// Arrow keeps a text of up to this many bytes in its view.
const INLINE: usize = 12;
/// Offsets into a buffer are 32 bits wide, so a new one is started well before that.
const BUFFER_BYTES: usize = 1 << 26;

/// A text column made from `source`, row by row.
pub(super) struct Derived<'a> {
    source: &'a StringViewArray,
    views: Vec<u128>,
    nulls: NullBufferBuilder,
    buffers: Vec<Buffer>,
    copied: Vec<u8>,
}

impl<'a> Derived<'a> {
    pub fn new(source: &'a StringViewArray) -> Self {
        Self {
            source,
            views: Vec::with_capacity(source.len()),
            nulls: NullBufferBuilder::new(source.len()),
            buffers: source.data_buffers().to_vec(),
            copied: Vec::new(),
        }
    }

    #[inline]
    pub fn len(&self) -> usize {
        self.views.len()
    }

    /// Adds nulls until there are `len` values.
    #[inline]
    pub fn pad(&mut self, len: usize) {
        if len > self.len() {
            self.nulls.append_n_nulls(len - self.len());
            self.views.resize(len, 0);
        }
    }

    /// Adds a value. It is copied only if it does not lie within the source's value at `row`.
    #[inline]
    pub fn push(&mut self, row: usize, value: Option<&str>) {
        self.nulls.append(value.is_some());
        let bytes = value.unwrap_or_default().as_bytes();
        let (buffer, offset) = if bytes.len() <= INLINE { (0, 0) } else { self.place(row, bytes) };
        self.views.push(make_view(bytes, buffer, offset));
    }

    fn place(&mut self, row: usize, bytes: &[u8]) -> (u32, u32) {
        let (whole, part) = (self.source.value(row).as_bytes().as_ptr_range(), bytes.as_ptr_range());
        if whole.start <= part.start && part.end <= whole.end {
            let view = ByteView::from(self.source.views()[row]);
            return (view.buffer_index, view.offset + (part.start.addr() - whole.start.addr()) as u32);
        }
        if self.copied.len() > BUFFER_BYTES {
            self.buffers.push(std::mem::take(&mut self.copied).into());
        }
        let place = (self.buffers.len() as u32, self.copied.len() as u32);
        self.copied.extend_from_slice(bytes);
        place
    }

    pub fn finish(mut self) -> ArrayRef {
        if !self.copied.is_empty() {
            self.buffers.push(self.copied.into());
        }
        // SAFETY: each view was made from a `&str`, and points at those bytes in a buffer of the source or at their
        // copy. The checked constructor would validate all the text again, which costs more than any function here.
        Arc::new(unsafe { StringViewArray::new_unchecked(self.views.into(), self.buffers, self.nulls.finish()) })
    }
}

/// Applies `change` to each value that is not null.
pub(super) fn map_text<'a, T: AsRef<str>>(
    source: &'a StringViewArray,
    mut change: impl FnMut(&'a str) -> Option<T>,
) -> ArrayRef {
    let mut result = Derived::new(source);
    for (row, value) in source.iter().enumerate() {
        result.push(row, value.and_then(&mut change).as_ref().map(AsRef::as_ref));
    }
    result.finish()
}
