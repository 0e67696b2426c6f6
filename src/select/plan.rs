//! Splits a selection over cells: the chunks of a grid, or the parts of a concatenation.
//!
//! Each factor is split alone, and the pieces are the product of the splits, made on demand.
//! So a plan costs the sum of its axes, never their product, and slices over regular chunks cost nothing.

use std::ops::Range;

use indexmap::IndexSet;
use smallvec::SmallVec;

use super::{Factor, Factors, Picks, Points, Span};
use crate::error::Result;
use crate::grid::{Coords, Grid};
use crate::limits;

/// A division of each axis into consecutive cells.
pub trait Cuts {
    /// The cell that holds `index`.
    fn cell_of(&self, axis: usize, index: u64) -> u64;
    /// The indices that `cell` holds.
    fn cell(&self, axis: usize, cell: u64) -> Range<u64>;
    /// Bounds on the cells' sizes: none but the last is smaller than the first, and none larger than the second.
    fn size_bounds(&self, axis: usize) -> (u64, u64);
}

impl Cuts for Grid {
    #[inline]
    fn cell_of(&self, axis: usize, index: u64) -> u64 {
        self.axes()[axis].chunk_of(index)
    }

    #[inline]
    fn cell(&self, axis: usize, cell: u64) -> Range<u64> {
        self.axes()[axis].span(cell)
    }

    fn size_bounds(&self, axis: usize) -> (u64, u64) {
        self.axes()[axis].size_bounds()
    }
}

/// The cells that a selection touches. Each output element comes from exactly one piece.
#[derive(Clone, Debug)]
pub struct Plan<C> {
    cuts: C,
    rank: usize,
    /// Ordered by first axis, so that pieces come in C order unless points span axes that are not neighbours.
    splits: SmallVec<[Split; 3]>,
    len: u64,
}

/// What a selection takes from one cell.
#[derive(Clone, Debug)]
pub struct Piece {
    /// The cell's coordinates.
    pub coords: Coords,
    pub(crate) factors: Factors,
}

impl Piece {
    /// The factors in output order, with indices counted from the cell's origin.
    pub fn factors(&self) -> &[Factor] {
        &self.factors
    }

    /// The number of output elements.
    pub(crate) fn count(&self) -> u64 {
        self.factors.iter().map(Factor::count).product()
    }
}

#[derive(Clone, Debug)]
struct Split {
    /// Points are sorted by cell, and count from their cell's origin.
    factor: Factor,
    /// The factor's place in output order.
    place: usize,
    cells: Cells,
    len: u64,
}

#[derive(Clone, Debug)]
enum Cells {
    /// Every cell from this one on.
    From(u64),
    /// A span's elements each have a cell to themselves.
    OnePerElement,
    /// One coordinate per axis for each cell; for points, also the row at which each cell's begin.
    Listed { coords: Vec<u64>, starts: Vec<usize> },
}

impl<C: Cuts> Plan<C> {
    pub(crate) fn new(cuts: C, factors: &[Factor]) -> Result<Self> {
        let rank = factors.iter().map(|factor| factor.axes().len()).sum();
        let mut splits = SmallVec::<[Split; 3]>::new();
        if factors.iter().any(|factor| factor.count() == 0) {
            return Ok(Self { cuts, rank, splits, len: 0 });
        }
        for (place, factor) in factors.iter().enumerate() {
            let (picks, cells, len) = match &factor.picks {
                Picks::Span(span) => split_span(&cuts, span)?,
                Picks::Points(points) if points.axes().len() == 1 => split_list(&cuts, points),
                Picks::Points(points) => split_points(&cuts, points),
            };
            splits.push(Split { factor: factor.with_picks(picks), place, cells, len });
        }
        splits.sort_unstable_by_key(|split| split.factor.axes().first().copied());
        let len = limits::product(splits.iter().map(|split| split.len))?;
        Ok(Self { cuts, rank, splits, len })
    }

    pub(crate) fn cuts(&self) -> &C {
        &self.cuts
    }

    /// The number of cells touched.
    pub fn len(&self) -> u64 {
        self.len
    }

    /// Whether no cell is touched.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Calls `visit` with each split and its share of the `n`th piece.
    #[inline]
    fn for_each_share(&self, mut n: u64, mut visit: impl FnMut(&Split, u64)) {
        for split in self.splits.iter().rev() {
            if split.len == 1 {
                visit(split, 0);
            } else {
                visit(split, n % split.len);
                n /= split.len;
            }
        }
    }

    /// The coordinates of the `n`th cell touched.
    #[inline]
    pub fn coords(&self, n: u64) -> Coords {
        let mut coords = Coords::from_elem(0, self.rank);
        self.for_each_share(n, |split, share| split.write_cell(&self.cuts, share, &mut coords));
        coords
    }

    /// Writes the coordinates of every cell touched, cell after cell.
    pub(crate) fn write_coords(&self, out: &mut [u64]) {
        let mut repeats = self.len as usize;
        for split in self.splits.iter().filter(|_| self.rank > 0) {
            repeats /= split.len as usize;
            for (block, share) in out.chunks_exact_mut(repeats * self.rank).zip((0..split.len).cycle()) {
                block
                    .chunks_exact_mut(self.rank)
                    .for_each(|coords| split.write_cell(&self.cuts, share, coords));
            }
        }
    }

    pub(crate) fn is_in_c_order(&self) -> bool {
        self.splits.iter().flat_map(|split| split.factor.axes()).is_sorted()
    }

    /// What the selection takes from the `n`th cell touched.
    #[inline]
    pub fn piece(&self, n: u64) -> Piece {
        let mut coords = Coords::from_elem(0, self.rank);
        let mut factors = Factors::from_elem(Factor::at(0, 0), self.splits.len());
        self.for_each_share(n, |split, share| {
            split.write_cell(&self.cuts, share, &mut coords);
            factors[split.place] = split.share(&self.cuts, share, &coords);
        });
        Piece { coords, factors }
    }

    /// Every piece, lazily.
    pub fn pieces(&self) -> impl Iterator<Item = Piece> {
        (0..self.len).map(|n| self.piece(n))
    }

    /// Whether `piece` takes every element that its cell holds.
    pub fn is_complete(&self, piece: &Piece) -> bool {
        piece.factors.iter().all(|factor| self.covers(factor, &piece.coords))
    }

    fn covers(&self, factor: &Factor, coords: &[u64]) -> bool {
        let sizes = factor.axes().iter().map(|&axis| self.cuts.cell(axis, coords[axis]));
        let volume = sizes.fold(1u64, |volume, cell| volume.saturating_mul(cell.end - cell.start));
        factor.count() >= volume
            && match &factor.picks {
                Picks::Span(_) => true,
                Picks::Points(points) => {
                    points.iter().map(|(point, _)| point).collect::<foldhash::HashSet<_>>().len() as u64
                        == volume
                }
            }
    }

    /// Whether every piece is complete.
    pub fn is_aligned(&self) -> bool {
        let mut coords = Coords::from_elem(0, self.rank);
        self.splits.iter().all(|split| {
            let mut covered = |share| {
                split.write_cell(&self.cuts, share, &mut coords);
                self.covers(&split.share(&self.cuts, share, &coords), &coords)
            };
            match split.factor.picks {
                // Only the end cells of an unbroken range can be partial.
                Picks::Span(Span { step: 1, .. }) => covered(0) && covered(split.len - 1),
                _ => (0..split.len).all(covered),
            }
        })
    }
}

impl Split {
    #[inline]
    fn write_cell(&self, cuts: &impl Cuts, share: u64, out: &mut [u64]) {
        let axes = self.factor.axes();
        for (n, &axis) in axes.iter().enumerate() {
            out[axis] = match &self.cells {
                Cells::From(first) => first + share,
                Cells::Listed { coords, .. } => coords[share as usize * axes.len() + n],
                Cells::OnePerElement => {
                    let Picks::Span(span) = &self.factor.picks else {
                        unreachable!("points are always listed")
                    };
                    cuts.cell_of(axis, span.start + share * span.step)
                }
            };
        }
    }

    #[inline]
    fn share(&self, cuts: &impl Cuts, share: u64, coords: &[u64]) -> Factor {
        self.factor.with_picks(match (&self.factor.picks, &self.cells) {
            (Picks::Span(span @ Span { axis: Some(axis), .. }), _) => {
                let cell = cuts.cell(*axis, coords[*axis]);
                let before = |edge: u64| match edge.saturating_sub(span.start) {
                    distance if span.step == 1 => distance.min(span.count),
                    distance => distance.div_ceil(span.step).min(span.count),
                };
                let first = before(cell.start);
                let start = span.start + first * span.step - cell.start;
                Picks::Span(Span {
                    start,
                    count: before(cell.end) - first,
                    out: span.position(first),
                    ..*span
                })
            }
            (Picks::Points(points), Cells::Listed { starts, .. }) => {
                Picks::Points(points.slice(starts[share as usize]..starts[share as usize + 1]))
            }
            (whole, _) => whole.clone(),
        })
    }
}

fn split_span(cuts: &impl Cuts, span: &Span) -> Result<(Picks, Cells, u64)> {
    let picks = Picks::Span(*span);
    let Some(axis) = span.axis else { return Ok((picks, Cells::From(0), 1)) };
    let last = span.start + (span.count - 1) * span.step;
    let (first_cell, last_cell) = (cuts.cell_of(axis, span.start), cuts.cell_of(axis, last));
    let (least, most) = cuts.size_bounds(axis);
    if span.step <= least || first_cell == last_cell {
        return Ok((picks, Cells::From(first_cell), last_cell - first_cell + 1));
    }
    if span.step >= most {
        return Ok((picks, Cells::OnePerElement, span.count));
    }
    let (mut coords, mut index) = (Vec::new(), span.start);
    while index <= last {
        let cell = cuts.cell_of(axis, index);
        limits::push(&mut coords, cell)?;
        index += (cuts.cell(axis, cell).end - index).div_ceil(span.step) * span.step;
    }
    let len = coords.len() as u64;
    Ok((picks, Cells::Listed { coords, starts: vec![] }, len))
}

/// Points on one axis: sorting them by index groups them by cell. Repeats keep their order, so the last write wins.
fn split_list(cuts: &impl Cuts, points: &Points) -> (Picks, Cells, u64) {
    let axis = points.axes()[0];
    let mut sorted: Vec<(u64, u64)> =
        points.coords().iter().copied().zip(points.out().iter().copied()).collect();
    sorted.sort_by_key(|&(index, _)| index);
    let (mut coords, mut starts, mut cell) = (Vec::new(), Vec::new(), 0..0);
    let local = sorted.iter().enumerate().map(|(row, &(index, _))| {
        if index >= cell.end {
            let number = cuts.cell_of(axis, index);
            cell = cuts.cell(axis, number);
            coords.push(number);
            starts.push(row);
        }
        index - cell.start
    });
    let points =
        Points::new(points.axes().into(), local.collect(), sorted.iter().map(|&(_, out)| out).collect());
    starts.push(sorted.len());
    let len = coords.len() as u64;
    (Picks::Points(points), Cells::Listed { coords, starts }, len)
}

/// Points on several axes: a stable counting sort by cell.
fn split_points(cuts: &impl Cuts, points: &Points) -> (Picks, Cells, u64) {
    let (axes, count) = (points.axes(), points.out().len());
    let mut cells = IndexSet::<Coords, foldhash::fast::RandomState>::default();
    let mut local = Vec::with_capacity(points.coords().len());
    let mut bounds: SmallVec<[Range<u64>; 4]> = axes.iter().map(|_| 0..0).collect();
    let (mut cell, mut current) = (Coords::from_elem(0, axes.len()), None);
    let owners = points.iter().map(|(point, _)| {
        for (n, &index) in point.iter().enumerate() {
            if !bounds[n].contains(&index) {
                cell[n] = cuts.cell_of(axes[n], index);
                (bounds[n], current) = (cuts.cell(axes[n], cell[n]), None);
            }
            local.push(index - bounds[n].start);
        }
        *current.get_or_insert_with(|| {
            cells.get_index_of(&cell).unwrap_or_else(|| cells.insert_full(cell.clone()).0)
        })
    });
    let owners: Vec<usize> = owners.collect();

    let mut order: Vec<usize> = (0..cells.len()).collect();
    order.sort_unstable_by_key(|&cell| &cells[cell]);
    let mut next_row = vec![0; cells.len()];
    owners.iter().for_each(|&cell| next_row[cell] += 1);
    let mut starts = vec![0];
    for (n, &cell) in order.iter().enumerate() {
        starts.push(starts[n] + std::mem::replace(&mut next_row[cell], starts[n]));
    }
    let (mut sorted, mut out, width) = (vec![0; local.len()], vec![0; count], axes.len());
    for (row, &cell) in owners.iter().enumerate() {
        (0..width).for_each(|n| sorted[next_row[cell] * width + n] = local[row * width + n]);
        out[next_row[cell]] = points.out()[row];
        next_row[cell] += 1;
    }
    let coords = order.iter().flat_map(|&cell| cells[cell].iter().copied()).collect();
    (
        Picks::Points(Points::new(axes.into(), sorted, out)),
        Cells::Listed { coords, starts },
        order.len() as u64,
    )
}
