//! Strings as a read gives them: one after another in a single buffer.

use crate::error::{Result, error};
use crate::limits;
use crate::meta::DataType;

/// Stands for a string while a read is under way, since its place is known only when all lengths are.
#[derive(Clone, Copy, bytemuck::Pod, bytemuck::Zeroable)]
#[repr(C)]
pub(super) struct Handle {
    pub block: u32,
    pub len: u32,
    pub offset: u64,
}

/// Strings or byte strings, in C order.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Strings {
    /// Each item, followed by a zero byte for C's sake.
    pub(crate) data: Vec<u8>,
    /// Where each item begins, and then the end.
    pub(crate) offsets: Vec<u64>,
}

impl Default for Strings {
    fn default() -> Self {
        Self { data: vec![], offsets: vec![0] }
    }
}

impl Strings {
    #[inline]
    pub(crate) fn push(&mut self, item: &[u8]) {
        self.data.extend_from_slice(item);
        self.data.push(0);
        self.offsets.push(self.data.len() as u64);
    }

    pub(super) fn append(&mut self, later: Strings) -> Result<()> {
        if self.data.is_empty() {
            *self = later;
            return Ok(());
        }
        limits::reserve(&mut self.offsets, later.offsets.len() as u64)?;
        self.offsets.extend(later.offsets[1..].iter().map(|offset| self.data.len() as u64 + offset));
        limits::reserve(&mut self.data, later.data.len() as u64)?;
        self.data.extend(later.data);
        Ok(())
    }

    /// `bytes` bounds the length of all `items` together.
    fn collect(items: impl ExactSizeIterator<Item = Result<impl AsRef<[u8]>>>, bytes: u64) -> Result<Self> {
        let count = items.len() as u64;
        let (data, offsets) =
            (limits::with_capacity(bytes.saturating_add(count))?, limits::with_capacity(count + 1)?);
        let mut strings = Self { data, offsets };
        strings.offsets.push(0);
        for item in items {
            strings.push(item?.as_ref());
        }
        Ok(strings)
    }

    pub(super) fn gather(handles: &[Handle], blocks: &[Vec<u8>]) -> Result<Self> {
        let item = |handle: &Handle| {
            Ok(&blocks[handle.block as usize][handle.offset as usize..][..handle.len as usize])
        };
        Self::collect(handles.iter().map(item), handles.iter().map(|handle| u64::from(handle.len)).sum())
    }

    /// The text in `elements` of a fixed `size`, without its padding.
    pub(super) fn unpadded(elements: &[u8], size: usize, dtype: &DataType) -> Result<Self> {
        let items = elements.chunks_exact(size).enumerate().map(|(n, element)| {
            dtype.text_bytes(element).ok_or_else(|| error!(Chunk, "string {n} is not UTF-32"))
        });
        Self::collect(items, elements.len() as u64)
    }

    /// The least width of a field padded with zeros that holds any item; none if an item ends in a zero itself.
    pub(crate) fn padded_width(&self) -> Option<usize> {
        self.iter().try_fold(1, |width, item| (item.last() != Some(&0)).then_some(width.max(item.len())))
    }

    /// The items. Those of a string array are valid UTF-8.
    pub fn iter(&self) -> impl ExactSizeIterator<Item = &[u8]> {
        self.offsets.windows(2).map(|pair| &self.data[pair[0] as usize..pair[1] as usize - 1])
    }
}
