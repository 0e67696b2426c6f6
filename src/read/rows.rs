//! Row windows for callers who fetch the bytes themselves.

use std::ops::Range;

use super::finish::Finish;
use super::output::Output;
use crate::error::{Result, ensure, error};
use crate::grid::Coords;
use crate::json::Json;
use crate::limits;
use crate::meta::{Chain, DataType, Serializer, is_permutation};
use crate::select::Selection;
use crate::window::{Cost, Windows};

/// The byte ranges of one uncompressed chunk that a selection needs, and where their values go.
///
/// ```
/// use zarrweave::{Cost, Indexing, RowWindows, Selection, index};
///
/// let chunk: Vec<u8> = (0..100).collect();
/// let selection = Selection::new(&[10, 10], &index![vec![0, 9], 2..4], Indexing::Outer)?;
/// let windows = RowWindows::new(&selection, &"|u1".into(), None, Cost { max_gap: 0, ..Cost::LOCAL })?;
/// assert_eq!(windows.ranges().collect::<Vec<_>>(), [2..4, 92..94]);
///
/// let mut out = [0; 4];
/// for (n, range) in windows.ranges().enumerate() {
///     windows.place(n, &chunk[range.start as usize..range.end as usize], &mut out)?;
/// }
/// assert_eq!(out, [2, 3, 92, 93]);
/// # Ok::<(), zarrweave::Error>(())
/// ```
pub struct RowWindows {
    windows: Option<Windows>,
    fetches: Vec<(Range<u64>, Coords)>,
    finish: Finish,
    out_len: u64,
}

impl RowWindows {
    /// `selection` is made for the chunk's shape. `dtype` is the NumPy name of the stored type, with its
    /// byte order. `order` lists the axes from the outermost stored one, and defaults to C order.
    ///
    /// # Errors
    /// `Format` for an unknown type, and `Argument` for one of no fixed size or an invalid order.
    pub fn new(selection: &Selection, dtype: &Json, order: Option<&[usize]>, cost: Cost) -> Result<Self> {
        let ((dtype, packing), shape) = (DataType::parse(dtype)?, selection.array_shape());
        ensure!(dtype.size().is_some(), Argument, "row windows need elements of a fixed size");
        let chain = Chain { serializer: Serializer::Elements(packing), ..Chain::plain(&dtype, shape.len()) };
        let order = order.unwrap_or(&chain.order);
        let rank = shape.len();
        ensure!(is_permutation(order, rank), Argument, "the order {order:?} does not fit {rank} dimensions");
        let finish = Finish::new(&dtype, &chain);
        let size = finish.stored_size as u64;
        limits::product(shape.iter().copied().chain([size]))?;
        let windows =
            (!selection.is_empty()).then(|| Windows::of(&selection.factors, shape, order, size, cost));
        let fetches = windows.as_ref().map_or(Ok(vec![]), Windows::fetches)?;
        Ok(Self {
            windows,
            fetches,
            out_len: limits::product([selection.len(), finish.out_size as u64])?,
            finish,
        })
    }

    /// The ranges to fetch, in rising order, counted from the chunk's first byte.
    pub fn ranges(&self) -> impl ExactSizeIterator<Item = Range<u64>> {
        self.fetches.iter().map(|(range, _)| range.clone())
    }

    /// Writes the values in the `n`th range to their places in `out`, in native byte order.
    ///
    /// # Errors
    /// `Chunk` if `bytes` is not as long as the range, and `Argument` if `out` does not fit the selection.
    pub fn place(&self, n: usize, bytes: &[u8], out: &mut [u8]) -> Result<()> {
        let found = self.fetches.get(n).zip(self.windows.as_ref());
        let ((range, members), windows) =
            found.ok_or_else(|| error!(Index, "there are only {} ranges", self.fetches.len()))?;
        ensure!(
            bytes.len() as u64 == range.end - range.start,
            Chunk,
            "got {} bytes for the range {range:?}",
            bytes.len()
        );
        ensure!(
            out.len() as u64 == self.out_len,
            Argument,
            "the buffer has {} bytes, but the selection needs {}",
            out.len(),
            self.out_len
        );
        let (output, first, mut blocks) =
            (Output::new(out), range.start / self.finish.stored_size as u64, Default::default());
        members.iter().try_for_each(|&window| {
            output.place(windows.get(window), bytes, first, &self.finish, &mut blocks)
        })
    }
}
