//! Kerchunk Parquet: `.zmetadata`, and for each array, partitions of `record_size` rows in C order.

mod column;
mod pages;
mod read;
mod write;

pub(super) use read::open;
pub(super) use write::write;

fn partition_name(number: u64) -> String {
    format!("refs.{number}.parq")
}
