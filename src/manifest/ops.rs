//! Operations that make manifests from manifests. Inline bytes are shared, never copied.

use std::sync::Arc;

use super::{Cursor, Manifest, PageBuilder, Section, cell_count};
use crate::error::{Result, ensure, error};
use crate::grid::{self, Coords, Grid};
use crate::select::{Picks, Selection};
use crate::source::Source;

impl Manifest {
    /// Joins manifests along an existing axis. Along the first, this takes no time per chunk.
    ///
    /// # Errors
    /// `Concat` if the other axes differ.
    pub fn concat(parts: &[Manifest], axis: usize) -> Result<Self> {
        let first = parts.first().ok_or_else(|| error!(Argument, "there is nothing to join"))?;
        ensure!(
            axis < first.shape.len(),
            Index,
            "axis {axis} is out of bounds for {} dimensions",
            first.shape.len()
        );
        let mut shape = first.shape.clone();
        shape[axis] = 0;
        for (number, part) in parts.iter().enumerate() {
            let fits = part.shape.len() == shape.len()
                && (0..shape.len()).all(|n| n == axis || part.shape[n] == shape[n]);
            ensure!(
                fits,
                Concat,
                "the shape differs: part 0 has {:?} chunks and part {number} has {:?}",
                first.shape,
                part.shape
            );
            shape[axis] = shape[axis].saturating_add(part.shape[axis]);
        }
        cell_count(&shape)?;
        if shape[..axis].iter().all(|&len| len == 1) {
            let sections = parts.iter().flat_map(|part| part.sections.1.iter().cloned()).collect();
            return Self::from_sections(
                &shape,
                parts.iter().flat_map(|part| part.sections.0.lengths()),
                sections,
            );
        }
        // Below each cell of the outer axes, every part has one run of consecutive cells.
        let (joined_run, mut start, mut page) = (cell_count(&shape[axis..])?, 0, PageBuilder::default());
        for part in parts {
            let run = cell_count(&part.shape[axis..])?;
            part.for_each_cell(|cell, reference| {
                page.push(cell / run * joined_run + start + cell % run, reference)
            })?;
            start += run;
        }
        Self::from_page(&shape, page)
    }

    /// Joins manifests along a new axis.
    ///
    /// # Errors
    /// `Concat` if their shapes differ.
    pub fn stack(parts: &[Manifest], axis: usize) -> Result<Self> {
        Self::concat(&parts.iter().map(|part| part.with_new_axis(axis)).collect::<Result<Vec<_>>>()?, axis)
    }

    pub(crate) fn with_new_axis(&self, axis: usize) -> Result<Self> {
        let mut manifest = self.clone();
        ensure!(
            axis <= self.shape.len(),
            Index,
            "axis {axis} is out of bounds for {} dimensions",
            self.shape.len() + 1
        );
        manifest.shape.insert(axis, 1);
        crate::limits::check_rank(manifest.shape.len())?;
        Ok(manifest)
    }

    /// Repeats the references by NumPy's rule.
    ///
    /// # Errors
    /// `Argument` if the manifest's shape does not broadcast to `shape`.
    pub fn broadcast_to(&self, shape: &[u64]) -> Result<Self> {
        let added = shape.len().checked_sub(self.shape.len());
        let added = added.filter(|&added| {
            self.shape.iter().zip(&shape[added..]).all(|(&old, &new)| old == new || old == 1)
        });
        let added =
            added.ok_or_else(|| error!(Argument, "cannot broadcast {:?} chunks to {shape:?}", self.shape))?;
        let own: Coords = std::iter::repeat_n(1, added).chain(self.shape.iter().copied()).collect();
        let repeats: Coords =
            own.iter().zip(shape).map(|(&old, &new)| if old == 1 { new } else { 1 }).collect();
        let (copies, mut page) = (cell_count(&repeats)?, PageBuilder::default());
        cell_count(shape)?;
        page.reserve((self.cells() - self.counts()?.missing_chunks).saturating_mul(copies))?;
        self.for_each_cell(|cell, reference| {
            let origin = if copies == 0 { 0 } else { grid::position(&grid::coords_at(cell, &own), shape)? };
            (0..copies).try_for_each(|copy| {
                page.push(
                    origin + grid::position(&grid::coords_at(copy, &repeats), shape)?,
                    reference.clone(),
                )
            })
        })?;
        Self::from_page(shape, page)
    }

    /// The chunks that `selection` picks, as if the manifest were an array of references.
    ///
    /// # Errors
    /// `Index` if the selection was made for another shape.
    pub fn select(&self, selection: &Selection) -> Result<Self> {
        let mut page = PageBuilder::default();
        let plan = Grid::regular(&self.shape, &Coords::from_elem(1, self.shape.len()))?.plan(selection)?;
        let spans: Option<Vec<_>> = selection
            .factors
            .iter()
            .map(|factor| match factor.picks {
                Picks::Span(span) => Some((span, factor.stride)),
                Picks::Points(_) => None,
            })
            .collect();
        match spans.filter(|_| self.present_at_most().is_some_and(|present| present < plan.len())) {
            // A sparse manifest has fewer references than the selection has cells, so start from those.
            Some(spans) => self.for_each(|coords, reference| {
                let cell = spans.iter().try_fold(0, |cell, (span, stride)| {
                    let distance = span.axis.map_or(Some(0), |axis| coords[axis].checked_sub(span.start))?;
                    let picked = distance % span.step == 0 && distance / span.step < span.count;
                    picked.then(|| cell + span.position(distance / span.step) * stride)
                });
                cell.map_or(Ok(()), |cell| page.push(cell, reference))
            })?,
            None => {
                let mut cursor = Cursor::default();
                for piece in plan.pieces() {
                    let reference = cursor.get(self, &piece.coords)?;
                    positions(&piece.factors)
                        .into_iter()
                        .try_for_each(|cell| page.push(cell, reference.clone()))?;
                }
            }
        }
        Self::from_page(selection.shape(), page)
    }

    /// A bound on the chunks present, if it is known without loading anything.
    fn present_at_most(&self) -> Option<u64> {
        let sizes = self.sections.1.iter().map(|section| match section {
            Section::Page(page) => Some(page.entry_count()),
            Section::Stored(_) => None,
        });
        sizes.sum()
    }

    /// The same references, with each source replaced.
    pub(crate) fn map_sources(
        &self,
        map: &mut dyn FnMut(&Arc<Source>) -> Result<Arc<Source>>,
    ) -> Result<Self> {
        let (mut starts, mut sections) = (Vec::new(), Vec::new());
        self.for_each_page(|first, page| {
            let sources = page.sources().iter().map(&mut *map).collect::<Result<_>>()?;
            starts.push(first);
            sections.push(Section::Page(page.with_sources(sources).into()));
            Ok(())
        })?;
        starts.push(self.cells());
        Self::from_sections(&self.shape, starts.windows(2).map(|pair| pair[1] - pair[0]), sections)
    }

    /// The same references, with each location replaced by what `rename` gives for it.
    /// Each keeps its stamp and the permission that it was opened with.
    ///
    /// # Errors
    /// A failure to load a stored manifest.
    pub fn rename(&self, rename: impl FnMut(&str) -> String) -> Result<Self> {
        self.map_sources(&mut renaming(rename))
    }

    /// The distinct sources, in order of first use.
    ///
    /// # Errors
    /// A failure to load a stored manifest.
    pub fn sources(&self) -> Result<Vec<Arc<Source>>> {
        let mut sources = indexmap::IndexMap::<Box<str>, Arc<Source>>::new();
        self.for_each_page(|_, page| {
            sources.extend(page.sources().iter().map(|source| (source.location().into(), source.clone())));
            Ok(())
        })?;
        Ok(sources.into_values().collect())
    }

    /// Calls `visit` with the C-order position of each chunk whose references differ, perhaps twice.
    pub(crate) fn differences(&self, other: &Manifest, mut visit: impl FnMut(u64)) -> Result<()> {
        ensure!(
            self.shape == other.shape,
            Argument,
            "cannot compare {:?} chunks with {:?}",
            self.shape,
            other.shape
        );
        for (ours, theirs) in [(self, other), (other, self)] {
            let mut cursor = Cursor::default();
            ours.for_each_cell(|cell, reference| {
                cursor.at(theirs, cell).map(|found| {
                    if found != reference {
                        visit(cell)
                    }
                })
            })?;
        }
        Ok(())
    }

    /// Whether the shapes, references and inline bytes are all the same.
    ///
    /// # Errors
    /// A failure to load a stored manifest.
    pub fn equals(&self, other: &Manifest) -> Result<bool> {
        let mut equal = self.shape == other.shape;
        if equal && !Arc::ptr_eq(&self.sections, &other.sections) {
            self.differences(other, |_| equal = false)?;
        }
        Ok(equal)
    }
}

/// Adapts `rename` for `map_sources`, so that it runs once per source.
pub(crate) fn renaming(
    mut rename: impl FnMut(&str) -> String,
) -> impl FnMut(&Arc<Source>) -> Result<Arc<Source>> {
    once_per_source(move |source| {
        let location = crate::source::absolute(&rename(source.location()))?;
        Ok(Source::new(location, source.stamp().cloned(), source.access().clone()))
    })
}

pub(crate) fn once_per_source(
    mut map: impl FnMut(&Arc<Source>) -> Result<Arc<Source>>,
) -> impl FnMut(&Arc<Source>) -> Result<Arc<Source>> {
    // Each old source is kept, so that its address is not reused.
    let mut done = foldhash::HashMap::<usize, (Arc<Source>, Arc<Source>)>::default();
    move |source| match done.entry(Arc::as_ptr(source) as usize) {
        std::collections::hash_map::Entry::Occupied(known) => Ok(known.get().1.clone()),
        std::collections::hash_map::Entry::Vacant(slot) => {
            Ok(slot.insert((source.clone(), map(source)?)).1.clone())
        }
    }
}

/// Every output position that `factors` fill.
fn positions(factors: &[crate::select::Factor]) -> Coords {
    factors.iter().fold(Coords::from_elem(0, 1), |sums, factor| {
        let position = |n: u64| match &factor.picks {
            Picks::Span(span) => span.position(n),
            Picks::Points(points) => points.out()[n as usize],
        };
        sums.iter()
            .flat_map(|sum| (0..factor.count()).map(move |n| sum + position(n) * factor.stride))
            .collect()
    })
}
