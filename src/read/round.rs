//! Shares a read's tasks among threads.
//!
//! Every thread runs the same loop: take the next job, do it. A job is either local tasks, which the
//! thread fetches itself, or tasks whose bytes have arrived from a server.

use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::sync::atomic::AtomicU64;
use std::time::Duration;

use crossbeam_channel::{Receiver, RecvTimeoutError};
use smallvec::SmallVec;

use super::flights::{Arrival, Flights};
use super::leaf::Leaf;
use super::output::Output;
use super::pace::{Pace, THREADS_ON_DISK};
use super::queue::{Queue, Task};
use super::work::Worker;
use super::{Progress, pool};
use crate::array::Array;
use crate::error::{Error, Result, error};
use crate::process::lock;

/// Remote tasks that are looked at together for ranges to merge.
const REMOTE_LOOKAHEAD: usize = 16_384;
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
    remote: Option<Box<Flights>>,
    failure: Option<Error>,
}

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
                            remote.finish(id, &request);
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
        let has_backlog = state.remote.as_ref().is_some_and(|remote| remote.has_backlog());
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
            state.remote.get_or_insert_with(Flights::new).enqueue(remote);
        }
        let arrivals = state.remote.as_mut().map(|remote| remote.start(exhausted)).transpose()?;
        Ok(if local.is_empty() { arrivals.map(Job::Await) } else { Some(Job::Local(local)) })
    }
}
