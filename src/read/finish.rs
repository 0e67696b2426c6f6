//! What happens to each element between the chunk and the output.

use crate::array::Conversion;
use crate::codec;
use crate::error::Result;
use crate::limits;
use crate::meta::{Chain, DataType, Packing, Serializer};

/// Room for the values between one step and the next.
pub(super) type Between = [Vec<u8>; 3];

#[derive(Clone)]
pub(super) struct Finish {
    steps: Vec<Step>,
    /// Bytes in an element of the chunk, and in one of the output. Both are 0 for strings of any length.
    pub stored_size: usize,
    pub out_size: usize,
}

#[derive(Clone)]
enum Step {
    Unpack(Packing, DataType),
    Convert(Conversion),
}

impl Finish {
    /// To native values of `dtype`. `chain` is the innermost one, which serialises the elements.
    #[inline]
    pub(super) fn new(dtype: &DataType, chain: &Chain) -> Self {
        let out_size = dtype.size().unwrap_or(0);
        let mut finish = Self { steps: vec![], stored_size: out_size, out_size };
        if let Serializer::Elements(packing @ (Packing::Big | Packing::Fields { .. })) = &chain.serializer {
            finish.stored_size = packing.stored_size(dtype);
            finish.steps.push(Step::Unpack(packing.clone(), dtype.clone()));
        }
        if matches!(dtype, DataType::Bool) {
            finish.push(Conversion::truth());
        }
        finish
    }

    pub(super) fn push(&mut self, conversion: Conversion) {
        self.out_size = conversion.out_size();
        self.steps.push(Step::Convert(conversion));
    }

    #[inline]
    pub(super) fn is_copy(&self) -> bool {
        self.steps.is_empty()
    }

    /// As [`swapped_word`], for all that it does.
    #[inline]
    pub(super) fn as_swap(&self) -> Option<usize> {
        match self.steps.as_slice() {
            [] => Some(1),
            [Step::Unpack(packing, dtype)] => swapped_word(dtype, packing),
            _ => None,
        }
    }

    /// Finishes stored elements. `out` has room for exactly as many.
    pub(super) fn apply(&self, stored: &[u8], out: &mut [u8], between: &mut Between) -> Result<()> {
        run(&self.steps, (stored.len() / self.stored_size) as u64, stored, out, between)
    }

    /// Finishes a fill value, which is native already.
    pub(super) fn apply_to_fill(&self, fill: &[u8], out: &mut [u8]) -> Result<()> {
        let unpacking = usize::from(matches!(self.steps.first(), Some(Step::Unpack(..))));
        run(&self.steps[unpacking..], 1, fill, out, &mut Between::default())
    }
}

/// If stored elements need only their words reversed, the size of those. A copy reverses words of one byte.
#[inline]
pub(super) fn swapped_word(dtype: &DataType, packing: &Packing) -> Option<usize> {
    match (dtype, packing) {
        (DataType::Bool, _) | (_, Packing::Fields { .. }) => None,
        (_, Packing::Little) => Some(1),
        (_, Packing::Big) => dtype.word_size(),
    }
}

fn run(steps: &[Step], count: u64, values: &[u8], out: &mut [u8], between: &mut [Vec<u8>]) -> Result<()> {
    match (steps, between) {
        ([], _) => out.copy_from_slice(values),
        ([last], _) => last.apply(values, out)?,
        ([first, later @ ..], [buffer, others @ ..]) => {
            let next = limits::room(buffer, count * first.out_size() as u64)?;
            first.apply(values, next)?;
            run(later, count, next, out, others)?;
        }
        _ => unreachable!("there is room between all the steps"),
    }
    Ok(())
}

impl Step {
    fn out_size(&self) -> usize {
        match self {
            Step::Unpack(_, dtype) => dtype.size().unwrap_or(0),
            Step::Convert(conversion) => conversion.out_size(),
        }
    }

    fn apply(&self, values: &[u8], out: &mut [u8]) -> Result<()> {
        match self {
            Step::Unpack(packing, dtype) => codec::unpack(packing, dtype, values, out),
            Step::Convert(conversion) => conversion.apply(values, out)?,
        }
        Ok(())
    }
}
