//! Sorts listed points by the cell that holds them. Repeats keep their order, so that the last write wins.

use super::{Cuts, Points};
use crate::error::Result;
use crate::grid::{self, Coords};
use crate::limits;

pub(super) struct Sorted {
    /// Ordered by cell, and counted from their cell's origin.
    pub points: Points,
    /// One coordinate per axis for each cell that has points.
    pub cells: Vec<u64>,
    /// The row at which each cell's points begin, and then the end.
    pub starts: Vec<usize>,
}

pub(super) fn sort_by_cell(cuts: &impl Cuts, points: &Points) -> Result<Sorted> {
    // A width that the compiler knows unrolls the loops over a point's indices.
    let counted = match points.axes().len() {
        2 => by_counting(cuts, points, 2)?,
        3 => by_counting(cuts, points, 3)?,
        width @ 4.. => by_counting(cuts, points, width)?,
        _ => None,
    };
    counted.map_or_else(|| by_comparing(cuts, points), Ok)
}

/// Counts the points in each cell of the box around them, unless it has far more cells than there are points.
#[inline(always)]
fn by_counting(cuts: &impl Cuts, points: &Points, width: usize) -> Result<Option<Sorted>> {
    let (axes, count, all) = (points.axes(), points.len(), || points.coords().chunks_exact(width));
    let mut bounds = vec![(u64::MAX, 0); width];
    for point in all() {
        for ((low, high), &index) in bounds[..width].iter_mut().zip(point) {
            (*low, *high) = (index.min(*low), index.max(*high));
        }
    }
    let rulers: Vec<_> = axes
        .iter()
        .zip(bounds)
        .map(|(&axis, (low, high))| Ruler::new(cuts, axis, low, high, count))
        .collect();
    let (rulers, shape): (_, Coords) = (&rulers[..width], rulers.iter().map(|ruler| ruler.cells).collect());
    let Some(cell_count) =
        limits::product(shape.iter().copied()).ok().filter(|&cells| cells <= 4 * count as u64)
    else {
        return Ok(None);
    };
    let key = |point: &[u64]| {
        rulers.iter().zip(point).fold(0, |key, (ruler, &index)| key * ruler.cells + ruler.place(index).0)
            as usize
    };

    let mut next = limits::zeroed::<usize>(cell_count)?;
    all().for_each(|point| next[key(point)] += 1);
    let (mut cells, mut starts, mut row) = (Vec::new(), Vec::new(), 0);
    for (key, slot) in next.iter_mut().enumerate().filter(|(_, slot)| **slot > 0) {
        cells.extend(
            grid::coords_at(key as u64, &shape).iter().zip(rulers).map(|(cell, ruler)| ruler.first + cell),
        );
        starts.push(row);
        row += std::mem::replace(slot, row);
    }
    starts.push(count);
    let (mut local, mut out) = (limits::zeroed((count * width) as u64)?, limits::zeroed(count as u64)?);
    for (point, position) in all().zip((0..count).map(points.positions())) {
        let row = &mut next[key(point)];
        for ((local, ruler), &index) in local[*row * width..][..width].iter_mut().zip(rulers).zip(point) {
            *local = ruler.place(index).1;
        }
        out[*row] = position;
        *row += 1;
    }
    Ok(Some(Sorted { points: Points::new(axes.into(), local, out), cells, starts }))
}

/// The cells along one axis, from the one that holds the index `low`.
struct Ruler<'a, C> {
    cuts: &'a C,
    axis: usize,
    low: u64,
    first: u64,
    cells: u64,
    /// The place of each index from `low`, if that is less work than dividing for each point.
    table: Vec<(u64, u64)>,
}

impl<'a, C: Cuts> Ruler<'a, C> {
    fn new(cuts: &'a C, axis: usize, low: u64, high: u64, points: usize) -> Self {
        let first = cuts.cell_of(axis, low);
        let ruler =
            Self { cuts, axis, low, first, cells: cuts.cell_of(axis, high) - first + 1, table: vec![] };
        if high - low >= points as u64 {
            return ruler;
        }
        Self { table: (low..=high).map(|index| ruler.work_out(index)).collect(), ..ruler }
    }

    /// The cell, counted from the first, and the index within it.
    #[inline(always)]
    fn place(&self, index: u64) -> (u64, u64) {
        self.table.get((index - self.low) as usize).copied().unwrap_or_else(|| self.work_out(index))
    }

    fn work_out(&self, index: u64) -> (u64, u64) {
        let cell = self.cuts.cell_of(self.axis, index);
        (cell - self.first, index - self.cuts.cell(self.axis, cell).start)
    }
}

fn by_comparing(cuts: &impl Cuts, points: &Points) -> Result<Sorted> {
    let (axes, all, width, count) = (points.axes(), points.coords(), points.axes().len(), points.len());
    if count > 1 << 20 {
        limits::check_room(count as u64 * (48 + 24 * width as u64))?;
    }
    let cell_of =
        |row: usize| axes.iter().zip(&all[row * width..]).map(|(&axis, &index)| cuts.cell_of(axis, index));
    let rows: Vec<usize> = if width == 1 {
        let mut keyed: Vec<(u64, usize)> = all.iter().copied().zip(0..).collect();
        keyed.sort_by_key(|&(index, _)| index);
        keyed.into_iter().map(|(_, row)| row).collect()
    } else {
        let mut rows: Vec<_> = (0..count).collect();
        rows.sort_by_cached_key(|&row| cell_of(row).collect::<Coords>());
        rows
    };

    let (mut cells, mut starts, mut local) = (Vec::new(), Vec::new(), Vec::with_capacity(all.len()));
    let mut spans = vec![0..0; width];
    for (place, &row) in rows.iter().enumerate() {
        let point = &all[row * width..][..width];
        if place == 0 || !spans.iter().zip(point).all(|(span, index)| span.contains(index)) {
            for ((span, &axis), cell) in spans.iter_mut().zip(axes).zip(cell_of(row)) {
                *span = cuts.cell(axis, cell);
                cells.push(cell);
            }
            starts.push(place);
        }
        point.iter().zip(&spans).for_each(|(index, span)| local.push(index - span.start));
    }
    starts.push(rows.len());
    let out = rows.into_iter().map(points.positions()).collect();
    Ok(Sorted { points: Points::new(axes.into(), local, out), cells, starts })
}
