//! Joins arrays and groups lazily. It concatenates arrays, not chunk grids, so the parts need not be alike.

mod arrange;
mod arrays;
mod compare;
mod gather;
mod groups;
mod target;

use std::fmt::Display;

pub use arrange::Order;

use crate::array::{Array, Group, Node};
use crate::error::{Error, Result, bail, ensure, error};

/// How to join.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Join {
    /// The axis, counted from the end if negative. By default, that of `dim`, or the first.
    pub axis: Option<i64>,
    /// The dimension's name. Groups need one.
    pub dim: Option<String>,
    /// How far the dimension coordinates of groups may differ off the joined axis.
    pub tolerance: f64,
}

impl Join {
    /// Along an axis.
    pub fn axis(axis: i64) -> Self {
        Self { axis: Some(axis), ..Self::default() }
    }

    /// Along a named dimension.
    pub fn dim(dim: impl Into<String>) -> Self {
        Self { dim: Some(dim.into()), ..Self::default() }
    }

    fn axis_in(&self, rank: usize) -> Result<usize> {
        resolve_axis(self.axis.unwrap_or(0), rank)
    }

    fn group_dim(&self) -> Result<&str> {
        self.dim
            .as_deref()
            .ok_or_else(|| error!(Argument, "groups are joined along a dimension; give its name as `dim`"))
    }
}

pub(crate) fn resolve_axis(axis: i64, rank: usize) -> Result<usize> {
    let resolved = if axis < 0 { rank.wrapping_add_signed(axis as isize) } else { axis as usize };
    ensure!(resolved < rank, Index, "axis {axis} is out of bounds for {rank} dimensions");
    Ok(resolved)
}

/// Nested lists of tiles, as NumPy's `block` takes them.
#[derive(Clone, Debug)]
pub enum Tiles {
    /// One tile.
    Tile(Node),
    /// Tiles, or lists of them, side by side.
    List(Vec<Tiles>),
}

enum Parts {
    Arrays(Vec<Array>),
    Groups(Vec<Group>),
}

fn sort_out(parts: &[Node]) -> Result<Parts> {
    let mixed = |_| error!(Argument, "arrays and groups cannot be joined with each other");
    match parts.first() {
        None => bail!(Argument, "there is nothing to join"),
        Some(Node::Array(_)) => parts
            .iter()
            .cloned()
            .map(Node::into_array)
            .collect::<Result<_>>()
            .map(Parts::Arrays)
            .map_err(mixed),
        Some(Node::Group(_)) => parts
            .iter()
            .cloned()
            .map(Node::into_group)
            .collect::<Result<_>>()
            .map(Parts::Groups)
            .map_err(mixed),
    }
}

/// Joins arrays or groups along an existing axis. A dimension that no part has is added in front.
///
/// Parts may differ in length, chunks, codecs, byte order, type, packing, markers and time units: each
/// value keeps the meaning that it had in its own part. Like, aligned neighbours become one manifest.
///
/// # Errors
/// `Concat`, naming the attribute or coordinate and both parts, for what cannot be reconciled.
pub fn concat(parts: &[Node], how: &Join) -> Result<Node> {
    match (sort_out(parts)?, &how.dim) {
        (Parts::Groups(groups), _) => {
            groups::concat(&groups, how.group_dim()?, 0, how.tolerance).map(Node::Group)
        }
        (Parts::Arrays(arrays), Some(dim)) => {
            arrays::concat_by_name(&arrays, dim, 0, &vec![1; arrays.len()]).map(Node::Array)
        }
        (Parts::Arrays(arrays), None) => {
            arrays::concat(&arrays, how.axis_in(arrays[0].shape().len())?).map(Node::Array)
        }
    }
}

/// Joins arrays or groups along a new axis.
///
/// ```no_run
/// use zarrweave::{Join, Options, open, stack};
///
/// let members = [open("run-1.zw", &Options::default())?, open("run-2.zw", &Options::default())?];
/// let ensemble = stack(&members, &Join::dim("member"))?;
/// # Ok::<(), zarrweave::Error>(())
/// ```
///
/// # Errors
/// As for [`concat()`], and `Argument` if a part has the dimension already.
pub fn stack(parts: &[Node], how: &Join) -> Result<Node> {
    if let Some(dim) = &how.dim {
        let arrays = parts.iter().map(Node::arrays).collect::<Result<Vec<_>>>()?;
        let is_new = arrays.iter().flatten().all(|(_, array)| array.meta().axis_of(dim).is_none());
        ensure!(is_new, Argument, "the dimension {dim:?} exists already; use concat");
    }
    match sort_out(parts)? {
        Parts::Groups(groups) => {
            groups::concat(&groups, how.group_dim()?, how.axis.unwrap_or(0), how.tolerance).map(Node::Group)
        }
        Parts::Arrays(arrays) => {
            let axis = how.axis_in(arrays[0].shape().len() + 1)?;
            let grown = arrays.iter().map(|array| arrays::with_new_axis(array, axis, how.dim.as_deref(), 1));
            arrays::concat(&grown.collect::<Result<Vec<_>>>()?, axis).map(Node::Array)
        }
    }
}

/// Makes a mosaic. The innermost lists run along the last of `dims`, the next along the one before, and so on.
/// Without `dims`, the last axes serve: for groups, those of the array that has the most.
///
/// ```no_run
/// use zarrweave::{Options, Tiles, block, open};
///
/// let tile = |name: &str| open(name, &Options::default()).map(Tiles::Tile);
/// let north = Tiles::List(vec![tile("nw.zw")?, tile("ne.zw")?]);
/// let south = Tiles::List(vec![tile("sw.zw")?, tile("se.zw")?]);
/// let mosaic = block(&Tiles::List(vec![north, south]), &["y".into(), "x".into()], 0.0)?;
/// # Ok::<(), zarrweave::Error>(())
/// ```
///
/// # Errors
/// As for [`concat()`], and `Argument` if the lists nest unevenly.
pub fn block(tiles: &Tiles, dims: &[String], tolerance: f64) -> Result<Node> {
    let path: Vec<_> =
        std::iter::successors(
            Some(tiles),
            |tiles| if let Tiles::List(list) = tiles { list.first() } else { None },
        )
        .collect();
    let (depth, Some(Tiles::Tile(first))) = (path.len() - 1, path.last()) else {
        bail!(Argument, "a list of tiles is empty")
    };
    let mut dims = dims.to_vec();
    if let (Node::Group(_), []) = (first, dims.as_slice()) {
        let widest = first.arrays()?.into_iter().rev().max_by_key(|(_, array)| array.shape().len());
        dims = widest.iter().flat_map(|(_, array)| array.meta().dims.iter().flatten()).cloned().collect();
        dims.drain(..dims.len().saturating_sub(depth));
    }
    ensure!(
        dims.is_empty() || dims.len() == depth,
        Argument,
        "the tiles nest {depth} deep, which does not fit the dimensions {dims:?}"
    );
    fn join(tiles: &Tiles, depth: usize, rank: usize, dims: &[String], tolerance: f64) -> Result<Node> {
        match (tiles, depth) {
            (Tiles::Tile(Node::Array(array)), 0) => (array.shape().len()..rank)
                .try_fold(array.clone(), |array, _| arrays::with_new_axis(&array, 0, None, 1))
                .map(Node::Array),
            (Tiles::Tile(node), 0) => Ok(node.clone()),
            (Tiles::List(list), 1..) => {
                let parts = list
                    .iter()
                    .map(|tiles| join(tiles, depth - 1, rank, dims.get(1..).unwrap_or(&[]), tolerance));
                concat(
                    &parts.collect::<Result<Vec<_>>>()?,
                    &Join { axis: Some(-(depth as i64)), dim: dims.first().cloned(), tolerance },
                )
            }
            _ => bail!(Argument, "every tile must be nested equally deep"),
        }
    }
    join(tiles, depth, if dims.is_empty() { depth } else { 0 }, &dims, tolerance)
}

/// Joins groups along one or more dimensions, placing each by its coordinates.
///
/// The joined coordinates are read now, and held inline if they have at most 16 MiB.
///
/// # Errors
/// As for [`concat()`], and `Concat` if coordinate values repeat or overlap.
pub fn combine(parts: &[Group], dims: &[String], order: Order, tolerance: f64) -> Result<Group> {
    ensure!(!parts.is_empty(), Argument, "there is nothing to join");
    groups::check_tolerance(tolerance)?;
    ensure!(
        order == Order::Coordinate || dims.len() <= 1,
        Argument,
        "a mosaic is placed by coordinates, so its order cannot be given"
    );
    let joined = match (dims, order) {
        ([dim], Order::Given) => groups::concat(parts, dim, 0, tolerance)?,
        _ => arrange::by_coordinates(parts.to_vec(), dims, tolerance)?,
    };
    dims.iter().try_fold(joined, |group, dim| gather::with_coordinate_inline(group, dim))
}

/// A part as a message names it: by number, and by its file or else the first that it points into.
fn part_name(number: usize, part: &(impl Clone + Into<Node>)) -> String {
    let part: Node = part.clone().into();
    let first_source = |array: &Array| {
        let leaf = array.leaves().ok()?.into_iter().next()?;
        let source = leaf.chunked()?.folder().map(|folder| folder.source.clone());
        Some(source.or_else(|| leaf.manifest().ok()??.sources().ok()?.into_iter().next())?.to_string())
    };
    let file_of = |array: &Array| array.label().origin.file.clone().or_else(|| first_source(array));
    let any_file = || part.arrays().ok()?.iter().find_map(|(_, array)| file_of(array));
    let file = part.label().origin.file.clone().or_else(any_file);
    format!("part {number}{}", file.map_or(String::new(), |file| format!(" ({file})")))
}

/// The refusal for two of `parts` that disagree on `what`.
fn conflict(
    parts: &[Array],
    what: &str,
    ours: (usize, impl Display),
    theirs: (usize, impl Display),
) -> Error {
    conflict_over(&parts[0], parts, what, ours, theirs)
}

/// As [`conflict`], for the variable `array` of parts that may be groups.
fn conflict_over(
    array: &Array,
    parts: &[impl Clone + Into<Node>],
    what: &str,
    ours: (usize, impl Display),
    theirs: (usize, impl Display),
) -> Error {
    let [first, second] = [ours.0, theirs.0].map(|n| part_name(n, &parts[n]));
    error!(
        Concat,
        "cannot join {}: {what}: {first} has {}, and {second} has {}",
        array.label(),
        ours.1,
        theirs.1
    )
}
