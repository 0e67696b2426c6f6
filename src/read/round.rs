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
use super::queue::{Queue, Task, fetches};
use super::work::Worker;
use super::{Progress, pool};
use crate::array::Array;
use crate::error::{Error, Result, error};
use crate::process::lock;
use crate::source::{self, Fetched, Pending, Source, Want};
use crate::window::Cost;

/// Nanoseconds of work in one job. Below the least, waking a thread costs more than it saves.
const JOB_EFFORT: (u64, u64) = (50_000, 2_000_000);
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
        self.run_on(self.threads.unwrap_or_else(pool::cores), leaves, progress)
    }

    pub(super) fn run_on(
        &self,
        threads: usize,
        mut leaves: Vec<Leaf>,
        progress: &mut Option<Progress>,
    ) -> Result<()> {
        while !leaves.is_empty() {
            // Large jobs keep threads on separate huge pages of a large output.
            let effort = (self.output_bytes / 32 / threads as u64).clamp(JOB_EFFORT.0, JOB_EFFORT.1);
            let round = Round {
                reading: self,
                leaves: &leaves,
                effort,
                state: Mutex::default(),
                next: Mutex::default(),
            };
            round.run(threads, progress)?;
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
    effort: u64,
    state: Mutex<State>,
    /// The next round's leaves.
    pub next: Mutex<Vec<Leaf>>,
}

#[derive(Default)]
struct State {
    queue: Queue,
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
    fn run(&self, threads: usize, progress: &mut Option<Progress>) -> Result<()> {
        let (first, breadth) = {
            let state = &mut *lock(&self.state);
            let first = self.take(state)?;
            let requests = state.remote.as_ref().map_or(0, |remote| remote.started.saturating_sub(1));
            (first, state.queue.breadth(self.leaves).saturating_add(requests))
        };
        let helpers = (threads as u64 - 1).min(breadth) as usize;
        pool::with_helpers(helpers, &|| self.work(None, &mut None), || self.work(first, progress));
        let state = &mut *lock(&self.state);
        // A request whose task died would otherwise leave its part of the output unwritten.
        let lost = state.remote.as_ref().is_some_and(|remote| !remote.in_flight.is_empty());
        state.failure.take().or(lost.then(|| error!(Source, "a request was abandoned"))).map_or(Ok(()), Err)
    }

    /// Does jobs until none is left or some thread has failed.
    fn work(&self, first: Option<Job>, progress: &mut Option<Progress>) {
        if let Err(error) = self.try_work(first, progress) {
            let state = &mut *lock(&self.state);
            state.failure.get_or_insert(error);
            state.remote = None;
        }
    }

    fn try_work(&self, mut first: Option<Job>, progress: &mut Option<Progress>) -> Result<()> {
        let mut worker = Worker::new(self);
        while let Some(job) =
            first.take().map_or_else(|| self.take(&mut lock(&self.state)), |job| Ok(Some(job)))?
        {
            match job {
                Job::Local(mut tasks) => {
                    fetches(&mut tasks, Cost::LOCAL)
                        .try_for_each(|(want, tasks)| worker.fetch_and_finish(&want, tasks))?;
                }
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
            let done = worker.report();
            progress.as_mut().map_or(Ok(()), |progress| progress.tick(done, self.reading.total))?;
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
        while !is_behind && !exhausted && effort < self.effort && remote.len() < REMOTE_LOOKAHEAD {
            match state.queue.next(self.leaves)? {
                Some(task) if task.source().is_some_and(|source| source.is_remote()) => remote.push(task),
                Some(task) => {
                    effort = effort.saturating_add(task.effort(&self.leaves[task.leaf]));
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
        self.waiting.extend(fetches(&mut tasks, Cost::REMOTE).filter_map(|(want, tasks)| {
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
