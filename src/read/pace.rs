//! How large a job is, and when more threads than cores would help. Nothing here changes what is read.

use super::queue::Task;

/// The least nanoseconds of work in a job. For less, waking a thread costs more than it saves.
const JOB_EFFORT: u64 = 50_000;
/// Jobs grow to this much output, so that threads do not meet in one huge page and both clear it.
const JOB_BYTES: u64 = 16 << 20;
const JOB_TASKS: usize = 2048;
/// A job is at most this many times all before it, so that a wait for the disk is noticed early.
const JOB_GROWTH: u64 = 8;
/// Threads that wait for a disk leave the cores idle, and a disk serves many requests at once.
pub(super) const THREADS_ON_DISK: usize = 16;
/// Larger tasks keep a disk busy by themselves, and more threads would only take more memory.
const SMALL_TASK: u64 = 4 << 20;

/// What a round has handed out so far.
#[derive(Default)]
pub(super) struct Pace {
    /// Counts whole chunks, so it runs ahead of the output of a partial read, whose jobs then stay small.
    bytes: u64,
    has_large_task: bool,
    is_on_disk: bool,
}

/// What the job being gathered still lacks.
pub(super) struct Budget {
    effort: u64,
    bytes: u64,
    tasks: usize,
}

impl Pace {
    /// Jobs start small and end small, so that threads finish together.
    #[inline]
    pub(super) fn budget(&self, output_bytes: u64, threads: usize) -> Budget {
        let half_a_share = output_bytes.saturating_sub(self.bytes) / 2 / threads as u64;
        let most = if self.is_on_disk { 0 } else { JOB_BYTES.min(self.bytes.saturating_mul(JOB_GROWTH)) };
        Budget { effort: JOB_EFFORT, bytes: half_a_share.min(most), tasks: JOB_TASKS }
    }

    #[inline]
    pub(super) fn spend(&mut self, budget: &mut Budget, task: &Task, effort: u64) {
        let bytes = task.output_bytes();
        self.bytes = self.bytes.saturating_add(bytes);
        self.has_large_task |= bytes.max(task.bytes()) > SMALL_TASK;
        budget.effort = budget.effort.saturating_sub(effort);
        budget.bytes = budget.bytes.saturating_sub(bytes);
        budget.tasks -= 1;
    }

    /// Notes that a job waited for the disk, and gives whether more threads are worth their memory.
    pub(super) fn meet_disk(&mut self) -> bool {
        self.is_on_disk = true;
        !self.has_large_task
    }
}

impl Budget {
    #[inline]
    pub(super) fn is_spent(&self) -> bool {
        self.tasks == 0 || (self.effort == 0 && self.bytes == 0)
    }
}
