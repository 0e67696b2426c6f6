//! Checks that references still hold, and renews their stamps.

use std::sync::Arc;

use indexmap::IndexMap;

use crate::array::{Array, Chunks, Node};
use crate::error::{Error, Result, error};
use crate::grid::Coords;
use crate::manifest::{Reference, once_per_source};
use crate::select::Selection;
use crate::source::{self, Source, Stamp};

/// A deep check reads chunks in batches of about this many elements, so that it uses every core.
const BATCH_ELEMENTS: u64 = 1 << 23;

/// What [`Node::check`] found.
#[derive(Clone, Debug, Default)]
pub struct Report {
    /// The distinct sources looked at.
    pub sources: u64,
    /// The chunks that are not missing.
    pub chunks: u64,
    /// Everything that is wrong.
    pub problems: Vec<Error>,
}

impl Node {
    fn distinct_leaves(&self) -> Result<Vec<Array>> {
        let leaves = self.arrays()?.iter().map(|(_, array)| array.leaves()).collect::<Result<Vec<_>>>()?;
        Ok(leaves
            .into_iter()
            .flatten()
            .map(|leaf| (leaf.address(), leaf))
            .collect::<IndexMap<_, _>>()
            .into_values()
            .collect())
    }

    /// The distinct files that references point into, and the folders of ordinary Zarr arrays.
    ///
    /// # Errors
    /// A failure to load part of a stored index.
    pub fn sources(&self) -> Result<Vec<Arc<Source>>> {
        let mut sources = IndexMap::<String, _>::new();
        for chunked in self.distinct_leaves()?.iter().filter_map(Array::chunked) {
            let own = match &chunked.chunks {
                Chunks::Manifest(manifest) => manifest.sources()?,
                Chunks::Folder(folder) => vec![folder.source.clone()],
            };
            sources.extend(own.into_iter().map(|source| (source.location().into(), source)));
        }
        Ok(sources.into_values().collect())
    }

    /// Looks whether every source is allowed, present, long enough and unchanged. With `deep`, also decodes every chunk.
    ///
    /// # Errors
    /// A failure to list the arrays. Faults of sources and chunks go in the report.
    pub fn check(&self, deep: bool) -> Result<Report> {
        let mut report = Report::default();
        // The last byte needed from each location, under each stamp and permission that it has.
        let mut needed = IndexMap::<(String, Option<Stamp>, usize), (Arc<Source>, u64)>::new();
        let leaves = self.distinct_leaves()?;
        for chunked in leaves.iter().filter_map(Array::chunked) {
            let listed = match &chunked.chunks {
                Chunks::Folder(folder) => folder.check_present().map(|()| report.sources += 1),
                Chunks::Manifest(manifest) => manifest.for_each_page(|_, page| {
                    report.problems.extend(page.oddity.iter().map(|oddity| error!(Format, "{oddity}")));
                    let mut ends = IndexMap::<usize, (Arc<Source>, u64)>::new();
                    for (_, reference) in page.iter() {
                        report.chunks += 1;
                        if let Reference::Virtual { source, range } = reference {
                            let (_, end) = ends.entry(Arc::as_ptr(&source) as usize).or_insert((source, 0));
                            *end = range.map_or(0, |range| range.end).max(*end);
                        }
                    }
                    for (source, end) in ends.into_values() {
                        let permission = Arc::as_ptr(source.access()) as usize;
                        let key = (source.location().into(), source.stamp().cloned(), permission);
                        let (_, most) = needed.entry(key).or_insert((source, 0));
                        *most = end.max(*most);
                    }
                    Ok(())
                }),
            };
            report.problems.extend(listed.err());
        }
        report.sources +=
            needed.keys().map(|(location, ..)| location).collect::<foldhash::HashSet<_>>().len() as u64;
        let mut told = foldhash::HashSet::default();
        let faults = needed.into_values().filter_map(|(source, end)| check_source(&source, end).err());
        report.problems.extend(faults.filter(|fault| told.insert(fault.to_string())));
        if deep && report.problems.is_empty() {
            for leaf in &leaves {
                let finished = decode_all(leaf, &mut report.problems);
                report.problems.extend(finished.err());
            }
        }
        Ok(report)
    }

    /// The same references, with every source stamped as it is now. Use it after a plain copy or upload.
    ///
    /// # Errors
    /// `Source` if one cannot be reached, and `Stale` if its size has changed, since a copy keeps that.
    pub fn stamped(&self) -> Result<Node> {
        self.map_sources(&mut once_per_source(|source| {
            if source.is_folder() {
                return Ok(source.clone());
            }
            let stamped = source.stamped()?.ok_or_else(|| source::absent().at(source))?;
            match source
                .stamp()
                .and_then(|stamp| stamp.size)
                .zip(stamped.stamp().and_then(|stamp| stamp.size))
            {
                Some((then, now)) if then != now => Err(error!(
                    Stale,
                    "{source} had {then} bytes and now has {now}, so it is no copy; scan it again"
                )),
                _ => Ok(stamped),
            }
        }))
    }
}

fn check_source(source: &Arc<Source>, needed: u64) -> Result<()> {
    let checked = source.stamp_now().and_then(|stamp| match stamp.ok_or_else(source::absent)?.size {
        Some(size) if size < needed => Err(source::too_short(Some(size), needed)),
        _ => Ok(()),
    });
    checked.map_err(|error| error.at(source))
}

/// Reads every stored chunk of a chunked array. A batch that fails is read again chunk by chunk, to name each fault.
fn decode_all(leaf: &Array, problems: &mut Vec<Error>) -> Result<()> {
    let Some(chunked) = leaf.chunked() else { return Ok(()) };
    let read = |selections: &[Selection]| match leaf.dtype().size() {
        None => leaf.read_strings(&selections.iter().collect::<Vec<_>>(), None).map(drop),
        Some(size) => {
            let mut buffers = selections
                .iter()
                .map(|selection| crate::limits::zeroed(selection.len() * size as u64))
                .collect::<Result<Vec<_>>>()?;
            leaf.read_batch_into(
                &mut selections.iter().zip(buffers.iter_mut().map(Vec::as_mut_slice)).collect::<Vec<_>>(),
                None,
            )
        }
    };
    let mut flush = |batch: &mut Vec<Selection>| {
        if read(batch).is_err() {
            problems.extend(batch.chunks(1).filter_map(|one| read(one).err()));
        }
        batch.clear();
    };
    let (mut batch, mut elements) = (Vec::new(), 0);
    chunked.manifest()?.for_each(|coords, _| {
        // One element shows that an uncompressed chunk has the right length, and there is nothing else to check in it.
        let most = if chunked.chain.bare_elements().is_some() { 1 } else { u64::MAX };
        let (start, count): (Coords, Coords) = chunked
            .grid
            .region(coords)?
            .iter()
            .map(|span| (span.start, most.min(span.end - span.start)))
            .unzip();
        batch.push(Selection::strided(leaf.shape(), &start, &count, None)?);
        elements += count.iter().product::<u64>().max(1024);
        if elements >= BATCH_ELEMENTS {
            flush(&mut batch);
            elements = 0;
        }
        Ok(())
    })?;
    flush(&mut batch);
    Ok(())
}
