//! TIFF's LZW: codes of 9 to 12 bits, the highest bit first, that widen one code early.
//!
//! The string that a code stands for is what an earlier code gave, and one byte more. So the table holds only
//! where each code's output began, and decoding is a copy within the output.

use std::hint::select_unpredictable;
use std::ops::Range;

use super::compression::{Fault, invalid};

const CLEAR: usize = 256;
const END: usize = 257;
const FIRST_STRING: usize = 258;
const CODES: usize = 4096;
/// Short strings are copied as this many bytes, which is one instruction. Later output overwrites the surplus.
const STRIDE: usize = 16;

/// Gives the number of bytes written. Writers often leave out the end code.
pub(super) fn decode(data: &[u8], out: &mut [u8]) -> Result<usize, Fault> {
    if code_at(data, 0, 9) != Some(CLEAR) {
        return Err(invalid("it does not begin with a clear code"));
    }
    // Indexed by the code that will stand for the string that begins there.
    let mut starts = [0; CODES + 2];
    let (mut bit, mut len, mut next) = (0, 0, FIRST_STRING);
    loop {
        let width = (next.ilog2() + 1).min(12);
        let Some(code) = code_at(data, bit, width) else { return Ok(len) };
        bit += width as usize;
        starts[next] = len;
        match code {
            CLEAR => next = FIRST_STRING - 1,
            END => return Ok(len),
            _ if code < next => {
                let (first, last) = (starts[code], starts[code + 1]);
                let end = repeat(out, first..last, len)?;
                // A code for a single byte has repeated nothing. A branch here would be mispredicted half the time.
                (out[end], len) = (select_unpredictable(code < CLEAR, code as u8, out[last]), end + 1);
            }
            _ if len == out.len() => return Ok(len),
            _ => return Err(invalid("a code is not in the table")),
        }
        next = (next + 1).min(CODES + 1);
    }
}

#[inline(always)]
fn code_at(data: &[u8], bit: usize, width: u32) -> Option<usize> {
    let word = match data.get(bit / 8..)? {
        &[a, b, c, d, ..] => u32::from_be_bytes([a, b, c, d]),
        _ if bit + width as usize > 8 * data.len() => return None,
        last => last.iter().zip([24, 16, 8]).fold(0, |word, (&byte, shift)| word | u32::from(byte) << shift),
    };
    Some((word << (bit % 8) >> (32 - width)) as usize)
}

/// Appends `earlier` at `len`, and gives the new length, after which one more byte fits.
#[inline(always)]
fn repeat(out: &mut [u8], earlier: Range<usize>, len: usize) -> Result<usize, Fault> {
    let count = earlier.end - earlier.start;
    if count < STRIDE && len + STRIDE <= out.len() {
        out.copy_within(earlier.start..earlier.start + STRIDE, len);
    } else if len + count < out.len() {
        out.copy_within(earlier, len);
    } else {
        return Err(Fault::TooLong);
    }
    Ok(len + count)
}
