//! Puts groups in the order of their coordinates, and refuses those that claim the same place.

use super::compare::{in_common_terms, numbers};
use super::{groups, part_name};
use crate::array::{Array, Group};
use crate::error::{Error, Result, bail, ensure, error};
use crate::meta::Number;
use crate::read::Element;
use crate::select::Selection;

/// How parts are ordered along the joined dimension.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Order {
    /// By the dimension's coordinate, or as given if no part has one.
    #[default]
    Coordinate,
    /// As given, whatever the coordinate says.
    Given,
}

const REMEDY: &str =
    "Pass order=\"given\" to join them as listed, or `coords` to give the dimension other values";

/// The stretch of a coordinate that one part covers.
struct Extent {
    part: usize,
    least: Number,
    most: Number,
    /// Whether its values fall; unknown for a single value.
    falls: Option<bool>,
}

pub(super) fn by_coordinates(parts: Vec<Group>, dims: &[String], tolerance: f64) -> Result<Group> {
    let name = |n: usize| part_name(n, &parts[n]);
    let Some((dim, inner_dims)) = dims.split_first() else {
        ensure!(
            parts.len() == 1,
            Concat,
            "{} and {} cover the same coordinates; name the dimension that they differ in",
            name(0),
            name(1)
        );
        return Ok(parts[0].clone());
    };
    let Some(mut extents) = extents(&parts, dim)? else {
        ensure!(
            inner_dims.is_empty(),
            Concat,
            "a mosaic is placed by coordinates, but {dim:?} has no numeric one"
        );
        return groups::concat(&parts, dim, 0, tolerance);
    };
    extents.sort_by(|a, b| a.least.order(&b.least));
    let same_place = |a: &Extent, b: &Extent| {
        !inner_dims.is_empty() && a.least.is_within(tolerance, b.least) && a.most.is_within(tolerance, b.most)
    };
    let mut rows: Vec<_> = extents.chunk_by(same_place).collect();
    if let Some([a, b]) =
        rows.windows(2).map(|pair| [&pair[0][0], &pair[1][0]]).find(|[a, b]| a.most.order(&b.least).is_ge())
    {
        let [first, second] =
            [a, b].map(|extent| format!("{} has {} to {}", name(extent.part), extent.least, extent.most));
        bail!(Concat, "the values of {dim:?} repeat or overlap: {first}, and {second}. {REMEDY}");
    }
    let [rising, falling] =
        [false, true].map(|falls| extents.iter().find(|extent| extent.falls == Some(falls)));
    match (rising, falling) {
        (Some(a), Some(b)) => bail!(
            Concat,
            "the coordinate {dim:?} rises in {} and falls in {}. {REMEDY}",
            name(a.part),
            name(b.part)
        ),
        (None, Some(_)) => rows.reverse(),
        _ => {}
    }
    let rows = rows.iter().map(|row| {
        by_coordinates(row.iter().map(|extent| parts[extent.part].clone()).collect(), inner_dims, tolerance)
    });
    let empty = parts
        .iter()
        .enumerate()
        .filter(|(n, _)| extents.len() < parts.len() && extents.iter().all(|extent| extent.part != *n));
    groups::concat(
        &rows.chain(empty.map(|(_, part)| Ok(part.clone()))).collect::<Result<Vec<_>>>()?,
        dim,
        0,
        tolerance,
    )
}

/// The extent of each part that has values; `None` if the coordinate gives no order.
fn extents(parts: &[Group], dim: &str) -> Result<Option<Vec<Extent>>> {
    let name = |n: usize| part_name(n, &parts[n]);
    let repeats = |a: usize, b: usize| -> Error {
        let place = if a == b { name(a) } else { format!("{} and {}", name(a), name(b)) };
        error!(Concat, "values of {dim:?} repeat in {place}. {REMEDY}")
    };
    let found = parts.iter().map(|part| coordinate(part, dim)).collect::<Result<Vec<_>>>()?;
    let Some(has) = found.iter().position(Option::is_some) else { return Ok(None) };
    if let Some(lacks) = found.iter().position(Option::is_none) {
        bail!(Concat, "{} has the coordinate {dim:?}, and {} does not. {REMEDY}", name(has), name(lacks));
    }
    let coordinates = in_common_terms(&found.into_iter().flatten().collect::<Vec<_>>(), in_true_order)?;
    let (mut extents, mut labels) = (Vec::new(), foldhash::HashMap::default());
    for (part, array) in coordinates.iter().enumerate() {
        let array = in_true_order(array)?;
        let elements = Vec::<u8>::read(&array, &Selection::all(array.shape())?)?;
        let Some(mut values) = numbers(array.dtype(), &elements.concat()) else {
            elements.into_iter().try_for_each(|label| {
                labels.insert(label, part).map_or(Ok(()), |other| Err(repeats(other, part)))
            })?;
            continue;
        };
        // Zarr v2's default fill marks zero, where many coordinates start.
        let is_default = |value: Number| array.meta().fill_is_marker && value.to_f64() == 0.0;
        ensure!(
            !values.iter().any(|&value| array.encoding().is_missing(value) && !is_default(value)),
            Concat,
            "{} has missing values in {dim:?}. {REMEDY}",
            name(part)
        );
        let falls = (values.len() > 1).then(|| values[0].order(&values[values.len() - 1]).is_gt());
        values.sort_by(Number::order);
        if values.windows(2).any(|pair| pair[0] == pair[1]) {
            return Err(repeats(part, part));
        }
        extents.extend(values.first().zip(values.last()).map(|(&least, &most)| Extent {
            part,
            least,
            most,
            falls,
        }));
    }
    Ok(labels.is_empty().then_some(extents))
}

/// A negative scale reverses the order of stored values. Markers alone do not, and masking would round large integers.
fn in_true_order(array: &Array) -> Result<Array> {
    if array.encoding().rescales() { array.unpacked() } else { Ok(array.clone()) }
}

/// The variable named after `dim`, in the group or the nearest subgroup that has it.
fn coordinate(group: &Group, dim: &str) -> Result<Option<Array>> {
    if let Some(array) = group.member(dim)?.and_then(|node| node.as_array().cloned()) {
        return Ok(Some(array).filter(|array| array.shape().len() <= 1));
    }
    let members = group.members()?;
    members
        .iter()
        .filter_map(|(_, node)| node.as_group())
        .find_map(|group| coordinate(group, dim).transpose())
        .transpose()
}
