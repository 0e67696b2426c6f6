//! The `.zw` index: one file that holds any array or group, and opens without being read whole.
//! `docs/index-format.md` specifies it.

mod block;
mod pages;
mod read;
mod write;

pub(super) use block::{Storage, is_index};
pub(super) use read::open;
pub(super) use write::write;

/// The parts of a concatenation that share a block.
const PARTS_PER_BLOCK: usize = 64;
