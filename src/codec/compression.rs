//! Decompressors. Each writes into a buffer of fixed size, so no chunk inflates past what it declares.

use std::io::Read;

use libdeflater::DecompressionError;
use memchr::memmem;

use crate::meta::Compression;

/// Why a codec gave no result.
pub(super) enum Fault {
    /// The result does not fit the buffer.
    TooLong,
    Invalid(String),
}

pub(super) fn invalid(cause: impl ToString) -> Fault {
    Fault::Invalid(cause.to_string())
}

fn truncated() -> Fault {
    invalid("the data ends early")
}

const GZIP_START: &[u8] = &[0x1f, 0x8b, 8];
/// xz's largest preset needs 65 MiB; a stream that asks for far more is hostile.
const LZMA_MEMORY: u64 = 512 << 20;

/// Decompressor state that is costly to set up, made on first use.
#[derive(Default)]
pub(super) struct Contexts {
    deflate: Option<libdeflater::Decompressor>,
    zstd: Option<zstd::zstd_safe::DCtx<'static>>,
}

impl Contexts {
    /// Gives the number of bytes written.
    pub(super) fn decompress(
        &mut self,
        kind: Compression,
        data: &[u8],
        out: &mut [u8],
    ) -> Result<usize, Fault> {
        match kind {
            Compression::Zlib | Compression::Deflate | Compression::Gzip => self.inflate(kind, data, out),
            Compression::Zstd => {
                let context = self.zstd.get_or_insert_with(zstd::zstd_safe::DCtx::create);
                context.decompress(out, data).map_err(|code| match zstd::zstd_safe::get_error_name(code) {
                    "Destination buffer is too small" => Fault::TooLong,
                    cause => invalid(cause),
                })
            }
            Compression::Blosc => blosc(data, out),
            Compression::Lz4 { header } => lz4(data.get(header..).ok_or_else(truncated)?, out),
            Compression::Lz4Hdf5 => lz4_hdf5(data, out),
            Compression::Lzf { header } => {
                // The crate allocates its own result, and would abort if it could not.
                if out.len() > 1 << 20 {
                    crate::limits::check_room(out.len() as u64).map_err(invalid)?;
                }
                match lzf::decompress(data.get(header..).ok_or_else(truncated)?, out.len()) {
                    Ok(bytes) => copy(&bytes, out),
                    Err(lzf::LzfError::BufferTooSmall) => Err(Fault::TooLong),
                    Err(cause) => Err(invalid(cause)),
                }
            }
            Compression::Bz2 => drain(bzip2::bufread::MultiBzDecoder::new(data), out),
            Compression::Lzma => {
                let stream =
                    liblzma::stream::Stream::new_auto_decoder(LZMA_MEMORY, liblzma::stream::CONCATENATED);
                drain(liblzma::bufread::XzDecoder::new_stream(data, stream.map_err(invalid)?), out)
            }
            Compression::Lzw => super::lzw::decode(data, out),
            Compression::PackBits => packbits(data, out),
        }
    }

    fn inflate(&mut self, kind: Compression, data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
        let context = self.deflate.get_or_insert_with(libdeflater::Decompressor::new);
        let result = match kind {
            Compression::Zlib => context.zlib_decompress(data, out),
            Compression::Gzip => context.gzip_decompress(data, out),
            _ => context.deflate_decompress(data, out),
        };
        match result {
            // libdeflate stops after the first member of a gzip file, which may have several.
            Ok(len)
                if kind == Compression::Gzip
                    && len < out.len()
                    && memmem::find(&data[1..], GZIP_START).is_some() =>
            {
                drain(flate2::bufread::MultiGzDecoder::new(data), out)
            }
            Ok(len) => Ok(len),
            Err(DecompressionError::InsufficientSpace) => Err(Fault::TooLong),
            Err(DecompressionError::BadData) => Err(invalid("the data is corrupt")),
        }
    }
}

fn copy(data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    out.get_mut(..data.len()).ok_or(Fault::TooLong)?.copy_from_slice(data);
    Ok(data.len())
}

/// Reads a stream to its end, so that its checksum is verified.
fn drain(mut stream: impl Read, out: &mut [u8]) -> Result<usize, Fault> {
    let mut len = 0;
    while len < out.len() {
        match stream.read(&mut out[len..]).map_err(invalid)? {
            0 => return Ok(len),
            count => len += count,
        }
    }
    if stream.read(&mut [0]).map_err(invalid)? == 0 { Ok(len) } else { Err(Fault::TooLong) }
}

#[allow(unsafe_code)]
fn blosc(data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    // The header states the stored size, and anything after that is padding.
    let stored_size = data.get(12..16).map(bytemuck::pod_read_unaligned::<u32>);
    let (data, mut len) = (stored_size.and_then(|size| data.get(..size as usize)).ok_or_else(truncated)?, 0);
    // SAFETY: the pointer and length describe `data`, which blosc only reads.
    if unsafe { blosc_src::blosc_cbuffer_validate(data.as_ptr().cast(), data.len(), &mut len) } != 0 {
        return Err(invalid("its header is invalid or does not match its length"));
    }
    let out = out.get_mut(..len).ok_or(Fault::TooLong)?;
    // SAFETY: validation showed that blosc stays within `data`, and it writes at most `len` bytes.
    let written =
        unsafe { blosc_src::blosc_decompress_ctx(data.as_ptr().cast(), out.as_mut_ptr().cast(), len, 1) };
    usize::try_from(written).map_err(|_| invalid("the data is corrupt, or uses a compressor that we lack"))
}

fn lz4(block: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    lz4_flex::block::decompress_into(block, out).map_err(|cause| match cause {
        lz4_flex::block::DecompressError::OutputTooSmall { .. } => Fault::TooLong,
        cause => invalid(cause),
    })
}

/// The total size and block size, then blocks that each begin with their stored size. All big-endian.
fn lz4_hdf5(mut data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    let number = |data: &mut &[u8], len| {
        let bytes = data.split_off(..len).ok_or_else(truncated)?;
        Ok(bytes.iter().fold(0usize, |number, &byte| number << 8 | usize::from(byte)))
    };
    let (total, block_size) = (number(&mut data, 8)?, number(&mut data, 4)?);
    for block in out.get_mut(..total).ok_or(Fault::TooLong)?.chunks_mut(block_size.max(1)) {
        let stored_size = number(&mut data, 4)?;
        let stored = data.split_off(..stored_size).ok_or_else(truncated)?;
        let len = if stored_size == block.len() { copy(stored, block)? } else { lz4(stored, block)? };
        if len < block.len() {
            return Err(truncated());
        }
    }
    Ok(total)
}

fn packbits(mut data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    let mut len = 0;
    while let Some(&header) = data.split_off_first() {
        match (usize::from(header), data.is_empty()) {
            // A lone byte at the end pads the data to an even length.
            (128, _) | (0, true) => {}
            (literal @ ..128, _) => {
                len += copy(data.split_off(..=literal).ok_or_else(truncated)?, &mut out[len..])?
            }
            (run, _) => {
                let byte = *data.split_off_first().ok_or_else(truncated)?;
                out.get_mut(len..len + 257 - run).ok_or(Fault::TooLong)?.fill(byte);
                len += 257 - run;
            }
        }
    }
    Ok(len)
}
