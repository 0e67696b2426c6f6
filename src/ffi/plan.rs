//! Plans: what a selection takes from each chunk or part.

use std::ffi::{CString, c_char};
use std::ptr::null;

use super::grid::{grid_at, zw_grid};
use super::node::{array_at, put_node, zw_node};
use super::owned::Owned;
use super::selection::zw_selection;
use super::status::{boundary, zw_error, zw_status};
use super::{borrow, free, handles, items_mut, put_counts, put_new};
use crate::array::{Array, ArrayPlan, ConcatIndex};
use crate::error::{Result, bail, ensure};
use crate::grid::Coords;
use crate::manifest::Reference;
use crate::select::{Batch, Factor, Picks, Piece, Plan};

/// The chunks, or the parts, that selections touch, and what each selection takes from each.
pub struct zw_plan(Kind);

enum Kind {
    Grid(Box<Batch>),
    Array(ArrayPlan),
    Parts(Array, Box<Plan<ConcatIndex>>),
    Writes(Vec<(Array, Piece)>),
}

/// One factor of what is taken from a chunk. A piece takes every combination of its picks' elements.
///
/// A span (`out` is NULL) takes `count` elements from `start`, `step` apart, to output positions from
/// `out_start`, `out_step` apart. Otherwise element `i` has the indices `coords[i * axis_count ...]` and
/// goes to position `out[i]`. Indices count from the chunk's origin.
#[repr(C)]
pub struct zw_pick {
    /// The array's axes that it picks along. There are none for a new axis.
    pub axes: *const usize,
    /// The length of `axes`.
    pub axis_count: usize,
    /// The next this many output axes are its own, and positions run over them in C order. 0 for an integer index.
    pub out_ndim: usize,
    /// The number of elements.
    pub count: u64,
    /// A span's lowest index.
    pub start: u64,
    /// A span's step, at least 1.
    pub step: u64,
    /// The output position of a span's first element.
    pub out_start: u64,
    /// 1 or -1.
    pub out_step: i64,
    /// Listed indices.
    pub coords: *const u64,
    /// Listed output positions.
    pub out: *const u64,
}

/// What one selection takes from one chunk or part.
#[repr(C)]
pub struct zw_piece {
    /// The number of the selection in its batch.
    pub selection: usize,
    /// The length of `coords` and `stored_shape`.
    pub ndim: usize,
    /// The chunk's coordinates. For a part, its number on the joined axis, and 0 on the others.
    pub coords: *const u64,
    /// The shape that the chunk or part is stored with.
    pub stored_shape: *const u64,
    /// Whether all of it is taken.
    pub is_complete: bool,
    /// The picks, in output order.
    pub picks: *const zw_pick,
    /// The length of `picks`.
    pub pick_count: usize,
    /// From zw_array_plan: the chunk's file, or its shard's. NULL if it is inline or missing.
    pub location: *const c_char,
    /// From zw_array_plan: whether the chunk is missing.
    pub is_missing: bool,
    /// From zw_array_plan: pairs of a first byte and an end to fetch from `location`. NULL if that takes a
    /// shard's index or a file's size to tell.
    pub ranges: *const u64,
    /// The number of pairs in `ranges`.
    pub range_count: usize,
    /// From zw_grid_plan: bit `i` is set if all that the chunk has along axis `i` is taken.
    pub complete_axes: u32,
    /// In a batch, the next selection's piece of the same chunk, or NULL.
    pub next: *const zw_piece,
}

/// The memory behind one `zw_piece`.
struct Described {
    selection: usize,
    piece: Piece,
    stored_shape: Coords,
    is_complete: bool,
    location: Option<CString>,
    is_missing: bool,
    complete_axes: u32,
    ranges: Option<Vec<[u64; 2]>>,
}

fn pick(factor: &Factor) -> zw_pick {
    let (axes, count) = (factor.axes(), factor.count());
    let empty = zw_pick {
        axes: axes.as_ptr(),
        axis_count: axes.len(),
        out_ndim: factor.dims,
        count,
        start: 0,
        step: 1,
        out_start: 0,
        out_step: 1,
        coords: null(),
        out: null(),
    };
    match &factor.picks {
        Picks::Span(span) => zw_pick {
            start: span.start,
            step: span.step,
            out_start: span.out,
            out_step: if span.backwards { -1 } else { 1 },
            ..empty
        },
        Picks::Points(points) => {
            zw_pick { coords: points.coords().as_ptr(), out: points.out().as_ptr(), ..empty }
        }
    }
}

fn linked(described: Vec<Described>) -> Owned<zw_piece> {
    let picks: Vec<Vec<_>> =
        described.iter().map(|one| one.piece.factors().iter().map(pick).collect()).collect();
    let view = |n: usize, next| {
        let Described {
            selection,
            piece,
            stored_shape,
            is_complete,
            location,
            is_missing,
            complete_axes,
            ranges,
        } = &described[n];
        zw_piece {
            selection: *selection,
            ndim: piece.coords.len(),
            coords: piece.coords.as_ptr(),
            stored_shape: stored_shape.as_ptr(),
            is_complete: *is_complete,
            picks: picks[n].as_ptr(),
            pick_count: picks[n].len(),
            location: location.as_ref().map_or(null(), |location| location.as_ptr()),
            is_missing: *is_missing,
            ranges: ranges.as_ref().map_or(null(), |ranges| ranges.as_ptr().cast()),
            range_count: ranges.as_ref().map_or(0, Vec::len),
            complete_axes: *complete_axes,
            next,
        }
    };
    // From the last to the first, each pointing at the one pushed before it; the list never moves.
    let mut later = Vec::with_capacity(described.len());
    let next = |later: &Vec<zw_piece>| later.last().map_or(null(), std::ptr::from_ref);
    (1..described.len()).rev().for_each(|n| later.push(view(n, next(&later))));
    let first = view(0, next(&later));
    Owned::new((described, picks, later), |_| first)
}

impl Kind {
    fn len(&self) -> u64 {
        match self {
            Kind::Grid(batch) => batch.len(),
            Kind::Array(plan) => plan.len(),
            Kind::Parts(_, plan) => plan.len(),
            Kind::Writes(pieces) => pieces.len() as u64,
        }
    }

    fn check(&self, n: u64) -> Result<&Self> {
        ensure!(n < self.len(), Index, "the plan has only {} entries", self.len());
        Ok(self)
    }

    fn describe(&self, n: u64) -> Result<Vec<Described>> {
        let bare = |selection, piece, stored_shape, is_complete| Described {
            selection,
            piece,
            stored_shape,
            is_complete,
            location: None,
            is_missing: false,
            complete_axes: 0,
            ranges: None,
        };
        Ok(match self.check(n)? {
            Kind::Grid(batch) => batch
                .pieces(n)
                .map(|(selection, piece)| {
                    let plan = &batch.plans()[selection];
                    let (stored_shape, is_complete) =
                        (plan.cuts().stored_shape(&piece.coords), plan.is_complete(&piece));
                    Described {
                        complete_axes: plan.complete_axes(&piece),
                        ..bare(selection, piece, stored_shape, is_complete)
                    }
                })
                .collect(),
            Kind::Parts(_, plan) => {
                let (piece, index) = (plan.piece(n), plan.cuts());
                let (shape, is_complete) =
                    (index.part_shape(piece.coords[index.axis()] as usize), plan.is_complete(&piece));
                vec![bare(0, piece, shape, is_complete)]
            }
            Kind::Writes(pieces) => {
                let (part, piece) = &pieces[n as usize];
                vec![bare(0, piece.clone(), part.shape().into(), false)]
            }
            Kind::Array(plan) => {
                let read = plan.get(n)?;
                let location = if let Reference::Virtual { source, .. } = &read.reference {
                    CString::new(source.location()).ok()
                } else {
                    None
                };
                let ranges =
                    read.ranges.map(|ranges| ranges.iter().map(|range| [range.start, range.end]).collect());
                let is_missing = read.reference == Reference::Missing;
                vec![Described {
                    location,
                    ranges,
                    is_missing,
                    ..bare(0, read.piece, read.stored_shape, read.is_complete)
                }]
            }
        })
    }
}

/// Plans `count` selections on one of a grid's two grids: the union of the chunks touched, each once, in C order.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_grid_plan(
    grid: *const zw_grid,
    write: bool,
    selections: *const *const zw_selection,
    count: usize,
    out: *mut *mut zw_plan,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            let selections = handles(selections, count, "selections", |selection| selection.0.clone())?;
            Ok(zw_plan(Kind::Grid(grid_at(grid, write)?.plan_batch(&selections)?.into())))
        })
    })
}

/// Plans a read, or with `write` a write, of any array: the stored chunks, files and byte ranges that it touches.
/// No data is read.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_plan(
    array: *const zw_node,
    selection: *const zw_selection,
    write: bool,
    out: *mut *mut zw_plan,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            Ok(zw_plan(Kind::Array(array_at(array)?.plan(&borrow(selection, "selection")?.0, write)?)))
        })
    })
}

/// Splits a selection over the parts of a concatenation, in logarithmic time per part touched.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_split(
    array: *const zw_node,
    selection: *const zw_selection,
    out: *mut *mut zw_plan,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            let array = array_at(array)?;
            Ok(zw_plan(Kind::Parts(
                array.clone(),
                array.concat_index()?.split(&borrow(selection, "selection")?.0)?.into(),
            )))
        })
    })
}

/// Releases a plan.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_plan_free(plan: *mut zw_plan) {
    free(plan);
}

/// The number of chunks or parts touched; 0 for NULL.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_plan_len(plan: *const zw_plan) -> u64 {
    plan.as_ref().map_or(0, |plan| plan.0.len())
}

/// Writes the coordinates of every chunk touched, chunk after chunk. `len` must be zw_plan_len times
/// the `ndim` of the pieces, which must all have the same.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_plan_coords(
    plan: *const zw_plan,
    coords: *mut u64,
    len: usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        let batches = match &borrow(plan, "plan")?.0 {
            Kind::Grid(batch) => vec![&**batch],
            Kind::Array(plan) => plan.batches().collect(),
            Kind::Parts(..) | Kind::Writes(_) => bail!(Argument, "a split has parts, not chunks"),
        };
        let mut rest = items_mut(coords, len, "coords")?;
        for batch in batches.into_iter().filter(|batch| !batch.is_empty()) {
            let Some(own) =
                rest.split_off_mut(..(batch.len() as usize).saturating_mul(batch.coords(0).len()))
            else {
                bail!(Argument, "the buffer is too short")
            };
            batch.write_coords(own);
        }
        ensure!(rest.is_empty(), Argument, "the buffer is too long");
        Ok(())
    })
}

/// For a grid's plan of one selection, writes how many chunks it touches along each axis, as zw_array_shape does.
/// The pieces are every combination of those, in C order. If index arrays pick points, they are not, and `*ndim` is 0.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_plan_shape(
    plan: *const zw_plan,
    shape: *mut u64,
    capacity: usize,
    ndim: *mut usize,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || match &borrow(plan, "plan")?.0 {
        Kind::Grid(batch) if let [plan] = batch.plans() => {
            put_counts(&plan.shape().unwrap_or_default(), shape, capacity, ndim)
        }
        _ => put_counts(&[], shape, capacity, ndim),
    })
}

/// What is taken from the `n`th chunk or part. Release it, with those that it links to, by zw_piece_free.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_plan_piece(
    plan: *const zw_plan,
    n: u64,
    out: *mut *mut zw_piece,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || Owned::put(out, || borrow(plan, "plan")?.0.describe(n).map(linked)))
}

/// The array that the `n`th piece of an array's plan or split belongs to.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_plan_part(
    plan: *const zw_plan,
    n: u64,
    out: *mut *mut zw_node,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_node(out, || match borrow(plan, "plan")?.0.check(n)? {
            Kind::Grid(_) => bail!(Argument, "a grid's plan belongs to no array"),
            Kind::Array(plan) => Ok(plan.get(n)?.part),
            Kind::Writes(pieces) => Ok(pieces[n as usize].0.clone()),
            Kind::Parts(array, plan) => array.part(plan.coords(n)[plan.cuts().axis()] as usize),
        })
    })
}

/// Releases what zw_plan_piece gave.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_piece_free(piece: *mut zw_piece) {
    Owned::free(piece);
}

/// Splits a write to any array into one piece for each ordinary Zarr array below it, as zw_array_split does for
/// one level. Fails, naming the part, if the selection touches one that is virtual, packed or otherwise converted.
#[unsafe(no_mangle)]
pub unsafe extern "C" fn zw_array_split_write(
    array: *const zw_node,
    selection: *const zw_selection,
    out: *mut *mut zw_plan,
    err: *mut *mut zw_error,
) -> zw_status {
    boundary(err, || {
        put_new(out, || {
            Ok(zw_plan(Kind::Writes(array_at(array)?.split_write(&borrow(selection, "selection")?.0)?)))
        })
    })
}
