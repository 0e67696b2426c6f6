//! Sorts points by the cell that holds them. Repeats keep their order, so that the last write wins.

use super::mask::{Mask, Region};
use super::points::{Rows, Set};
use super::{Cuts, Points};
use crate::error::Result;
use crate::grid::{self, Coords};
use crate::limits;

/// A mask with more rows and words than this for each of its points is quicker to go through as a list.
const STEPS_PER_POINT: u64 = 8;
/// With more cells than this for each point, most counts would be of nothing.
const CELLS_PER_POINT: u64 = 4;
const MANY_POINTS: usize = 1 << 20;

/// The cells that have points, in C order.
pub(super) struct Occupied {
    /// One coordinate per axis for each.
    pub cells: Vec<u64>,
    /// How many points are in the cells before each, and then in all.
    pub starts: Vec<usize>,
}

impl Occupied {
    fn new() -> Self {
        Self { cells: vec![], starts: vec![0] }
    }

    #[inline]
    fn push(&mut self, cell: &[u64], points: usize) -> Result<()> {
        // A cell's points are listed when it is read, where a lack of memory could not be reported.
        if points >= MANY_POINTS {
            limits::check_room(8 * (points * (cell.len() + 1)) as u64)?;
        }
        limits::reserve(&mut self.cells, cell.len() as u64)?;
        self.cells.extend_from_slice(cell);
        let total = self.starts[self.starts.len() - 1] + points;
        limits::push(&mut self.starts, total)
    }
}

/// There is at least one point. A list comes back in the order of its cells, and a mask needs no order.
pub(super) fn sort_by_cell(cuts: &impl Cuts, points: &Points) -> Result<(Points, Occupied)> {
    let rows = match points.set() {
        Set::Masked(mask) => return by_boxes(cuts, points, mask),
        Set::Listed(rows) => rows,
    };
    // A width that the compiler knows unrolls the loops over a point's indices.
    let counted = match points.axes().len() {
        1 => Some(by_index(cuts, points, rows)?),
        2 => by_counting(cuts, points, rows, 2)?,
        3 => by_counting(cuts, points, rows, 3)?,
        width => by_counting(cuts, points, rows, width)?,
    };
    let (order, occupied) = counted.map_or_else(|| by_comparing(cuts, points, rows), Ok)?;
    Ok((points.with_rows(rows.in_order(order)), occupied))
}

/// Counts the flags in each cell's box of the mask.
fn by_boxes(cuts: &impl Cuts, points: &Points, mask: &Mask) -> Result<(Points, Occupied)> {
    let (axes, extent, count) = (points.axes(), points.extent(mask), points.len() as u64);
    let spans = axes.iter().zip(&extent);
    let (first, shape): (Coords, Coords) = spans
        .map(|(&axis, span)| (cuts.cell_of(axis, span.start), cuts.cell_of(axis, span.end - 1)))
        .map(|(first, last)| (first, last - first + 1))
        .unzip();
    let (last, cell_count) = (axes.len() - 1, shape.iter().product::<u64>());
    let rows: u64 = extent[..last].iter().map(|span| span.end - span.start).product();
    let steps = rows * (shape[last] + (extent[last].end - extent[last].start) / 64);
    if steps > STEPS_PER_POINT * count || cell_count > count {
        return sort_by_cell(
            cuts,
            &Points::new(axes.into(), points.list_coords()?, points.list_positions()?),
        );
    }
    let mut occupied = Occupied::new();
    for n in 0..cell_count {
        let cell: Coords =
            grid::coords_at(n, &shape).iter().zip(&first).map(|(n, first)| first + n).collect();
        let region: Region = axes.iter().zip(&cell).map(|(&axis, &cell)| cuts.cell(axis, cell)).collect();
        if let held @ 1.. = points.clip(mask, &region).count() {
            occupied.push(&cell, held as usize)?;
        }
    }
    Ok((points.clone(), occupied))
}

/// For one axis. Windows want rising indices anyway, and its list may serve many chunks.
fn by_index(cuts: &impl Cuts, points: &Points, rows: &Rows) -> Result<(Vec<usize>, Occupied)> {
    let (axis, origin) = (points.axes()[0], points.origin()[0]);
    // For the pairs, and as much again to sort them.
    if points.len() >= MANY_POINTS {
        limits::check_room(32 * points.len() as u64)?;
    }
    let mut keyed: Vec<_> = rows.iter(1).map(|(row, point)| (point[0].wrapping_sub(origin), row)).collect();
    keyed.sort_by_key(|&(index, _)| index);
    let (mut occupied, mut rest) = (Occupied::new(), &keyed[..]);
    while let Some(&(index, _)) = rest.first() {
        let cell = cuts.cell_of(axis, index);
        let end = cuts.cell(axis, cell).end;
        let held = rest.iter().take_while(|&&(index, _)| index < end).count();
        occupied.push(&[cell], held)?;
        rest = &rest[held..];
    }
    Ok((keyed.iter().map(|&(_, row)| row).collect(), occupied))
}

/// Counts the points in each cell of the box around them, unless it has far more cells than there are points.
#[inline(always)]
fn by_counting(
    cuts: &impl Cuts,
    points: &Points,
    rows: &Rows,
    width: usize,
) -> Result<Option<(Vec<usize>, Occupied)>> {
    let (axes, origin, count) = (points.axes(), &points.origin()[..width], points.len());
    let mut bounds = vec![(u64::MAX, 0); width];
    for (_, point) in rows.iter(width) {
        for ((low, high), &index) in bounds[..width].iter_mut().zip(point) {
            (*low, *high) = (index.min(*low), index.max(*high));
        }
    }
    let rulers: Vec<_> = (0..width).map(|n| Ruler::new(cuts, axes[n], origin[n], bounds[n], count)).collect();
    let (rulers, shape): (_, Coords) = (&rulers[..width], rulers.iter().map(|ruler| ruler.cells).collect());
    let cell_count = limits::product(shape.iter().copied()).ok();
    let Some(cell_count) = cell_count.filter(|&cells| cells <= CELLS_PER_POINT * count as u64) else {
        return Ok(None);
    };
    let key = |point: &[u64]| {
        rulers.iter().zip(point).fold(0, |key, (ruler, &index)| key * ruler.cells + ruler.cell(index))
            as usize
    };

    let mut next = limits::zeroed::<usize>(cell_count)?;
    rows.iter(width).for_each(|(_, point)| next[key(point)] += 1);
    let (mut occupied, mut place) = (Occupied::new(), 0);
    for (key, slot) in next.iter_mut().enumerate().filter(|(_, slot)| **slot > 0) {
        let within = grid::coords_at(key as u64, &shape);
        let cell: Coords = within.iter().zip(rulers).map(|(cell, ruler)| ruler.first + cell).collect();
        occupied.push(&cell, *slot)?;
        place += std::mem::replace(slot, place);
    }
    let mut order = limits::zeroed(count as u64)?;
    for (row, point) in rows.iter(width) {
        let place = &mut next[key(point)];
        order[*place] = row;
        *place += 1;
    }
    Ok(Some((order, occupied)))
}

/// The cells along one axis, from the one that holds the index `low`. Indices have `origin` still to be taken off.
struct Ruler<'a, C> {
    cuts: &'a C,
    axis: usize,
    origin: u64,
    low: u64,
    first: u64,
    cells: u64,
    /// The cell of each index from `low`, if that is much less work than dividing for each point.
    table: Vec<u64>,
}

impl<'a, C: Cuts> Ruler<'a, C> {
    fn new(cuts: &'a C, axis: usize, origin: u64, (low, high): (u64, u64), points: usize) -> Self {
        let first = cuts.cell_of(axis, low.wrapping_sub(origin));
        let mut ruler = Self { cuts, axis, origin, low, first, cells: 0, table: vec![] };
        ruler.cells = ruler.cell(high) + 1;
        if high - low < points as u64 / 4 {
            ruler.table = (low..=high).map(|index| ruler.cell(index)).collect();
        }
        ruler
    }

    /// Counted from the first.
    #[inline(always)]
    fn cell(&self, index: u64) -> u64 {
        let listed = self.table.get((index - self.low) as usize).copied();
        listed.unwrap_or_else(|| self.cuts.cell_of(self.axis, index.wrapping_sub(self.origin)) - self.first)
    }
}

fn by_comparing(cuts: &impl Cuts, points: &Points, rows: &Rows) -> Result<(Vec<usize>, Occupied)> {
    let (axes, origin, count) = (points.axes(), points.origin(), points.len() as u64);
    let width = axes.len();
    let (mut held_by, mut keyed) =
        (limits::with_capacity(count * width as u64)?, limits::with_capacity(count)?);
    for (row, point) in rows.iter(width) {
        held_by.extend((0..width).map(|n| cuts.cell_of(axes[n], point[n].wrapping_sub(origin[n]))));
        keyed.push((keyed.len(), row));
    }
    let cell = |&(n, _): &(usize, usize)| &held_by[n * width..][..width];
    keyed.sort_unstable_by_key(|item| (cell(item), item.0));

    let mut occupied = Occupied::new();
    for neighbours in keyed.chunk_by(|a, b| cell(a) == cell(b)) {
        occupied.push(cell(&neighbours[0]), neighbours.len())?;
    }
    Ok((keyed.into_iter().map(|(_, row)| row).collect(), occupied))
}
