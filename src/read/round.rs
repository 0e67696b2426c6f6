//! Shares a read's tasks among threads, and keeps remote requests in flight.
//!
//! Every thread runs the same loop: take the next job, do it. A job is either local tasks, which the
//! thread fetches itself, or tasks whose bytes have arrived from a server.

use std::collections::VecDeque;
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use smallvec::SmallVec;

use super::leaf::Leaf;
use super::output::Output;
use super::queue::{Queue, Task, by_source, fetches};
use super::work::Worker;
use super::{Progress, pool};
use crate::array::Array;
use crate::error::{Error, Result, error};
use crate::process::lock;
use crate::source::{self, Fetched, Pending, Source, Want};
use crate::window::Cost;

/// The least nanoseconds of work in a job. For less, waking a thread costs more than it saves.
const JOB_EFFORT: u64 = 50_000;
/// Jobs grow to this much output, so that threads do not meet in one huge page and both clear it.
const JOB_BYTES: u64 = 16 << 20;
const JOB_TASKS: usize = 2048;
/// Threads that wait for a disk leave the cores idle, and a disk serves many requests at once.
const THREADS_ON_DISK: usize = 16;
/// Larger fetches keep a disk busy by themselves, and more threads would only take more memory.
const SMALL_FETCH: u64 = 4 << 20;
/// Remote tasks that are looked at together for ranges to merge.
const REMOTE_LOOKAHEAD: usize = 16_384;
const REQUESTS_IN_FLIGHT: usize = 96;
const BYTES_IN_FLIGHT: u64 = 128 << 20;
/// How often a thread that waits for a server looks up, to report progress or to stop.
const POLL: Duration = Duration::from_millis(20);

/// What all rounds of one read share.
pub(super) struct Reading<'a> {
    pub outputs: &'a [Output<'a>],
    /// Output elements written, and in all.
    pub done: AtomicU64,
    total: u64,
    threads: Option<usize>,
    output_bytes: u64,
}

impl<'a> Reading<'a> {
    pub(super) fn new(array: &Array, outputs: &'a [Output<'a>], total: u64) -> Self {
        let output_bytes = outputs.iter().map(|output| output.len() as u64).sum();
        Self { outputs, done: 0.into(), total, threads: array.label().origin.threads, output_bytes }
    }

    /// Reads `leaves`, then the insides of their shards, and so on.
    pub(super) fn run(&self, leaves: Vec<Leaf>, progress: &mut Option<Progress>) -> Result<()> {
        self.run_on(self.threads, leaves, progress)
    }

    pub(super) fn run_on(
        &self,
        most_threads: Option<usize>,
        mut leaves: Vec<Leaf>,
        progress: &mut Option<Progress>,
    ) -> Result<()> {
        while !leaves.is_empty() {
            let (state, next) = Default::default();
            let round = Round { reading: self, leaves: &leaves, most_threads, state, next };
            round.run(progress)?;
            let next = std::mem::take(&mut *lock(&round.next));
            drop(round);
            leaves = next;
        }
        Ok(())
    }
}

pub(super) struct Round<'a> {
    pub reading: &'a Reading<'a>,
    pub leaves: &'a [Leaf],
    most_threads: Option<usize>,
    state: Mutex<State>,
    /// The next round's leaves.
    pub next: Mutex<Vec<Leaf>>,
}

#[derive(Default)]
struct State {
    queue: Queue,
    /// Roughly the output that the jobs so far will fill.
    bytes_taken: u64,
    is_on_disk: bool,
    remote: Option<Box<Remote>>,
    failure: Option<Error>,
}

struct Remote {
    waiting: VecDeque<Request>,
    in_flight: foldhash::HashMap<u64, Pending>,
    bytes_in_flight: u64,
    started: u64,
    /// Dropped after the last request starts, so that waiting threads wake when the last reply is taken.
    sender: Option<Sender<Arrival>>,
    arrivals: Receiver<Arrival>,
}

struct Request {
    source: Arc<Source>,
    want: Want,
    bytes: u64,
    tasks: Vec<Task>,
}

type Arrival = (u64, Request, Result<Option<Fetched>>);
type Tasks = SmallVec<[Task; 1]>;

#[expect(clippy::large_enum_variant, reason = "a small read's one task stays off the heap")]
enum Job {
    Local(Tasks),
    Await(Receiver<Arrival>),
}

impl Round<'_> {
    fn threads(&self) -> usize {
        self.most_threads.unwrap_or_else(pool::cores)
    }

    fn run(&self, progress: &mut Option<Progress>) -> Result<()> {
        let (first, breadth) = {
            let state = &mut *lock(&self.state);
            let first = self.take(state)?;
            let requests = state.remote.as_ref().map_or(0, |remote| remote.started.saturating_sub(1));
            (first, state.queue.breadth(self.leaves).saturating_add(requests) as usize)
        };
        let is_small =
            |task: &Task| task.bytes() <= SMALL_FETCH && task.effort(&self.leaves[task.leaf]) <= SMALL_FETCH;
        let may_grow = self.most_threads.is_none()
            && breadth >= self.threads()
            && matches!(&first, Some(Job::Local(tasks)) if is_small(&tasks[0]));
        pool::with_crew(&|| self.work(None, &mut |_| Ok(())), |crew| {
            crew.grow_to(breadth.min(self.threads() - 1));
            let mut disk_reads = may_grow.then(pool::disk_reads);
            self.work(first, &mut |done| {
                if disk_reads.take_if(|before| pool::disk_reads() > *before).is_some() {
                    lock(&self.state).is_on_disk = true;
                    crew.grow_to(breadth.min(THREADS_ON_DISK - 1));
                }
                progress.as_mut().map_or(Ok(()), |progress| progress.tick(done, self.reading.total))
            });
        });
        let state = &mut *lock(&self.state);
        // A request whose task died would otherwise leave its part of the output unwritten.
        let lost = state.remote.as_ref().is_some_and(|remote| !remote.in_flight.is_empty());
        state.failure.take().or(lost.then(|| error!(Source, "a request was abandoned"))).map_or(Ok(()), Err)
    }

    /// Does jobs until none is left or some thread has failed. After each, `tell` gets the elements done by all.
    fn work(&self, first: Option<Job>, tell: &mut dyn FnMut(u64) -> Result<()>) {
        if let Err(error) = self.try_work(first, tell) {
            let state = &mut *lock(&self.state);
            state.failure.get_or_insert(error);
            state.remote = None;
        }
    }

    fn try_work(&self, mut first: Option<Job>, tell: &mut dyn FnMut(u64) -> Result<()>) -> Result<()> {
        let mut worker = Worker::new(self);
        while let Some(job) =
            first.take().map_or_else(|| self.take(&mut lock(&self.state)), |job| Ok(Some(job)))?
        {
            match job {
                Job::Local(mut tasks) => worker.fetch_and_finish_all(&mut tasks)?,
                Job::Await(arrivals) => match arrivals.recv_timeout(POLL) {
                    Ok((id, request, fetched)) => {
                        worker.finish_fetched(&request.want, &request.tasks, fetched)?;
                        if let Some(remote) = &mut lock(&self.state).remote {
                            remote.in_flight.remove(&id);
                            remote.bytes_in_flight -= request.bytes;
                        }
                    }
                    Err(RecvTimeoutError::Timeout) => {}
                    Err(RecvTimeoutError::Disconnected) => break,
                },
            }
            tell(worker.report())?;
        }
        Ok(())
    }

    /// The next job. Remote tasks met on the way are started, as far as the bounds allow.
    fn take(&self, state: &mut State) -> Result<Option<Job>> {
        if state.failure.is_some() {
            return Ok(None);
        }
        let (mut local, mut remote, mut effort, mut exhausted) = (Tasks::new(), Vec::new(), 0u64, false);
        let is_behind = state.remote.as_ref().is_some_and(|remote| !remote.waiting.is_empty());
        // Jobs start small, to find out early whether the disk is waited on, and end small, so that threads finish together.
        let left = self.reading.output_bytes.saturating_sub(state.bytes_taken);
        let share =
            (left / 2 / self.threads() as u64).min(JOB_BYTES).min(state.bytes_taken.saturating_mul(8));
        let enough = state.bytes_taken.saturating_add(if state.is_on_disk { 0 } else { share });
        while !is_behind
            && !exhausted
            && remote.len() < REMOTE_LOOKAHEAD
            && local.len() < JOB_TASKS
            && (effort < JOB_EFFORT || state.bytes_taken < enough)
        {
            match state.queue.next(self.leaves)? {
                Some(task) if task.source().is_some_and(|source| source.is_remote()) => remote.push(task),
                Some(task) => {
                    effort = effort.saturating_add(task.effort(&self.leaves[task.leaf]));
                    state.bytes_taken = state.bytes_taken.saturating_add(task.output_bytes());
                    local.push(task);
                }
                None => exhausted = true,
            }
        }
        if !remote.is_empty() {
            state.remote.get_or_insert_with(Remote::new).enqueue(remote);
        }
        let arrivals = state.remote.as_mut().map(|remote| remote.start(exhausted)).transpose()?;
        Ok(if local.is_empty() { arrivals.map(Job::Await) } else { Some(Job::Local(local)) })
    }
}

impl Remote {
    fn new() -> Box<Self> {
        let (sender, arrivals) = crossbeam_channel::unbounded();
        let (waiting, in_flight) = Default::default();
        Self { waiting, in_flight, bytes_in_flight: 0, started: 0, sender: Some(sender), arrivals }.into()
    }

    fn enqueue(&mut self, mut tasks: Vec<Task>) {
        let merged = by_source(&mut tasks).flat_map(|tasks| fetches(tasks, Cost::REMOTE));
        self.waiting.extend(merged.filter_map(|(want, tasks)| {
            let bytes =
                if let Want::Range(range) = &want { range.end - range.start } else { tasks[0].bytes() };
            Some(Request {
                source: tasks[0].source()?.clone(),
                want,
                bytes: bytes.min(BYTES_IN_FLIGHT),
                tasks: tasks.into(),
            })
        }));
    }

    fn start(&mut self, exhausted: bool) -> Result<Receiver<Arrival>> {
        while self.in_flight.len() < REQUESTS_IN_FLIGHT
            && let Some(sender) = self.sender.clone()
            && let Some(request) =
                self.waiting.pop_front_if(|next| self.bytes_in_flight + next.bytes <= BYTES_IN_FLIGHT)
        {
            let (id, source, want) = (self.started, request.source.clone(), request.want.clone());
            (self.started, self.bytes_in_flight) = (id + 1, self.bytes_in_flight + request.bytes);
            let pending =
                source::start_fetch(source, want, move |fetched| drop(sender.send((id, request, fetched))))?;
            self.in_flight.insert(id, pending);
        }
        if exhausted && self.waiting.is_empty() {
            self.sender = None;
        }
        Ok(self.arrivals.clone())
    }
}
