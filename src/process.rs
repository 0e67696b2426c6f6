//! Shared mutable state that survives `fork`.
//!
//! A forked child inherits locks that other threads held and pools whose threads are gone.
//! So every lock and pool that outlives a call sits in a [`PerProcess`], which a child sees as empty.
#![allow(unsafe_code)]

use std::borrow::Borrow;
use std::hash::Hash;
use std::marker::PhantomData;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};
use std::sync::{Mutex, MutexGuard, PoisonError};

use crate::error::Result;

static FORKS: AtomicUsize = AtomicUsize::new(0);

/// Two racing callers may both register the handler, which only makes the count rise by two.
fn count_forks() {
    static COUNTING: AtomicBool = AtomicBool::new(false);
    extern "C" fn in_child() {
        FORKS.fetch_add(1, Ordering::Relaxed);
    }
    if !COUNTING.load(Ordering::Acquire) {
        // SAFETY: the handler only increments an atomic, which is async-signal-safe.
        unsafe { libc::pthread_atfork(None, None, Some(in_child)) };
        COUNTING.store(true, Ordering::Release);
    }
}

/// A value made on first use in each process. A child leaks its parent's value and never touches it.
pub(crate) struct PerProcess<T: Send + Sync>(AtomicPtr<(usize, T)>, PhantomData<T>);

impl<T: Send + Sync> PerProcess<T> {
    pub(crate) const fn new() -> Self {
        Self(AtomicPtr::new(std::ptr::null_mut()), PhantomData)
    }

    pub(crate) fn get_or_init(&self, init: impl Fn() -> T) -> &T {
        loop {
            let current = self.0.load(Ordering::Acquire);
            // SAFETY: a published pointer is freed only by `drop`, which has exclusive access.
            if let Some((forks, value)) = unsafe { current.as_ref() }
                && *forks == FORKS.load(Ordering::Relaxed)
            {
                return value;
            }
            count_forks();
            let fresh = Box::into_raw(Box::new((FORKS.load(Ordering::Relaxed), init())));
            if self.0.compare_exchange(current, fresh, Ordering::AcqRel, Ordering::Acquire).is_err() {
                // SAFETY: another thread won, so `fresh` was never published.
                drop(unsafe { Box::from_raw(fresh) });
            }
        }
    }
}

impl<T: Send + Default> PerProcess<Mutex<T>> {
    pub(crate) fn lock(&self) -> MutexGuard<'_, T> {
        lock(self.get_or_init(Mutex::default))
    }
}

impl<T: Send + Sync> Default for PerProcess<T> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Send + Sync> Drop for PerProcess<T> {
    fn drop(&mut self) {
        let current = *self.0.get_mut();
        // SAFETY: a non-null pointer came from `Box::into_raw`, and no borrow of it is left.
        unsafe {
            if current.as_ref().is_some_and(|(forks, _)| *forks == FORKS.load(Ordering::Relaxed)) {
                drop(Box::from_raw(current));
            }
        }
    }
}

/// Locks regardless of poison: a panic is reported where it happened, and the caches stay valid.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Remembers values that are costly to load. Failures are not remembered.
pub(crate) struct Memo<K: Send, V: Send>(PerProcess<Mutex<foldhash::HashMap<K, V>>>);

impl<K: Hash + Eq + Send, V: Clone + Send> Memo<K, V> {
    pub(crate) fn get<Q: Hash + Eq + ?Sized>(&self, key: &Q) -> Option<V>
    where
        K: Borrow<Q>,
    {
        self.0.lock().get(key).cloned()
    }

    /// `load` runs outside the lock, so two threads may both run it; both get the first result.
    pub(crate) fn get_or_load(&self, key: K, load: impl FnOnce() -> Result<V>) -> Result<V> {
        if let Some(value) = self.get(&key) {
            return Ok(value);
        }
        let value = load()?;
        Ok(self.0.lock().entry(key).or_insert(value).clone())
    }
}

impl<K: Send, V: Send> Default for Memo<K, V> {
    fn default() -> Self {
        Self(PerProcess::new())
    }
}
