//! Grids as Zarr v3 `chunk_grid` metadata.

use super::{Axis, Grid, Run};
use crate::error::{Result, bail, ensure, error};
use crate::json::{Json, object};
use crate::limits;

impl Axis {
    /// Reads one axis of a rectilinear grid: a length, or a list of lengths and `[length, count]` runs.
    /// `{"repeat": list}` gives a periodic axis, and `{"clipped": length}` a clipped one.
    ///
    /// # Errors
    /// `Format` if the description is invalid or does not cover the axis.
    pub fn from_json(len: u64, chunks: &Json) -> Result<Self> {
        let invalid = || error!(Format, "{} is neither a chunk length nor a list of them", chunks.excerpt());
        let runs = |list: &Json| {
            let run = |item: &Json| match item.as_list() {
                Some([size, count]) => Some(Run { size: size.as_count()?, count: count.as_count()? }),
                _ => Some(Run { size: item.as_count()?, count: 1 }),
            };
            list.as_list()
                .and_then(|items| items.iter().map(run).collect::<Option<Vec<_>>>())
                .ok_or_else(invalid)
        };
        match chunks {
            Json::List(_) => Self::from_runs(len, runs(chunks)?),
            Json::Object(_) if chunks.get("repeat").is_null() => Self::clipped(len, chunks.count("clipped")?),
            Json::Object(_) => Self::periodic(len, runs(chunks.get("repeat"))?),
            _ => Self::regular(len, chunks.as_count().ok_or_else(invalid)?),
        }
    }

    /// The axis as a rectilinear grid writes it.
    ///
    /// # Errors
    /// `Limit` if a periodic pattern repeats more often than memory can hold.
    pub fn to_json(&self) -> Result<Json> {
        if let Some(size) = self.regular_size() {
            return Ok(size.into());
        }
        limits::check_room(self.most_runs().saturating_mul(4 * size_of::<Json>() as u64))?;
        let item = |Run { size, count }| if count == 1 { size.into() } else { Json::from(vec![size, count]) };
        Ok(self.stored_runs().map(item).collect())
    }
}

impl Grid {
    /// A grid from one description per axis, each as [`Axis::from_json`] reads it.
    ///
    /// # Errors
    /// `Format` if a description is invalid or their number is not the rank.
    pub fn from_axis_json(shape: &[u64], chunks: &[Json]) -> Result<Self> {
        ensure!(
            shape.len() == chunks.len(),
            Format,
            "chunks for {} axes do not fit the shape {shape:?}",
            chunks.len()
        );
        let axes = shape.iter().zip(chunks).map(|(&len, chunks)| Axis::from_json(len, chunks));
        Self::new(axes.collect::<Result<Vec<_>>>()?)
    }

    /// Reads a `regular`, `rectilinear`, `zarrs.regular_bounded` or `rectangular` grid.
    ///
    /// # Errors
    /// `Format` if the grid is of another kind, or does not fit `shape`.
    pub fn from_json(shape: &[u64], chunk_grid: &Json) -> Result<Self> {
        let configuration = chunk_grid.get("configuration");
        let standard_axes = |name| {
            let axes = configuration.list(name)?;
            ensure!(
                axes.iter().all(|axis| axis.as_object().is_none()),
                Format,
                "{name:?} must hold lengths or lists"
            );
            Ok(axes)
        };
        match chunk_grid.text("name")? {
            "regular" => Self::regular(shape, &configuration.counts("chunk_shape")?),
            "rectilinear" => {
                ensure!(
                    configuration.text("kind")? == "inline",
                    Format,
                    "a rectilinear grid must be \"inline\""
                );
                Self::from_axis_json(shape, standard_axes("chunk_shapes")?)
            }
            "zarrs.regular_bounded" | "regular_bounded" => {
                let sizes = configuration.counts("chunk_shape")?.into_iter();
                Self::from_axis_json(
                    shape,
                    &sizes.map(|size| object! { "clipped" => size }).collect::<Vec<_>>(),
                )
            }
            "rectangular" => {
                let chunks = standard_axes("chunk_shape")?;
                for (sizes, &len) in
                    chunks.iter().zip(shape).filter_map(|(sizes, len)| Some((sizes.as_list()?, len)))
                {
                    let sum = sizes.iter().try_fold(0u64, |sum, size| sum.checked_add(size.as_count()?));
                    ensure!(sum == Some(len), Format, "a rectangular grid's lengths must add up to {len}");
                }
                Self::from_axis_json(shape, chunks)
            }
            other => bail!(Format, "the chunk grid {other:?} is not supported"),
        }
    }

    /// The simplest standard metadata for the grid: `regular` if possible, and otherwise `rectilinear`.
    ///
    /// # Errors
    /// As for [`Axis::to_json`].
    pub fn to_json(&self) -> Result<Json> {
        let axes = self.axes().iter().map(Axis::to_json).collect::<Result<Json>>()?;
        let (name, configuration) = match self.chunk_shape() {
            Some(_) => ("regular", object! { "chunk_shape" => axes }),
            None => ("rectilinear", object! { "kind" => "inline", "chunk_shapes" => axes }),
        };
        Ok(object! { "name" => name, "configuration" => configuration })
    }
}
