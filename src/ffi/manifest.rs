//! Manifests, in and out in bulk.

use std::ffi::c_char;
use std::sync::Arc;

use indexmap::IndexSet;

use super::node::{array_at, renaming, zw_node};
use super::owned::{Owned, strings, zw_strings};
use super::selection::{shape_at, zw_selection};
use super::source::zw_source;
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, handles, items, items_mut, options, put, put_counts, put_new};
use crate::combine::resolve_axis;
use crate::error::{Result, ensure, error};
use crate::grid;
use crate::limits;
use crate::manifest::{Counts, Cursor, Manifest, PageBuilder, Reference, cell_count, checked_range};
use crate::source::{Access, Source};

/// For each chunk of a grid, where it is: in a file, inline, or nowhere.
pub struct zw_manifest(pub(super) Manifest);

/// In `location_ids`: the chunk is missing.
pub const ZW_MISSING: u32 = 4294967295;
/// In `location_ids`: the chunk is inline, and its offset and length are in `inline_data`.
pub const ZW_INLINE: u32 = 4294967294;
/// In `lengths`: the chunk is a whole file.
pub const ZW_WHOLE_FILE: i64 = -1;

/// A table of references, one row per chunk.
#[repr(C)]
pub struct zw_references {
    /// The number of rows.
    pub count: usize,
    /// Each row's chunk, counted in C order over the grid. NULL means that row `i` is chunk `i`.
    pub positions: *const u64,
    /// Each row's number among `locations`, or ZW_MISSING or ZW_INLINE.
    pub location_ids: *const u32,
    /// Each row's first byte.
    pub offsets: *const i64,
    /// Each row's number of bytes, or ZW_WHOLE_FILE.
    pub lengths: *const i64,
    /// The distinct locations, one after another, each followed by a zero byte.
    pub locations: *const c_char,
    /// The bytes in `locations`, zeros included.
    pub locations_len: usize,
    /// The bytes of all inline chunks.
    pub inline_data: *const u8,
    /// The length of `inline_data`.
    pub inline_len: usize,
}

impl zw_references {
    unsafe fn locations(&self) -> Result<impl Iterator<Item = &str>> {
        let text = str::from_utf8(items(self.locations.cast(), self.locations_len, "locations")?);
        Ok(text.map_err(|_| error!(Argument, "a location is not UTF-8"))?.split_terminator('\0'))
    }

    unsafe fn to_manifest(&self, shape: &[u64], sources: Vec<Arc<Source>>) -> Result<zw_manifest> {
        let (cells, source_count, mut page) = (cell_count(shape)?, sources.len(), PageBuilder::default());
        let positions = (!self.positions.is_null())
            .then(|| items(self.positions, self.count, "positions"))
            .transpose()?;
        let (offsets, lengths) =
            (items(self.offsets, self.count, "offsets")?, items(self.lengths, self.count, "lengths")?);
        let inline = bytes::Bytes::copy_from_slice(items(self.inline_data, self.inline_len, "inline_data")?);
        let ids = items(self.location_ids, self.count, "location_ids")?;
        page.targets.sources = sources;
        page.reserve(ids.iter().filter(|&&id| id != ZW_MISSING).count() as u64)?;
        for (row, &id) in ids.iter().enumerate().filter(|(_, id)| **id != ZW_MISSING) {
            let (cell, offset, length) =
                (positions.map_or(row as u64, |positions| positions[row]), offsets[row], lengths[row]);
            ensure!(
                cell < cells,
                Format,
                "entry {row} is chunk {cell}, outside the grid of {shape:?} chunks"
            );
            let mut add = || {
                let is_whole = (offset, length) == (0, ZW_WHOLE_FILE) && id != ZW_INLINE;
                ensure!(
                    is_whole || (offset >= 0 && length >= 0),
                    Format,
                    "the offset {offset} and length {length} must be from 0 to 2^63"
                );
                let range = (!is_whole).then(|| checked_range(offset as u64, length as u64)).transpose()?;
                let entry = match range {
                    Some(range) if id == ZW_INLINE => {
                        ensure!(
                            range.end <= inline.len() as u64,
                            Format,
                            "the inline bytes end at {}, beyond their data",
                            range.end
                        );
                        page.targets.inline_entry(inline.slice(range.start as usize..range.end as usize))?
                    }
                    _ => {
                        ensure!((id as usize) < source_count, Format, "there is no location number {id}");
                        page.targets.virtual_entry(id as usize, range)
                    }
                };
                page.push_entry(cell, entry)
            };
            add().map_err(|error| error.at(format_args!("entry {:?}", grid::coords_at(cell, shape))))?;
        }
        Manifest::from_page(shape, page).map(zw_manifest)
    }
}

/// The memory behind a `zw_references`.
#[derive(Default)]
struct Table {
    positions: Vec<u64>,
    ids: Vec<u32>,
    offsets: Vec<i64>,
    lengths: Vec<i64>,
    locations: IndexSet<Box<str>, foldhash::fast::RandomState>,
    last: Option<(Arc<Source>, u32)>,
    inline: Vec<u8>,
}

impl Table {
    fn push(&mut self, position: u64, reference: Reference) -> Result<()> {
        let length = reference.length().map_or(ZW_WHOLE_FILE, |length| length as i64);
        let (id, offset, length) = match reference {
            Reference::Missing => (ZW_MISSING, 0, 0),
            Reference::Inline(bytes) => {
                limits::reserve(&mut self.inline, bytes.len() as u64)?;
                self.inline.extend_from_slice(&bytes);
                (ZW_INLINE, (self.inline.len() - bytes.len()) as u64, length)
            }
            Reference::Virtual { source, range } => {
                let known = self.last.take().filter(|(last, _)| Arc::ptr_eq(last, &source));
                let id = known.map_or_else(
                    || self.locations.insert_full(source.location().into()).0 as u32,
                    |(_, id)| id,
                );
                self.last = Some((source, id));
                (id, range.map_or(0, |range| range.start), length)
            }
        };
        limits::push(&mut self.positions, position)?;
        limits::push(&mut self.ids, id)?;
        limits::push(&mut self.offsets, offset as i64)?;
        limits::push(&mut self.lengths, length)
    }

    fn into_owned(self) -> Owned<zw_references> {
        let locations: String = self.locations.iter().flat_map(|location| [location, "\0"]).collect();
        Owned::new((self, locations), |(table, locations)| zw_references {
            count: table.ids.len(),
            positions: table.positions.as_ptr(),
            location_ids: table.ids.as_ptr(),
            offsets: table.offsets.as_ptr(),
            lengths: table.lengths.as_ptr(),
            locations: locations.as_ptr().cast(),
            locations_len: locations.len(),
            inline_data: table.inline.as_ptr(),
            inline_len: table.inline.len(),
        })
    }
}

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
            let (mut table, mut cursor) = (Table::default(), Cursor::default());
            for row in 0..count {
                let cell = grid::position(&coords[row * ndim..][..ndim], manifest.shape())?;
                table.push(cell, cursor.at(manifest, cell)?)?;
            }
            Ok(table.into_owned())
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
    boundary(err, || {
        Owned::put(out, || {
            let mut table = Table::default();
            manifest_at(manifest)?.for_each_cell(|cell, reference| {
                table.push(cell, if with_sizes { reference.sized()? } else { reference })
            })?;
            Ok(table.into_owned())
        })
    })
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
