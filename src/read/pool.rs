//! Worker threads that help a caller with its read, started on first use in each process.
//!
//! The caller always works too, and waits only for helpers that have begun. So a read never queues
//! behind another, and still finishes when no thread can be started.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError, RwLock};

use crossbeam_channel::{Receiver, Sender};

use crate::process::{PerProcess, lock};

const MOST_THREADS: usize = 1024;

/// An invitation to help. The work is withdrawn when the caller is done.
struct Offer {
    work: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

struct Pool {
    offers: (Sender<Arc<Offer>>, Receiver<Arc<Offer>>),
    threads: AtomicUsize,
}

pub(super) fn cores() -> usize {
    static CORES: PerProcess<usize> = PerProcess::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// Runs `own` here, and `work` on up to `helpers` other threads. Returns when all have finished.
#[allow(unsafe_code)]
#[inline]
pub(super) fn with_helpers(helpers: usize, work: &(dyn Fn() + Sync), own: impl FnOnce()) {
    if helpers == 0 {
        return own();
    }
    static POOL: PerProcess<Pool> = PerProcess::new();
    let pool = POOL.get_or_init(|| Pool { offers: crossbeam_channel::unbounded(), threads: 0.into() });
    let helpers = helpers.min(MOST_THREADS);
    for _ in pool.threads.fetch_max(helpers, Ordering::Relaxed)..helpers {
        let offers = pool.offers.1.clone();
        let _ = std::thread::Builder::new()
            .name("zarrweave".into())
            .spawn(move || offers.iter().for_each(|offer| offer.accept()));
    }
    // SAFETY: the reference is used only under the read lock, and is taken out under the write lock
    // before this function returns or unwinds.
    let work = unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(work) };
    let offer = Arc::new(Offer { work: RwLock::new(Some(work)), panic: Mutex::default() });
    let outcome = catch_unwind(AssertUnwindSafe(|| {
        (0..helpers).for_each(|_| drop(pool.offers.0.send(offer.clone())));
        own();
    }));
    *offer.work.write().unwrap_or_else(PoisonError::into_inner) = None;
    if let Some(panic) = outcome.err().or_else(|| lock(&offer.panic).take()) {
        resume_unwind(panic);
    }
}

impl Offer {
    fn accept(&self) {
        if let Ok(work) = self.work.try_read()
            && let Some(Err(panic)) = work.map(|work| catch_unwind(AssertUnwindSafe(work)))
        {
            *lock(&self.panic) = Some(panic);
        }
    }
}
