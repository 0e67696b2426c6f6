//! Joins arrays, collapsing like neighbours into one manifest.

use super::conflict;
use super::target::joined_meta;
use crate::array::{Array, Chunked, Chunks, Concat, Label, Layout};
use crate::error::{Result, ensure};
use crate::grid::Axis;
use crate::manifest::Manifest;
use crate::meta::{Meta, is_permutation, is_phony};
use crate::select::{Factor, Factors, Selection};

/// There is at least one part, and `axis` is one of the first part's.
pub(super) fn concat(parts: &[Array], axis: usize) -> Result<Array> {
    let mut meta = joined_meta(parts)?;
    check_shapes(parts, axis, &mut meta)?;
    let mut flat = Vec::with_capacity(parts.len());
    for part in parts {
        match part.layout() {
            Layout::Concat(inner) if inner.index.axis() == axis => flat.extend(inner.parts()?),
            _ => flat.push(part.clone()),
        }
    }
    let collapsed = flat.chunk_by(|left, right| continues(left, right, axis)).map(|run| collapse(run, axis));
    let (collapsed, label) =
        (collapsed.collect::<Result<Vec<_>>>()?, Label::joined(parts.iter().map(Array::label)));
    match collapsed.as_slice() {
        [only]
            if only.chunked().is_some()
                && only.meta().fill == meta.fill
                && only.encoding() == parts[0].encoding() =>
        {
            only.with_meta(meta)?.with_label(label)
        }
        _ => {
            let concat = Concat::new(collapsed, axis)?;
            Array::new(concat.index.clone().shape(), meta.into(), Layout::Concat(concat), label)
        }
    }
}

/// Also fills in dimension names that the first part lacks.
fn check_shapes(parts: &[Array], axis: usize, meta: &mut Meta) -> Result<()> {
    let shape = parts[0].shape();
    for (n, part) in parts.iter().enumerate() {
        let own = part.shape();
        if own.len() != shape.len() || (0..own.len()).any(|other| other != axis && own[other] != shape[other])
        {
            return Err(conflict(
                parts,
                "the shape differs",
                (0, format!("{shape:?}")),
                (n, format!("{own:?}")),
            ));
        }
        for (place, name) in
            part.meta().dims.iter().enumerate().filter_map(|(place, name)| Some((place, name.as_ref()?)))
        {
            if meta.dims[place].as_ref() != Some(name) && meta.axis_of(name).is_some() && !is_phony(name) {
                return Err(conflict(
                    parts,
                    "the order of dimensions differs",
                    (0, dims(&parts[0])),
                    (n, dims(part)),
                ));
            }
            meta.dims[place].get_or_insert_with(|| name.clone());
        }
    }
    Ok(())
}

fn dims(array: &Array) -> String {
    format!("{:?}", array.meta().dims.iter().map(|name| name.as_deref().unwrap_or("?")).collect::<Vec<_>>())
}

fn with_manifest(array: &Array) -> Option<(&Chunked, &Manifest)> {
    let chunked = array.chunked()?;
    if let Chunks::Manifest(manifest) = &chunked.chunks { Some((chunked, manifest)) } else { None }
}

/// Whether `right`'s chunks can follow `left`'s in one regular grid, and would decode to the same values there.
fn continues(left: &Array, right: &Array, axis: usize) -> bool {
    let (Some((ours, _)), Some((theirs, _))) = (with_manifest(left), with_manifest(right)) else {
        return false;
    };
    let fits = |(n, (a, b)): (usize, (&Axis, &Axis))| match a.regular_size() {
        Some(size) if n == axis => b.regular_size() == Some(size) && a.len() % size == 0,
        _ => n != axis && a == b,
    };
    ours.grid.axes().iter().zip(theirs.grid.axes()).enumerate().all(fits)
        && ours.chain == theirs.chain
        && left.meta().fill == right.meta().fill
        && left.encoding() == right.encoding()
}

fn collapse(run: &[Array], axis: usize) -> Result<Array> {
    let Some((first, _)) = with_manifest(&run[0]).filter(|_| run.len() > 1) else {
        return Ok(run[0].clone());
    };
    let manifests: Vec<_> = run.iter().filter_map(|part| Some(with_manifest(part)?.1.clone())).collect();
    let len = run.iter().fold(0, |len: u64, part| len.saturating_add(part.shape()[axis]));
    let joined = Axis::regular(len, first.grid.axes()[axis].stored_size(0))?;
    let grid = first.grid.edited(|axes| axes[axis] = joined)?;
    let chunked = Chunked {
        grid,
        chain: first.chain.clone(),
        chunks: Chunks::Manifest(Manifest::concat(&manifests, axis)?),
    };
    Array::from_chunks(run[0].meta().clone().into(), chunked, run[0].label().clone())
}

/// The array repeated `len` times along a new axis. With one repeat, a manifest stays a manifest.
pub(super) fn with_new_axis(array: &Array, axis: usize, name: Option<&str>, len: u64) -> Result<Array> {
    let mut meta = array.meta().clone();
    ensure!(
        axis <= meta.dims.len(),
        Concat,
        "cannot join {}: the parts differ in their number of dimensions",
        array.label()
    );
    meta.dims.insert(axis, name.map(Into::into));
    if let Some((chunked, manifest)) =
        with_manifest(array).filter(|(chunked, _)| len == 1 && chunked.chain.as_written.is_none())
    {
        let unit = Axis::regular(1, 1)?;
        let (grid, chain) =
            (chunked.grid.edited(|axes| axes.insert(axis, unit))?, chunked.chain.with_new_axis(axis).into());
        let chunks = Chunks::Manifest(manifest.with_new_axis(axis)?);
        return Array::from_chunks(meta.into(), Chunked { grid, chain, chunks }, array.label().clone());
    }
    let mut factors = Selection::all(array.shape())?.factors;
    factors.insert(axis, Factor::span(None, 0, 1, len));
    array.view_as(&Selection::from_factors(array.shape(), factors)?, meta)
}

/// The `n`th part with its axes in the order of the `model`th's, which must have the same dimensions.
pub(super) fn aligned_with(parts: &[Array], n: usize, model: usize) -> Result<Array> {
    let (part, wanted) = (&parts[n], &parts[model].meta().dims);
    let named = |dims: &[Option<String>]| {
        dims.iter().map(|name| name.clone().filter(|name| !is_phony(name))).collect::<Vec<_>>()
    };
    if part.meta().dims == *wanted || named(&part.meta().dims) == named(wanted) {
        return Ok(part.clone());
    }
    let order: Option<Vec<_>> = wanted.iter().map(|name| part.meta().axis_of(name.as_deref()?)).collect();
    let rank = part.shape().len();
    let order = order.filter(|order| is_permutation(order, rank));
    let order = order.ok_or_else(|| {
        conflict(parts, "the dimensions differ", (model, dims(&parts[model])), (n, dims(part)))
    })?;
    let factors: Factors =
        order.iter().map(|&axis| Factor::span(Some(axis), 0, 1, part.shape()[axis])).collect();
    part.view_as(
        &Selection::from_factors(part.shape(), factors)?,
        Meta { dims: wanted.clone(), ..part.meta().clone() },
    )
}

/// Joins along `dim`. A part without it is repeated to its entry in `lengths`; if all lack it, it goes at `new_axis`.
pub(super) fn concat_by_name(parts: &[Array], dim: &str, new_axis: usize, lengths: &[u64]) -> Result<Array> {
    for part in parts {
        let uses = part.meta().dims.iter().filter(|name| name.as_deref() == Some(dim)).count();
        ensure!(uses <= 1, Concat, "cannot join {}: it has the dimension {dim:?} twice", part.label());
    }
    let axis = parts.iter().find_map(|part| part.meta().axis_of(dim)).unwrap_or(new_axis);
    let grown = parts.iter().zip(lengths).map(|(part, &len)| match part.meta().axis_of(dim) {
        Some(_) => Ok(part.clone()),
        None => with_new_axis(part, axis.min(part.shape().len()), Some(dim), len),
    });
    let grown = grown.collect::<Result<Vec<_>>>()?;
    let aligned = (0..parts.len()).map(|n| aligned_with(&grown, n, 0)).collect::<Result<Vec<_>>>()?;
    concat(&aligned, grown[0].meta().axis_of(dim).unwrap_or(axis))
}
