//! Reads archives of NetCDF, HDF5, TIFF and Zarr files as one array, without copying them.
//!
//! [`open`] takes Kerchunk references, a Zarr folder or a `.zw` index. Reading a selection fetches only
//! the bytes that it needs, and decodes them on every core. [`concat()`] joins arrays that were stored
//! differently, and gives each value the meaning that it had in its own file.
//!
//! ```
//! use zarrweave::{Join, Options, concat, index, open_references};
//!
//! let part = |dtype: &str, base64: &str| {
//!     let metadata = format!(r#"{{"zarr_format": 2, "shape": [2], "chunks": [2], "dtype": "{dtype}"}}"#);
//!     let references = format!(r#"{{".zarray": {metadata}, "0": "base64:{base64}"}}"#);
//!     open_references(references.as_bytes(), &Options::default())
//! };
//! let joined = concat(&[part("|u1", "AQI=")?, part(">i2", "//0BAA==")?], &Join::axis(0))?.into_array()?;
//! assert_eq!(joined.read::<i16>(&index![1..])?, ndarray::arr1(&[2, -3, 256]).into_dyn());
//! # Ok::<(), zarrweave::Error>(())
//! ```
//!
//! The [guide] shows more. The features `remote` (HTTP, S3, GCS and Azure) and `parquet` are on by default.

#[cfg(not(all(unix, target_endian = "little", target_pointer_width = "64")))]
compile_error!("zarrweave needs a 64-bit little-endian Unix");

// Each module uses only those above it.
mod error;

/// <!--
/// cbindgen:ignore
/// -->
pub mod limits;

mod edges;
mod json;
mod process;

mod meta;

mod grid;

mod select;

mod window;

mod codec;

mod source;

mod manifest;

mod array;

mod read;

mod check;
mod combine;

mod format;

mod store;

mod ffi;

#[cfg(any(doc, doctest))]
#[doc = include_str!("../docs/rust.md")]
pub mod guide {}

pub use array::{Array, ArrayPlan, ChunkRead, ConcatIndex, Group, Node};
pub use check::Report;
pub use combine::{Join, Order, Tiles, block, combine, concat, stack};
pub use error::{Error, ErrorKind, Result};
pub use format::{SaveOptions, open, open_references};
pub use grid::{Axis, Coords, Grid, Run, Units};
pub use json::{Json, Object};
pub use manifest::{Counts, Manifest, Reference};
pub use meta::{Attr, Attrs, DataType, Field, Meta, TimeUnit};
pub use read::{ByteRange, Element, Progress, RowWindows, Strings};
pub use select::{Batch, Cuts, Factor, Index, Indexing, Picks, Piece, Plan, Points, Selection, Span};
pub use source::{Endpoint, Options, Source, Stamp};
pub use store::Store;
pub use window::Cost;
