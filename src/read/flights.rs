//! Keeps one read's remote requests in flight, within bounds on their number and their bytes.

use std::collections::VecDeque;
use std::sync::Arc;

use crossbeam_channel::{Receiver, Sender};

use super::queue::{Task, by_source, fetches};
use crate::error::{Result, error};
use crate::source::{self, Fetched, Pending, Source, Want};
use crate::window::Cost;

const REQUESTS_IN_FLIGHT: usize = 96;
const BYTES_IN_FLIGHT: u64 = 128 << 20;

pub(super) struct Flights {
    waiting: VecDeque<Request>,
    in_flight: foldhash::HashMap<u64, Pending>,
    bytes_in_flight: u64,
    pub started: u64,
    /// Dropped after the last request starts, so that waiting threads wake when the last reply is taken.
    sender: Option<Sender<Arrival>>,
    arrivals: Receiver<Arrival>,
}

pub(super) struct Request {
    source: Arc<Source>,
    pub want: Want,
    bytes: u64,
    pub tasks: Vec<Task>,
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

pub(super) type Arrival = (u64, Request, Result<Option<Fetched>>);

impl Flights {
    pub(super) fn new() -> Box<Self> {
        let (sender, arrivals) = crossbeam_channel::unbounded();
        let (waiting, in_flight) = Default::default();
        Self { waiting, in_flight, bytes_in_flight: 0, started: 0, sender: Some(sender), arrivals }.into()
    }

    pub(super) fn enqueue(&mut self, mut tasks: Vec<Task>) {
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

    /// Whether some requests wait for room, so that gathering more would only take memory.
    pub(super) fn has_backlog(&self) -> bool {
        !self.waiting.is_empty()
    }

    /// Makes room once a request's bytes have been used.
    pub(super) fn finish(&mut self, id: u64, request: &Request) {
        self.in_flight.remove(&id);
        self.bytes_in_flight -= request.bytes;
    }

    /// Starts what the bounds allow. `exhausted` says that no more tasks will come.
    pub(super) fn start(&mut self, exhausted: bool) -> Result<Receiver<Arrival>> {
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
