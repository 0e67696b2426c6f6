//! Worker threads that help a caller with its read, started on first use in each process.
//!
//! The caller always works too, and waits only for helpers that have begun. So a read never queues
//! behind another, and still finishes when no thread can be started.

use std::any::Any;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::{Arc, Mutex, PoisonError, RwLock};
use std::time::{Duration, Instant};

use crossbeam_channel::{Receiver, Sender};

use crate::process::{PerProcess, lock};

const MOST_THREADS: usize = 1024;
const WAKING: Duration = Duration::from_micros(100);

/// An invitation to help. The work is withdrawn when the caller is done.
struct Offer {
    work: RwLock<Option<&'static (dyn Fn() + Sync)>>,
    panic: Mutex<Option<Box<dyn Any + Send>>>,
}

struct Pool {
    offers: (Sender<Arc<Offer>>, Receiver<Arc<Offer>>),
    threads: Mutex<usize>,
}

impl Pool {
    /// Starts threads until there are `wanted` or the system refuses, and gives how many there are.
    fn grow_to(&self, wanted: usize) -> usize {
        let mut threads = lock(&self.threads);
        while *threads < wanted {
            let offers = self.offers.1.clone();
            match std::thread::Builder::new().name("zarrweave".into()).spawn(move || serve(&offers)) {
                Ok(_) => *threads += 1,
                Err(_) => break,
            }
        }
        *threads
    }
}

pub(super) fn cores() -> usize {
    static CORES: PerProcess<usize> = PerProcess::new();
    *CORES.get_or_init(|| std::thread::available_parallelism().map_or(1, usize::from))
}

/// A count that rises whenever this thread has to fetch from a disk and not from the page cache.
#[allow(unsafe_code)]
pub(super) fn disk_reads() -> i64 {
    #[cfg(not(target_os = "linux"))]
    use libc::RUSAGE_SELF as WHO;
    #[cfg(target_os = "linux")]
    use libc::RUSAGE_THREAD as WHO;
    // SAFETY: zeros are a valid `rusage`, and the call only writes to it.
    unsafe {
        let mut usage = std::mem::zeroed::<libc::rusage>();
        libc::getrusage(WHO, &mut usage);
        usage.ru_inblock
    }
}

/// The helpers of one piece of work. Dropping it withdraws the work, and waits for those who have begun.
pub(super) struct Crew<'a> {
    work: &'a (dyn Fn() + Sync),
    offer: Option<Arc<Offer>>,
    invited: usize,
}

/// Runs `own` here, and `work` on the threads that it invites. Returns when all have finished.
#[inline]
pub(super) fn with_crew(work: &(dyn Fn() + Sync), own: impl FnOnce(&mut Crew)) {
    let mut crew = Crew { work, offer: None, invited: 0 };
    own(&mut crew);
    if let Some(offer) = crew.offer.clone() {
        drop(crew);
        if let Some(panic) = lock(&offer.panic).take() {
            resume_unwind(panic);
        }
    }
}

impl Crew<'_> {
    /// Invites threads until there are `helpers`.
    #[allow(unsafe_code)]
    pub(super) fn grow_to(&mut self, helpers: usize) {
        static POOL: PerProcess<Pool> = PerProcess::new();
        let helpers = helpers.min(MOST_THREADS);
        if helpers <= self.invited {
            return;
        }
        let pool = POOL.get_or_init(|| Pool { offers: crossbeam_channel::unbounded(), threads: 0.into() });
        let helpers = helpers.min(pool.grow_to(helpers));
        // SAFETY: the reference is used only under the read lock, and `drop` takes it out under the write lock.
        // A crew is only ever lent, so it cannot be forgotten instead.
        let work =
            unsafe { std::mem::transmute::<&(dyn Fn() + Sync), &'static (dyn Fn() + Sync)>(self.work) };
        let offer =
            self.offer.get_or_insert_with(|| Offer { work: Some(work).into(), panic: None.into() }.into());
        for _ in self.invited..helpers {
            self.invited += 1;
            let _ = pool.offers.0.send(offer.clone());
        }
    }
}

impl Drop for Crew<'_> {
    #[inline]
    fn drop(&mut self) {
        if let Some(Offer { work, .. }) = self.offer.as_deref() {
            let wait = || work.write().unwrap_or_else(PoisonError::into_inner);
            *soon(|| work.try_write().ok()).unwrap_or_else(wait) = None;
        }
    }
}

fn serve(offers: &Receiver<Arc<Offer>>) {
    while let Some(offer) = soon(|| offers.try_recv().ok()).or_else(|| offers.recv().ok()) {
        offer.accept();
    }
}

/// Tries for about as long as sleeping and being woken would take.
fn soon<T>(attempt: impl Fn() -> Option<T>) -> Option<T> {
    let started = Instant::now();
    loop {
        match attempt() {
            None if started.elapsed() < WAKING => std::thread::yield_now(),
            result => return result,
        }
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
