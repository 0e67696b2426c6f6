//! Reads partitions one at a time, when a chunk in them is first wanted.

use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use bytes::Bytes;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::{ByteArray, DataType};
use parquet::errors::ParquetError;
use parquet::file::metadata::{ParquetMetaDataReader, RowGroupMetaData};

use super::pages::ColumnPages;
use super::partition_name;
use crate::array::{Chunks, Label, Node};
use crate::error::{Error, Result, bail, ensure, error};
use crate::format::catalog::Catalog;
use crate::json::Json;
use crate::limits;
use crate::manifest::{Manifest, Page, PageBuilder, PageLoader, Reference, cell_count};
use crate::process::Memo;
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
    Catalog::from_members(document.get("metadata"))?.open(label, move |path, document| {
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

fn invalid(cause: ParquetError) -> Error {
    match &cause {
        ParquetError::External(ours)
            if let Some(error) = ours.downcast_ref::<Error>()
                && error.kind() == crate::ErrorKind::Limit =>
        {
            error.clone()
        }
        _ => error!(Format, "{cause}"),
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
        let (mut cell, mut last) = (0u64, None::<(ByteArray, usize)>);
        let mut numbers = foldhash::HashMap::<Vec<u8>, usize>::default();
        for group in metadata.row_groups() {
            let column = |name| Column::find(&file, group, name);
            let [mut paths, mut raws] = [column("path")?, column("raw")?];
            let [mut offsets, mut sizes] = [column("offset")?, column("size")?];
            ensure!(
                paths.reader.is_some() || raws.reader.is_some(),
                Format,
                "there is neither a \"path\" nor a \"raw\" column"
            );
            let end = cells.min(cell.saturating_add(group.num_rows().max(0) as u64));
            while cell < end {
                let rows = BATCH.min((end - cell) as usize);
                page.reserve(rows as u64)?;
                if cell > 0 {
                    limits::check_room(0)?;
                }
                let texts = paths.binary(rows)?.zip(raws.binary(rows)?);
                for ((path, raw), (offset, size)) in
                    texts.zip(offsets.integers(rows)?.zip(sizes.integers(rows)?))
                {
                    match (raw, path, offset, size) {
                        // Shared, since any number of rows can name one large value of a dictionary.
                        (Some(raw), ..) => {
                            page.push(cell, Reference::Inline(Bytes::from_owner(raw.clone())))?
                        }
                        (None, None, ..) => page.push(cell, Reference::Missing)?,
                        (None, Some(path), Some(&offset @ 0..), Some(&size @ 0..)) => {
                            let number = match &last {
                                Some((known, number))
                                    if std::ptr::eq(known.data(), path.data()) || known == path =>
                                {
                                    *number
                                }
                                _ => {
                                    last.insert((
                                        path.clone(),
                                        self.number_of(path.data(), &mut numbers, page)?,
                                    ))
                                    .1
                                }
                            };
                            let range = ((offset, size) != (0, 0))
                                .then(|| crate::manifest::checked_range(offset as u64, size as u64));
                            let entry = page.targets.virtual_entry(number, range.transpose()?);
                            page.push_entry(cell, entry)?;
                        }
                        _ => bail!(Format, "row {cell} has a negative or absent offset or size"),
                    }
                    cell += 1;
                }
            }
        }
        ensure!(cell == cells, Format, "the partition has {cell} rows, but {cells} chunks belong in it");
        Ok(())
    }

    fn number_of(
        &self,
        path: &[u8],
        numbers: &mut foldhash::HashMap<Vec<u8>, usize>,
        page: &mut PageBuilder,
    ) -> Result<usize> {
        if let Some(&number) = numbers.get(path) {
            return Ok(number);
        }
        let location = str::from_utf8(path)
            .ok()
            .filter(|text| !text.is_empty())
            .ok_or_else(|| error!(Format, "a path is empty or not UTF-8"))?;
        page.targets
            .sources
            .push(self.sources.get_or_load(path.into(), || Ok(self.access.source(location, None)))?);
        numbers.insert(path.into(), numbers.len());
        Ok(numbers.len() - 1)
    }
}

/// A column that may be absent, or be all nulls of another type, as writers leave them.
#[derive(Default)]
struct Column {
    name: &'static str,
    reader: Option<ColumnReader>,
    is_optional: bool,
    levels: Vec<i16>,
    binary: Vec<ByteArray>,
    integers: Vec<i64>,
}

impl Column {
    fn find(file: &Bytes, group: &RowGroupMetaData, name: &'static str) -> Result<Self> {
        let columns = group.schema_descr().columns();
        let Some(number) = columns.iter().position(|column| column.path().parts() == [name]) else {
            return Ok(Self::default());
        };
        let pages = ColumnPages::new(file, group.column(number)).map_err(invalid)?;
        let reader = Some(get_column_reader(columns[number].clone(), pages));
        Ok(Self { name, reader, is_optional: columns[number].max_def_level() > 0, ..Self::default() })
    }

    /// Reads `rows` rows; a level of 0 marks each null, for which there is no value.
    fn advance(&mut self, rows: usize) -> Result<()> {
        fn read<T: DataType>(
            reader: &mut ColumnReaderImpl<T>,
            rows: usize,
            levels: &mut Vec<i16>,
            values: &mut Vec<T::T>,
        ) -> Result<()> {
            let (found, ..) = reader.read_records(rows, Some(levels), None, values).map_err(invalid)?;
            ensure!(found == rows, Format, "a column ends early");
            Ok(())
        }
        self.levels.clear();
        self.binary.clear();
        self.integers.clear();
        match &mut self.reader {
            Some(ColumnReader::ByteArrayColumnReader(reader)) => {
                read(reader, rows, &mut self.levels, &mut self.binary)?
            }
            Some(ColumnReader::Int64ColumnReader(reader)) => {
                read(reader, rows, &mut self.levels, &mut self.integers)?
            }
            Some(ColumnReader::Int32ColumnReader(reader)) => {
                let mut narrow = Vec::new();
                read(reader, rows, &mut self.levels, &mut narrow)?;
                self.integers.extend(narrow.into_iter().map(i64::from));
            }
            Some(_) => bail!(Format, "the column {:?} has an unexpected type", self.name),
            None => {}
        }
        self.levels.resize(rows, i16::from(self.reader.is_some() && !self.is_optional));
        Ok(())
    }

    fn rows<'a, T>(&'a self, values: &'a [T]) -> Result<impl Iterator<Item = Option<&'a T>>> {
        let present = self.levels.iter().filter(|&&level| level > 0).count();
        ensure!(present == values.len(), Format, "the column {:?} has an unexpected type", self.name);
        let mut values = values.iter();
        Ok(self.levels.iter().map(move |&level| if level > 0 { values.next() } else { None }))
    }

    fn binary(&mut self, rows: usize) -> Result<impl Iterator<Item = Option<&ByteArray>>> {
        self.advance(rows)?;
        self.rows(&self.binary)
    }

    fn integers(&mut self, rows: usize) -> Result<impl Iterator<Item = Option<&i64>>> {
        self.advance(rows)?;
        self.rows(&self.integers)
    }
}
