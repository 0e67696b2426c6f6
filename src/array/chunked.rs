//! The layout that holds stored values: a grid, a codec chain, and a manifest or Zarr folder.

use std::fmt::Write;
use std::sync::Arc;

use super::{Array, Label, Layout};
use crate::error::{Result, ensure};
use crate::grid::{self, Coords, Grid, Units};
use crate::limits;
use crate::manifest::{Cursor, Manifest, Reference};
use crate::meta::{Chain, DataType, Meta};
use crate::source::Source;

#[derive(Clone)]
pub(crate) struct Chunked {
    pub grid: Grid,
    pub chain: Arc<Chain>,
    pub chunks: Chunks,
}

#[derive(Clone)]
pub(crate) enum Chunks {
    Manifest(Manifest),
    Folder(Folder),
}

/// An ordinary Zarr array, in which a chunk without a file is missing.
#[derive(Clone)]
pub(crate) struct Folder {
    pub source: Arc<Source>,
    pub keys: KeyEncoding,
    pub is_v3: bool,
}

/// How chunk coordinates are spelled: `0.1` or `0/1`, after a `c` if `prefixed`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) struct KeyEncoding {
    pub prefixed: bool,
    pub separator: char,
}

impl KeyEncoding {
    pub(crate) const V2: Self = Self { prefixed: false, separator: '.' };
    pub(crate) const V3: Self = Self { prefixed: true, separator: '/' };

    pub(crate) fn key(&self, coords: &[u64]) -> String {
        let mut key = String::from(if self.prefixed {
            "c"
        } else if coords.is_empty() {
            "0"
        } else {
            ""
        });
        for chunk in coords {
            key.extend((!key.is_empty()).then_some(self.separator));
            let _ = write!(key, "{chunk}");
        }
        key
    }

    /// The coordinates of `key`, if it is spelled exactly as [`Self::key`] would and lies in the grid.
    pub(crate) fn parse(&self, key: &[u8], grid_shape: &[u64]) -> Option<Coords> {
        let mut coords = Coords::new();
        self.walk(key, grid_shape, |chunk, _| coords.push(chunk)).map(|()| coords)
    }

    /// As [`Self::parse`], but gives the chunk's position in C order.
    #[inline]
    pub(crate) fn position(&self, key: &[u8], grid_shape: &[u64]) -> Option<u64> {
        let mut at = 0u64;
        self.walk(key, grid_shape, |chunk, count| at = at.wrapping_mul(count).wrapping_add(chunk))
            .map(|()| at)
    }

    /// Calls `visit` with each coordinate and the number of chunks on its axis.
    #[inline(always)]
    fn walk(&self, key: &[u8], grid_shape: &[u64], mut visit: impl FnMut(u64, u64)) -> Option<()> {
        let mut rest = if self.prefixed { key.strip_prefix(b"c")? } else { key };
        for (axis, &count) in grid_shape.iter().enumerate() {
            if (self.prefixed || axis > 0) && *rest.split_off_first()? != self.separator as u8 {
                return None;
            }
            let digits = rest.split_off(..rest.iter().take_while(|byte| byte.is_ascii_digit()).count())?;
            let canonical = matches!(digits, [_] | [b'1'..=b'9', ..]) && digits.len() <= 19;
            let number = || digits.iter().fold(0, |number, digit| number * 10 + u64::from(digit - b'0'));
            visit(canonical.then(number).filter(|&chunk| chunk < count)?, count);
        }
        // VirtualiZarr gives a scalar the empty key.
        (rest.is_empty() || (grid_shape.is_empty() && !self.prefixed && rest == b"0")).then_some(())
    }
}

impl Folder {
    /// Absent chunks are fill only while the array itself is still there.
    pub(crate) fn check_present(&self) -> Result<()> {
        let present = match self.source.path() {
            Some(path) => path.is_dir(),
            None => {
                self.source.child(if self.is_v3 { "zarr.json" } else { ".zarray" }).stamp_now()?.is_some()
            }
        };
        ensure!(present, Source, "the Zarr array at {} is gone", self.source);
        Ok(())
    }

    fn list(&self, path: &str, grid_shape: &[u64], found: &mut Vec<(Coords, Reference)>) -> Result<()> {
        for (name, is_folder) in self.source.child(path).list()? {
            let key = format!("{path}{name}");
            let may_nest = self.keys.separator == '/' && key.matches('/').count() < grid_shape.len();
            if is_folder && may_nest {
                self.list(&format!("{key}/"), grid_shape, found)?;
            } else if let Some(coords) = self.keys.parse(key.as_bytes(), grid_shape) {
                found.push((coords, Reference::Virtual { source: self.source.child(&key), range: None }));
            } else if may_nest && (name == "c" || name.parse::<u64>().is_ok()) {
                // A dangling link in place of a folder of chunks is an error, as it is for a read.
                let link = self.source.child(&key);
                link.stamp_now().map_err(|error| error.at(&link))?;
            }
        }
        Ok(())
    }
}

impl Chunked {
    /// For a folder, a reference to a file that may not exist.
    #[inline]
    pub(crate) fn reference(&self, coords: &[u64], cursor: &mut Cursor) -> Result<Reference> {
        match &self.chunks {
            Chunks::Manifest(manifest) => cursor.get(manifest, coords),
            Chunks::Folder(folder) => {
                Ok(Reference::Virtual { source: folder.source.child(&folder.keys.key(coords)), range: None })
            }
        }
    }

    /// The stored size of an element and of the chunk at `coords`, if chunks are bare elements of `dtype`.
    pub(crate) fn bare_sizes(&self, dtype: &DataType, coords: &[u64]) -> Result<Option<(u64, u64)>> {
        let Some(packing) = self.chain.bare_elements() else { return Ok(None) };
        let element = packing.stored_size(dtype) as u64;
        Ok(Some((element, limits::product(self.grid.stored_shape(coords).into_iter().chain([element]))?)))
    }

    /// Whether finding the chunk's reference can take a request to a server.
    pub(crate) fn looks_up_remotely(&self, coords: &[u64]) -> bool {
        matches!(&self.chunks, Chunks::Manifest(manifest) if manifest.is_stored_remotely(coords))
    }

    pub(crate) fn folder(&self) -> Option<&Folder> {
        if let Chunks::Folder(folder) = &self.chunks { Some(folder) } else { None }
    }

    pub(crate) fn manifest(&self) -> Result<Manifest> {
        let (folder, grid_shape, mut found) = match &self.chunks {
            Chunks::Manifest(manifest) => return Ok(manifest.clone()),
            Chunks::Folder(folder) => (folder, self.grid.grid_shape(), Vec::new()),
        };
        folder.list("", &grid_shape, &mut found)?;
        found.sort_by_key(|(coords, _)| grid::position(coords, &grid_shape).ok());
        Manifest::new(&grid_shape, found)
    }
}

impl Array {
    /// # Errors
    /// `Format` if the manifest or the inner chunks do not fit the grid.
    pub(crate) fn from_chunks(meta: Arc<Meta>, chunked: Chunked, label: Label) -> Result<Self> {
        if let Chunks::Manifest(manifest) = &chunked.chunks {
            let (ours, needed) = (manifest.shape(), chunked.grid.grid_shape());
            ensure!(
                *ours == *needed,
                Format,
                "the manifest has {ours:?} chunks, but the array's grid has {needed:?}"
            );
        }
        if chunked.chain.shard().is_some() {
            Units::of(&chunked.grid, &chunked.chain)?;
        }
        Self::new(&chunked.grid.shape(), meta, Layout::Chunked(chunked), label)
    }

    /// An array of one uncompressed chunk that holds `values`, or of fill if there are none.
    pub(crate) fn from_values(
        shape: &[u64],
        meta: Meta,
        values: Option<bytes::Bytes>,
        label: Label,
    ) -> Result<Self> {
        let grid = Grid::regular(shape, shape)?;
        let chunk = values
            .filter(|_| !shape.contains(&0))
            .map(|bytes| (vec![0; shape.len()], Reference::Inline(bytes)));
        let chunks = Chunks::Manifest(Manifest::new(&grid.grid_shape(), chunk)?);
        let chain = Chain::plain(&meta.dtype, shape.len()).into();
        Self::from_chunks(meta.into(), Chunked { grid, chain, chunks }, label)
    }

    /// The same array with each source replaced.
    pub(crate) fn map_sources(
        &self,
        map: &mut dyn FnMut(&Arc<Source>) -> Result<Arc<Source>>,
    ) -> Result<Self> {
        let mapped = self.map_leaves(&mut |leaf, chunked| {
            let chunks = match &chunked.chunks {
                Chunks::Manifest(manifest) => Chunks::Manifest(manifest.map_sources(map)?),
                Chunks::Folder(folder) => {
                    Chunks::Folder(Folder { source: map(&folder.source)?, ..folder.clone() })
                }
            };
            leaf.with_layout(Layout::Chunked(Chunked { chunks, ..chunked.clone() }))
        })?;
        mapped.with_label(Label::joined([self.label()].into_iter()))
    }
}
