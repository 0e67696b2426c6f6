//! The one read path: selection, parts, chunks, references, byte windows, fetch, decode, convert, output.
//!
//! `leaf` says what is wanted from each chunked array, `queue` turns that into tasks, `round` shares them
//! among threads, `work` carries one out, and `output` writes the values. A shard's index is a first round of the same.

mod flights;
mod leaf;
mod output;
mod pace;
mod pool;
mod queue;
mod round;
mod rows;
mod typed;
mod work;

use std::ops::ControlFlow;
use std::time::{Duration, Instant};

use indexmap::IndexMap;
use smallvec::SmallVec;

pub use output::Strings;
pub use rows::RowWindows;
pub use typed::Element;
pub(crate) use work::with_decoder;

use crate::array::Array;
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
        self.read_batch_into(&mut [(selection, out)], progress)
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
        let size = self.element_size()?;
        let (mut selections, mut outputs) = (SmallVec::<[_; 1]>::new(), SmallVec::<[_; 1]>::new());
        for (selection, out) in requests.iter_mut() {
            let needed = limits::product([selection.len(), size as u64])?;
            ensure!(
                out.len() as u64 == needed,
                Argument,
                "the buffer has {} bytes, but the selection needs {needed}",
                out.len()
            );
            selections.push(&**selection);
            outputs.push(Output::new(out));
        }
        self.run(&selections, &outputs, progress)?;
        drop((selections, outputs));
        // Files may spell true with any byte but 0, which most languages forbid in a boolean.
        if matches!(self.dtype(), DataType::Bool) {
            requests
                .iter_mut()
                .for_each(|(_, out)| out.iter_mut().for_each(|byte| *byte = u8::from(*byte != 0)));
        }
        Ok(())
    }

    /// Reads selections of an array of strings or bytes of any length, decoding each chunk once.
    ///
    /// # Errors
    /// As for [`Array::read_into`], and `Argument` if the elements have a fixed size.
    pub fn read_strings(
        &self,
        selections: &[&Selection],
        progress: Option<Progress>,
    ) -> Result<Vec<Strings>> {
        ensure!(
            self.dtype().size().is_none(),
            Argument,
            "{} holds {}, not strings of any length",
            self.label(),
            self.dtype()
        );
        let mut handles =
            selections.iter().map(|selection| limits::zeroed(selection.len())).collect::<Result<Vec<_>>>()?;
        let outputs: Vec<_> =
            handles.iter_mut().map(|handles| Output::new(bytemuck::cast_slice_mut(handles))).collect();
        self.run(selections, &outputs, progress)?;
        let blocks: Vec<_> = outputs.into_iter().map(Output::into_blocks).collect();
        handles.iter().zip(&blocks).map(|(handles, blocks)| Strings::gather(handles, blocks)).collect()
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
        mut progress: Option<Progress>,
    ) -> Result<()> {
        selections.iter().try_for_each(|selection| selection.check_fits(self.shape()))?;
        let reading = Reading::new(self, outputs, selections.iter().map(|selection| selection.len()).sum());
        let plan = |part: &Array, factors: &[_]| {
            Plan::new(part.chunked().expect("leaves are chunked").grid.clone(), factors)
        };
        let mut leaves = Vec::with_capacity(1);
        if let [selection] = selections {
            self.descend(&selection.factors, &mut |part, factors| {
                leaves.push(Leaf::new(self, part, [(0, plan(part, factors)?)])?);
                if leaves.len() < PARTS_AT_ONCE {
                    Ok(())
                } else {
                    reading.run(std::mem::take(&mut leaves), &mut progress)
                }
            })?;
        } else {
            let mut wanted = IndexMap::<usize, (Array, Vec<_>)>::new();
            for (output, selection) in selections.iter().enumerate() {
                self.descend(&selection.factors, &mut |part, factors| {
                    let (_, plans) = wanted.entry(part.address()).or_insert_with(|| (part.clone(), vec![]));
                    plan(part, factors).map(|plan| plans.push((output, plan)))
                })?;
            }
            leaves = wanted
                .into_values()
                .map(|(part, plans)| Leaf::new(self, &part, plans))
                .collect::<Result<_>>()?;
        }
        reading.run(leaves, &mut progress)
    }
}
