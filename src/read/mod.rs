//! The one read path: selection, parts, chunks, references, byte windows, fetch, decode, convert, output.
//!
//! `leaf` says what is wanted from each chunked array, `queue` turns that into tasks, `round` shares them
//! among threads, `work` carries one out, and `output` writes the values. A shard's index is a first round of the same.

mod checks;
mod finish;
mod flights;
mod leaf;
mod output;
mod pace;
mod pool;
mod queue;
mod round;
mod rows;
mod shortcut;
mod stored;
mod strings;
mod text;
mod typed;
mod work;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use indexmap::IndexMap;

pub use rows::RowWindows;
pub use stored::ByteRange;
pub use strings::Strings;
pub use typed::Element;

use crate::array::{Array, Conversion};
use crate::codec;
use crate::error::{Result, ensure, error};
use crate::limits;
use crate::meta::DataType;
use crate::select::{Plan, Selection};
use leaf::Leaf;
use output::Output;
use round::Reading;

/// A read of very many parts runs this many at a time, so that its plans stay small.
const PARTS_AT_ONCE: usize = 4096;

/// Watches a read from the calling thread, and can cancel it.
pub struct Progress<'a> {
    report: &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>,
    interval: Duration,
    last: Instant,
}

impl<'a> Progress<'a> {
    /// `report` gets the elements done and the total, whenever `interval` has passed.
    pub fn new(interval: Duration, report: &'a mut dyn FnMut(u64, u64) -> ControlFlow<()>) -> Self {
        Self { report, interval, last: Instant::now() }
    }

    fn tick(&mut self, done: u64, total: u64) -> Result<()> {
        if self.last.elapsed() >= self.interval {
            ensure!((self.report)(done, total).is_continue(), Cancelled, "the read was cancelled");
            self.last = Instant::now();
        }
        Ok(())
    }
}

impl Array {
    /// Reads a selection into `out`, in C order and native byte order.
    ///
    /// # Errors
    /// `Argument` if `out` has the wrong length or the elements have no fixed size. `Access`, `Source`,
    /// `Stale` or `Chunk`, naming the chunk and its bytes, if one cannot be read; `out` is then unspecified.
    pub fn read_into(&self, selection: &Selection, out: &mut [u8], progress: Option<Progress>) -> Result<()> {
        self.read_widened(selection, None, out, progress)
    }

    /// As [`Array::read_into`], but gives numbers of `dtype`, which must hold every value of the array's type.
    /// For 64-bit floats and their complex pairs, `nan` is written in place of every NaN.
    ///
    /// # Errors
    /// As for [`Array::read_into`], and `Argument` if `dtype` is too narrow or cannot take `nan`.
    pub fn read_as_into(
        &self,
        selection: &Selection,
        dtype: &DataType,
        nan: Option<f64>,
        out: &mut [u8],
        progress: Option<Progress>,
    ) -> Result<()> {
        let widening =
            Conversion::widening(self.dtype(), dtype, nan).map_err(|error| error.at(self.label()))?;
        self.read_widened(selection, widening.as_ref(), out, progress)
    }

    #[inline]
    fn read_widened(
        &self,
        selection: &Selection,
        widening: Option<&Conversion>,
        out: &mut [u8],
        progress: Option<Progress>,
    ) -> Result<()> {
        check_buffer(selection, widening.map_or_else(|| self.element_size(), |it| Ok(it.out_size()))?, out)?;
        if widening.is_none() && self.read_by_shortcut(selection, out).is_some() {
            return progress.map_or(Ok(()), |mut progress| progress.tick(selection.len(), selection.len()));
        }
        self.run(&[selection], &[Output::new(out)], widening, progress)
    }

    /// Reads several selections, each into its own buffer, fetching and decoding each chunk once.
    ///
    /// # Errors
    /// As for [`Array::read_into`].
    pub fn read_batch_into(
        &self,
        requests: &mut [(&Selection, &mut [u8])],
        progress: Option<Progress>,
    ) -> Result<()> {
        let (size, selections): (_, Vec<_>) =
            (self.element_size()?, requests.iter().map(|&(selection, _)| selection).collect());
        let outputs = requests
            .iter_mut()
            .map(|(selection, out)| check_buffer(selection, size, out).map(|()| Output::new(out)));
        self.run(&selections, &outputs.collect::<Result<Vec<_>>>()?, None, progress)
    }

    /// Reads a selection of fixed-size elements into a new buffer.
    pub(crate) fn read_bytes(&self, selection: &Selection) -> Result<Vec<u8>> {
        let mut values = limits::zeroed(limits::product([selection.len(), self.element_size()? as u64])?)?;
        self.read_into(selection, &mut values, None)?;
        Ok(values)
    }

    /// Reads a selection of any type as the bytes of one plain chunk, in which strings come with their lengths.
    pub(crate) fn read_encoded(&self, selection: &Selection) -> Result<Vec<u8>> {
        match self.dtype().size() {
            Some(_) => self.read_bytes(selection),
            None => Ok(codec::encode_strings(self.read_strings(&[selection], None)?[0].iter())),
        }
    }

    /// The same values, read now and held as one inline chunk.
    ///
    /// # Errors
    /// As for [`Array::read_into`].
    pub fn loaded(&self) -> Result<Array> {
        let values = self.read_encoded(&Selection::all(self.shape())?)?;
        Array::from_values(self.shape(), self.meta().clone(), Some(values.into()), self.label().derived())
    }

    fn element_size(&self) -> Result<usize> {
        self.dtype().size().ok_or_else(|| {
            error!(Argument, "{} holds strings of any length; read it as strings", self.label())
        })
    }

    fn run(
        &self,
        selections: &[&Selection],
        outputs: &[Output],
        widening: Option<&Conversion>,
        mut progress: Option<Progress>,
    ) -> Result<()> {
        selections.iter().try_for_each(|selection| selection.check_fits(self.shape()))?;
        let reading = Reading::new(self, outputs, selections.iter().map(|selection| selection.len()).sum());
        let mut leaves = Vec::with_capacity(1);
        if let [selection] = selections {
            self.descend(&selection.factors, &mut |part, chunked, factors| {
                leaves.push(Leaf::new(
                    self,
                    part,
                    widening,
                    [(0, Plan::new(chunked.grid.clone(), factors)?)],
                )?);
                if leaves.len() < PARTS_AT_ONCE {
                    Ok(())
                } else {
                    reading.run(std::mem::take(&mut leaves), &mut progress)
                }
            })?;
        } else {
            let mut wanted = IndexMap::<usize, (Array, Vec<_>)>::new();
            for (output, selection) in selections.iter().enumerate() {
                self.descend(&selection.factors, &mut |part, chunked, factors| {
                    let (_, plans) = wanted.entry(part.address()).or_insert_with(|| (part.clone(), vec![]));
                    Plan::new(chunked.grid.clone(), factors).map(|plan| plans.push((output, plan)))
                })?;
            }
            leaves = wanted
                .into_values()
                .map(|(part, plans)| Leaf::new(self, &part, widening, plans))
                .collect::<Result<_>>()?;
        }
        reading.run(leaves, &mut progress)
    }
}

#[inline]
fn check_buffer(selection: &Selection, element_size: usize, buffer: &[u8]) -> Result<()> {
    let (len, needed) = (buffer.len() as u64, limits::product([selection.len(), element_size as u64])?);
    ensure!(len == needed, Argument, "the buffer has {len} bytes, but the selection needs {needed}");
    Ok(())
}
