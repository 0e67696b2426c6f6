//! Bounds on what an untrusted file can ask for. Passing one is an [`ErrorKind::Limit`](crate::ErrorKind).

use crate::error::{Result, ensure, error};

/// Dimensions of an array.
pub const DIMENSIONS: usize = 32;
/// Nesting of JSON lists and objects.
pub const JSON_DEPTH: usize = 128;
/// Bytes in one JSON string, metadata document or Parquet partition.
pub const DOCUMENT_BYTES: u64 = 1 << 30;
/// Rows in one Parquet partition.
pub const PARTITION_ROWS: u64 = 100_000_000;
/// Bytes in one block of an index, which bounds an inline chunk there.
pub const INDEX_BLOCK_BYTES: u64 = 256 << 20;
/// Bytes in a reference file, after decompression.
pub const REFERENCE_FILE_BYTES: u64 = 32 << 30;
/// Bytes that a compressed reference file may inflate to at any ratio.
pub const FREE_INFLATION_BYTES: u64 = 256 << 20;
/// The compression ratio allowed beyond [`FREE_INFLATION_BYTES`].
pub const INFLATION_RATIO: u64 = 500;
/// References made by the `gen` entries of one reference file.
pub const GENERATED_REFERENCES: u64 = 50_000_000;
/// Evaluation steps that the `gen` entries of one reference file may take in all.
pub const GENERATION_STEPS: u64 = 2_000_000_000;
/// Bytes of distinct locations that templates may make, beyond [`RENDERED_BYTES_EACH`] for each.
pub const FREE_RENDERED_BYTES: u64 = 64 << 20;
/// The average length of a rendered location that is always allowed.
pub const RENDERED_BYTES_EACH: u64 = 1 << 10;
/// Evaluation steps in one rendering of a template. Each term is a step, and so are 64 bytes of text.
pub const TEMPLATE_STEPS: u32 = 1_000;
/// Bytes in one template, before or after rendering.
pub const TEMPLATE_BYTES: usize = 16 << 10;
/// Bytes in a chunk that must be decoded whole. Uncompressed chunks have no limit.
pub const CHUNK_BYTES: u64 = 4 << 30;
/// Bytes in a decoded chunk whose metadata does not fix its size, such as one of strings.
pub const UNSIZED_CHUNK_BYTES: u64 = 512 << 20;
/// Bytes in one element.
pub const ELEMENT_BYTES: usize = 64 << 20;
/// Nesting of concatenations and views, and of groups.
pub const NESTING: usize = 64;
/// Nesting of shards.
pub const SHARD_NESTING: usize = 8;
/// Codecs in one chain.
pub const CODECS: usize = 32;

const SPARE_BYTES: u64 = 64 << 20;

pub(crate) fn check_rank(rank: usize) -> Result<()> {
    ensure!(rank <= DIMENSIONS, Limit, "{rank} dimensions are more than the limit of {DIMENSIONS}");
    Ok(())
}

pub(crate) fn check_nesting(depth: usize) -> Result<()> {
    ensure!(depth <= NESTING, Limit, "groups, concatenations or views nest more than {NESTING} deep");
    Ok(())
}

/// The product of `lengths`, which stays below 2^63 so that offsets can be signed.
pub(crate) fn product(lengths: impl IntoIterator<Item = u64>) -> Result<u64> {
    let product = lengths.into_iter().fold(1u64, u64::saturating_mul);
    ensure!(product <= i64::MAX as u64, Limit, "a count of elements, bytes or chunks reaches 2^63");
    Ok(product)
}

/// `len` zeros, or an error where an ordinary allocation would abort.
pub(crate) fn zeroed<T: bytemuck::Zeroable>(len: u64) -> Result<Vec<T>> {
    let mut zeros =
        bytemuck::allocation::try_zeroed_vec(len as usize).map_err(|()| out_of_memory::<T>(len))?;
    prefer_huge_pages(&mut zeros);
    Ok(zeros)
}

/// Faulting a fresh buffer in by small pages takes longer than decoding into it, and few allocators ask for huge ones.
#[allow(unsafe_code)]
#[inline]
pub(crate) fn prefer_huge_pages<T>(buffer: &mut [T]) {
    const HUGE_PAGE: usize = 2 << 20;
    let start = buffer.as_mut_ptr().cast::<u8>();
    let skipped = start.align_offset(HUGE_PAGE);
    let len = size_of_val(buffer).saturating_sub(skipped) / HUGE_PAGE * HUGE_PAGE;
    if len > 0 {
        // SAFETY: the range lies within the buffer, and this advice changes none of its contents.
        #[cfg(target_os = "linux")]
        unsafe {
            libc::madvise(start.add(skipped).cast(), len, libc::MADV_HUGEPAGE)
        };
    }
}

/// Makes room for `more` items, or fails where an ordinary allocation would abort.
#[inline]
pub(crate) fn reserve<T>(items: &mut Vec<T>, more: u64) -> Result<()> {
    if more <= (items.capacity() - items.len()) as u64 { Ok(()) } else { grow(items, more) }
}

fn grow<T>(items: &mut Vec<T>, more: u64) -> Result<()> {
    items
        .try_reserve(more as usize)
        .map_err(|_| out_of_memory::<T>(more.saturating_add(items.len() as u64)))?;
    // One large step must not use up the room that the small allocations after it count on.
    if (items.capacity() * size_of::<T>()) as u64 > SPARE_BYTES / 2 { check_room(0) } else { Ok(()) }
}

#[inline]
pub(crate) fn push<T>(items: &mut Vec<T>, item: T) -> Result<()> {
    reserve(items, 1)?;
    items.push(item);
    Ok(())
}

pub(crate) fn with_capacity<T>(len: u64) -> Result<Vec<T>> {
    let mut items = Vec::new();
    reserve(&mut items, len)?;
    prefer_huge_pages(items.spare_capacity_mut());
    Ok(items)
}

/// Fails unless `bytes`, and some to spare, could be allocated now. It goes before many small
/// allocations, which would abort the process if they failed.
pub(crate) fn check_room(bytes: u64) -> Result<()> {
    let (mut probe, len) = (Vec::<u8>::new(), bytes.saturating_add(SPARE_BYTES));
    probe.try_reserve(len as usize).map_err(|_| out_of_memory::<u8>(len))?;
    std::hint::black_box(probe);
    Ok(())
}

/// The first `len` bytes of a reusable buffer, whose old contents mean nothing.
pub(crate) fn room(buffer: &mut Vec<u8>, len: u64) -> Result<&mut [u8]> {
    if (buffer.len() as u64) < len {
        *buffer = Vec::new();
        *buffer = zeroed(len)?;
    }
    Ok(&mut buffer[..len as usize])
}

#[cold]
fn out_of_memory<T>(len: u64) -> crate::Error {
    error!(Limit, "cannot allocate {} bytes of memory", u128::from(len) * size_of::<T>() as u128)
}
