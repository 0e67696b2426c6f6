//! The grid of any array. For a view or concatenation it is advice for cutting work, since no grid is stored.

use indexmap::IndexMap;

use super::{Array, Layout};
use crate::error::Result;
use crate::grid::{Axis, Grid, Run, Units};
use crate::select::{Factor, Picks, Span};

impl Array {
    /// The read and write units.
    ///
    /// A concatenation has its parts' true chunk edges along the joined axis, and the commonest
    /// part's on the others. A view has the edges of the chunks that it passes through.
    ///
    /// # Errors
    /// A failure to load parts from an index.
    pub fn units(&self) -> Result<Units> {
        self.fold(|array, below| array.units_over(&below))
    }

    /// `below` holds the units of the base or of each part.
    fn units_over(&self, below: &[Units]) -> Result<Units> {
        let axes = match self.layout() {
            Layout::Chunked(chunked) => return Units::of(&chunked.grid, &chunked.chain),
            Layout::View { selection, .. } => {
                let kept = selection.factors.iter().filter(|factor| factor.dims > 0);
                kept.map(|factor| seen_through(factor, &below[0].chunks)).collect::<Result<Vec<_>>>()?
            }
            Layout::Concat(concat) => {
                let axes = self.shape().iter().enumerate().map(|(axis, &len)| {
                    let own = below.iter().map(|part| &part.chunks.axes()[axis]);
                    if axis == concat.index.axis() {
                        advised(len, own.flat_map(Axis::logical_runs))
                    } else {
                        Ok(commonest(own))
                    }
                });
                axes.collect::<Result<_>>()?
            }
        };
        Ok(Units {
            chunks: Grid::new(axes)?,
            shards: None,
            by_element: below.iter().all(|units| units.by_element),
        })
    }
}

/// An axis with these logical sizes, regular if they allow it.
fn advised(len: u64, runs: impl Iterator<Item = Run>) -> Result<Axis> {
    let listed = Axis::from_runs(len, runs)?;
    let regular = Axis::regular(len, listed.stored_size(0))?;
    Ok(if regular.logical_runs().eq(listed.logical_runs()) { regular } else { listed })
}

fn commonest<'a>(axes: impl Iterator<Item = &'a Axis>) -> Axis {
    let mut votes = IndexMap::<Vec<Run>, (usize, &Axis)>::new();
    axes.for_each(|axis| votes.entry(axis.logical_runs().collect()).or_insert((0, axis)).0 += 1);
    votes.values().rev().max_by_key(|(count, _)| *count).expect("a concatenation has a part").1.clone()
}

/// The runs of a view's axis that each stay within one chunk.
fn seen_through(factor: &Factor, grid: &Grid) -> Result<Axis> {
    let len = factor.count();
    let Some(axis) = factor.axes().first().map(|&axis| &grid.axes()[axis]) else {
        return Axis::regular(len, len);
    };
    let mut runs = Vec::<Run>::new();
    match &factor.picks {
        Picks::Span(span) if span.step >= axis.size_bounds().1 => return Axis::regular(len, 1),
        &Picks::Span(Span { start, step, backwards, .. }) => {
            let mut taken = 0;
            while taken < len {
                let index = start + taken * step;
                let size = (axis.span(axis.chunk_of(index)).end - index).div_ceil(step).min(len - taken);
                // Whole regular chunks repeat, and there may be very many.
                let repeats = axis.regular_size() == Some(size * step) && index % (size * step) < step;
                let count = if repeats { (len - taken) / size } else { 1 };
                crate::limits::push(&mut runs, Run { size, count })?;
                taken += size * count;
            }
            if backwards {
                runs.reverse();
            }
        }
        Picks::Points(points) => {
            let neighbours = points.coords().chunk_by(|&a, &b| axis.chunk_of(a) == axis.chunk_of(b));
            runs.extend(neighbours.map(|run| Run { size: run.len() as u64, count: 1 }));
        }
    }
    advised(len, runs.into_iter())
}
