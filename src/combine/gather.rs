//! Holds a joined coordinate in one inline piece, so that whoever opens the result need not visit every part.

use super::compare::numbers;
use crate::array::{Array, Group};
use crate::error::Result;
use crate::limits;
use crate::meta::{DataType, Meta, Number};
use crate::select::Selection;

const MOST_BYTES: u64 = 16 << 20;
/// A guess at a string of any length.
const STRING_BYTES: usize = 16;

/// `group`, with its member `dim` read and held inline if that is a small array.
pub(super) fn with_coordinate_inline(group: Group, dim: &str) -> Result<Group> {
    let is_small = |array: &Array| {
        let element = array.dtype().size().unwrap_or(STRING_BYTES) as u64;
        limits::product(array.shape().iter().copied().chain([element])).is_ok_and(|bytes| bytes <= MOST_BYTES)
    };
    let mut members = group.members()?;
    let Some((_, node)) = members.iter_mut().find(|(name, _)| name == dim) else { return Ok(group) };
    let Some(coordinate) = node.as_array().filter(|array| is_small(array)) else { return Ok(group) };
    let loaded = coordinate.loaded()?;
    *node = if has_integer_times(coordinate)? { as_integers(loaded)? } else { loaded }.into();
    Group::labelled(members, group.attrs().clone(), group.label().clone())
}

/// Whether it is floats only because integer times met others that are.
fn has_integer_times(coordinate: &Array) -> Result<bool> {
    let is_float_time = coordinate.dtype().is_float()
        && coordinate.meta().attrs.text("units").is_some_and(|units| units.contains(" since "));
    Ok(is_float_time && coordinate.leaves()?.iter().any(|part| part.dtype().is_integer()))
}

/// The times as integers if all are whole, since xarray rounds floats.
fn as_integers(times: Array) -> Result<Array> {
    let values = numbers(times.dtype(), &times.read_bytes(&Selection::all(times.shape())?)?);
    let exact =
        |value: Number| value.to_int().filter(|whole| whole.unsigned_abs() < 1 << f64::MANTISSA_DIGITS);
    let whole = values.into_iter().flatten().map(|value| Some(exact(value)? as i64));
    let Some(whole) = whole.collect::<Option<Vec<_>>>() else { return Ok(times) };
    let mut attrs = times.meta().cf_attrs();
    if attrs.get("_FillValue").and_then(|marker| Number::from_json(&marker.value)).is_some_and(Number::is_nan)
    {
        attrs.remove("_FillValue");
    }
    let (dtype, dims) = (DataType::Int64, times.meta().dims.clone());
    let meta = Meta { fill: dtype.zero(), dtype, fill_is_marker: false, dims, attrs };
    let bytes = bytemuck::cast_slice(&whole).to_vec().into();
    Array::from_values(times.shape(), meta, Some(bytes), times.label().clone())
}
