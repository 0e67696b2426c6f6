//! Kerchunk JSON, versions 0 and 1.

mod collect;
mod generate;
mod read;
mod references;
mod template;
mod write;

pub(super) use read::read;
pub(super) use write::write;
