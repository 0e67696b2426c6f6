//! Reads text, and bytes of any length. A large read goes slab by slab, since each string is copied on its way.

use std::ops::ControlFlow;
use std::time::Duration;

use super::output::Output;
use super::strings::{Handle, Strings};
use super::{Progress, pool};
use crate::array::Array;
use crate::error::{Result, ensure};
use crate::grid::Units;
use crate::limits;
use crate::manifest::Reference;
use crate::meta::DataType;
use crate::select::Selection;

/// A slab has at least this many strings, and enough chunks to keep each thread busy.
const SLAB_STRINGS: u64 = 1 << 17;
const CHUNKS_PER_THREAD: u64 = 2;

impl Array {
    /// Reads selections of an array of text or of bytes of any length. Several share their chunks.
    /// Text of a fixed length loses its padding, and UTF-32 becomes UTF-8.
    ///
    /// # Errors
    /// As for [`Array::read_into`], and `Argument` if the array holds anything else.
    pub fn read_strings(
        &self,
        selections: &[&Selection],
        progress: Option<Progress>,
    ) -> Result<Vec<Strings>> {
        let mut lists = vec![Strings::default(); selections.len()];
        self.stream_strings(selections, progress, |number, slab| lists[number].append(slab))?;
        Ok(lists)
    }

    /// Gives `take` a selection's number and its next strings, until all are read.
    pub(crate) fn stream_strings(
        &self,
        selections: &[&Selection],
        mut progress: Option<Progress>,
        mut take: impl FnMut(usize, Strings) -> Result<()>,
    ) -> Result<()> {
        let (selection, mut before) = match selections {
            [only] if only.len() > SLAB_STRINGS => (only, 0),
            _ => {
                let mut lists = self.read_strings_at_once(selections, progress)?.into_iter().enumerate();
                return lists.try_for_each(|(number, list)| take(number, list));
            }
        };
        for slab in self.slabs(selection)? {
            let mut report =
                |done, _| match progress.as_mut().map(|all| all.tick(before + done, selection.len())) {
                    Some(Err(_)) => ControlFlow::Break(()),
                    _ => ControlFlow::Continue(()),
                };
            let watcher = Progress::new(Duration::ZERO, &mut report);
            take(0, self.read_strings_at_once(&[&slab], Some(watcher))?.remove(0))?;
            before += slab.len();
        }
        Ok(())
    }

    fn slabs(&self, selection: &Selection) -> Result<Vec<Selection>> {
        selection.check_fits(self.shape())?;
        // The grid of a concatenation loads all of its parts, which a read of a few should not.
        let is_much =
            limits::product(self.shape().iter().copied()).is_ok_and(|all| all / 4 <= selection.len());
        let Some(Ok(Units { chunks, .. })) = (is_much || self.chunked().is_some()).then(|| self.units())
        else {
            return Ok(vec![selection.clone()]);
        };
        let threads = self.label().origin.threads.unwrap_or_else(pool::cores) as u64;
        let sizes = chunks.axes().iter().map(|axis| axis.size_bounds().1);
        let busy = sizes.chain([CHUNKS_PER_THREAD, threads]).fold(1, u64::saturating_mul);
        let slabs = selection.slabs(&chunks, busy.max(SLAB_STRINGS).min(selection.len()))?;
        // A server is best asked for everything at once.
        Ok(if slabs.len() > 1 && self.starts_remotely(&slabs[0])? { vec![selection.clone()] } else { slabs })
    }

    fn starts_remotely(&self, selection: &Selection) -> Result<bool> {
        let first = self.plan(selection, false)?.get(0)?;
        Ok(matches!(first.reference, Reference::Virtual { source, .. } if source.is_remote()))
    }

    fn read_strings_at_once(
        &self,
        selections: &[&Selection],
        progress: Option<Progress>,
    ) -> Result<Vec<Strings>> {
        let dtype = self.dtype();
        let is_padded = matches!(dtype, DataType::FixedBytes(_) | DataType::FixedString(_));
        ensure!(is_padded || dtype.size().is_none(), Argument, "{} holds {dtype}, not strings", self.label());
        let size = dtype.size().unwrap_or(size_of::<Handle>());
        // Words of 64 bits, so that they can be handles.
        let words = |selection: &&Selection| {
            limits::zeroed::<u64>(limits::product([selection.len(), size as u64])?.div_ceil(8))
        };
        let mut buffers = selections.iter().map(words).collect::<Result<Vec<_>>>()?;
        let mut buffers: Vec<&mut [u8]> = (buffers.iter_mut().zip(selections))
            .map(|(words, selection)| &mut bytemuck::cast_slice_mut(words)[..selection.len() as usize * size])
            .collect();
        let outputs: Vec<_> = buffers.iter_mut().map(|buffer| Output::new(buffer)).collect();
        self.run(selections, &outputs, None, progress)?;
        let blocks: Vec<_> = outputs.into_iter().map(Output::into_blocks).collect();
        let lists = buffers.iter().zip(&blocks).map(|(buffer, blocks)| {
            if is_padded {
                Strings::unpadded(buffer, size, dtype).map_err(|error| error.at(self.label()))
            } else {
                Strings::gather(bytemuck::cast_slice(buffer), blocks)
            }
        });
        lists.collect()
    }
}
