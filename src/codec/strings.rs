//! `vlen-utf8` and `vlen-bytes`: a count, then each item's length and bytes. Numbers are 32-bit little-endian.

use std::ops::Range;

use crate::error::{Result, ensure, error};
use crate::limits;

/// Gives the place of each of the `count` items in `data`.
pub(crate) fn decode_strings(data: &[u8], count: u64) -> Result<Vec<Range<u32>>> {
    ensure!(data.len() <= u32::MAX as usize, Limit, "a chunk of strings is larger than 4 GiB");
    let ends_early = || error!(Chunk, "the chunk of strings ends early");
    let number =
        |at: usize| data.get(at..at + 4).map(bytemuck::pod_read_unaligned::<u32>).ok_or_else(ends_early);
    let stated = number(0)?;
    ensure!(
        u64::from(stated) == count,
        Chunk,
        "the chunk holds {stated} strings, but its shape needs {count}"
    );
    let (mut items, mut at) = (limits::with_capacity(count.min(data.len() as u64 / 4))?, 4);
    for _ in 0..count {
        let end = at + 4 + number(at)? as usize;
        data.get(..end).ok_or_else(ends_early)?;
        items.push(at as u32 + 4..end as u32);
        at = end;
    }
    Ok(items)
}

pub(crate) fn encode_strings<'a>(items: impl ExactSizeIterator<Item = &'a [u8]>) -> Vec<u8> {
    let mut data = (items.len() as u32).to_le_bytes().to_vec();
    for item in items {
        data.extend((item.len() as u32).to_le_bytes());
        data.extend(item);
    }
    data
}
