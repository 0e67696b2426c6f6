//! Reads that give `ndarray` arrays.

use ndarray::ArrayD;
use num_complex::{Complex32, Complex64};

use crate::array::Array;
use crate::error::{Result, ensure, error};
use crate::limits;
use crate::meta::DataType;
use crate::select::{Index, Indexing, Selection};

/// A Rust type that an array's values can be read as. Times are read as `i64`.
pub trait Element: Sized {
    /// Reads `selection` in C order.
    ///
    /// # Errors
    /// `Argument` if the array holds another type, and otherwise as for [`Array::read_into`].
    fn read(array: &Array, selection: &Selection) -> Result<Vec<Self>>;
}

fn check_type<T>(array: &Array, matches: bool) -> Result<()> {
    ensure!(
        matches,
        Argument,
        "{} holds {}, not {}",
        array.label(),
        array.dtype(),
        std::any::type_name::<T>()
    );
    Ok(())
}

macro_rules! plain_elements {
    ($($t:ty => $dtype:pat),* $(,)?) => {$(
        impl Element for $t {
            fn read(array: &Array, selection: &Selection) -> Result<Vec<Self>> {
                use DataType::*;
                check_type::<Self>(array, matches!(array.dtype(), $dtype))?;
                let mut values = limits::zeroed(selection.len())?;
                array.read_into(selection, bytemuck::cast_slice_mut(&mut values), None)?;
                Ok(values)
            }
        }
    )*};
}

plain_elements! {
    i8 => Int8, i16 => Int16, i32 => Int32, i64 => Int64 | DateTime(_) | TimeDelta(_),
    u8 => UInt8, u16 => UInt16, u32 => UInt32, u64 => UInt64,
    half::f16 => Float16, f32 => Float32, f64 => Float64, Complex32 => Complex64, Complex64 => Complex128,
}

impl Element for bool {
    fn read(array: &Array, selection: &Selection) -> Result<Vec<Self>> {
        check_type::<Self>(array, *array.dtype() == DataType::Bool)?;
        Ok(array.read_bytes(selection)?.into_iter().map(|byte| byte == 1).collect())
    }
}

/// The bytes of each element, of any type.
impl Element for Vec<u8> {
    fn read(array: &Array, selection: &Selection) -> Result<Vec<Self>> {
        Ok(match array.dtype().size() {
            Some(size) => array.read_bytes(selection)?.chunks_exact(size).map(Vec::from).collect(),
            None => array.read_strings(&[selection], None)?[0].iter().map(Vec::from).collect(),
        })
    }
}

/// Strings of fixed length lose their padding.
impl Element for String {
    fn read(array: &Array, selection: &Selection) -> Result<Vec<Self>> {
        let dtype = array.dtype();
        check_type::<Self>(
            array,
            matches!(dtype, DataType::String | DataType::FixedString(_) | DataType::FixedBytes(_)),
        )?;
        let text = |bytes: &[u8]| {
            String::from_utf8(bytes.into()).map_err(|_| error!(Chunk, "{} holds invalid text", array.label()))
        };
        array.read_strings(&[selection], None)?[0].iter().map(text).collect()
    }
}

impl Array {
    /// Reads what an index expression selects, with NumPy's meaning.
    ///
    /// # Errors
    /// `Index` for a bad index, and otherwise as for [`Element::read`].
    pub fn read<T: Element>(&self, indices: &[Index]) -> Result<ArrayD<T>> {
        self.read_selection(&Selection::new(self.shape(), indices, Indexing::NumPy)?)
    }

    /// Reads a selection of any kind.
    ///
    /// # Errors
    /// As for [`Element::read`].
    pub fn read_selection<T: Element>(&self, selection: &Selection) -> Result<ArrayD<T>> {
        let shape: Vec<usize> = selection.shape().iter().map(|&len| len as usize).collect();
        ArrayD::from_shape_vec(shape, T::read(self, selection)?).map_err(|cause| error!(Limit, "{cause}"))
    }
}
