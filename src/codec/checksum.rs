//! Four-byte checksums before or after a payload.

use std::ops::Range;

use crate::error::{Result, ensure};
use crate::meta::Checksum;

/// Checks `data`, and gives the place of its payload.
pub(super) fn verify(kind: Checksum, at_start: bool, data: &[u8]) -> Result<Range<usize>> {
    ensure!(data.len() >= 4, Chunk, "{} bytes are too few to hold a checksum", data.len());
    let (payload, at) = if at_start { (4..data.len(), 0) } else { (0..data.len() - 4, data.len() - 4) };
    let stored: u32 = bytemuck::pod_read_unaligned(&data[at..at + 4]);
    let bytes = &data[payload.clone()];
    let matches = match kind {
        Checksum::Crc32c => crc32c::crc32c(bytes) == stored,
        Checksum::Crc32 => libdeflater::crc32(bytes) == stored,
        Checksum::Adler32 => libdeflater::adler32(bytes) == stored,
        // HDF5 leaves 65535 where the remainder is 0.
        Checksum::Fletcher32 => fletcher32(bytes) == [stored & 0xffff, stored >> 16].map(|sum| sum % 65535),
    };
    ensure!(matches, Chunk, "the {kind:?} checksum does not match: the chunk is corrupt");
    Ok(payload)
}

/// HDF5's two sums over big-endian 16-bit words. Weighting each word within a block lets the loop vectorise.
#[multiversion::multiversion(targets("x86_64+avx2"))]
fn fletcher32(data: &[u8]) -> [u32; 2] {
    let (mut first, mut second) = (0u64, 0u64);
    let (words, odd) = data.as_chunks::<2>();
    for block in words.chunks(256) {
        let (mut sum, mut weighted) = (0u32, 0u32);
        for (n, &word) in block.iter().enumerate() {
            let word = u32::from(u16::from_be_bytes(word));
            sum += word;
            weighted += word * (block.len() - n) as u32;
        }
        second = (second + first * block.len() as u64 + u64::from(weighted)) % 65535;
        first = (first + u64::from(sum)) % 65535;
    }
    if let [byte] = odd {
        first += u64::from(*byte) << 8;
        second += first;
    }
    [(first % 65535) as u32, (second % 65535) as u32]
}
