//! Chunk bytes to values. Contexts and buffers live in a [`Decoder`], which a thread keeps from chunk to chunk.

mod checksum;
mod compression;
mod element;
mod filter;
mod lzw;
mod shuffle;
mod strings;

use std::cell::Cell;
use std::ops::Range;

pub(crate) use element::{swap_in_place, unpack};
pub(crate) use filter::cast;
pub(crate) use strings::{decode_strings, encode_strings};

use crate::error::{Result, bail, ensure, error};
use crate::limits;
use crate::meta::{Codec, Step};
use compression::{Contexts, Fault};

/// Buffers larger than this are freed after a read instead of kept.
const KEPT_BYTES: usize = 16 << 20;

/// Frees `buffer` if one unusual chunk made it large.
pub(crate) fn trim(buffer: &mut Vec<u8>) {
    if buffer.len() > KEPT_BYTES {
        *buffer = Vec::new();
    }
}

#[derive(Default)]
pub(crate) struct Decoder {
    contexts: Contexts,
    buffers: [Vec<u8>; 2],
}

/// An upper bound on the stored size of `decoded` bytes.
pub(crate) fn encoded_bound(codecs: &[Codec], decoded: u64) -> u64 {
    codecs.iter().fold(decoded, |size, codec| match &codec.step {
        // LZW and bzip2 expand noise the most, and neither doubles it.
        Step::Compress(_) | Step::Unknown(_) => size.saturating_mul(2).saturating_add(4096),
        Step::Checksum { .. } => size.saturating_add(4),
        Step::Filter(filter) => filter::encoded_size(filter, size),
        Step::Nothing => size,
    })
}

impl Decoder {
    /// Undoes `codecs`. The result must fill `out` exactly.
    pub(crate) fn decode_into(&mut self, codecs: &[Codec], stored: &[u8], out: &mut [u8]) -> Result<()> {
        let size = out.len();
        let direct = codecs.first().filter(|first| matches!(first.step, Step::Compress(_) | Step::Filter(_)));
        let (rest, inner) = codecs.split_at(usize::from(direct.is_some()));
        let bound = encoded_bound(rest, size as u64);
        let data = undo(&mut self.contexts, &mut self.buffers, inner, stored, Some(bound))?;
        let len = match direct {
            Some(codec) => {
                apply(&mut self.contexts, codec, data, out).map_err(|fault| fault.describe(codec, size))?
            }
            None => {
                check_size(data.len() as u64, size as u64)?;
                out.copy_from_slice(data);
                size
            }
        };
        check_size(len as u64, size as u64)
    }

    /// Undoes `codecs`. The result has exactly `size` bytes if that is given.
    pub(crate) fn decode<'a>(
        &'a mut self,
        codecs: &[Codec],
        stored: &'a [u8],
        size: Option<u64>,
    ) -> Result<&'a [u8]> {
        let data = undo(&mut self.contexts, &mut self.buffers, codecs, stored, size)?;
        size.map_or(Ok(()), |size| check_size(data.len() as u64, size))?;
        Ok(data)
    }

    pub(crate) fn trim(&mut self) {
        self.buffers.iter_mut().for_each(trim);
    }
}

/// Inflates a block of a reference file, to at most `size` bytes if that is known.
pub(crate) fn unzstd(stored: &[u8], size: Option<u64>) -> Result<Vec<u8>> {
    thread_local!(static CONTEXTS: Cell<Contexts> = Cell::default());
    let (mut contexts, mut block) = (CONTEXTS.try_with(Cell::take).unwrap_or_default(), Vec::new());
    let len =
        apply_growing(&mut contexts, &Codec::new("zstd", Default::default()), stored, &mut block, size)?;
    let _ = CONTEXTS.try_with(|kept| kept.set(contexts));
    block.truncate(len);
    block.shrink_to_fit();
    Ok(block)
}

pub(crate) fn check_size(found: u64, expected: u64) -> Result<()> {
    ensure!(
        found == expected,
        Chunk,
        "the chunk holds {found} bytes, but its shape and type need {expected}"
    );
    Ok(())
}

/// Undoes `codecs` from last to first, alternating between two buffers. No stage may outgrow what `size` implies.
fn undo<'a>(
    contexts: &mut Contexts,
    buffers: &'a mut [Vec<u8>; 2],
    codecs: &[Codec],
    stored: &'a [u8],
    size: Option<u64>,
) -> Result<&'a [u8]> {
    let [mut from, mut to] = buffers.each_mut();
    let (mut held, mut range): (bool, Range<usize>) = (false, 0..stored.len());
    for (stage, codec) in codecs.iter().enumerate().rev() {
        let data = if held { &from[range.clone()] } else { &stored[range.clone()] };
        match codec.step {
            Step::Nothing => {}
            Step::Checksum { kind, at_start } => {
                let payload = checksum::verify(kind, at_start, data)?;
                range = range.start + payload.start..range.start + payload.end;
            }
            _ => {
                let bound = size.map(|size| encoded_bound(&codecs[..stage], size));
                range = 0..apply_growing(contexts, codec, data, to, bound)?;
                (from, to, held) = (to, from, true);
            }
        }
    }
    Ok(if held { &from[range] } else { &stored[range] })
}

/// Without a `bound`, tries ever larger buffers up to the limit for unsized chunks.
fn apply_growing(
    contexts: &mut Contexts,
    codec: &Codec,
    data: &[u8],
    buffer: &mut Vec<u8>,
    bound: Option<u64>,
) -> Result<usize> {
    let most = limits::UNSIZED_CHUNK_BYTES;
    let mut room = bound.unwrap_or((data.len() as u64 * 8).max(buffer.len() as u64).clamp(4096, most));
    loop {
        match apply(contexts, codec, data, limits::room(buffer, room)?) {
            Ok(len) => return Ok(len),
            Err(Fault::TooLong) if bound.is_none() && room < most => room = most.min(room * 8),
            Err(Fault::TooLong) if bound.is_none() => bail!(Limit, "the chunk inflates past {most} bytes"),
            Err(fault) => return Err(fault.describe(codec, room as usize)),
        }
    }
}

fn apply(contexts: &mut Contexts, codec: &Codec, data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    match &codec.step {
        Step::Compress(compression) => contexts.decompress(*compression, data, out),
        Step::Filter(filter) => filter::undo(filter, data, out),
        _ => Err(Fault::Invalid("zarrweave has no decoder for it".into())),
    }
}

impl Fault {
    #[cold]
    fn describe(self, codec: &Codec, room: usize) -> crate::Error {
        match self {
            Fault::TooLong => {
                error!(Chunk, "{:?} gives more than the {room} bytes that the chunk can hold", codec.id)
            }
            Fault::Invalid(cause) => error!(Chunk, "cannot decode {:?}: {cause}", codec.id),
        }
    }
}
