//! Concatenation, and its index.

use std::ffi::c_char;

use super::node::{array_at, put_node, zw_node};
use super::status::{boundary, zw_error, zw_status};
use super::{handles, json, put, text, texts};
use crate::array::Node;
use crate::combine::{self, Join, Order, Tiles};
use crate::error::{Result, error};
use crate::json::Json;

unsafe fn nodes(parts: *const *const zw_node, count: usize) -> Result<Vec<Node>> {
    handles(parts, count, "parts", |part| part.0.clone())
}

unsafe fn names(dims: *const *const c_char, count: usize) -> Result<Vec<String>> {
    Ok(texts(dims, count, "dims")?.into_iter().map(String::from).collect())
}

unsafe fn how(axis: i64, dim: *const c_char, tolerance: f64) -> Result<Join> {
    Ok(Join {
        axis: Some(axis),
        dim: (!dim.is_null()).then(|| text(dim, "dim")).transpose()?.map(String::from),
        tolerance,
    })
}

/// Joins `count` arrays, or `count` groups, lazily: along the dimension `dim` or, if that is NULL, along `axis`.
///
/// Parts may differ in length, chunks, codecs, byte order, type, packing, markers and time units; each value
/// keeps the meaning that it had in its own part. Groups need `dim`, and their other dimension coordinates
/// may differ by `tolerance`. A negative axis counts from the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_concat(
    parts: *const *const zw_node,
    count: usize,
    axis: i64,
    dim: *const c_char,
    tolerance: f64,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || combine::concat(&nodes(parts, count)?, &how(axis, dim, tolerance)?)))
}

/// As zw_concat, along a new axis at `axis`, which `dim` names unless it is NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_stack(
    parts: *const *const zw_node,
    count: usize,
    axis: i64,
    dim: *const c_char,
    tolerance: f64,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || combine::stack(&nodes(parts, count)?, &how(axis, dim, tolerance)?)))
}

/// Makes a mosaic. `layout_json` is nested lists of numbers into `parts`, such as "[[0, 1], [2, 3]]".
///
/// `dims` names one dimension for each level of nesting, outermost first. With `dim_count` 0, the last axes serve.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_block(
    parts: *const *const zw_node,
    count: usize,
    layout_json: *const c_char,
    dims: *const *const c_char,
    dim_count: usize,
    tolerance: f64,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    fn tiles(layout: &Json, parts: &[Node]) -> Option<Tiles> {
        match layout.as_list() {
            Some(list) => list.iter().map(|item| tiles(item, parts)).collect::<Option<_>>().map(Tiles::List),
            None => parts.get(layout.as_count()? as usize).cloned().map(Tiles::Tile),
        }
    }
    boundary(err, || {
        put_node(out, || {
            let tiles = tiles(&json(layout_json, "layout_json")?, &nodes(parts, count)?);
            combine::block(
                &tiles.ok_or_else(|| {
                    error!(Argument, "layout_json must hold only lists and numbers of parts")
                })?,
                &names(dims, dim_count)?,
                tolerance,
            )
        })
    })
}

/// Joins groups along `dim_count` dimensions, placing each by its coordinates, and refusing values that
/// repeat or overlap. With `keep_order`, which takes one dimension only, they are joined as given.
/// The joined coordinates are read now, and held inline if they have at most 16 MiB.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_combine(
    parts: *const *const zw_node,
    count: usize,
    dims: *const *const c_char,
    dim_count: usize,
    keep_order: bool,
    tolerance: f64,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_node(out, || {
            let groups =
                nodes(parts, count)?.into_iter().map(Node::into_group).collect::<Result<Vec<_>>>()?;
            combine::combine(
                &groups,
                &names(dims, dim_count)?,
                if keep_order { Order::Given } else { Order::Coordinate },
                tolerance,
            )
        })
    })
}

/// The number of parts. Like neighbours became one part when joined, and any other array is its own only part.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_part_count(
    array: *const zw_node,
    out: *mut usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put(out, || Ok(array_at(array)?.part_count())))
}

/// One part, which reads as it was stored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_part(
    array: *const zw_node,
    number: usize,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_node(out, || array_at(array)?.part(number)))
}

/// Writes the part that holds `index` of the joined axis, and the index within that part.
/// A negative index counts from the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_locate(
    array: *const zw_node,
    index: i64,
    part: *mut usize,
    within: *mut u64,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let found = array_at(array)?.concat_index()?.locate(index)?;
        put(part, || Ok(found.0)).and_then(|()| put(within, || Ok(found.1)))
    })
}
