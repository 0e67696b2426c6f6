//! A column's pages, inflated and checked here, because the parquet crate allocates whatever a page claims.
//!
//! Values of bytes are replaced by numbers on the way, since the crate counts a reference for each row that has one.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::codec;
use crate::error::{bail, ensure, error};
use crate::limits;
use crate::process::lock;

/// The values of a column of bytes that were met so far, by number.
pub(super) type Values = Arc<Mutex<Vec<Bytes>>>;

pub(super) struct ColumnPages {
    stored: SerializedPageReader<Bytes>,
    compression: Compression,
    /// For a column of bytes: where its values go, and whether its pages begin with levels.
    numbering: Option<(Values, bool)>,
}

impl ColumnPages {
    pub(super) fn new(
        file: &Bytes,
        column: &ColumnChunkMetaData,
        numbering: Option<(Values, bool)>,
    ) -> Result<Box<Self>> {
        let as_stored = column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        let stored = SerializedPageReader::new(Arc::new(file.clone()), &as_stored, 0, None)?;
        Ok(Self { stored, compression: column.compression(), numbering }.into())
    }

    fn inflate(&self, stored: &[u8]) -> crate::Result<Vec<u8>> {
        let corrupt = |cause| error!(Format, "{cause}");
        match self.compression {
            Compression::ZSTD(_) => {
                let stated = zstd::zstd_safe::get_frame_content_size(stored).ok().flatten();
                codec::unzstd(stored, stated.filter(|&size| size <= limits::UNSIZED_CHUNK_BYTES))
            }
            Compression::SNAPPY => {
                let len = snap::raw::decompress_len(stored).map_err(corrupt)?;
                ensure!(len / 32 <= stored.len(), Format, "a page claims more bytes than it can hold");
                let mut page = limits::zeroed(len as u64)?;
                snap::raw::Decoder::new().decompress(stored, &mut page).map_err(corrupt).map(|_| page)
            }
            other => bail!(Format, "Parquet's compression {other} is not supported"),
        }
    }

    fn check(&self, mut page: Page) -> crate::Result<Page> {
        let (bytes, plain) = match &mut page {
            Page::DataPageV2 { buf, is_compressed: false, .. } => (buf, usize::MAX),
            Page::DataPageV2 { buf, def_levels_byte_len: def, rep_levels_byte_len: rep, .. } => {
                (buf, *def as usize + *rep as usize)
            }
            Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
        };
        if self.compression != Compression::UNCOMPRESSED && plain < bytes.len() {
            let mut inflated = self.inflate(&bytes[plain..])?;
            limits::reserve(&mut inflated, plain as u64)?;
            inflated.splice(..0, bytes[..plain].iter().copied());
            *bytes = inflated.into();
        }
        let count = u64::from(page.num_values());
        let is_possible = !page.is_dictionary_page() || count * 4 <= page.buffer().len() as u64;
        ensure!(is_possible, Format, "a dictionary claims more values than it holds");
        if let Some((values, has_levels)) = &self.numbering {
            number_values(&mut page, *has_levels, &mut lock(values))?;
        }
        Ok(page)
    }
}

/// Rewrites a page of plain values, each a length and bytes, as one of their numbers among `values`.
fn number_values(page: &mut Page, has_levels: bool, values: &mut Vec<Bytes>) -> crate::Result<()> {
    let (encoding, is_dictionary, stated) = (page.encoding(), page.is_dictionary_page(), page.num_values());
    match encoding {
        Encoding::PLAIN_DICTIONARY | Encoding::RLE_DICTIONARY if !is_dictionary => return Ok(()),
        Encoding::PLAIN | Encoding::PLAIN_DICTIONARY => {}
        _ => bail!(Format, "Parquet's encoding {encoding} is not supported"),
    }
    let ends_early = || error!(Format, "a page ends early");
    let length = |bytes: &[u8]| bytes.first_chunk().map(|&length| u32::from_le_bytes(length) as usize);
    let (bytes, levels) = match page {
        Page::DataPage { buf, def_level_encoding, .. } if has_levels => {
            ensure!(*def_level_encoding == Encoding::RLE, Format, "Parquet's old levels are not supported");
            let levels = 4 + length(buf).ok_or_else(ends_early)?;
            (buf, levels)
        }
        Page::DataPageV2 { buf, def_levels_byte_len: def, rep_levels_byte_len: rep, .. } => {
            (buf, *def as usize + *rep as usize)
        }
        Page::DataPage { buf, .. } | Page::DictionaryPage { buf, .. } => (buf, 0),
    };
    let (levels, mut rest) = bytes.split_at_checked(levels).ok_or_else(ends_early)?;
    let mut numbered = limits::with_capacity((levels.len() + rest.len().min(4 * stated as usize)) as u64)?;
    numbered.extend_from_slice(levels);
    for _ in 0..stated {
        // Nulls have no value, and some writers pad a page. A row that lacks its number is found later.
        let Some(value) = length(rest).and_then(|len| rest.get(4..4 + len)) else { break };
        rest = &rest[4 + value.len()..];
        if values.last().is_none_or(|last| last != value) {
            limits::push(values, bytes.slice_ref(value))?;
        }
        let number =
            i32::try_from(values.len() - 1).map_err(|_| error!(Limit, "a column has 2^31 values"))?;
        numbered.extend(number.to_le_bytes());
    }
    *bytes = numbered.into();
    Ok(())
}

impl PageReader for ColumnPages {
    fn get_next_page(&mut self) -> Result<Option<Page>> {
        let page = self.stored.get_next_page()?.map(|page| self.check(page));
        page.transpose().map_err(|error| ParquetError::External(error.into()))
    }

    fn peek_next_page(&mut self) -> Result<Option<PageMetadata>> {
        self.stored.peek_next_page()
    }

    fn skip_next_page(&mut self) -> Result<()> {
        self.stored.skip_next_page()
    }
}

impl Iterator for ColumnPages {
    type Item = Result<Page>;

    fn next(&mut self) -> Option<Self::Item> {
        self.get_next_page().transpose()
    }
}
