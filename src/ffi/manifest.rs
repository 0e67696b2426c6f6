//! Manifests, in and out in bulk.

mod table;

use std::ffi::c_char;

use table::{owned_table, zw_references};

use super::node::{array_at, renaming, zw_node};
use super::owned::{Owned, strings, text_buffer, zw_buffer, zw_strings};
use super::selection::{shape_at, zw_selection};
use super::source::zw_source;
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, handles, items, items_mut, options, put, put_counts, put_new};
use crate::combine::resolve_axis;
use crate::error::{Result, ensure};
use crate::manifest::{Counts, Manifest};
use crate::source::Access;

/// For each chunk of a grid, where it is: in a file, inline, or nowhere.
pub struct zw_manifest(pub(super) Manifest);

unsafe fn manifest_at<'a>(manifest: *const zw_manifest) -> Result<&'a Manifest> {
    borrow(manifest, "manifest").map(|manifest| &manifest.0)
}

/// Makes a manifest for a grid of `shape` chunks. Chunks without a row are missing. The table is copied.
///
/// The references' folder, for relative locations and access, is the working directory. `options_json` is as for zw_open.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_new(
    shape: *const u64,
    ndim: usize,
    references: *const zw_references,
    options_json: *const c_char,
    out: *mut *mut zw_manifest,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            let (references, access) =
                (borrow(references, "references")?, Access::in_memory(&options(options_json)?)?);
            references.to_manifest(
                shape_at(shape, ndim)?,
                references.locations()?.map(|location| access.source(location, None)).collect(),
            )
        })
    })
}

/// As zw_manifest_new, for chunks in one file that the caller named. Location number 0 is `source`, with its
/// stamp and permission, and the table's own `locations` are ignored.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_in_source(
    shape: *const u64,
    ndim: usize,
    references: *const zw_references,
    source: *const zw_source,
    out: *mut *mut zw_manifest,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            borrow(references, "references")?
                .to_manifest(shape_at(shape, ndim)?, vec![borrow(source, "source")?.0.clone()])
        })
    })
}

/// An array's manifest. For a Zarr folder this lists the chunk files that exist. `*out` is NULL, with ZW_OK,
/// for a view and for a concatenation of parts that share no grid.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_manifest(
    array: *const zw_node,
    out: *mut *mut zw_manifest,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put(out, || Ok(std::ptr::null_mut()))?;
        array_at(array)?.manifest()?.map_or(Ok(()), |manifest| put_new(out, || Ok(zw_manifest(manifest))))
    })
}

/// Releases a manifest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_free(manifest: *mut zw_manifest) {
    free(manifest);
}

/// Writes the number of chunks along each axis, as zw_array_shape does.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_shape(
    manifest: *const zw_manifest,
    shape: *mut u64,
    capacity: usize,
    ndim: *mut usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put_counts(manifest_at(manifest)?.shape(), shape, capacity, ndim))
}

/// Looks up `count` chunks, each given by `ndim` coordinates, in constant time each. The table has one row for each.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_lookup(
    manifest: *const zw_manifest,
    coords: *const u64,
    count: usize,
    ndim: usize,
    out: *mut *mut zw_references,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            let (manifest, coords) =
                (manifest_at(manifest)?, items(coords, count.saturating_mul(ndim), "coords")?);
            manifest.look_up((0..count).map(|row| &coords[row * ndim..][..ndim])).map(owned_table)
        })
    })
}

/// Every chunk that is not missing, in C order. With `with_sizes`, references to whole files get those files' sizes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_export(
    manifest: *const zw_manifest,
    with_sizes: bool,
    out: *mut *mut zw_references,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || manifest_at(manifest)?.to_table(with_sizes).map(owned_table)))
}

/// Releases a table that the library made.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_references_free(references: *mut zw_references) {
    Owned::free(references);
}

/// Counts the chunks of each kind, and their bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_counts(
    manifest: *const zw_manifest,
    out: *mut Counts,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put(out, || manifest_at(manifest)?.counts()))
}

/// The distinct locations.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_sources(
    manifest: *const zw_manifest,
    out: *mut *mut zw_strings,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        Owned::put(out, || {
            Ok(strings(manifest_at(manifest)?.sources()?.iter().map(|source| source.location())))
        })
    })
}

/// What another tool needs to know of the sources, as a JSON object from each location to its "path" (null if
/// remote) and "stamp": null, or its "size", "modified" (nanoseconds since 1970) and "etag", each perhaps null.
/// Fails if a location carries a credential.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_export_sources(
    manifest: *const zw_manifest,
    out: *mut *mut zw_buffer,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || Ok(text_buffer(&manifest_at(manifest)?.exported_sources()?))))
}

/// Joins `count` manifests along `axis`, which with `stack` is a new one. A negative axis counts from the end.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_concat(
    parts: *const *const zw_manifest,
    count: usize,
    axis: i64,
    stack: bool,
    out: *mut *mut zw_manifest,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            let parts = handles(parts, count, "parts", |part| part.0.clone())?;
            let axis = resolve_axis(
                axis,
                parts.first().map_or(1, |first| first.shape().len()) + usize::from(stack),
            )?;
            if stack { Manifest::stack(&parts, axis) } else { Manifest::concat(&parts, axis) }
                .map(zw_manifest)
        })
    })
}

/// Repeats the references, inline ones too, to fill a grid of `shape` chunks by NumPy's rule.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_broadcast(
    manifest: *const zw_manifest,
    shape: *const u64,
    ndim: usize,
    out: *mut *mut zw_manifest,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || manifest_at(manifest)?.broadcast_to(shape_at(shape, ndim)?).map(zw_manifest))
    })
}

/// The chunks that a selection made for the manifest's shape picks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_select(
    manifest: *const zw_manifest,
    selection: *const zw_selection,
    out: *mut *mut zw_manifest,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || manifest_at(manifest)?.select(&borrow(selection, "selection")?.0).map(zw_manifest))
    })
}

/// As zw_node_rename, for a manifest.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_rename(
    manifest: *const zw_manifest,
    old_locations: *const *const c_char,
    new_locations: *const *const c_char,
    count: usize,
    out: *mut *mut zw_manifest,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            manifest_at(manifest)?.rename(renaming(old_locations, new_locations, count)?).map(zw_manifest)
        })
    })
}

/// Whether two manifests have the same shape, references and inline bytes.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_equal(
    a: *const zw_manifest,
    b: *const zw_manifest,
    out: *mut bool,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || put(out, || manifest_at(a)?.equals(manifest_at(b)?)))
}

/// For each chunk of two manifests of one shape, in C order, writes 1 if it is the same in both and 0 if not.
/// `len` must be the number of chunks.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_manifest_equal_chunks(
    a: *const zw_manifest,
    b: *const zw_manifest,
    equal: *mut u8,
    len: usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let (a, equal) = (manifest_at(a)?, items_mut(equal, len, "equal")?);
        ensure!(
            len as u64 == a.cells(),
            Argument,
            "the buffer has {len} bytes, but there are {} chunks",
            a.cells()
        );
        equal.fill(1);
        a.differences(manifest_at(b)?, |cell| equal[cell as usize] = 0)
    })
}
