//! Writes partitions with the schema that fastparquet gives them, which every reader of the format takes.

use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, ZstdLevel};
use parquet::data_type::{ByteArray, ByteArrayType, Int64Type};
use parquet::errors::ParquetError;
use parquet::file::properties::{EnabledStatistics, WriterProperties};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use super::partition_name;
use crate::error::{Result, ensure, error, write_failed};
use crate::format::export::Export;
use crate::format::locations::Locations;
use crate::json::{Object, object};
use crate::manifest::{Manifest, Reference};
use crate::source::Source;

const MOST_ROWS: u64 = 100_000;
/// A sparse array with more partitions than this gets no files for its empty ones.
const MOST_EMPTY_FILES: u64 = 1000;

pub(crate) fn write(export: &Export, locations: &mut Locations, folder: &Path) -> Result<()> {
    let record_size =
        export.manifests.iter().map(|(_, manifest)| manifest.cells()).max().unwrap_or(0).clamp(1, MOST_ROWS);
    for (prefix, manifest) in &export.manifests {
        ensure!(
            !prefix.is_empty(),
            Format,
            "Kerchunk Parquet cannot hold an array outside a group. Save it as a .zw index instead"
        );
        fs::create_dir_all(folder.join(prefix)).map_err(write_failed)?;
        write_array(manifest, record_size, locations, &folder.join(prefix))
            .map_err(|error| error.at(format_args!("array {:?}", prefix.trim_end_matches('/'))))?;
    }
    let documents: Object = export.documents.iter().cloned().collect();
    let metadata = object! { "metadata" => documents, "record_size" => record_size };
    write_durably(&folder.join(".zmetadata"), metadata.to_string().as_bytes())
}

fn write_durably(path: &Path, bytes: &[u8]) -> Result<()> {
    File::create(path)
        .and_then(|mut file| file.write_all(bytes).and_then(|()| file.sync_all()))
        .map_err(write_failed)
}

fn write_array(
    manifest: &Manifest,
    record_size: u64,
    locations: &mut Locations,
    folder: &Path,
) -> Result<()> {
    let count = manifest.cells().div_ceil(record_size);
    let (mut number, mut rows) = (0, Rows::default());
    let mut flush_until = |next: u64, rows: &mut Rows| {
        while number < next {
            let chunks = record_size.min(manifest.cells() - number * record_size);
            let bytes = std::mem::take(rows)
                .encode(chunks as usize, record_size as usize)
                .map_err(|cause| error!(Write, "{cause}"))?;
            write_durably(&folder.join(partition_name(number)), &bytes)?;
            number = if count <= MOST_EMPTY_FILES { number + 1 } else { next };
        }
        Ok::<_, crate::Error>(())
    };
    let mut last = None::<(Arc<Source>, ByteArray)>;
    manifest.for_each_cell(|cell, reference| {
        flush_until(cell / record_size, &mut rows)?;
        rows.pad_to((cell % record_size) as usize + 1);
        let row = rows.offsets.len() - 1;
        match reference {
            Reference::Virtual { source, range } => {
                ensure!(
                    range.as_ref().is_none_or(|range| !range.is_empty()),
                    Format,
                    "Kerchunk Parquet takes an empty reference for a whole file. Save it as a .zw index instead"
                );
                let path = match last.take().filter(|(known, _)| Arc::ptr_eq(known, &source)) {
                    Some((_, path)) => path,
                    None => Bytes::from(locations.written(&source)?.to_string()).into(),
                };
                let range = range.unwrap_or(0..0);
                rows.offsets[row] = range.start as i64;
                rows.sizes[row] = (range.end - range.start) as i64;
                rows.has_path[row] = 1;
                rows.paths.push(last.insert((source, path)).1.clone());
            }
            Reference::Inline(bytes) => {
                rows.has_raw[row] = 1;
                rows.raws.push(bytes.into());
            }
            Reference::Missing => {}
        }
        Ok(())
    })?;
    flush_until(count, &mut rows)
}

/// One partition's columns. Optional ones have a level per row and a value per level of 1.
#[derive(Default)]
struct Rows {
    paths: Vec<ByteArray>,
    has_path: Vec<i16>,
    offsets: Vec<i64>,
    sizes: Vec<i64>,
    raws: Vec<ByteArray>,
    has_raw: Vec<i16>,
}

impl Rows {
    fn pad_to(&mut self, rows: usize) {
        [&mut self.has_path, &mut self.has_raw].into_iter().for_each(|levels| levels.resize(rows, 0));
        [&mut self.offsets, &mut self.sizes].into_iter().for_each(|numbers| numbers.resize(rows, 0));
    }

    fn encode(mut self, chunks: usize, record_size: usize) -> Result<Vec<u8>, ParquetError> {
        self.pad_to(record_size);
        // pandas turns a text column of only nulls into NaN, which fsspec takes for a path.
        let text = if self.paths.is_empty() && self.raws.len() < chunks { "" } else { "(UTF8)" };
        let schema = format!(
            "message schema {{ optional binary path {text}; required int64 offset; required int64 size; optional binary raw; }}"
        );
        let properties = WriterProperties::builder()
            .set_compression(Compression::ZSTD(ZstdLevel::default()))
            .set_statistics_enabled(EnabledStatistics::None)
            // Without a count of nulls, fastparquet reads integers as floats.
            .set_column_statistics_enabled("offset".into(), EnabledStatistics::Chunk)
            .set_column_statistics_enabled("size".into(), EnabledStatistics::Chunk)
            .set_dictionary_enabled(false)
            .set_column_dictionary_enabled("path".into(), !self.paths.is_empty())
            // fastparquet misreads a column that changes its encoding midway.
            .set_dictionary_page_size_limit(usize::MAX);
        let mut file = SerializedFileWriter::new(
            Vec::new(),
            parse_message_type(&schema)?.into(),
            properties.build().into(),
        )?;
        let mut group = file.next_row_group()?;
        for name in ["path", "offset", "size", "raw"] {
            let mut column = group.next_column()?.expect("the schema has four columns");
            match name {
                "path" => {
                    column.typed::<ByteArrayType>().write_batch(&self.paths, Some(&self.has_path), None)
                }
                "offset" => column.typed::<Int64Type>().write_batch(&self.offsets, None, None),
                "size" => column.typed::<Int64Type>().write_batch(&self.sizes, None, None),
                _ => column.typed::<ByteArrayType>().write_batch(&self.raws, Some(&self.has_raw), None),
            }?;
            column.close()?;
        }
        group.close()?;
        file.into_inner()
    }
}
