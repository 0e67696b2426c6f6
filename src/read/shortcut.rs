//! The commonest small read is one unbroken run of one local file, and takes less time than sharing out its work.
//!
//! The shortcut gives right values or none. Whatever is amiss, the full path then meets and reports.

use super::checks::check_extent;
use crate::array::Array;
use crate::codec;
use crate::grid::Coords;
use crate::manifest::{Cursor, Reference};
use crate::meta::{DataType, Packing};
use crate::select::{Picks, Selection};
use crate::window::Cost;

impl Array {
    /// Fills `out`, which fits `selection`, if that is such a run.
    #[inline]
    pub(super) fn read_by_shortcut(&self, selection: &Selection, out: &mut [u8]) -> Option<()> {
        let chunked = self.chunked().filter(|_| (1..=Cost::LOCAL.max_len).contains(&(out.len() as u64)))?;
        let word = match chunked.chain.bare_elements()? {
            Packing::Little => 1,
            Packing::Big => self.dtype().word_size()?,
            Packing::Fields { .. } => return None,
        };
        let is_plain = chunked.chain.order.is_sorted() && *self.dtype() != DataType::Bool;
        let axes =
            Some(chunked.grid.axes()).filter(|axes| is_plain && axes.len() == selection.factors.len())?;

        let (mut coords, mut first, mut pitch) = (Coords::from_elem(0, axes.len()), 0, 1u64);
        for (n, (axis, factor)) in axes.iter().zip(&selection.factors).enumerate().rev() {
            let Picks::Span(span) = &factor.picks else { return None };
            let is_unbroken =
                span.count == 1 || (span.step == 1 && !span.backwards && factor.stride == pitch);
            coords[n] = (is_unbroken && span.axis == Some(n)).then(|| axis.chunk_of(span.start))?;
            let held = Some(axis.span(coords[n])).filter(|held| span.start + span.count <= held.end)?;
            let inner = pitch;
            pitch = pitch.checked_mul(axis.stored_size(coords[n]))?;
            first += (span.start - held.start) * inner;
        }
        let element_size = self.dtype().size()? as u64;
        let size = pitch.checked_mul(element_size)?;

        // A request that failed here would only be made again.
        let at_hand = Some(chunked).filter(|chunked| !chunked.looks_up_remotely(&coords))?;
        let reference = at_hand.reference(&coords, &mut Cursor::default()).ok()?;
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
