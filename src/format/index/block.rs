//! The header and the blocks. A pointer holds its block's checksum, so the header vouches for the whole file.

use std::io::{Seek, SeekFrom, Write};
use std::sync::Arc;

use bytes::Bytes;

use crate::codec;
use crate::error::{Error, ErrorKind, Result, ensure, error, write_failed};
use crate::format::HEAD_BYTES;
use crate::json::Json;
use crate::limits;
use crate::process::Memo;
use crate::source::{OpenFile, Source, Want};

const MAGIC: [u8; 8] = *b"\x89ZWX\r\n\x1a\n";
const VERSION: u32 = 1;
const HEADER_BYTES: usize = 32;

pub(crate) fn is_index(head: &[u8]) -> bool {
    head.starts_with(&MAGIC[..4])
}

pub(super) fn damaged(what: impl std::fmt::Display) -> Error {
    error!(Format, "the index is damaged: {what}")
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) struct Pointer {
    pub offset: u64,
    len: u32,
    crc: u32,
}

impl Pointer {
    pub(super) const BYTES: usize = 16;

    pub(super) fn to_bytes(self) -> [u8; Self::BYTES] {
        (u128::from(self.offset) | u128::from(self.len) << 64 | u128::from(self.crc) << 96).to_le_bytes()
    }

    pub(super) fn from_bytes(bytes: &[u8]) -> Self {
        let packed: u128 = bytemuck::pod_read_unaligned(&bytes[..Self::BYTES]);
        Self { offset: packed as u64, len: (packed >> 64) as u32, crc: (packed >> 96) as u32 }
    }

    pub(super) fn to_json(self) -> Json {
        vec![self.offset, self.len.into(), self.crc.into()].into()
    }

    pub(super) fn from_json(pointer: &Json) -> Result<Self> {
        let parse = || {
            let [offset, len, crc] = pointer.as_list()? else { return None };
            Some(Self {
                offset: offset.as_count()?,
                len: len.as_count()?.try_into().ok()?,
                crc: crc.as_count()?.try_into().ok()?,
            })
        };
        parse().ok_or_else(|| damaged("a pointer is invalid"))
    }
}

pub(crate) enum Storage {
    Memory(Bytes),
    /// Kept open, so that the index stays readable after a save replaces its file.
    File(Arc<OpenFile>),
    /// Fetched in aligned extents, since neighbouring blocks are mostly wanted together.
    Remote(Arc<Source>, Memo<u64, Bytes>),
}

impl Storage {
    /// A small file is read whole, and then holds no descriptor.
    pub(crate) fn local(file: Arc<OpenFile>) -> Result<Self> {
        if file.size() > HEAD_BYTES {
            Ok(Self::File(file))
        } else {
            Self::File(file.clone()).read(0, file.size()).map(Self::Memory)
        }
    }

    pub(crate) fn remote(source: Arc<Source>, first_extent: Bytes) -> Self {
        let extents = Memo::default();
        let _ = extents.get_or_load(0, || Ok(first_extent));
        Self::Remote(source, extents)
    }

    fn read(&self, offset: u64, len: u64) -> Result<Bytes> {
        let cut_short = || damaged("it is cut short");
        let within = |bytes: &Bytes, start: u64| {
            let end =
                start.checked_add(len).filter(|&end| end <= bytes.len() as u64).ok_or_else(cut_short)?;
            Ok(bytes.slice(start as usize..end as usize))
        };
        match self {
            Self::Memory(bytes) => within(bytes, offset),
            Self::File(file) => {
                offset.checked_add(len).filter(|&end| end <= file.size()).ok_or_else(cut_short)?;
                let mut bytes = limits::zeroed(len)?;
                file.read_at(offset, &mut bytes).map(|()| bytes.into())
            }
            Self::Remote(source, extents) => {
                let fetch =
                    |range| Ok(source.fetch(Want::Range(range))?.ok_or_else(crate::source::absent)?.bytes);
                let (start, end) = (
                    offset - offset % HEAD_BYTES,
                    offset.checked_add(len + HEAD_BYTES).ok_or_else(cut_short)? - HEAD_BYTES,
                );
                if end > start + HEAD_BYTES {
                    return within(&fetch(offset..end)?, 0);
                }
                within(&extents.get_or_load(start, || fetch(start..start + HEAD_BYTES))?, offset - start)
            }
        }
    }

    pub(super) fn root(&self) -> Result<Pointer> {
        let header = self.read(0, HEADER_BYTES as u64)?;
        let word = |at: usize| bytemuck::pod_read_unaligned::<u32>(&header[at..at + 4]);
        ensure!(
            header.starts_with(&MAGIC),
            Format,
            "the index is damaged: it was changed in transfer, as text would be"
        );
        ensure!(
            word(8) <= VERSION,
            Format,
            "the index has format version {}, which is newer than this zarrweave reads ({VERSION}), or it is damaged",
            word(8)
        );
        if crc32c::crc32c(&header[..28]) == word(28) {
            Ok(Pointer::from_bytes(&header[12..]))
        } else {
            Err(damaged("its header fails its checksum"))
        }
    }

    pub(super) fn block(&self, pointer: Pointer) -> Result<Bytes> {
        let stored = self.read(pointer.offset, pointer.len.into())?;
        let place = |what| damaged(format_args!("the block at byte {} {what}", pointer.offset));
        if crc32c::crc32c(&stored) != pointer.crc {
            return Err(place("fails its checksum"));
        }
        let size = zstd::zstd_safe::get_frame_content_size(&stored)
            .ok()
            .flatten()
            .ok_or_else(|| place("is not a zstd frame"))?;
        check_size(size)?;
        codec::unzstd(&stored, Some(size)).map(Bytes::from).map_err(|error| match error.kind() {
            ErrorKind::Limit => error,
            _ => place("does not inflate"),
        })
    }

    pub(super) fn document(&self, pointer: Pointer) -> Result<Json> {
        Json::parse(&self.block(pointer)?)
    }
}

fn check_size(size: u64) -> Result<()> {
    ensure!(
        size <= limits::INDEX_BLOCK_BYTES,
        Limit,
        "a block of {size} bytes is more than an index's limit of {}",
        limits::INDEX_BLOCK_BYTES
    );
    Ok(())
}

pub(super) trait Sink: Write + Seek {}
impl<T: Write + Seek> Sink for T {}

pub(super) struct BlockWriter<'a> {
    out: &'a mut dyn Sink,
    offset: u64,
    compressor: zstd::bulk::Compressor<'static>,
}

impl<'a> BlockWriter<'a> {
    pub(super) fn new(out: &'a mut dyn Sink) -> Result<Self> {
        out.write_all(&[0; HEADER_BYTES]).map_err(write_failed)?;
        Ok(Self {
            out,
            offset: HEADER_BYTES as u64,
            compressor: zstd::bulk::Compressor::new(1).map_err(write_failed)?,
        })
    }

    pub(super) fn block(&mut self, bytes: &[u8]) -> Result<Pointer> {
        check_size(bytes.len() as u64)?;
        // Negative levels build no tables, which for a small block would cost a reader more than all the rest.
        self.compressor
            .set_compression_level(if bytes.len() < 1024 { -50 } else { 1 })
            .map_err(write_failed)?;
        let stored = self.compressor.compress(bytes).map_err(write_failed)?;
        self.out.write_all(&stored).map_err(write_failed)?;
        let pointer = Pointer { offset: self.offset, len: stored.len() as u32, crc: crc32c::crc32c(&stored) };
        self.offset += stored.len() as u64;
        Ok(pointer)
    }

    pub(super) fn document(&mut self, document: &Json) -> Result<Pointer> {
        self.block(document.to_string().as_bytes())
    }

    pub(super) fn finish(self, root: Pointer) -> Result<()> {
        let mut header = [&MAGIC[..], &VERSION.to_le_bytes(), &root.to_bytes()].concat();
        header.extend(crc32c::crc32c(&header).to_le_bytes());
        self.out.seek(SeekFrom::Start(0)).and_then(|_| self.out.write_all(&header)).map_err(write_failed)
    }
}
