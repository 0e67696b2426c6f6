//! Joins groups variable by variable.

use indexmap::{IndexMap, IndexSet};

use super::arrays::{concat_by_name, with_new_axis};
use super::compare::first_difference;
use super::target::joined_meta;
use super::{conflict_over, part_name};
use crate::array::{Array, Encoding, Group, Label, Node};
use crate::error::{Result, bail, ensure, error};
use crate::meta::{Attrs, DataType, Meta, Number, Packing, is_phony};

/// A dimension that is new goes at `new_axis`, counted from the end if negative.
pub(super) fn concat(parts: &[Group], dim: &str, new_axis: i64, tolerance: f64) -> Result<Group> {
    check_tolerance(tolerance)?;
    let found = parts.iter().map(|part| length_of(dim, part)).collect::<Result<Vec<_>>>()?;
    let lengths: Vec<_> = found.iter().map(|len| len.unwrap_or(1)).collect();
    let groups: Vec<_> = parts.iter().cloned().map(Some).collect();
    let mut joining = Joining { parts, dim, new_axis, tolerance, stack_all: false };
    let joined = joining.groups(&groups, &lengths)?;
    // If identical parts left nothing with the new dimension, the join would vanish without a trace.
    let is_stacked = |(path, array): &(String, Array)| path != dim && array.meta().axis_of(dim).is_some();
    if found.iter().all(Option::is_none) && !Node::Group(joined.clone()).arrays()?.iter().any(is_stacked) {
        joining.stack_all = true;
        return joining.groups(&groups, &lengths);
    }
    Ok(joined)
}

pub(super) fn check_tolerance(tolerance: f64) -> Result<()> {
    ensure!(tolerance >= 0.0, Argument, "the tolerance must be 0 or more, not {tolerance}");
    Ok(())
}

/// The length of `dim` in the group's own arrays or, failing that, in its subgroups.
fn length_of(dim: &str, group: &Group) -> Result<Option<u64>> {
    let members = group.members()?;
    let own = members
        .iter()
        .filter_map(|(_, node)| node.as_array())
        .find_map(|array| Some(array.shape()[array.meta().axis_of(dim)?]));
    let mut below = members.iter().filter_map(|(_, node)| node.as_group()).map(|group| length_of(dim, group));
    own.map(Ok).or_else(|| below.find_map(Result::transpose)).transpose()
}

struct Joining<'a> {
    /// The outermost groups, which name the parts in messages.
    parts: &'a [Group],
    dim: &'a str,
    new_axis: i64,
    tolerance: f64,
    /// Whether equal variables gain the dimension too.
    stack_all: bool,
}

impl Joining<'_> {
    fn part(&self, n: usize) -> String {
        part_name(n, &self.parts[n])
    }

    /// Joins one group of each part; a part may lack it.
    fn groups(&self, groups: &[Option<Group>], lengths: &[u64]) -> Result<Group> {
        let mut members = IndexMap::<String, Vec<Option<Node>>>::new();
        let mut lengths = lengths.to_vec();
        for (n, group) in groups.iter().enumerate().filter_map(|(n, group)| Some((n, group.as_ref()?))) {
            lengths[n] = length_of(self.dim, group)?.unwrap_or(lengths[n]);
            for (name, node) in group.members()? {
                members.entry(name).or_insert_with(|| vec![None; groups.len()])[n] = Some(node);
            }
        }
        share_units_with_bounds(&mut members)?;
        let joined = members.iter().map(|(name, nodes)| {
            let first = |is_array| {
                nodes
                    .iter()
                    .position(|node| node.as_ref().is_some_and(|node| node.as_array().is_some() == is_array))
            };
            let node = match (first(true), first(false)) {
                (Some(a), Some(g)) => bail!(
                    Concat,
                    "cannot join {name:?}: it is an array in {}, and a group in {}",
                    self.part(a),
                    self.part(g)
                ),
                (Some(_), _) => {
                    let arrays: Vec<_> =
                        nodes.iter().map(|node| node.as_ref()?.as_array().cloned()).collect();
                    self.variable(name, &self.with_same_dims(arrays)?, &lengths)?.into()
                }
                _ => self
                    .groups(
                        &nodes.iter().map(|node| node.as_ref()?.as_group().cloned()).collect::<Vec<_>>(),
                        &lengths,
                    )?
                    .into(),
            };
            Ok((name.clone(), node))
        });
        let attrs = groups.iter().flatten().next().map_or_else(Attrs::default, |first| first.attrs().clone());
        Group::labelled(
            joined.collect::<Result<_>>()?,
            attrs,
            Label::joined(groups.iter().flatten().map(Group::label)),
        )
    }

    /// An earlier join may have given a variable a dimension in some parts only. The others repeat along it.
    fn with_same_dims(&self, mut arrays: Vec<Option<Array>>) -> Result<Vec<Option<Array>>> {
        let others =
            |array: &Array| array.meta().dims.iter().filter(|dim| dim.as_deref() != Some(self.dim)).count();
        let Some(widest) = arrays.iter().flatten().max_by_key(|array| others(array)).cloned() else {
            return Ok(arrays);
        };
        for (part, array) in
            self.parts.iter().zip(&mut arrays).filter_map(|(part, array)| Some((part, array.as_mut()?)))
        {
            for (axis, dim) in
                widest.meta().dims.iter().enumerate().filter_map(|(axis, dim)| Some((axis, dim.as_deref()?)))
            {
                let lacks =
                    others(array) < others(&widest) && dim != self.dim && array.meta().axis_of(dim).is_none();
                if lacks && length_of(dim, part)? == Some(widest.shape()[axis]) {
                    *array =
                        with_new_axis(array, axis.min(array.shape().len()), Some(dim), widest.shape()[axis])?;
                }
            }
        }
        Ok(arrays)
    }

    /// A variable without the joined dimension is kept once if it is a coordinate, which must then agree, or if it is
    /// equal everywhere. Otherwise it gains the dimension, and is joined like the rest.
    fn variable(&self, name: &str, arrays: &[Option<Array>], lengths: &[u64]) -> Result<Array> {
        let present: Vec<_> = arrays.iter().flatten().cloned().collect();
        let (first, along) =
            (&present[0], present.iter().find(|array| array.meta().axis_of(self.dim).is_some()));
        if along.is_none() && name != self.dim {
            if first.meta().dims == [Some(name.into())] {
                // Repeating the first for absent parts keeps the parts' numbers right in the message.
                let all: Vec<_> = arrays.iter().map(|array| array.clone().unwrap_or(first.clone())).collect();
                return match first_difference(&all, self.tolerance)? {
                    None => Ok(first.clone()),
                    Some(found) => {
                        let what = format!(
                            "the coordinate {name:?} differs by more than the tolerance of {}",
                            self.tolerance
                        );
                        Err(conflict_over(
                            first,
                            self.parts,
                            &what,
                            (0, found.ours),
                            (found.part, found.theirs),
                        ))
                    }
                };
            }
            if !self.stack_all && present.len() == arrays.len() && first_difference(&present, 0.0)?.is_none()
            {
                return Ok(first.clone());
            }
        }
        let lacks_dim =
            |array: &Option<Array>| array.as_ref().is_some_and(|it| it.meta().axis_of(self.dim).is_none());
        if let Some(n) = arrays.iter().position(lacks_dim).filter(|_| along.is_some() && is_phony(self.dim)) {
            let reason = "such names follow each file's lengths, so they do not mean the same in all";
            bail!(
                Concat,
                "cannot join {name:?}: it has {:?} in some parts but not in {}, and {reason}",
                self.dim,
                self.part(n)
            );
        }
        let rank = first.shape().len() as i64;
        let new_axis =
            if self.new_axis < 0 { rank + 1 + self.new_axis } else { self.new_axis }.clamp(0, rank) as usize;
        let mut gap_meta = None;
        let parts = arrays.iter().enumerate().map(|(n, array)| match array {
            Some(array) => Ok(array.clone()),
            None => {
                let model =
                    along.cloned().map_or_else(|| with_new_axis(first, new_axis, Some(self.dim), 1), Ok)?;
                let meta = gap_meta.take().map_or_else(|| self.gap_meta(name, arrays, n), Ok)?;
                gap_meta = Some(meta.clone());
                let mut shape = model.shape().to_vec();
                if let Some(axis) = model.meta().axis_of(self.dim) {
                    shape[axis] = lengths[n];
                }
                let label =
                    Label { name: first.label().name.clone(), origin: self.parts[n].label().origin.clone() };
                Array::from_values(&shape, Meta { dims: model.meta().dims.clone(), ..meta }, None, label)
            }
        });
        concat_by_name(&parts.collect::<Result<Vec<_>>>()?, self.dim, new_axis, lengths)
    }

    /// Describes the stretch of a variable that the `n`th part lacks: all of it is the marker, or NaN.
    fn gap_meta(&self, name: &str, arrays: &[Option<Array>], n: usize) -> Result<Meta> {
        let mut meta = joined_meta(&arrays.iter().flatten().cloned().collect::<Vec<_>>())?;
        // xarray would cast the gap to true.
        if meta.attrs.text("dtype") == Some("bool") {
            meta.attrs.remove("dtype");
        }
        let Encoding { read_as, markers, .. } = Encoding::of(&meta);
        let spelled =
            |value: crate::Json| meta.dtype.parse_fill(&value, &Packing::Little).ok().map(Vec::from);
        let fill = match &meta.dtype {
            dtype if dtype.is_time() => spelled("NaT".into()),
            dtype if dtype.is_complex() => spelled(vec![f64::NAN; 2].into()),
            DataType::String | DataType::FixedString(_) => {
                meta.marker().and_then(|marker| spelled(marker.value))
            }
            DataType::FixedBytes(_) => meta
                .marker()
                .and_then(|marker| spelled(crate::meta::to_base64(marker.value.as_str()?.as_bytes()).into())),
            _ => {
                markers.into_iter().chain([Number::Float(f64::NAN)]).find_map(|value| read_as.element(value))
            }
        };
        let fill = fill.ok_or_else(|| {
            let (has, lacks) =
                (self.part(arrays.iter().position(Option::is_some).unwrap_or(0)), self.part(n));
            let reason = format!("{} has neither NaN nor a _FillValue to stand in", meta.dtype);
            error!(Concat, "cannot join {name:?}: {has} has it and {lacks} does not, and {reason}")
        })?;
        Ok(Meta { fill: fill.into(), ..meta })
    }
}

/// Bounds take their time units from their coordinate. They must say those themselves if they are to be converted,
/// or if the joined coordinate, which has the first part's attributes, will not name them.
fn share_units_with_bounds(members: &mut IndexMap<String, Vec<Option<Node>>>) -> Result<()> {
    for coordinate in 0..members.len() {
        let timed = |node: &Option<Node>| {
            node.as_ref()?.as_array().filter(|array| array.encoding().time.is_some()).cloned()
        };
        let times: Vec<_> = members[coordinate].iter().map(timed).collect();
        let Some(first) = times.iter().flatten().next() else { continue };
        let differ = times.iter().flatten().any(|time| time.encoding().time != first.encoding().time);
        for name in times.iter().flatten().filter_map(|time| time.meta().bounds()).collect::<IndexSet<_>>() {
            let Some(bounds) = members.get_mut(name) else { continue };
            let arrays = || bounds.iter().filter_map(|node| node.as_ref()?.as_array());
            let are_alike = arrays().zip(arrays().skip(1)).all(|(a, b)| a.encoding() == b.encoding());
            if !differ && are_alike && first.meta().bounds() == Some(name) {
                continue;
            }
            for (node, time) in bounds.iter_mut().zip(&times) {
                let (Some(Node::Array(array)), Some(time)) = (node, time) else { continue };
                *array = with_units_of(time, &array.map_leaves(&mut |leaf, _| with_units_of(time, leaf))?)?;
            }
        }
    }
    Ok(())
}

fn with_units_of(time: &Array, bounds: &Array) -> Result<Array> {
    let mut meta = bounds.meta().clone();
    for name in ["units", "calendar"] {
        if let Some(attr) = time.meta().attrs.get(name).filter(|_| meta.attrs.get(name).is_none()) {
            meta.attrs.insert(name, attr.clone());
        }
    }
    bounds.with_meta(meta)
}
