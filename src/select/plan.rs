//! Splits a selection over cells: the chunks of a grid, or the parts of a concatenation.
//!
//! Each factor is split alone, and the pieces are the product of the splits, made on demand.
//! So a plan costs the sum of its axes, never their product, and slices over regular chunks cost nothing.

use std::ops::Range;

use smallvec::SmallVec;

use super::mask::Region;
use super::sorting::{Occupied, sort_by_cell};
use super::{Factor, Factors, Picks, Span};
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
}

#[derive(Clone, Debug)]
struct Split {
    /// Points are sorted by cell.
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
    /// One coordinate per axis for each cell; for points, also how many are in the cells before each.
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
                Picks::Points(points) => {
                    let (points, Occupied { cells, starts }) = sort_by_cell(&cuts, points)?;
                    let len = starts.len() as u64 - 1;
                    (Picks::Points(points), Cells::Listed { coords: cells, starts }, len)
                }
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
    pub(crate) fn coords(&self, n: u64) -> Coords {
        let mut coords = Coords::from_elem(0, self.rank);
        self.for_each_share(n, |split, share| split.write_cell(&self.cuts, share, &mut coords));
        coords
    }

    /// Writes the coordinates of every cell touched, cell after cell.
    pub(crate) fn write_coords(&self, out: &mut [u64]) {
        // From the innermost split outwards, each share repeats the cells so far with its own coordinates.
        let (mut cell, mut filled) = (Coords::from_elem(0, self.rank), self.rank);
        for split in self.splits.iter().rev().filter(|_| self.rank > 0) {
            for share in 0..split.len as usize {
                out.copy_within(..filled, share * filled);
                split.write_cell(&self.cuts, share as u64, &mut cell);
                for &axis in split.factor.axes() {
                    out[share * filled..][axis..filled]
                        .iter_mut()
                        .step_by(self.rank)
                        .for_each(|to| *to = cell[axis]);
                }
            }
            filled *= split.len as usize;
        }
    }

    pub(crate) fn is_in_c_order(&self) -> bool {
        self.splits.iter().flat_map(|split| split.factor.axes()).is_sorted()
    }

    /// What the selection takes from the `n`th cell touched.
    #[inline]
    pub(crate) fn piece(&self, n: u64) -> Piece {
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

    /// Whether slices take all `stored_shape` elements of the cell at `coords`. It is quicker than making the piece.
    #[inline]
    pub(crate) fn slices_cover(&self, coords: &[u64], stored_shape: &[u64]) -> bool {
        self.splits.iter().all(|split| match split.factor.picks {
            Picks::Span(Span { axis: Some(axis), start, step: 1, count, .. }) => {
                let first = self.cuts.cell(axis, coords[axis]).start;
                start <= first && first + stored_shape[axis] <= start + count
            }
            _ => false,
        })
    }

    /// A bit for each axis along which `piece` takes all that its cell has.
    pub(crate) fn complete_axes(&self, piece: &Piece) -> u32 {
        let complete = piece.factors.iter().filter(|factor| self.covers(factor, &piece.coords));
        complete.flat_map(Factor::axes).fold(0, |bits, axis| bits | 1 << axis)
    }

    /// The cells touched along each axis, if the pieces are every combination of those.
    pub(crate) fn shape(&self) -> Option<Coords> {
        let real = self.splits.iter().filter(|split| !split.factor.axes().is_empty());
        Some(real.map(|split| split.len).collect()).filter(|shape: &Coords| shape.len() == self.rank)
    }

    fn covers(&self, factor: &Factor, coords: &[u64]) -> bool {
        let sizes = factor.axes().iter().map(|&axis| self.cuts.cell(axis, coords[axis]));
        let volume = sizes.fold(1u64, |volume, cell| volume.saturating_mul(cell.end - cell.start));
        factor.count() >= volume
            && match &factor.picks {
                Picks::Span(_) => true,
                Picks::Points(points) => {
                    let distinct: foldhash::HashSet<_> =
                        points.coords().chunks(points.axes().len().max(1)).collect();
                    distinct.len().max(1) as u64 == volume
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
                Picks::Span(Span { axis: Some(axis), .. }) if self.cuts.size_bounds(axis).1 == 1 => true,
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
                let cell: Region = points.axes().iter().map(|&axis| cuts.cell(axis, coords[axis])).collect();
                Picks::Points(points.in_cell(&cell, starts[share as usize]..starts[share as usize + 1]))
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
