//! Arrays and groups: immutable descriptions of where values are and what they mean.

mod advice;
mod attribute;
mod calendar;
mod chunked;
mod concat;
mod convert;
mod encoding;
mod group;
mod plan;
mod unpack;
mod write;

use std::fmt;
use std::sync::{Arc, Weak};

use once_cell::race::OnceBox;

pub(crate) use calendar::{Calendar, TimeUnits};
pub(crate) use chunked::{Chunked, Chunks, Folder, KeyEncoding};
pub(crate) use concat::Concat;
pub use concat::ConcatIndex;
pub(crate) use convert::Conversion;
pub(crate) use encoding::Encoding;
pub use group::{Group, Node};
pub(crate) use group::{Members, is_name};
pub use plan::{ArrayPlan, ChunkRead};

use crate::error::{Result, ensure};
use crate::grid::Coords;
use crate::limits;
use crate::manifest::Manifest;
use crate::meta::{DataType, Meta};
use crate::select::{Factor, Selection};

/// An n-dimensional array whose values stay where they are. Cloning is cheap, and threads may share it.
#[derive(Clone)]
pub struct Array(Arc<Inner>);

struct Inner {
    shape: Coords,
    meta: Arc<Meta>,
    layout: Layout,
    label: Label,
    /// Levels of concatenations and views below this array.
    depth: usize,
    /// Not a `OnceLock`, which a child of `fork` could find locked for ever.
    encoding: OnceBox<Encoding>,
}

/// A concatenation or view stores no conversion. Each chunked array below it keeps its own [`Meta`],
/// and a read converts from that to the `Meta` of the array being read, once.
#[derive(Clone)]
pub(crate) enum Layout {
    Chunked(Chunked),
    Concat(Concat),
    View { base: Array, selection: Arc<Selection> },
}

/// Where an array or group came from.
#[derive(Clone, Debug, Default)]
pub(crate) struct Label {
    /// Its path in what was opened.
    pub name: Arc<str>,
    pub origin: Arc<Origin>,
}

#[derive(Clone, Debug, Default)]
pub(crate) struct Origin {
    /// The file that was opened or scanned, fit for messages.
    pub file: Option<String>,
    /// Present for what `open` gave.
    pub identity: Option<Identity>,
    pub threads: Option<usize>,
}

#[derive(Clone, Debug)]
pub(crate) struct Identity {
    /// The absolute location that was opened.
    pub location: String,
    /// Changes when the file that describes it does.
    pub version: String,
    /// False for a Zarr group whose members are described in files of their own.
    pub covers_members: bool,
}

impl Label {
    pub(crate) fn child(&self, name: &str) -> Self {
        let name = if self.name.is_empty() { name.into() } else { format!("{}/{name}", self.name).into() };
        Self { name, origin: self.origin.clone() }
    }

    /// For something made from this one, which cannot be found again by opening its file.
    pub(crate) fn derived(&self) -> Self {
        Self {
            name: self.name.clone(),
            origin: Origin { identity: None, ..Origin::clone(&self.origin) }.into(),
        }
    }

    /// For something made of `parts`: it has the first one's name, and the tightest bound on threads.
    pub(crate) fn joined<'a>(parts: impl Iterator<Item = &'a Label> + Clone) -> Self {
        let threads = parts.clone().filter_map(|part| part.origin.threads).min();
        let name = parts.map(|part| part.name.clone()).next().unwrap_or_default();
        Self { name, origin: Origin { threads, ..Origin::default() }.into() }
    }
}

impl fmt::Display for Label {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if self.name.is_empty() { f.write_str("the array") } else { write!(f, "array {:?}", self.name) }
    }
}

impl Array {
    pub(crate) fn new(shape: &[u64], meta: Arc<Meta>, layout: Layout, label: Label) -> Result<Self> {
        let depth = match &layout {
            Layout::Chunked(_) => 0,
            Layout::Concat(concat) => concat.depth,
            Layout::View { base, .. } => base.depth() + 1,
        };
        limits::check_nesting(depth)?;
        ensure!(
            meta.dims.len() == shape.len(),
            Format,
            "{} dimension names do not fit the shape {shape:?}",
            meta.dims.len()
        );
        Ok(Self(Inner { shape: shape.into(), meta, layout, label, depth, encoding: OnceBox::new() }.into()))
    }

    /// The length of each axis.
    pub fn shape(&self) -> &[u64] {
        &self.0.shape
    }

    /// The type of the values that reads give.
    pub fn dtype(&self) -> &DataType {
        &self.0.meta.dtype
    }

    /// The data type, fill, dimension names and attributes.
    pub fn meta(&self) -> &Meta {
        &self.0.meta
    }

    /// The array's path in the group that it came from.
    pub fn name(&self) -> &str {
        &self.0.label.name
    }

    pub(crate) fn layout(&self) -> &Layout {
        &self.0.layout
    }

    pub(crate) fn label(&self) -> &Label {
        &self.0.label
    }

    pub(crate) fn depth(&self) -> usize {
        self.0.depth
    }

    pub(crate) fn encoding(&self) -> &Encoding {
        self.0.encoding.get_or_init(|| Encoding::of(self.meta()).into())
    }

    pub(crate) fn is(&self, other: &Array) -> bool {
        Arc::ptr_eq(&self.0, &other.0)
    }

    pub(crate) fn address(&self) -> usize {
        Arc::as_ptr(&self.0) as usize
    }

    pub(crate) fn chunked(&self) -> Option<&Chunked> {
        if let Layout::Chunked(chunked) = self.layout() { Some(chunked) } else { None }
    }

    /// The same layout under another description. For a chunked array, it must describe the stored values.
    pub(crate) fn with_meta(&self, meta: Meta) -> Result<Self> {
        Self::new(self.shape(), meta.into(), self.layout().clone(), self.label().clone())
    }

    pub(crate) fn with_label(&self, label: Label) -> Result<Self> {
        Self::new(self.shape(), self.0.meta.clone(), self.layout().clone(), label)
    }

    fn with_layout(&self, layout: Layout) -> Result<Self> {
        Self::new(self.shape(), self.0.meta.clone(), layout, self.label().clone())
    }

    /// Where each chunk is; `None` for a view, or a concatenation of parts that share no grid.
    /// For a Zarr folder this lists the chunk files.
    ///
    /// # Errors
    /// `Source` if the folder cannot be listed.
    pub fn manifest(&self) -> Result<Option<Manifest>> {
        self.chunked().map(Chunked::manifest).transpose()
    }

    /// A lazy slice. The selection may have integers, slices, new axes and one-dimensional index arrays.
    ///
    /// # Errors
    /// `Index` for a pointwise selection, or one made for another shape.
    pub fn view(&self, selection: &Selection) -> Result<Self> {
        selection.check_fits(self.shape())?;
        let per_axis = selection.factors.iter().all(|factor| factor.axes().len() <= 1 && factor.dims <= 1);
        ensure!(
            per_axis,
            Index,
            "a lazy view takes integers, slices, new axes and one-dimensional index arrays"
        );
        let axes = selection.factors.iter().filter(|factor| factor.dims > 0);
        let dims = axes
            .map(|factor| factor.axes().first().and_then(|&axis| self.meta().dims[axis].clone()))
            .collect();
        self.view_as(selection, Meta { dims, ..self.meta().clone() })
    }

    /// A view of a view is one view.
    pub(crate) fn view_as(&self, selection: &Selection, meta: Meta) -> Result<Self> {
        let layout = match self.layout() {
            Layout::View { base, selection: first } => {
                Layout::View { base: base.clone(), selection: first.then(selection)?.into() }
            }
            _ => Layout::View { base: self.clone(), selection: selection.clone().into() },
        };
        Self::new(selection.shape(), meta.into(), layout, self.label().derived())
    }

    /// Calls `visit` with each chunked array that `factors` reach, and the factors in its terms.
    pub(crate) fn descend(
        &self,
        factors: &[Factor],
        visit: &mut impl FnMut(&Array, &Chunked, &[Factor]) -> Result<()>,
    ) -> Result<()> {
        match self.layout() {
            _ if factors.iter().any(|factor| factor.count() == 0) => Ok(()),
            Layout::Chunked(chunked) => visit(self, chunked, factors),
            Layout::View { base, selection } => base.descend(&selection.trace(factors)?, visit),
            Layout::Concat(concat) => concat.index.split_factors(factors)?.pieces().try_for_each(|piece| {
                concat.part(piece.coords[concat.index.axis()] as usize)?.descend(&piece.factors, visit)
            }),
        }
    }

    /// Gives `combine` each array below this one, and then this one, with the results for its base or parts.
    /// An array that many views share is visited once, or every level of sharing would multiply the work.
    fn fold<T: Clone>(&self, mut combine: impl FnMut(&Array, Vec<T>) -> Result<T>) -> Result<T> {
        fn visit<T: Clone>(
            array: &Array,
            known: &mut foldhash::HashMap<usize, T>,
            combine: &mut impl FnMut(&Array, Vec<T>) -> Result<T>,
        ) -> Result<T> {
            if let Some(result) = known.get(&array.address()) {
                return Ok(result.clone());
            }
            let below = match array.layout() {
                Layout::Chunked(_) => vec![],
                Layout::View { base, .. } => vec![base.clone()],
                Layout::Concat(concat) => concat.parts()?,
            };
            let below = below.iter().map(|inner| visit(inner, known, combine)).collect::<Result<_>>()?;
            let result = combine(array, below)?;
            known.insert(array.address(), result.clone());
            Ok(result)
        }
        visit(self, &mut Default::default(), &mut combine)
    }

    /// The distinct chunked arrays below this one, in order.
    pub(crate) fn leaves(&self) -> Result<Vec<Array>> {
        let mut leaves = Vec::new();
        self.fold(|array, _| {
            leaves.extend(array.chunked().map(|_| array.clone()));
            Ok(())
        })?;
        Ok(leaves)
    }

    /// The same structure, with each chunked array replaced by one of the same shape.
    pub(crate) fn map_leaves(&self, map: &mut dyn FnMut(&Array, &Chunked) -> Result<Array>) -> Result<Self> {
        self.fold(|array, mut below| match array.layout() {
            Layout::Chunked(chunked) => map(array, chunked),
            Layout::View { selection, .. } => {
                array.with_layout(Layout::View { base: below.remove(0), selection: selection.clone() })
            }
            Layout::Concat(concat) => {
                array.with_layout(Layout::Concat(Concat::new(below, concat.index.axis())?))
            }
        })
    }

    pub(crate) fn downgrade(&self) -> WeakArray {
        WeakArray(Arc::downgrade(&self.0))
    }
}

/// Finds an array again without keeping it alive.
pub(crate) struct WeakArray(Weak<Inner>);

impl WeakArray {
    pub(crate) fn upgrade(&self) -> Option<Array> {
        self.0.upgrade().map(Array)
    }
}

impl fmt::Debug for Array {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Array({:?}, {:?}, {})", self.name(), self.shape(), self.dtype())
    }
}
