//! Where a write to a view or concatenation lands. The writing itself is zarr's.

use super::{Array, Folder};
use crate::error::{Result, bail, ensure};
use crate::grid::Coords;
use crate::select::{Piece, Selection};

impl Array {
    /// For each ordinary Zarr array that a write to `selection` would change, what goes into it.
    ///
    /// # Errors
    /// `Argument` if the selection touches a part that is virtual or remote, or whose values are converted
    /// beyond their type. `Access` if it touches one that may not be read.
    pub fn split_write(&self, selection: &Selection) -> Result<Vec<(Array, Piece)>> {
        selection.check_fits(self.shape())?;
        let mut pieces = Vec::new();
        self.descend(&selection.factors, &mut |part, chunked, factors| {
            let (label, ours, theirs) = (part.label(), self.encoding(), part.encoding());
            let Some(Folder { source, .. }) = chunked.folder() else {
                bail!(
                    Argument,
                    "cannot write to {label}: it is virtual, and source files are never modified"
                );
            };
            ensure!(
                !source.is_remote(),
                Argument,
                "cannot write to {label}: only local Zarr arrays are written"
            );
            source.check_permitted().map_err(|error| error.at(label))?;
            let only_widened =
                ours.markers == theirs.markers && ours.time == theirs.time && !theirs.rescales();
            ensure!(
                ours == theirs || only_widened,
                Argument,
                "cannot write to {label}: its values are converted as they are read"
            );
            let repeats = factors.iter().any(|factor| factor.axes().is_empty() && factor.count() > 1);
            ensure!(
                !repeats,
                Argument,
                "cannot write to {label}: its values are repeated along an axis, \
                 or an index repeats along a stacked one"
            );
            pieces.push((
                part.clone(),
                Piece { coords: Coords::from_elem(0, part.shape().len()), factors: factors.into() },
            ));
            Ok(())
        })?;
        Ok(pieces)
    }
}
