//! Elements that are picked one by one. The share of a part, shard or chunk is a view of them, and never a copy.

use std::ops::Range;
use std::sync::Arc;

use once_cell::race::OnceBox;

use super::factor::Axes;
use super::mask::{Mask, Region, offset_of};
use crate::error::Result;
use crate::grid::Coords;
use crate::limits;

/// Listed elements. Cloning shares the list.
#[derive(Clone, Debug)]
pub struct Points(Arc<View>);

#[derive(Debug)]
struct View {
    axes: Axes,
    set: Set,
    /// What to take off the indices of `set`, with wrapping.
    origin: Coords,
    len: usize,
    /// The lists are made only if they are asked for, which a read does not do.
    coords: OnceBox<Vec<u64>>,
    out: OnceBox<Vec<u64>>,
}

#[derive(Clone, Debug)]
pub(super) enum Set {
    Listed(Rows),
    Masked(Mask),
}

/// The rows of a table that `order[range]` names or, without an order, `range` itself.
#[derive(Clone, Debug)]
pub(super) struct Rows {
    table: Arc<Table>,
    order: Option<Arc<Vec<usize>>>,
    range: Range<usize>,
}

#[derive(Debug)]
struct Table {
    coords: Vec<u64>,
    /// Without it, a point's row is its output position.
    out: Option<Vec<u64>>,
}

impl Rows {
    /// The number and the indices of each row.
    #[inline(always)]
    pub(super) fn iter(&self, width: usize) -> impl Iterator<Item = (usize, &[u64])> {
        let (order, coords) = (self.order.as_deref().map(Vec::as_slice), &self.table.coords[..]);
        let rows = self.range.clone().map(move |n| order.map_or(n, |order| order[n]));
        rows.map(move |row| (row, &coords[row * width..][..width]))
    }

    /// As [`Points::for_each`], with `start` added to each offset.
    #[inline(always)]
    fn for_each(&self, start: u64, pitches: &[u64], mut visit: impl FnMut(u64, u64)) {
        // Sorted rows lie scattered, and a loop that only touches them waits for many at once.
        if self.order.is_some() {
            let firsts = self.iter(pitches.len()).filter_map(|(_, point)| point.first());
            std::hint::black_box(firsts.fold(0, |bits, first| bits | first));
        }
        let out = self.table.out.as_deref();
        for (row, point) in self.iter(pitches.len()) {
            visit(offset_of(point, pitches).wrapping_add(start), out.map_or(row as u64, |out| out[row]));
        }
    }

    pub(super) fn in_order(&self, order: Vec<usize>) -> Self {
        Self { table: self.table.clone(), range: 0..order.len(), order: Some(order.into()) }
    }
}

impl Points {
    fn view(axes: Axes, set: Set, origin: Coords, len: usize) -> Self {
        Self(View { axes, set, origin, len, coords: OnceBox::new(), out: OnceBox::new() }.into())
    }

    fn whole(axes: Axes, set: Set, len: usize) -> Self {
        let origin = Coords::from_elem(0, axes.len());
        Self::view(axes, set, origin, len)
    }

    fn of_table(axes: Axes, table: Table, len: usize) -> Self {
        Self::whole(axes, Set::Listed(Rows { table: table.into(), order: None, range: 0..len }), len)
    }

    /// `coords` holds one index per axis for each position in `out`.
    pub(crate) fn new(axes: Axes, coords: Vec<u64>, out: Vec<u64>) -> Self {
        let len = out.len();
        Self::of_table(axes, Table { coords, out: Some(out) }, len)
    }

    /// Points that go to the output in the order given.
    pub(crate) fn in_order(axes: Axes, coords: Vec<u64>, count: u64) -> Self {
        Self::of_table(axes, Table { coords, out: None }, count as usize)
    }

    /// Where `flags`, which fill `shape` in C order, are true.
    pub(super) fn masked(axes: Axes, shape: &[u64], flags: &[bool]) -> Result<Self> {
        if axes.is_empty() || flags.is_empty() {
            return Ok(Self::in_order(axes, vec![], (flags == [true]).into()));
        }
        let (mask, count) = Mask::new(shape, flags)?;
        Ok(Self::whole(axes, Set::Masked(mask), count as usize))
    }

    pub(crate) fn len(&self) -> usize {
        self.0.len
    }

    pub(super) fn set(&self) -> &Set {
        &self.0.set
    }

    pub(super) fn origin(&self) -> &[u64] {
        &self.0.origin
    }

    /// The array's axes that each point has an index for.
    pub fn axes(&self) -> &[usize] {
        &self.0.axes
    }

    /// The indices, point after point.
    pub fn coords(&self) -> &[u64] {
        let width = self.axes().len();
        match self.set() {
            Set::Listed(Rows { table, order: None, range }) if self.origin().iter().all(|&at| at == 0) => {
                &table.coords[range.start * width..range.end * width]
            }
            _ => self.0.coords.get_or_init(|| self.with_coords(vec![0; self.len() * width]).into()),
        }
    }

    /// Each point's output position.
    pub fn out(&self) -> &[u64] {
        self.0.out.get_or_init(|| self.with_positions(Vec::with_capacity(self.len())).into())
    }

    /// A copy of [`Self::coords`], if there is room.
    pub(super) fn list_coords(&self) -> Result<Vec<u64>> {
        limits::zeroed(self.len() as u64 * self.axes().len() as u64).map(|list| self.with_coords(list))
    }

    /// A copy of [`Self::out`], if there is room.
    pub(super) fn list_positions(&self) -> Result<Vec<u64>> {
        limits::with_capacity(self.len() as u64).map(|list| self.with_positions(list))
    }

    fn with_coords(&self, mut list: Vec<u64>) -> Vec<u64> {
        let width = self.axes().len();
        for column in 0..width {
            let (pitches, mut at): (Coords, _) = ((0..width).map(|n| (n == column).into()).collect(), column);
            self.for_each(&pitches, |index, _| (list[at], at) = (index, at + width));
        }
        list
    }

    fn with_positions(&self, mut list: Vec<u64>) -> Vec<u64> {
        self.for_each(&Coords::from_elem(0, self.axes().len()), |_, position| list.push(position));
        list
    }

    /// Calls `visit` with each point's offset, which is the sum of each index times its pitch, and its output position.
    #[inline]
    pub(crate) fn for_each(&self, pitches: &[u64], visit: impl FnMut(u64, u64)) {
        let start = offset_of(self.origin(), pitches).wrapping_neg();
        match self.set() {
            Set::Masked(mask) => mask.for_each(start, pitches, visit),
            // A width that the compiler knows keeps the loop short, so that many rows are fetched at once.
            Set::Listed(rows) => match pitches.len() {
                1 => rows.for_each(start, &pitches[..1], visit),
                2 => rows.for_each(start, &pitches[..2], visit),
                3 => rows.for_each(start, &pitches[..3], visit),
                _ => rows.for_each(start, pitches, visit),
            },
        }
    }

    /// The same points along other axes, with `shift` added to their indices.
    pub(super) fn moved(&self, axes: Axes, shift: impl Fn(usize) -> u64) -> Self {
        let origin = self.origin().iter().enumerate().map(|(n, origin)| origin.wrapping_sub(shift(n)));
        Self::view(axes, self.set().clone(), origin.collect(), self.len())
    }

    pub(super) fn with_rows(&self, rows: Rows) -> Self {
        Self::view(self.0.axes.clone(), Set::Listed(rows), self.0.origin.clone(), self.len())
    }

    /// The indices that `mask`, which is the set of these points, spans.
    pub(super) fn extent(&self, mask: &Mask) -> Region {
        let spans = mask.region.iter().zip(self.origin());
        spans.map(|(span, &origin)| span.start.wrapping_sub(origin)..span.end.wrapping_sub(origin)).collect()
    }

    /// The part of `mask`, which is the set of these points, that lies in `cell`.
    pub(super) fn clip(&self, mask: &Mask, cell: &[Range<u64>]) -> Mask {
        let spans =
            self.extent(mask).into_iter().zip(cell).zip(self.origin()).map(|((own, cell), &origin)| {
                own.start.max(cell.start).wrapping_add(origin)..own.end.min(cell.end).wrapping_add(origin)
            });
        mask.within(spans.collect())
    }

    /// The points in `cell`, counted from its origin. In the order of their cells, they are those in `places`.
    pub(super) fn in_cell(&self, cell: &[Range<u64>], places: Range<usize>) -> Self {
        let set = match self.set() {
            Set::Masked(mask) => Set::Masked(self.clip(mask, cell)),
            Set::Listed(rows) => {
                let first = rows.range.start;
                Set::Listed(Rows { range: first + places.start..first + places.end, ..rows.clone() })
            }
        };
        let origin = self.origin().iter().zip(cell).map(|(origin, cell)| origin.wrapping_add(cell.start));
        Self::view(self.0.axes.clone(), set, origin.collect(), places.len())
    }
}
