//! Turns leaves into tasks, on demand, and groups tasks whose bytes are best fetched together.

use std::ops::Range;
use std::sync::Arc;

use smallvec::SmallVec;

use super::leaf::Leaf;
use crate::codec;
use crate::error::{Result, ensure};
use crate::limits;
use crate::manifest::{Cursor, Reference};
use crate::meta::Serializer;
use crate::source::{Source, Want};
use crate::window::{Cost, SMALL_CHUNK, Transfer, Windows};

/// A guess at the windows of an uncompressed chunk that is not yet cut.
const LIKELY_WINDOWS: u64 = 16;

/// One fetch's worth of work on one chunk.
#[derive(Clone)]
pub(super) struct Task {
    pub leaf: usize,
    /// The chunk's number in the leaf's batch.
    pub chunk: u64,
    pub reference: Reference,
    /// The bytes needed, counted from the start of the source or inline chunk.
    pub want: Want,
    /// The size of the serialised chunk, if its shape fixes it.
    pub size: Option<u64>,
    pub action: Action,
}

#[derive(Clone)]
#[expect(clippy::large_enum_variant, reason = "a box would cost an allocation per window")]
pub(super) enum Action {
    /// Decode the whole chunk, and place every piece of it.
    Decode,
    /// Read a shard's index, for the next round.
    Index,
    /// Place some elements of an uncompressed chunk.
    Window { output: usize, transfer: Transfer },
}

impl Task {
    #[inline]
    pub(super) fn source(&self) -> Option<&Arc<Source>> {
        if let Reference::Virtual { source, .. } = &self.reference { Some(source) } else { None }
    }

    /// What is taken from its bytes, if they are plain elements and one output wants them.
    #[inline]
    pub(super) fn only_transfer(&self, leaf: &Leaf) -> Option<(usize, Transfer)> {
        match &self.action {
            Action::Window { output, transfer } => Some((*output, transfer.clone())),
            Action::Decode if leaf.chain.bare_elements().is_some() && leaf.batch.plans().len() == 1 => {
                leaf.transfers(self.chunk).next()
            }
            _ => None,
        }
    }

    /// The size of the whole chunk, if this is a window of it.
    #[inline]
    pub(super) fn windowed_size(&self) -> Option<u64> {
        self.size.filter(|_| matches!(self.action, Action::Window { .. }))
    }

    /// The bytes to fetch, or a guess at them.
    #[inline]
    pub(super) fn bytes(&self) -> u64 {
        match &self.want {
            Want::Range(range) => range.end - range.start,
            Want::Last(len) => *len,
            Want::All(_) => self.size.unwrap_or(1 << 20),
        }
    }

    /// At most how much of the output it fills. An index counts as none, since its chunks come in the next round.
    #[inline]
    pub(super) fn output_bytes(&self) -> u64 {
        match self.action {
            Action::Decode => self.size.unwrap_or(self.bytes()),
            Action::Index => 0,
            Action::Window { .. } => self.bytes(),
        }
    }

    /// Roughly the nanoseconds that it takes, which only decides how work is shared out.
    #[inline]
    pub(super) fn effort(&self, leaf: &Leaf) -> u64 {
        let opening = if matches!(self.reference, Reference::Virtual { range: None, .. }) { 4000 } else { 0 };
        match self.action {
            Action::Decode if leaf.chain.is_seekable() => {
                opening + 200 + self.size.unwrap_or(self.bytes() * 8) / 8
            }
            Action::Decode => {
                (opening + 1000u64).saturating_add(self.size.unwrap_or(self.bytes().saturating_mul(4)))
            }
            Action::Index => opening + 5000 + self.bytes(),
            Action::Window { .. } => 700 + self.bytes() / 8,
        }
    }

    #[inline]
    fn sort_key(&self) -> (usize, u64) {
        let start = if let Want::Range(range) = &self.want { range.start } else { u64::MAX };
        (self.source().map_or(0, |source| Arc::as_ptr(source) as usize), start)
    }
}

/// Orders `tasks` by offset, in a group for each source. A task without a source is a group of its own.
#[inline]
pub(super) fn by_source(tasks: &mut [Task]) -> impl Iterator<Item = &[Task]> {
    if !tasks.is_sorted_by_key(Task::sort_key) {
        tasks.sort_by_cached_key(Task::sort_key);
    }
    tasks.chunk_by(|a, b| a.source().zip(b.source()).is_some_and(|(a, b)| Arc::ptr_eq(a, b)))
}

/// Cuts one source's tasks into those that one fetch serves, each with what to fetch.
#[inline]
pub(super) fn fetches(mut tasks: &[Task], cost: Cost) -> impl Iterator<Item = (Want, &[Task])> {
    std::iter::from_fn(move || {
        let (first, others) = tasks.split_first()?;
        let mut want = first.want.clone();
        let joined = others.iter().take_while(|task| match (&mut want, &task.want) {
            (Want::Range(merged), Want::Range(next)) => cost.merge(merged, next),
            _ => false,
        });
        let len = 1 + joined.count();
        Some((want, tasks.split_off(..len)?))
    })
}

/// The place reached in a round's leaves.
#[derive(Default)]
pub(super) struct Queue {
    leaf: usize,
    chunk: u64,
    cursor: Cursor,
    /// Uncompressed chunks whose windows are being handed out.
    cutting: SmallVec<[Cutting; 1]>,
}

struct Cutting {
    /// The task for the whole chunk.
    whole: Task,
    output: usize,
    windows: Windows,
    next: u64,
}

impl Queue {
    /// At most how many threads the rest could keep busy.
    pub(super) fn breadth(&self, leaves: &[Leaf]) -> u64 {
        let tasks_each = |leaf: &Leaf| if leaf.chain.bare_elements().is_some() { LIKELY_WINDOWS } else { 1 };
        let chunks = leaves
            .get(self.leaf)
            .map_or(0, |leaf| (leaf.batch.len() - self.chunk).saturating_mul(tasks_each(leaf)));
        let windows: u64 = self.cutting.iter().map(|cutting| cutting.windows.len() - cutting.next).sum();
        if self.leaf + 1 < leaves.len() { u64::MAX } else { chunks.saturating_add(windows) }
    }

    #[inline]
    pub(super) fn next(&mut self, leaves: &[Leaf]) -> Result<Option<Task>> {
        loop {
            if let Some(cutting) = self.cutting.last_mut() {
                let task = cutting.next_window(leaves);
                if cutting.next == cutting.windows.len() {
                    self.cutting.pop();
                }
                return Ok(Some(task));
            }
            let Some(leaf) = leaves.get(self.leaf) else { return Ok(None) };
            if self.chunk == leaf.batch.len() {
                (self.leaf, self.chunk, self.cursor) = (self.leaf + 1, 0, Cursor::default());
                continue;
            }
            let (chunk, coords) = (self.chunk, leaf.batch.coords(self.chunk));
            self.chunk += 1;
            let reference = leaf
                .reference(chunk, &coords, &mut self.cursor)
                .map_err(|error| error.at(leaf.array.label()))?;
            let mut task = Task {
                leaf: self.leaf,
                chunk,
                reference,
                want: Want::Range(0..0),
                size: None,
                action: Action::Decode,
            };
            let shape = leaf.stored_shape(&coords);
            match prepare(leaf, &shape, &mut task) {
                Ok(true) if !is_one_window(leaf, &coords, &shape, &task) => self.cut(leaf, &shape, task),
                Ok(_) => return Ok(Some(task)),
                Err(error) => return Err(leaf.blame(chunk, &task.reference, error)),
            }
        }
    }

    fn cut(&mut self, leaf: &Leaf, shape: &[u64], whole: Task) {
        let cost = Cost::of(whole.source().is_some_and(|source| source.is_remote()));
        self.cutting.extend(leaf.pieces(whole.chunk).map(|(output, piece)| {
            let windows =
                Windows::of(&piece.factors, shape, &leaf.chain.order, leaf.finish.stored_size as u64, cost);
            Cutting { whole: whole.clone(), output, windows, next: 0 }
        }));
    }
}

impl Cutting {
    #[inline]
    fn next_window(&mut self, leaves: &[Leaf]) -> Task {
        let transfer = self.windows.get(self.next);
        self.next += 1;
        let bytes = transfer.source_bytes(leaves[self.whole.leaf].finish.stored_size as u64);
        let start = if let Want::Range(range) = &self.whole.want { range.start } else { 0 };
        let (want, action) = (
            Want::Range(start + bytes.start..start + bytes.end),
            Action::Window { output: self.output, transfer },
        );
        Task { want, action, reference: self.whole.reference.clone(), ..self.whole }
    }
}

/// Whether cutting an uncompressed chunk would only give all of it again.
#[inline]
fn is_one_window(leaf: &Leaf, coords: &[u64], shape: &[u64], task: &Task) -> bool {
    task.bytes() <= Cost::LOCAL.max_len
        && matches!(leaf.batch.plans(), [plan] if plan.slices_cover(coords, shape))
}

/// Decides what to fetch for a chunk, refusing lengths that cannot be right. Gives whether to cut it into windows.
#[inline]
fn prepare(leaf: &Leaf, shape: &[u64], task: &mut Task) -> Result<bool> {
    let range = match &task.reference {
        Reference::Missing => {
            task.size = leaf.elements_size(shape).ok();
            return Ok(false);
        }
        Reference::Inline(bytes) => Some(0..bytes.len() as u64),
        Reference::Virtual { range, .. } => range.clone(),
    };
    let (chain, length) = (&leaf.chain, task.reference.length());
    if let Some(shard) = chain.shard().filter(|_| chain.is_seekable()) {
        let (entries, len) = leaf.index_size(shard, task.chunk)?;
        (task.action, task.size) = (Action::Index, Some(entries));
        task.want = match range {
            Some(Range { start, end }) => {
                let [index, _] = shard.index_and_data(len, end - start)?;
                Want::Range(start + index.start..start + index.end)
            }
            None if shard.index_at_start => Want::Range(0..len),
            None => Want::Last(len),
        };
        return Ok(false);
    }
    if let Serializer::Elements(_) = chain.serializer {
        task.size = Some(leaf.elements_size(shape)?);
    }
    let most = task.size.map_or(limits::CHUNK_BYTES, |size| codec::encoded_bound(&chain.codecs, size));
    task.want = range.map_or(Want::All(most.saturating_add(SMALL_CHUNK)), Want::Range);
    match task.size {
        Some(size) if chain.is_seekable() => {
            length.map_or(Ok(()), |length| codec::check_size(length, size))?;
            Ok(size > SMALL_CHUNK)
        }
        size => {
            let needed = size.unwrap_or(0);
            ensure!(
                needed <= limits::CHUNK_BYTES,
                Limit,
                "the chunk decodes to {needed} bytes, more than the limit of 4 GiB"
            );
            let is_possible =
                task.source().is_none() || length.is_none_or(|length| length <= most.saturating_add(1 << 20));
            ensure!(is_possible, Source, "the reference is longer than any encoding of its chunk can be");
            Ok(false)
        }
    }
}
