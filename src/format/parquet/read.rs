//! Reads partitions one at a time, when a chunk in them is first wanted.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};

use super::column::{Column, NULL, invalid};
use super::partition_name;
use crate::array::{Chunks, Label, Node};
use crate::error::{Result, bail, ensure, error};
use crate::format::catalog::Catalog;
use crate::json::Json;
use crate::limits;
use crate::manifest::{Entry, Manifest, Page, PageBuilder, PageLoader, cell_count, checked_range};
use crate::process::{Memo, lock};
use crate::source::{self, Access, Source, Stamp};

/// Rows decoded at a time, few enough to stay in cache.
const BATCH: usize = 4096;

/// What all arrays of one folder share.
struct PartitionFolder {
    source: Arc<Source>,
    /// Stamped, because partitions of a later save do not fit this metadata.
    metadata: Arc<Source>,
    record_size: u64,
    access: Arc<Access>,
    sources: Memo<Vec<u8>, Arc<Source>>,
}

pub(crate) fn open(source: &Arc<Source>, document: &Json, stamp: Stamp, label: &Label) -> Result<Node> {
    let record_size = document.count("record_size")?;
    ensure!(record_size > 0, Format, "\"record_size\" must be at least 1");
    let access = source.access().within(&source::parent(source.location()))?;
    let metadata = source.child(".zmetadata").with_stamp(Some(stamp));
    let folder = Arc::new(PartitionFolder {
        source: source.clone(),
        metadata,
        record_size,
        access,
        sources: Memo::default(),
    });
    Catalog::from_members(document.get("metadata"))?.open(label, move |_, path, document| {
        let shape = document.grid.grid_shape();
        let partitions = Partitions { folder: folder.clone(), path: path.into(), cells: cell_count(&shape)? };
        Manifest::stored(&shape, partitions).map(Chunks::Manifest)
    })
}

struct Partitions {
    folder: Arc<PartitionFolder>,
    path: String,
    cells: u64,
}

impl PageLoader for Partitions {
    fn is_remote(&self) -> bool {
        self.folder.source.is_remote()
    }

    fn span(&self, cell: u64) -> Result<Range<u64>> {
        let start = cell - cell % self.folder.record_size;
        Ok(start..self.cells.min(start + self.folder.record_size))
    }

    fn load(&self, span: Range<u64>) -> Result<Page> {
        let PartitionFolder { source, metadata, record_size, .. } = &*self.folder;
        let file = source.child(
            format!("{}/{}", self.path, partition_name(span.start / record_size)).trim_start_matches('/'),
        );
        let fetched = file.fetch_document()?;
        metadata
            .stamp_now()
            .and_then(|stamp| stamp.ok_or_else(source::absent))
            .map_err(|error| error.at(metadata))?;
        let (cells, mut page) = (span.end - span.start, PageBuilder::default());
        let Some(fetched) = fetched else {
            page.oddity = Some(format!("{file} is absent, so its chunks read as fill"));
            return page.finish(cells);
        };
        // The parquet crate panics on some damaged files.
        let decoded = catch_unwind(AssertUnwindSafe(|| self.folder.decode(fetched.bytes, cells, &mut page)));
        decoded
            .unwrap_or_else(|_| Err(error!(Format, "the Parquet file is damaged")))
            .map_err(|error| error.at(&file))?;
        page.finish(cells)
    }
}

/// The parquet crate recurses into a schema of any depth, and would overflow the stack.
fn check_schema_is_small(file: &[u8]) -> Result<()> {
    let footer = file.split_last_chunk::<8>().and_then(|(rest, end)| {
        rest.get(rest.len().checked_sub(bytemuck::pod_read_unaligned::<u32>(&end[..4]) as usize)?..)
    });
    // In Thrift's compact form: the version, then the schema as a list of fewer than 128 elements.
    let is_small =
        matches!(footer, Some([0x15, ..0x80, 0x19, ..0xf0, ..] | [0x15, ..0x80, 0x19, _, ..0x80, ..]));
    ensure!(is_small, Format, "this is not a Parquet file with the few columns that references have");
    Ok(())
}

impl PartitionFolder {
    fn decode(&self, file: Bytes, cells: u64, page: &mut PageBuilder) -> Result<()> {
        let most = limits::PARTITION_ROWS;
        ensure!(cells <= most, Limit, "{cells} rows in a partition are more than the limit of {most}");
        check_schema_is_small(&file)?;
        let metadata = ParquetMetaDataReader::new().parse_and_finish(&file).map_err(invalid)?;
        let mut cell = 0;
        for group in metadata.row_groups() {
            let end = cells.min(cell + group.num_rows().max(0) as u64);
            self.decode_group(&file, group, cell..end, page)?;
            cell = end;
        }
        ensure!(cell == cells, Format, "the partition has {cell} rows, but {cells} chunks belong in it");
        Ok(())
    }

    fn decode_group(
        &self,
        file: &Bytes,
        group: &RowGroupMetaData,
        cells: Range<u64>,
        page: &mut PageBuilder,
    ) -> Result<()> {
        let column = |name, of_bytes| Column::find(file, group, name, of_bytes);
        let [mut paths, mut raws] = [column("path", true)?, column("raw", true)?];
        let [mut offsets, mut sizes] = [column("offset", false)?, column("size", false)?];
        ensure!(paths.exists() || raws.exists(), Format, "there is neither a \"path\" nor a \"raw\" column");
        let (locations, chunks, mut last) = (paths.values.clone(), raws.values.clone(), (NULL, 0));
        for first in cells.clone().step_by(BATCH) {
            let rows = BATCH.min((cells.end - first) as usize);
            page.reserve(rows as u64)?;
            if first > 0 {
                limits::check_room(0)?;
            }
            let (paths, raws) = (paths.read(rows)?, raws.read(rows)?);
            let (ranges, locations, chunks) =
                (offsets.read(rows)?.iter().zip(sizes.read(rows)?), lock(&locations), lock(&chunks));
            for (cell, ((&path, &raw), (&offset, &size))) in (first..).zip(paths.iter().zip(raws).zip(ranges))
            {
                let entry = match (raw, path, offset, size) {
                    (0.., ..) => page.targets.inline_entry(chunks[raw as usize].clone())?,
                    (_, NULL, ..) => Entry::MISSING,
                    (_, _, 0.., 0..) => {
                        if path != last.0 {
                            last = (path, page.number_of(&self.source_at(&locations[path as usize])?));
                        }
                        let range =
                            ((offset, size) != (0, 0)).then(|| checked_range(offset as u64, size as u64));
                        page.targets.virtual_entry(last.1, range.transpose()?)
                    }
                    _ => bail!(Format, "row {cell} has a negative or absent offset or size"),
                };
                page.push_entry(cell, entry)?;
            }
        }
        Ok(())
    }

    fn source_at(&self, path: &[u8]) -> Result<Arc<Source>> {
        let load = || {
            let location = str::from_utf8(path).ok().filter(|text| !text.is_empty());
            let location = location.ok_or_else(|| error!(Format, "a path is empty or not UTF-8"))?;
            Ok(self.access.source(location, None))
        };
        self.sources.get(path).map_or_else(|| self.sources.get_or_load(path.into(), load), Ok)
    }
}
