//! Writes values into the caller's buffer, from several threads at once.
//!
//! This is sound because planning gives each output element to exactly one transfer. Bounds are checked
//! once per transfer, from its extents, and not again in the loops.
#![allow(unsafe_code)]

use std::marker::PhantomData;
use std::ptr;
use std::sync::Mutex;

use super::finish::{Between, Finish};
use super::strings::Handle;
use crate::error::{Result, error};
use crate::limits;
use crate::meta::Meta;
use crate::process::lock;
use crate::window::{Lane, Transfer};

/// Elements that change on the way are handled this many bytes at a time, which stay in the fastest cache.
const BLOCK_BYTES: usize = 16 << 10;

/// Room for one block as gathered, as finished, and in between.
pub(super) type Blocks = (Vec<u8>, Vec<u8>, Between);

pub(super) struct Output<'a> {
    start: *mut u8,
    len: usize,
    /// The bytes of strings, which the buffer holds [`Handle`]s to.
    strings: Mutex<Vec<Vec<u8>>>,
    buffer: PhantomData<&'a mut [u8]>,
}

// SAFETY: threads write disjoint elements, as the module's comment says.
unsafe impl Sync for Output<'_> {}

impl<'a> Output<'a> {
    #[inline]
    pub(super) fn new(buffer: &'a mut [u8]) -> Self {
        limits::prefer_huge_pages(buffer);
        Self { start: buffer.as_mut_ptr(), len: buffer.len(), strings: Mutex::default(), buffer: PhantomData }
    }

    pub(super) fn len(&self) -> usize {
        self.len
    }

    pub(super) fn into_blocks(self) -> Vec<Vec<u8>> {
        std::mem::take(&mut lock(&self.strings))
    }

    #[inline]
    fn check_bounds(&self, transfer: &Transfer, size: usize) {
        let extent = transfer.output_extent();
        assert!(extent.start >= 0 && extent.end as usize <= self.len / size, "a transfer leaves the output");
    }

    /// Lends the bytes that a contiguous transfer fills.
    #[inline]
    pub(super) fn write_run(
        &self,
        transfer: &Transfer,
        size: usize,
        write: impl FnOnce(&mut [u8]) -> Result<()>,
    ) -> Result<()> {
        assert!(transfer.is_contiguous());
        self.check_bounds(transfer, size);
        // SAFETY: the run is in bounds, and belongs to this transfer alone.
        write(unsafe {
            std::slice::from_raw_parts_mut(
                self.start.add(transfer.to as usize * size),
                transfer.count() as usize * size,
            )
        })
    }

    /// Moves elements from `stored`, which begins at element `first` of the chunk.
    #[inline]
    pub(super) fn place(
        &self,
        mut transfer: Transfer,
        stored: &[u8],
        first: u64,
        finish: &Finish,
        blocks: &mut Blocks,
    ) -> Result<()> {
        let (from_size, to_size) = (finish.stored_size, finish.out_size);
        let taken = transfer.source_bytes(1);
        assert!(
            taken.start >= first && taken.end - first <= (stored.len() / from_size) as u64,
            "a transfer leaves the chunk"
        );
        self.check_bounds(&transfer, to_size);
        transfer.order_by_output();
        let is_copy = finish.is_copy();
        for_each_row(&transfer, &mut |lane, from, to| {
            let from =
                stored.as_ptr().wrapping_add((from.wrapping_sub(first) as usize).wrapping_mul(from_size));
            let to = self.start.wrapping_offset(to as isize * to_size as isize);
            // SAFETY: both extents were checked above, and the elements are this transfer's alone.
            unsafe {
                if is_copy {
                    copy_row(lane, from, to, to_size);
                    Ok(())
                } else {
                    finish_row(lane, from, to, finish, blocks)
                }
            }
        })
    }

    /// Writes the fill value of `meta` wherever `transfer` leads.
    pub(super) fn fill(&self, mut transfer: Transfer, meta: &Meta, finish: &Finish) -> Result<()> {
        let mut element = smallvec::SmallVec::<[u8; 32]>::from_elem(0, finish.out_size);
        if meta.dtype.size().is_some() {
            finish.apply_to_fill(&meta.fill, &mut element)?;
        } else {
            let (block, len) = (self.add_block(meta.fill.to_vec())?, meta.fill.len() as u32);
            element.extend_from_slice(bytemuck::bytes_of(&Handle { block, len, offset: 0 }));
        }
        self.check_bounds(&transfer, element.len());
        transfer.order_by_output();
        for_each_row(&transfer, &mut |lane, _, to| {
            let (from, size) = (element.as_ptr(), element.len());
            let to = self.start.wrapping_offset(to as isize * size as isize);
            // SAFETY: the extent was checked above, and the elements are this transfer's alone.
            unsafe {
                match lane {
                    Lane::Even { count, to: 1, .. } => copy_each(*count, from, to, size, |n| (0, n as i64)),
                    _ => copy_each(lane.count(), from, to, size, |n| (0, lane.item(n).1)),
                }
            }
            Ok(())
        })
    }

    fn add_block(&self, block: Vec<u8>) -> Result<u32> {
        let mut strings = lock(&self.strings);
        strings.push(block);
        u32::try_from(strings.len() - 1).map_err(|_| error!(Limit, "the strings are in 2^32 chunks or more"))
    }

    /// Keeps the strings that `transfer` takes. `item` gives the chunk's `n`th, and they take about `bytes` in all.
    pub(super) fn place_strings<'s>(
        &self,
        transfer: &Transfer,
        bytes: u64,
        item: impl Fn(u64) -> Result<&'s [u8]>,
    ) -> Result<()> {
        self.check_bounds(transfer, size_of::<Handle>());
        let (number, mut block) = (self.add_block(Vec::new())?, limits::with_capacity(bytes)?);
        for_each_row(transfer, &mut |lane, from, to| {
            for (from_offset, to_offset) in (0..lane.count()).map(|n| lane.item(n)) {
                let bytes = item(from + from_offset)?;
                let handle = Handle { block: number, len: bytes.len() as u32, offset: block.len() as u64 };
                limits::reserve(&mut block, bytes.len() as u64)?;
                block.extend_from_slice(bytes);
                // SAFETY: the extent was checked above, and the element is this transfer's alone.
                unsafe {
                    self.start.cast::<Handle>().offset((to + to_offset) as isize).write_unaligned(handle)
                };
            }
            Ok(())
        })?;
        lock(&self.strings)[number as usize] = block;
        Ok(())
    }
}

/// Calls `row` with the innermost lane and the offsets that it starts from, for every choice in the other lanes.
#[inline]
fn for_each_row(transfer: &Transfer, row: &mut impl FnMut(&Lane, u64, i64) -> Result<()>) -> Result<()> {
    fn walk(
        lanes: &[Lane],
        from: u64,
        to: i64,
        row: &mut impl FnMut(&Lane, u64, i64) -> Result<()>,
    ) -> Result<()> {
        let items = (0..lanes[0].count()).map(|n| lanes[0].item(n));
        match &lanes[1..] {
            [inner] => items.into_iter().try_for_each(|item| row(inner, from + item.0, to + item.1)),
            inner => items.into_iter().try_for_each(|item| walk(inner, from + item.0, to + item.1, row)),
        }
    }
    match transfer.lanes.as_slice() {
        [] => row(&Lane::Even { count: 1, from: 1, to: 1 }, transfer.from, transfer.to),
        [only] => row(only, transfer.from, transfer.to),
        lanes => walk(lanes, transfer.from, transfer.to, row),
    }
}

/// # Safety
/// Every item of `lane` leads from `from` to a readable element, and from `to` to a writable one.
#[inline(always)]
unsafe fn copy_row(lane: &Lane, from: *const u8, to: *mut u8, size: usize) {
    // SAFETY: as the caller promises.
    unsafe {
        match lane {
            Lane::Even { count, from: 1, to: 1 } => {
                ptr::copy_nonoverlapping(from, to, *count as usize * size)
            }
            &Lane::Even { count, from: pitch, to: stride } => {
                copy_each(count, from, to, size, |n| (n * pitch, n as i64 * stride))
            }
            Lane::Listed { items, rows, .. } => {
                copy_each(rows.len() as u64, from, to, size, |n| items[rows.start + n as usize])
            }
        }
    }
}

/// Copies `count` elements, the `n`th between the offsets that `item` gives. Common sizes get a loop of their own.
///
/// # Safety
/// As for [`copy_row`].
#[inline(always)]
unsafe fn copy_each(count: u64, from: *const u8, to: *mut u8, size: usize, item: impl Fn(u64) -> (u64, i64)) {
    macro_rules! each {
        ($size:expr) => {
            for (from_offset, to_offset) in (0..count).map(&item) {
                let (from, to) = (
                    from.wrapping_add(from_offset as usize * $size),
                    to.wrapping_offset(to_offset as isize * $size as isize),
                );
                // SAFETY: as the caller promises.
                unsafe { ptr::copy_nonoverlapping(from, to, $size) };
            }
        };
    }
    match size {
        1 => each!(1),
        2 => each!(2),
        4 => each!(4),
        8 => each!(8),
        _ => each!(size),
    }
}

/// Gathers, finishes and scatters a row block by block, skipping the copies that contiguous rows do not need.
///
/// # Safety
/// As for [`copy_row`].
unsafe fn finish_row(
    lane: &Lane,
    from: *const u8,
    to: *mut u8,
    finish: &Finish,
    blocks: &mut Blocks,
) -> Result<()> {
    let ((gathered, finished, between), from_size, to_size) = (blocks, finish.stored_size, finish.out_size);
    let block = (BLOCK_BYTES / from_size.max(to_size)).max(1);
    for first in (0..lane.count()).step_by(block) {
        let count = (lane.count() - first).min(block as u64);
        // SAFETY: `from` and `to` are used only at the lane's items, and the blocks have room for `count` elements.
        unsafe {
            let stored = if let Lane::Even { from: 1, .. } = lane {
                std::slice::from_raw_parts(from.add(first as usize * from_size), count as usize * from_size)
            } else {
                let stored = limits::room(gathered, count * from_size as u64)?;
                copy_each(count, from, stored.as_mut_ptr(), from_size, |n| {
                    (lane.item(first + n).0, n as i64)
                });
                stored
            };
            if let Lane::Even { to: 1, .. } = lane {
                let out = std::slice::from_raw_parts_mut(
                    to.add(first as usize * to_size),
                    count as usize * to_size,
                );
                finish.apply(stored, out, between)?;
            } else {
                let out = limits::room(finished, count * to_size as u64)?;
                finish.apply(stored, out, between)?;
                copy_each(count, out.as_ptr(), to, to_size, |n| (n, lane.item(first + n).1));
            }
        }
    }
    Ok(())
}
