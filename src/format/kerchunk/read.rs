//! Streams a reference file, so that memory follows the references and not their text.

use std::cell::Cell;
use std::io::{self, Read};
use std::sync::Arc;

use super::generate::generate;
use super::references::References;
use super::template::Templates;
use crate::array::{Label, Node};
use crate::error::{Result, bail, ensure, error};
use crate::json::{Json, Reader};
use crate::limits;
use crate::manifest::{Entry, checked_range};
use crate::meta::from_base64;
use crate::source::Access;

/// The starts of files that people open when they mean to scan.
const DATA_FILES: [&[u8]; 6] = [b"\x89HDF", b"CDF\x01", b"CDF\x02", b"CDF\x05", b"II*\0", b"MM\0*"];

/// `input` may be compressed with gzip or zstd.
pub(crate) fn read(mut input: impl Read, access: &Arc<Access>, label: Label) -> Result<Node> {
    let unreadable = |cause| error!(Source, "cannot read: {cause}");
    let mut magic = Vec::new();
    input.by_ref().take(4).read_to_end(&mut magic).map_err(unreadable)?;
    ensure!(
        !DATA_FILES.contains(&magic.as_slice()),
        Format,
        "this is a NetCDF, HDF5 or TIFF file, not references; scan it instead"
    );
    let consumed = Cell::new(0);
    let stored = counted(magic.as_slice().chain(input), |total| {
        consumed.set(total);
        Ok(())
    });
    let inflated: Box<dyn Read> = match magic.as_slice() {
        [0x1f, 0x8b, ..] => Box::new(flate2::read::MultiGzDecoder::new(stored)),
        [0x28, 0xb5, 0x2f, 0xfd] => Box::new(zstd::Decoder::new(stored).map_err(unreadable)?),
        _ => Box::new(stored),
    };
    let bounded = counted(inflated, |total| {
        let most = (consumed.get() * limits::INFLATION_RATIO)
            .clamp(limits::FREE_INFLATION_BYTES, limits::REFERENCE_FILE_BYTES);
        ensure!(total <= most, Limit, "the reference file inflates past {most} bytes");
        Ok(())
    });
    let text =
        encoding_rs_io::DecodeReaderBytesBuilder::new().utf8_passthru(true).strip_bom(true).build(bounded);
    parse(&mut Reader::new(text, usize::MAX), access, label)
}

/// A reader that reports its running total, and fails if the report does.
struct Counted<R, F> {
    inner: R,
    total: u64,
    report: F,
}

fn counted(inner: impl Read, report: impl FnMut(u64) -> Result<()>) -> impl Read {
    Counted { inner, total: 0, report }
}

impl<R: Read, F: FnMut(u64) -> Result<()>> Read for Counted<R, F> {
    fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
        let count = self.inner.read(out)?;
        self.total += count as u64;
        (self.report)(self.total).map(|()| count).map_err(io::Error::other)
    }
}

/// Version 1's four members cannot be keys of a Zarr store, so one loop reads both versions, in any key order.
fn parse(reader: &mut Reader<impl Read>, access: &Arc<Access>, label: Label) -> Result<Node> {
    let (mut references, mut key) = (References::default(), Vec::new());
    let [mut version, mut templates, mut generators] = [const { Json::Null }; 3];
    reader.sequence(b"{}", |reader| {
        read_key(reader, &mut key)?;
        match key.as_slice() {
            b"version" => version = reader.value()?,
            b"templates" => templates = reader.value()?,
            b"gen" => generators = reader.value()?,
            b"refs" => reader.sequence(b"{}", |reader| {
                read_key(reader, &mut key)?;
                read_entry(reader, &key, &mut references)
            })?,
            _ => read_entry(reader, &key, &mut references)?,
        }
        Ok(())
    })?;
    reader.end()?;
    ensure!(
        version.is_null() || matches!(version.as_count(), Some(0 | 1)),
        Format,
        "Kerchunk version {} is not supported",
        version.excerpt()
    );
    let templates = Templates::new(&templates)?;
    generate(&generators, &templates, &mut references)?;
    references.into_node(
        version.as_count().filter(|&version| version == 1).map(|_| &templates),
        access,
        label,
    )
}

#[inline]
fn read_key(reader: &mut Reader<impl Read>, key: &mut Vec<u8>) -> Result<()> {
    key.clear();
    let bytes = reader.string_bytes()?;
    limits::reserve(key, bytes.len() as u64)?;
    key.extend_from_slice(bytes);
    reader.expect(b':')
}

#[inline]
fn read_entry(reader: &mut Reader<impl Read>, key: &[u8], references: &mut References) -> Result<()> {
    let entry = read_value(reader, references)
        .map_err(|error| error.at(format_args!("key {:?}", String::from_utf8_lossy(key))))?;
    references.push(key, entry)
}

#[inline(always)]
fn read_count(reader: &mut Reader<impl Read>, what: &str) -> Result<u64> {
    if let Some(count) = reader.take_count()? {
        return Ok(count);
    }
    let value = reader.value()?;
    let refusal = || error!(Format, "the {what} {} must be a whole number from 0 to 2^63", value.excerpt());
    value.as_count().ok_or_else(refusal)
}

#[inline]
fn read_value(reader: &mut Reader<impl Read>, references: &mut References) -> Result<Entry> {
    match reader.peek()? {
        Some(b'[') => {
            reader.expect(b'[')?;
            ensure!(reader.peek()? == Some(b'"'), Format, "a reference must start with its location");
            let location = references.location(reader.string_bytes()?)?;
            let range = if reader.take(b',')? {
                let offset = read_count(reader, "offset")?;
                ensure!(
                    reader.take(b',')?,
                    Format,
                    "a reference is [location] or [location, offset, length]"
                );
                Some(checked_range(offset, read_count(reader, "length")?)?)
            } else {
                None
            };
            reader.expect(b']')?;
            Ok(references.targets.virtual_entry(location, range))
        }
        Some(b'"') => {
            let text = reader.string_bytes()?;
            let bytes = match text.strip_prefix(b"base64:") {
                Some(coded) => {
                    from_base64(coded).ok_or_else(|| error!(Format, "the inline data is not valid base64"))?
                }
                // A file saved in another encoding would otherwise change the chunk's bytes unnoticed.
                None => {
                    str::from_utf8(text).map_err(|_| error!(Format, "the inline text is not UTF-8"))?.into()
                }
            };
            references.targets.inline_entry(bytes.into())
        }
        _ => match reader.value()? {
            document @ Json::Object(_) => references.targets.inline_entry(document.to_string().into()),
            other => bail!(Format, "{} is neither a reference nor inline data", other.excerpt()),
        },
    }
}
