//! Reading and writing descriptions of arrays: Kerchunk JSON and Parquet, Zarr folders, and the `.zw` index.

mod catalog;
mod declared;
mod describe;
mod document;
mod export;
mod export_v3;
mod index;
mod kerchunk;
mod locations;
#[cfg(feature = "parquet")]
mod parquet;
mod save;
mod zarr;

use std::sync::Arc;

use document::ArrayDocument;
pub(crate) use export_v3::standard_v3;
pub use save::SaveOptions;

use crate::array::{Identity, Label, Node, Origin};
use crate::error::{ErrorKind, Result, bail};
use crate::source::{self, Access, Fetched, Options, Source, Stamp, Want};

/// Enough of a remote file to recognise it, and all of a small one.
const HEAD_BYTES: u64 = 256 << 10;

/// Opens a Kerchunk JSON file, a Kerchunk Parquet folder, a Zarr folder or a `.zw` index, by path or URL.
///
/// The format is recognised by content. No source is touched until something is read from it.
///
/// ```no_run
/// use zarrweave::{Options, index, open};
///
/// let root = open("year.zw", &Options::default().allowing("s3://bucket/run/"))?.into_group()?;
/// let series = root.array("surface/temp")?.read::<f32>(&index![.., 4, 10])?;
/// # Ok::<(), zarrweave::Error>(())
/// ```
///
/// # Errors
/// `NotFound` if nothing is there, `Format` if it is invalid, and `Source` if it cannot be read.
pub fn open(location: &str, options: &Options) -> Result<Node> {
    let source = Source::named(location, options)?;
    let path = source.to_string();
    let is_folder = source.path().map(|path| path.is_dir());
    let opened = match is_folder {
        Some(true) => zarr::open(&source),
        Some(false) => open_file(&source),
        None => open_remote(&source),
    };
    match opened
        .map_err(|error| if error.to_string().starts_with(&path) { error } else { error.at(&path) })?
    {
        Some(node) => Ok(node),
        None if is_folder == Some(true) => {
            bail!(Format, "{path} is a folder without Zarr metadata or Kerchunk Parquet")
        }
        None => bail!(NotFound, "{path} does not exist"),
    }
}

/// Opens Kerchunk JSON held in memory. Its folder, for relative locations and the access rule, is the working directory.
///
/// # Errors
/// `Format` if it is invalid.
pub fn open_references(json: &[u8], options: &Options) -> Result<Node> {
    let label =
        Label { origin: Origin { threads: options.threads, ..Origin::default() }.into(), ..Label::default() };
    kerchunk::read(json, &Access::in_memory(options)?, label)
}

/// A server does not tell files from folders, so the name decides which to try first.
fn open_remote(source: &Arc<Source>) -> Result<Option<Node>> {
    let shown = source.to_string();
    let name = shown.split('?').next().and_then(|path| path.rsplit('/').next()).unwrap_or_default();
    if name.is_empty() || [".zarr", ".parq", ".parquet"].iter().any(|ending| name.ends_with(ending)) {
        // For a folder, a server may refuse or answer with a page.
        let as_file = || match open_file(source) {
            Err(error) if error.kind() != ErrorKind::Source => Ok(None),
            opened => nothing_if_forbidden(opened),
        };
        return zarr::open(source)?.map_or_else(as_file, |node| Ok(Some(node)));
    }
    match open_file(source) {
        Ok(None) => nothing_if_forbidden(zarr::open(source)),
        Err(error) if !name.contains('.') => zarr::open(source).ok().flatten().map(Some).ok_or(error),
        opened => opened,
    }
}

fn open_file(source: &Arc<Source>) -> Result<Option<Node>> {
    let access = source.access().within(&source::parent(source.location()))?;
    if source.is_remote() {
        let Some(Fetched { bytes, stamp, .. }) = source.fetch(Want::Range(0..HEAD_BYTES))? else {
            return Ok(None);
        };
        let (label, source) = (root_label(source, &stamp, true), source.with_stamp(Some(stamp)));
        if index::is_index(&bytes) {
            return index::open(index::Storage::remote(source, bytes), access, label).map(Some);
        }
        let is_whole = (bytes.len() as u64) < HEAD_BYTES;
        let whole = if is_whole {
            bytes
        } else {
            source.fetch(Want::All(crate::limits::REFERENCE_FILE_BYTES))?.ok_or_else(source::absent)?.bytes
        };
        return kerchunk::read(&whole[..], &access, label).map(Some);
    }
    let Some(file) = source.open()? else { return Ok(None) };
    let (label, mut head) = (root_label(source, &file.stamp, true), [0; 8]);
    file.read_at(0, &mut head[..file.size().min(8) as usize])?;
    if index::is_index(&head) {
        index::open(index::Storage::local(file)?, access, label)
    } else {
        kerchunk::read(file.stream(), &access, label)
    }
    .map(Some)
}

/// The label of what `source` holds. `stamp` is that of the file that describes it.
fn root_label(source: &Source, stamp: &Stamp, covers_members: bool) -> Label {
    // A query may choose what a server sends, and messages and tokens leave the location's out.
    let query = source.location().split_once('?').filter(|_| !source::holds_credential(source.location()));
    let identity = Some(Identity {
        location: source.location().into(),
        version: format!("{}{}", stamp.to_json(), query.map_or("", |(_, query)| query)),
        covers_members,
    });
    Label {
        name: "".into(),
        origin: Origin { file: Some(source.to_string()), identity, threads: source.access().options.threads }
            .into(),
    }
}

/// For a guess at where something may be: a refusal there says no more than an absence.
fn nothing_if_forbidden<T: Default>(guess: Result<T>) -> Result<T> {
    guess.or_else(|error| if error.is_forbidden { Ok(T::default()) } else { Err(error) })
}

/// Bad metadata is a `Format` error even when a step that serves other callers too calls it something else.
fn as_format(error: crate::Error) -> crate::Error {
    if matches!(error.kind(), ErrorKind::Index | ErrorKind::Argument | ErrorKind::Key) {
        error.with_kind(ErrorKind::Format)
    } else {
        error
    }
}
