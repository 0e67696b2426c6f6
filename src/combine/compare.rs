//! Reads the values of several parts in common terms, to compare or order them.

use super::arrays::aligned_with;
use super::target::{check_units, joined_meta};
use crate::array::Array;
use crate::error::Result;
use crate::meta::{DataType, Meta, Number};
use crate::select::Selection;

/// Large arrays are compared in slabs of about this many elements.
const SLAB: u64 = 1 << 22;

/// Views of `parts` whose values mean the same. Numbers may keep their own types, which compare exactly;
/// if those are all that is needed, `decode` says how far to go.
pub(super) fn in_common_terms(parts: &[Array], decode: fn(&Array) -> Result<Array>) -> Result<Vec<Array>> {
    check_units(parts)?;
    if parts.iter().all(|part| part.encoding() == parts[0].encoding()) {
        return Ok(parts.to_vec());
    }
    if parts.iter().all(|part| part.dtype().is_real() && part.encoding().time == parts[0].encoding().time) {
        return parts.iter().map(decode).collect();
    }
    let meta = joined_meta(parts)?;
    let converted = parts.iter().map(|part| {
        part.view_as(&Selection::all(part.shape())?, Meta { dims: part.meta().dims.clone(), ..meta.clone() })
    });
    converted.collect()
}

/// The numbers in `bytes`, if the type has an order.
pub(super) fn numbers(dtype: &DataType, bytes: &[u8]) -> Option<Vec<Number>> {
    let dtype = if dtype.is_time() { &DataType::Int64 } else { dtype };
    bytes.chunks_exact(dtype.size()?).map(|element| dtype.number(element)).collect()
}

/// How a part differs from the first.
pub(super) struct Difference {
    pub part: usize,
    /// What the first part has there, and what this one has.
    pub ours: String,
    pub theirs: String,
}

/// The first part whose shape differs from the first part's, or whose values do by more than `tolerance`.
pub(super) fn first_difference(parts: &[Array], tolerance: f64) -> Result<Option<Difference>> {
    let aligned = (0..parts.len()).map(|n| aligned_with(parts, n, 0)).collect::<Result<Vec<_>>>()?;
    let (parts, shape) = (in_common_terms(&aligned, Array::unpacked)?, aligned[0].shape());
    if let Some(part) = parts.iter().position(|part| part.shape() != shape) {
        let [ours, theirs] = [shape, parts[part].shape()].map(|shape| format!("the shape {shape:?}"));
        return Ok(Some(Difference { part, ours, theirs }));
    }
    let others: Vec<_> = (1..parts.len()).filter(|&n| !parts[n].is(&parts[0])).collect();
    let rows = shape.first().copied().unwrap_or(1);
    let row_len = Selection::all(shape)?.len().checked_div(rows).unwrap_or(0).max(1);
    let (mut start, mut count) = (vec![0; shape.len()], shape.to_vec());
    for first_row in (0..rows).step_by(SLAB.div_ceil(row_len) as usize).filter(|_| !others.is_empty()) {
        if !shape.is_empty() {
            (start[0], count[0]) = (first_row, SLAB.div_ceil(row_len).min(rows - first_row));
        }
        let slab = Selection::strided(shape, &start, &count, None)?;
        let expected = parts[0].read_encoded(&slab)?;
        for &part in &others {
            let found = parts[part].read_encoded(&slab)?;
            if found == expected && parts[part].dtype() == parts[0].dtype() {
                continue;
            }
            let Some((ours, theirs)) =
                numbers(parts[0].dtype(), &expected).zip(numbers(parts[part].dtype(), &found))
            else {
                return Ok(Some(Difference { part, ours: "some values".into(), theirs: "others".into() }));
            };
            if let Some(at) = ours.iter().zip(&theirs).position(|(&a, &b)| !a.is_within(tolerance, b)) {
                let [ours, theirs] = [ours[at], theirs[at]]
                    .map(|value| format!("{value} at position {}", first_row * row_len + at as u64));
                return Ok(Some(Difference { part, ours, theirs }));
            }
        }
    }
    Ok(None)
}
