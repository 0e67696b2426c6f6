//! Shares a read's tasks among threads, and keeps remote requests in flight.
//!
//! Every thread runs the same loop: take the next job, do it. A job is either local tasks, which the
//! thread fetches itself, or tasks whose bytes have arrived from a server.

use std::collections::VecDeque;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::AtomicU64;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError, Sender};
use smallvec::SmallVec;

use super::leaf::Leaf;
use super::output::Output;
use super::pace::{Pace, THREADS_ON_DISK};
use super::queue::{Queue, Task, by_source, fetches};
use super::work::Worker;
use super::{Progress, pool};
use crate::array::Array;
use crate::error::{Error, Result, error};
use crate::process::lock;
use crate::source::{self, Fetched, Pending, Source, Want};
use crate::window::Cost;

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
    pace: Pace,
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

/// Arrives even if its request dies, since its part of the output would otherwise stay unwritten.
struct Reply {
    to: Sender<Arrival>,
    asked: Option<(u64, Request)>,
}

impl Reply {
    fn send(&mut self, fetched: Result<Option<Fetched>>) {
        if let Some((id, request)) = self.asked.take() {
            let _ = self.to.send((id, request, fetched));
        }
    }
}

impl Drop for Reply {
    fn drop(&mut self) {
        if self.asked.is_some() {
            self.send(Err(error!(Source, "the request was abandoned")));
        }
    }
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
        pool::with_crew(&|| self.work(None, &mut |_| Ok(())), |crew| {
            crew.grow_to(breadth.min(self.threads() - 1));
            let may_grow = self.most_threads.is_none() && breadth >= self.threads();
            let mut watch = may_grow.then(pool::disk_reads);
            self.work(first, &mut |done| {
                if watch.is_some_and(|before| pool::disk_reads() > before) {
                    watch = None;
                    if lock(&self.state).pace.meet_disk() {
                        crew.grow_to(breadth.min(THREADS_ON_DISK - 1));
                    }
                }
                progress.as_mut().map_or(Ok(()), |progress| progress.tick(done, self.reading.total))
            });
        });
        lock(&self.state).failure.take().map_or(Ok(()), Err)
    }

    /// Does jobs until none is left or some thread has failed. After each, `tell` gets the elements done by all.
    fn work(&self, first: Option<Job>, tell: &mut dyn FnMut(u64) -> Result<()>) {
        let stop = |error| {
            let state = &mut *lock(&self.state);
            state.failure.get_or_insert(error);
            state.remote = None;
        };
        // After a panic too, the others must not wait for what this thread had taken.
        match catch_unwind(AssertUnwindSafe(|| self.try_work(first, tell))) {
            Ok(outcome) => outcome.unwrap_or_else(stop),
            Err(panic) => {
                stop(error!(Cancelled, "a thread panicked"));
                resume_unwind(panic);
            }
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
        let (mut local, mut remote, mut exhausted) = (Tasks::new(), Vec::new(), false);
        let mut budget = state.pace.budget(self.reading.output_bytes, self.threads());
        let has_backlog = state.remote.as_ref().is_some_and(|remote| !remote.waiting.is_empty());
        while !has_backlog && !exhausted && !budget.is_spent() && remote.len() < REMOTE_LOOKAHEAD {
            match state.queue.next(self.leaves)? {
                Some(task) if task.source().is_some_and(|source| source.is_remote()) => remote.push(task),
                Some(task) => {
                    state.pace.spend(&mut budget, &task, task.effort(&self.leaves[task.leaf]));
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
            let mut reply = Reply { to: sender, asked: Some((id, request)) };
            let pending = source::start_fetch(source, want, move |fetched| reply.send(fetched))?;
            self.in_flight.insert(id, pending);
        }
        if exhausted && self.waiting.is_empty() {
            self.sender = None;
        }
        Ok(self.arrivals.clone())
    }
}
