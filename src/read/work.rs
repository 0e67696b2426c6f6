//! Carries tasks out: fetches local bytes, checks them, decodes them and places the values.

use std::cell::Cell;
use std::sync::atomic::Ordering;

use super::checks::{check_extent, probe_size};
use super::leaf::Leaf;
use super::output::Blocks;
use super::queue::{Action, Task, by_source, fetches};
use super::round::Round;
use crate::codec::{self, Decoder};
use crate::error::{Error, Result, ensure};
use crate::limits;
use crate::manifest::Reference;
use crate::meta::{DataType, Serializer, Shard};
use crate::process::lock;
use crate::source::{self, Fetched, OpenFile, Stamp, Want};
use crate::window::{Cost, Transfer};

/// Each thread keeps its contexts and buffers from one read to the next.
#[derive(Default)]
struct Scratch {
    fetched: Vec<u8>,
    decoder: Decoder,
    blocks: Blocks,
}

thread_local!(static SCRATCH: Cell<Option<Box<Scratch>>> = const { Cell::new(None) });

/// One thread's share of a round.
pub(super) struct Worker<'a> {
    round: &'a Round<'a>,
    scratch: Option<Box<Scratch>>,
    /// Output elements written since the last report.
    done: u64,
}

impl Drop for Worker<'_> {
    fn drop(&mut self) {
        if let Some(mut scratch) = self.scratch.take() {
            codec::trim(&mut scratch.fetched);
            scratch.decoder.trim();
            let _ = SCRATCH.try_with(|kept| kept.set(Some(scratch)));
        }
    }
}

impl<'a> Worker<'a> {
    pub(super) fn new(round: &'a Round<'a>) -> Self {
        Self { round, scratch: SCRATCH.try_with(Cell::take).ok().flatten(), done: 0 }
    }

    /// Ends a job, and gives the elements that all threads have written.
    pub(super) fn report(&mut self) -> u64 {
        let done = std::mem::take(&mut self.done);
        self.round.reading.done.fetch_add(done, Ordering::Relaxed) + done
    }

    fn leaf(&self, task: &Task) -> &'a Leaf {
        &self.round.leaves[task.leaf]
    }

    fn blame(&self, task: &Task, error: Error) -> Error {
        self.leaf(task).blame(task.chunk, &task.reference, error)
    }

    /// Runs `work` on each task with the scratch space, and names the chunk in any error.
    #[inline]
    fn each(
        &mut self,
        tasks: &[Task],
        mut work: impl FnMut(&mut Self, &mut Scratch, &Task) -> Result<()>,
    ) -> Result<()> {
        let mut scratch = self.scratch.take().unwrap_or_default();
        let result = tasks
            .iter()
            .try_for_each(|task| work(self, &mut scratch, task).map_err(|error| self.blame(task, error)));
        self.scratch = Some(scratch);
        result
    }

    /// For tasks that need no server.
    #[inline]
    pub(super) fn fetch_and_finish_all(&mut self, tasks: &mut [Task]) -> Result<()> {
        by_source(tasks).try_for_each(|tasks| match &tasks[0].reference {
            Reference::Missing => self.each(tasks, Self::fill),
            Reference::Inline(bytes) => self.finish_all(0, bytes, &Stamp::default(), tasks),
            Reference::Virtual { source, .. } => {
                let finished = source.with_file(|file| {
                    self.each(tasks, |worker, _, task| worker.check_source(task, &file.stamp))?;
                    fetches(tasks, Cost::LOCAL)
                        .try_for_each(|(want, tasks)| self.fetch_and_finish(file, &want, tasks))
                });
                // Bytes that fail to decode because the file is changing are blamed on the change.
                finished
                    .map_err(|error| self.blame(&tasks[0], error))?
                    .unwrap_or_else(|| self.each(tasks, Self::absent))
            }
        })
    }

    /// For tasks that one fetch serves.
    #[inline]
    fn fetch_and_finish(&mut self, file: &OpenFile, want: &Want, tasks: &[Task]) -> Result<()> {
        let (first, leaf) = (&tasks[0], self.leaf(&tasks[0]));
        let blame = |error| leaf.blame(first.chunk, &first.reference, error);
        let range = want.within(file.size()).map_err(blame)?;
        if let Some(bytes) = file.mapped(range.clone()) {
            return self.finish_all(range.start, bytes, &file.stamp, tasks);
        }
        if let ([_], Some(word)) = (tasks, leaf.finish.as_swap())
            && let Some((output, run)) = first.only_transfer(leaf)
            && run.is_run_of(range.end - range.start, leaf.finish.stored_size)
            && (first.windowed_size().is_some() || first.size == Some(range.end - range.start))
        {
            self.done += run.count();
            let read =
                |out: &mut [u8]| file.read_at(range.start, out).map(|()| codec::swap_in_place(word, out));
            return self.round.reading.outputs[output]
                .write_run(&run, leaf.finish.stored_size, read)
                .map_err(blame);
        }
        let mut buffer = std::mem::take(&mut self.scratch.get_or_insert_default().fetched);
        let bytes = limits::room(&mut buffer, range.end - range.start).map_err(blame)?;
        file.read_at(range.start, bytes).map_err(blame)?;
        self.finish_all(range.start, bytes, &file.stamp, tasks)?;
        self.scratch.get_or_insert_default().fetched = buffer;
        Ok(())
    }

    /// For tasks whose bytes came from a server.
    pub(super) fn finish_fetched(
        &mut self,
        want: &Want,
        tasks: &[Task],
        fetched: Result<Option<Fetched>>,
    ) -> Result<()> {
        let Some(Fetched { bytes, stamp, .. }) = fetched.map_err(|error| self.blame(&tasks[0], error))?
        else {
            return self.each(tasks, Self::absent);
        };
        self.each(tasks, |worker, _, task| worker.check_source(task, &stamp))?;
        if stamp.size.is_none() {
            self.each(&tasks[..1], |_, _, task| probe_size(&task.reference, task.windowed_size()))?;
        }
        self.finish_all(if let Want::Range(range) = want { range.start } else { 0 }, &bytes, &stamp, tasks)
    }

    #[inline]
    fn check_source(&self, task: &Task, stamp: &Stamp) -> Result<()> {
        let Reference::Virtual { source, range } = &task.reference else { return Ok(()) };
        if let Some(shard) = &self.leaf(task).shard {
            source.check_unchanged(Some(&shard.stamp), stamp)?;
        }
        check_extent(range.as_ref(), stamp.size, task.windowed_size())
    }

    /// `bytes` begin at offset `start` of the tasks' source.
    #[inline]
    fn finish_all(&mut self, start: u64, bytes: &[u8], stamp: &Stamp, tasks: &[Task]) -> Result<()> {
        self.each(tasks, |worker, scratch, task| {
            let bytes = match &task.want {
                Want::Range(range) => {
                    let own = bytes.get(
                        range.start.wrapping_sub(start) as usize..range.end.wrapping_sub(start) as usize,
                    );
                    own.ok_or_else(|| source::too_short(stamp.size, range.end))?
                }
                _ => bytes,
            };
            worker.finish(scratch, task, bytes, stamp)
        })
    }

    #[inline]
    fn finish(&mut self, scratch: &mut Scratch, task: &Task, bytes: &[u8], stamp: &Stamp) -> Result<()> {
        let leaf = self.leaf(task);
        match (&task.action, &leaf.chain.serializer) {
            (Action::Window { output, transfer }, _) => {
                self.done += transfer.count();
                let first = transfer.source_bytes(1).start;
                self.round.reading.outputs[*output].place(
                    transfer.clone(),
                    bytes,
                    first,
                    &leaf.finish,
                    &mut scratch.blocks,
                )
            }
            (Action::Index, Serializer::Shard(shard)) => {
                let index = scratch.decoder.decode(&shard.index.codecs, bytes, task.size)?;
                let size = task.reference.length().or(stamp.size);
                let inner =
                    leaf.open_shard(shard, task.chunk, index, &task.reference, size, stamp.clone())?;
                lock(&self.round.next).push(inner);
                Ok(())
            }
            (_, Serializer::Shard(shard)) => self.decode_shard(scratch, task, shard, bytes),
            (_, Serializer::Strings) => self.decode_strings(scratch, task, bytes),
            (_, Serializer::Elements(_)) => self.decode_elements(scratch, task, bytes),
        }
    }

    #[inline]
    fn decode_elements(&mut self, scratch: &mut Scratch, task: &Task, stored: &[u8]) -> Result<()> {
        let (leaf, outputs) = (self.leaf(task), self.round.reading.outputs);
        let (codecs, element_size) = (&leaf.chain.codecs, leaf.finish.stored_size);
        let mut transfers = leaf.transfers(task.chunk).map(|(output, transfer)| {
            self.done += transfer.count();
            (&outputs[output], transfer)
        });
        let Some((output, transfer)) = transfers.next() else { return Ok(()) };
        let is_whole = task.size.is_some_and(|size| transfer.is_run_of(size, element_size));
        if is_whole && leaf.finish.is_copy() && leaf.batch.plans().len() == 1 {
            return output
                .write_run(&transfer, element_size, |out| scratch.decoder.decode_into(codecs, stored, out));
        }
        let values = scratch.decoder.decode(codecs, stored, task.size)?;
        output.place(transfer, values, 0, &leaf.finish, &mut scratch.blocks)?;
        transfers.try_for_each(|(output, transfer)| {
            output.place(transfer, values, 0, &leaf.finish, &mut scratch.blocks)
        })
    }

    fn decode_strings(&mut self, scratch: &mut Scratch, task: &Task, stored: &[u8]) -> Result<()> {
        let leaf = self.leaf(task);
        let shape = leaf.stored_shape(&leaf.batch.coords(task.chunk));
        let data = scratch.decoder.decode(&leaf.chain.codecs, stored, None)?;
        let items = codec::decode_strings(data, limits::product(shape.iter().copied())?)?;
        // Lengths below 128 are ASCII too, so one look at the chunk usually settles all of its strings.
        let is_valid = *leaf.array.dtype() != DataType::String || data.is_ascii();
        let item = |n: u64| {
            let bytes = &data[items[n as usize].start as usize..items[n as usize].end as usize];
            ensure!(is_valid || str::from_utf8(bytes).is_ok(), Chunk, "string {n} is not UTF-8");
            Ok(bytes)
        };
        leaf.transfers(task.chunk).try_for_each(|(output, transfer)| {
            self.done += transfer.count();
            let bytes = transfer.count().min(items.len() as u64) * (data.len() / items.len()) as u64;
            self.round.reading.outputs[output].place_strings(&transfer, bytes, item)
        })
    }

    /// A shard behind a compressor or checksum is decoded whole, and read at once so that few are in memory.
    fn decode_shard(
        &mut self,
        scratch: &mut Scratch,
        task: &Task,
        shard: &Shard,
        stored: &[u8],
    ) -> Result<()> {
        let leaf = self.leaf(task);
        let decoded = scratch.decoder.decode(&leaf.chain.codecs, stored, None)?;
        let mut whole = limits::with_capacity(decoded.len() as u64)?;
        whole.extend_from_slice(decoded);
        let whole = bytes::Bytes::from(whole);
        let (entries, len) = leaf.index_size(shard, task.chunk)?;
        let size = whole.len() as u64;
        let [index, _] = shard.index_and_data(len, size)?;
        let index = &whole[index.start as usize..index.end as usize];
        let index = scratch.decoder.decode(&shard.index.codecs, index, Some(entries))?;
        let inner = leaf.open_shard(
            shard,
            task.chunk,
            index,
            &Reference::Inline(whole.clone()),
            Some(size),
            Stamp::default(),
        )?;
        self.round.reading.run_on(Some(1), vec![inner], &mut None)
    }

    /// Only in a Zarr folder does an absent file mean a missing chunk.
    fn absent(&mut self, scratch: &mut Scratch, task: &Task) -> Result<()> {
        let leaf = self.leaf(task);
        let folder = leaf.chunked().folder().filter(|_| leaf.shard.is_none()).ok_or_else(source::absent)?;
        if !leaf.folder_checked.swap(true, Ordering::Relaxed) {
            folder.check_present()?;
        }
        self.fill(scratch, task)
    }

    fn fill(&mut self, _: &mut Scratch, task: &Task) -> Result<()> {
        let leaf = self.leaf(task);
        let mut fill = |output: usize, transfer: Transfer| {
            self.done += transfer.count();
            self.round.reading.outputs[output].fill(transfer, leaf.array.meta(), &leaf.finish)
        };
        match &task.action {
            Action::Window { output, transfer } => fill(*output, transfer.clone()),
            _ => leaf
                .pieces(task.chunk)
                .try_for_each(|(output, piece)| fill(output, Transfer::repeating(&piece.factors))),
        }
    }
}
