//! The commonest small read is one unbroken run of one local file, and takes less time than sharing out its work.
//!
//! The shortcut gives right values or none. Whatever is amiss, the full path then meets and reports.

use std::ops::Range;

use super::checks::check_extent;
use super::finish::swapped_word;
use crate::array::Array;
use crate::codec;
use crate::grid::Coords;
use crate::manifest::{Cursor, Reference};
use crate::select::{Picks, Selection};
use crate::window::Cost;

impl Array {
    /// Fills `out` with `selection`, if that is such a run.
    #[inline]
    pub(super) fn read_by_shortcut(&self, selection: &Selection, out: &mut [u8]) -> Option<()> {
        let (factors, shape) = (&selection.factors, self.shape());
        if factors.len() != shape.len() || selection.array_shape() != shape {
            return None;
        }
        self.read_run(out, |axis, stride| match factors[axis].picks {
            Picks::Span(span) if span.axis == Some(axis) => {
                let is_unbroken = span.step == 1 && !span.backwards && factors[axis].stride == stride;
                (span.count == 1 || is_unbroken).then_some(span.start..span.start + span.count)
            }
            _ => None,
        })
    }

    /// Fills `out` with whole `rows` of the first axis, if they are such a run.
    #[inline]
    pub(crate) fn read_rows_by_shortcut(&self, rows: Range<u64>, out: &mut [u8]) -> Option<()> {
        self.shape().first()?;
        self.read_run(out, |axis, _| Some(if axis == 0 { rows.clone() } else { 0..self.shape()[axis] }))
    }

    /// `range_on` gives the indices on an axis, which it must send to the output with the given stride.
    #[inline]
    fn read_run(&self, out: &mut [u8], range_on: impl Fn(usize, u64) -> Option<Range<u64>>) -> Option<()> {
        let chunked = self.chunked().filter(|chunked| chunked.chain.order.is_sorted())?;
        let word = swapped_word(self.dtype(), chunked.chain.bare_elements()?)?;

        let axes = chunked.grid.axes();
        let (mut coords, mut first, mut count, mut pitch) = (Coords::from_elem(0, axes.len()), 0, 1, 1u64);
        for (n, axis) in axes.iter().enumerate().rev() {
            let range =
                range_on(n, count).filter(|range| !range.is_empty() && range.end <= self.shape()[n])?;
            coords[n] = axis.chunk_of(range.start);
            let (held, len) = (axis.span(coords[n]), range.end - range.start);
            if range.end > held.end || (len > 1 && count != pitch) {
                return None;
            }
            let inner = pitch;
            pitch = pitch.checked_mul(axis.stored_size(coords[n]))?;
            (first, count) = (first + (range.start - held.start) * inner, count * len);
        }
        let element_size = self.dtype().size()? as u64;
        let size = pitch.checked_mul(element_size)?;
        let is_small = out.len() as u64 == count * element_size && out.len() as u64 <= Cost::LOCAL.max_len;
        // A request that failed here would only be made again.
        if !is_small || chunked.looks_up_remotely(&coords) {
            return None;
        }

        let reference = chunked.reference(&coords, &mut Cursor::default()).ok()?;
        let Reference::Virtual { source, range } = &reference else { return None };
        if source.is_remote() || reference.length().is_some_and(|length| length != size) {
            return None;
        }
        let read = source.with_file(|file| {
            check_extent(range.as_ref(), Some(file.size()), Some(size))?;
            file.read_at(range.as_ref().map_or(0, |range| range.start) + first * element_size, out)
        });
        read.ok()??.ok().map(|()| codec::swap_in_place(word, out))
    }
}
