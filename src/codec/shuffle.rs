//! Undoes byte shuffling, which stores every element's first byte, then every second byte, and so on.

use multiversion::multiversion;

/// `out` is as long as `data`. Bytes that make no whole element stay at the end, as in HDF5.
#[multiversion(targets("x86_64+avx2"))]
pub(super) fn unshuffle(size: usize, data: &[u8], out: &mut [u8]) {
    let count = data.len() / size.max(1);
    let (planes, rest) = data.split_at(count * size);
    let (elements, tail) = out.split_at_mut(planes.len());
    tail.copy_from_slice(rest);
    match size {
        _ if count == 0 => {}
        0 | 1 => elements.copy_from_slice(planes),
        2 => interleave::<2>(planes, elements),
        4 => interleave::<4>(planes, elements),
        8 => interleave::<8>(planes, elements),
        _ => {
            for (byte, plane) in planes.chunks_exact(count).enumerate() {
                elements
                    .chunks_exact_mut(size)
                    .zip(plane)
                    .for_each(|(element, &value)| element[byte] = value);
            }
        }
    }
}

/// Written as shifts and ors, which the compiler turns into wide loads and stores.
#[inline(always)]
fn interleave<const SIZE: usize>(planes: &[u8], out: &mut [u8]) {
    let elements = out.as_chunks_mut::<SIZE>().0;
    let count = elements.len();
    let planes: [&[u8]; SIZE] = std::array::from_fn(|byte| &planes[byte * count..][..count]);
    for (n, element) in elements.iter_mut().enumerate() {
        let word = (0..SIZE).fold(0u64, |word, byte| word | u64::from(planes[byte][n]) << (8 * byte));
        element.copy_from_slice(&word.to_le_bytes()[..SIZE]);
    }
}
