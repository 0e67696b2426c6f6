//! A column's pages, inflated and checked here, because the parquet crate allocates whatever a page claims.

use std::sync::Arc;

use bytes::Bytes;
use parquet::basic::{Compression, Encoding};
use parquet::column::page::{Page, PageMetadata, PageReader};
use parquet::errors::{ParquetError, Result};
use parquet::file::metadata::ColumnChunkMetaData;
use parquet::file::serialized_reader::SerializedPageReader;

use crate::codec;
use crate::error::{bail, ensure, error};
use crate::limits;

pub(super) struct ColumnPages {
    stored: SerializedPageReader<Bytes>,
    compression: Compression,
}

impl ColumnPages {
    pub(super) fn new(file: &Bytes, column: &ColumnChunkMetaData) -> Result<Box<Self>> {
        let as_stored = column.clone().into_builder().set_compression(Compression::UNCOMPRESSED).build()?;
        let stored = SerializedPageReader::new(Arc::new(file.clone()), &as_stored, 0, None)?;
        Ok(Self { stored, compression: column.compression() }.into())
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
        if page.is_dictionary_page() {
            let count = u64::from(page.num_values());
            ensure!(
                count * 4 <= page.buffer().len() as u64,
                Format,
                "a dictionary claims more values than it holds"
            );
            if count > 1 << 16 {
                limits::check_room(count * size_of::<Bytes>() as u64)?;
            }
        }
        // These keep their counts inside the page, and no writer of references uses them.
        let encoding = page.encoding();
        ensure!(
            !matches!(encoding, Encoding::DELTA_BYTE_ARRAY | Encoding::DELTA_LENGTH_BYTE_ARRAY),
            Format,
            "Parquet's encoding {encoding} is not supported"
        );
        Ok(page)
    }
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
