//! Questions about chunk layout.

use std::ffi::c_char;

use super::node::{array_at, zw_node};
use super::owned::{Owned, buffer, text_buffer, zw_buffer};
use super::selection::{shape_at, zw_selection};
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, items, items_mut, json, put, put_counts, put_new};
use crate::error::{Result, ensure, error};
use crate::grid::{Axis, Grid, Units};
use crate::json::{Json, object};
use crate::limits;
use crate::select::resolve;

/// An array's chunk layout.
///
/// It has two grids, and the argument `write` picks one. False means read units: the smallest stored pieces
/// that can be decoded alone. True means write units: what must be written whole. They differ only with shards.
pub struct zw_grid(Units);

pub(super) unsafe fn grid_at<'a>(grid: *const zw_grid, write: bool) -> Result<&'a Grid> {
    borrow(grid, "grid").map(|grid| if write { grid.0.write_grid() } else { &grid.0.chunks })
}

/// Makes a grid for an array of `shape`.
///
/// `chunks_json` lists, per axis, a chunk length; or lengths and [length, count] runs; or {"repeat": lengths}
/// for a periodic pattern; or {"clipped": length} for a last chunk without padding. `shards_json` is the same, or NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_new(
    shape: *const u64,
    ndim: usize,
    chunks_json: *const c_char,
    shards_json: *const c_char,
    out: *mut *mut zw_grid,
    err: *mut *mut zw_error,
) -> zw_status {
    let grid = |text, name| {
        let axes = json(text, name)?;
        Grid::from_axis_json(
            shape_at(shape, ndim)?,
            axes.as_list().ok_or_else(|| error!(Argument, "{name} must be a list"))?,
        )
    };
    boundary(err, || {
        put_new(out, || {
            let shards = (!shards_json.is_null()).then(|| grid(shards_json, "shards_json")).transpose()?;
            Units::new(grid(chunks_json, "chunks_json")?, shards).map(zw_grid)
        })
    })
}

/// The grid of the array that Zarr v2 or v3 metadata describes. "shape" and "chunk_grid" alone are enough.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_from_metadata(
    metadata_json: *const c_char,
    out: *mut *mut zw_grid,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || Units::from_metadata(&json(metadata_json, "metadata_json")?).map(zw_grid))
    })
}

/// An array's grid. For a view or concatenation it is advice for cutting work: true chunk edges along
/// joined axes, and the commonest part's edges on the others.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_grid(
    array: *const zw_node,
    out: *mut *mut zw_grid,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_new(out, || array_at(array)?.units().map(zw_grid)))
}

/// The grid at a new shape, with every surviving chunk stored as before.
///
/// `added_json` is NULL, or lists per axis how the added region is cut into write units, as `chunks_json` does.
/// Where it says null, a regular or periodic pattern goes on, and a list of lengths gains one chunk.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_resize(
    grid: *const zw_grid,
    shape: *const u64,
    ndim: usize,
    added_json: *const c_char,
    out: *mut *mut zw_grid,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            let added = if added_json.is_null() {
                vec![Json::Null; ndim.min(limits::DIMENSIONS)].into()
            } else {
                json(added_json, "added_json")?
            };
            let added = added
                .as_list()
                .filter(|added| added.len() == ndim)
                .ok_or_else(|| error!(Argument, "the added chunks must have one entry per axis"))?;
            let chunk_added = |axis: usize, len| {
                (!added[axis].is_null()).then(|| Axis::from_json(len, &added[axis])).transpose()
            };
            borrow(grid, "grid")?.0.resize(shape_at(shape, ndim)?, chunk_added).map(zw_grid)
        })
    })
}

/// Releases a grid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_free(grid: *mut zw_grid) {
    free(grid);
}

/// Facts about one of the grids, as a JSON object: "shape", "grid_shape" (chunks per axis), "chunk_shape"
/// (null unless regular), "sharded", and "by_element" (whether single elements can be fetched).
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_describe(
    grid: *const zw_grid,
    write: bool,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            let (units, grid) = (&borrow(grid, "grid")?.0, grid_at(grid, write)?);
            Ok(text_buffer(&object! {
                "shape" => grid.shape().as_slice(),
                "grid_shape" => grid.grid_shape().as_slice(),
                "chunk_shape" => grid.chunk_shape().as_deref(),
                "sharded" => units.shards.is_some(),
                "by_element" => units.by_element,
            }))
        })
    })
}

/// The simplest standard Zarr v3 "chunk_grid" that describes one of the grids, as JSON.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_metadata(
    grid: *const zw_grid,
    write: bool,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || Ok(text_buffer(&grid_at(grid, write)?.to_json()?))))
}

/// Writes the number of chunks along each axis, as zw_array_shape does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_shape(
    grid: *const zw_grid,
    write: bool,
    shape: *mut u64,
    capacity: usize,
    ndim: *mut usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_counts(&grid_at(grid, write)?.grid_shape(), shape, capacity, ndim))
}

/// The chunk sizes along `axis`, as uint64_t pairs of a size and how often it repeats.
/// With `stored`, the last chunk counts with its padding.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_runs(
    grid: *const zw_grid,
    write: bool,
    axis: usize,
    stored: bool,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            let (axis, mut pairs) = (
                grid_at(grid, write)?
                    .axes()
                    .get(axis)
                    .ok_or_else(|| error!(Index, "there is no axis {axis}"))?,
                Vec::new(),
            );
            let push = |run: crate::Run| limits::push(&mut pairs, [run.size, run.count]);
            if stored {
                axis.stored_runs().try_for_each(push)
            } else {
                axis.logical_runs().try_for_each(push)
            }?;
            Ok(buffer(pairs))
        })
    })
}

/// For `count` indices of `ndim` numbers each, writes the coordinates of the chunk that holds each to `chunks`,
/// which has the same size. Negative indices count from the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_chunk_of(
    grid: *const zw_grid,
    write: bool,
    indices: *const i64,
    count: usize,
    ndim: usize,
    chunks: *mut u64,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let (grid, len) = (grid_at(grid, write)?, count.saturating_mul(ndim));
        let shape = grid.shape();
        ensure!(
            ndim == shape.len(),
            Index,
            "the grid has {} dimensions, but an index has {ndim}",
            shape.len()
        );
        let pairs = items(indices, len, "indices")?.iter().zip(items_mut(chunks, len, "chunks")?);
        pairs.zip(grid.axes().iter().enumerate().cycle()).try_for_each(|((&index, chunk), (n, axis))| {
            resolve(index, n, &shape).map(|index| *chunk = axis.chunk_of(index))
        })
    })
}

/// Writes the elements that the chunk at `coords` holds: on each of `ndim` axes, from `start` up to `stop`.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_region(
    grid: *const zw_grid,
    write: bool,
    coords: *const u64,
    ndim: usize,
    start: *mut u64,
    stop: *mut u64,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let region = grid_at(grid, write)?.region(items(coords, ndim, "coords")?)?;
        let bounds = items_mut(start, ndim, "start")?.iter_mut().zip(items_mut(stop, ndim, "stop")?);
        bounds.zip(region).for_each(|((start, stop), span)| (*start, *stop) = (span.start, span.end));
        Ok(())
    })
}

/// Whether the selection covers every write unit that it touches. If not, writing it needs a read first.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_is_aligned(
    grid: *const zw_grid,
    selection: *const zw_selection,
    out: *mut bool,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put(out, || grid_at(grid, true)?.is_aligned(&borrow(selection, "selection")?.0)))
}
