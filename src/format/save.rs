//! Saves atomically: a kill or a full disk leaves the old file whole.

use std::fs::{self, File, Permissions};
use std::io::{self, BufWriter, Write};
use std::os::unix::fs::PermissionsExt;
use std::path::Path;

use super::export::Export;
use super::locations::Locations;
use super::{declared, index, kerchunk};
use crate::array::Node;
use crate::error::{Error, Result, bail, ensure, error, write_failed};
use crate::source::Source;

/// Options for [`Node::save`].
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, serde::Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct SaveOptions {
    /// Whether to replace what is there.
    pub overwrite: bool,
    /// Whether locations below the file's folder are written relative to it.
    /// By default they are in a `.zw` index and not in Kerchunk, whose readers disagree on their meaning.
    pub relative: Option<bool>,
}

impl Node {
    /// Saves the references, in the format that the name's ending gives.
    ///
    /// | Ending | Format |
    /// |---|---|
    /// | `.zw` | The index, which holds any array or group |
    /// | `.json`, `.json.gz`, `.json.zst` | Kerchunk JSON |
    /// | `.parq`, `.parquet` | Kerchunk Parquet |
    /// | `.zarr`, or any existing Zarr group | Declares a concatenation of the arrays in that folder |
    ///
    /// # Errors
    /// `Exists` unless told to overwrite, `Format` if the format cannot hold an array exactly, and
    /// `Access` if a location carries a credential or would become allowed. Nothing is changed then.
    pub fn save(&self, location: &str, options: &SaveOptions) -> Result<()> {
        let source = Source::named(location, &Default::default())?;
        let path = source
            .path()
            .ok_or_else(|| error!(Argument, "cannot save to {source}: save to a local path, then upload"))?;
        let target = path.to_string_lossy();
        self.save_to(target.trim_end_matches('/'), options).map_err(|error| error.at(&target))
    }

    fn save_to(&self, target: &str, options: &SaveOptions) -> Result<()> {
        let (path, name) = (Path::new(target), target.to_lowercase());
        let ends_with = |endings: &[&str]| endings.iter().any(|ending| name.ends_with(ending));
        if ends_with(&[".zarr"]) || path.join("zarr.json").is_file() {
            let array = self.as_array().ok_or_else(|| {
                error!(Format, "a group cannot be saved as Zarr without copying it; save as .zw instead")
            })?;
            let document = declared::document(array, path, options.overwrite)?;
            return write_file(&path.join("zarr.json"), true, |out| {
                write!(out, "{document}").map_err(write_failed)
            });
        }
        ensure!(
            options.overwrite || path.symlink_metadata().is_err(),
            Exists,
            "it exists already; pass overwrite to replace it"
        );
        let locations = &mut Locations::new(target, options.relative.unwrap_or(ends_with(&[".zw"])))?;
        if ends_with(&[".zw"]) {
            write_file(path, options.overwrite, |out| index::write(self, locations, out))
        } else if ends_with(&[".json", ".json.gz", ".json.zst", ".json.zstd"]) {
            let export = Export::of(self)?;
            write_file(path, options.overwrite, |out| match name.rsplit('.').next() {
                Some("json") => kerchunk::write(&export, locations, out),
                Some("gz") => {
                    let encoder = flate2::write::GzEncoder::new(out, flate2::Compression::new(3));
                    buffered(encoder, |out| kerchunk::write(&export, locations, out))?
                        .finish()
                        .map(drop)
                        .map_err(write_failed)
                }
                _ => {
                    let mut encoder = zstd::Encoder::new(out, 3).map_err(write_failed)?;
                    encoder.include_checksum(true).map_err(write_failed)?;
                    buffered(encoder, |out| kerchunk::write(&export, locations, out))?
                        .finish()
                        .map(drop)
                        .map_err(write_failed)
                }
            })
        } else if ends_with(&[".parq", ".parquet"]) {
            #[cfg(feature = "parquet")]
            return write_folder(path, options.overwrite, |folder| {
                super::parquet::write(&Export::of(self)?, locations, folder)
            });
            #[cfg(not(feature = "parquet"))]
            bail!(Format, "this build of zarrweave lacks the \"parquet\" feature")
        } else {
            bail!(Argument, "the name must end in .zw, .json, .json.gz, .json.zst or .parq")
        }
    }
}

fn buffered<W: Write>(out: W, write: impl FnOnce(&mut BufWriter<W>) -> Result<()>) -> Result<W> {
    let mut out = BufWriter::with_capacity(256 << 10, out);
    write(&mut out)?;
    out.into_inner().map_err(|cause| write_failed(cause.into_error()))
}

/// A hidden neighbour of the target, with the permissions that a new file or folder would get.
fn temporary(mode: u32) -> tempfile::Builder<'static, 'static> {
    let mut builder = tempfile::Builder::new();
    builder.prefix(".zarrweave-").permissions(Permissions::from_mode(mode));
    builder
}

fn folder_of(path: &Path) -> &Path {
    path.parent().unwrap_or(path)
}

fn write_file(
    path: &Path,
    overwrite: bool,
    write: impl FnOnce(&mut BufWriter<&File>) -> Result<()>,
) -> Result<()> {
    let file = temporary(0o666).tempfile_in(folder_of(path)).map_err(write_failed)?;
    if let Ok(old) = fs::metadata(path) {
        file.as_file().set_permissions(old.permissions()).map_err(write_failed)?;
    }
    buffered(file.as_file(), write)?.sync_all().map_err(write_failed)?;
    if overwrite { file.persist(path) } else { file.persist_noclobber(path) }
        .map(drop)
        .map_err(|failure| moved_failed(failure.error))
}

fn moved_failed(cause: io::Error) -> Error {
    if cause.kind() == io::ErrorKind::AlreadyExists {
        error!(Exists, "it exists already")
    } else {
        write_failed(cause)
    }
}

#[cfg(feature = "parquet")]
fn write_folder(path: &Path, overwrite: bool, write: impl FnOnce(&Path) -> Result<()>) -> Result<()> {
    use rustix::fs::{CWD, RenameFlags, renameat_with};
    let replaces =
        overwrite && fs::read_dir(path).map_or(path.exists(), |mut entries| entries.next().is_some());
    let is_parquet =
        || fs::read_to_string(path.join(".zmetadata")).is_ok_and(|text| text.contains("\"record_size\""));
    ensure!(!replaces || is_parquet(), Exists, "it is not a Kerchunk Parquet folder, so it is not replaced");
    let folder = temporary(0o777).tempdir_in(folder_of(path)).map_err(write_failed)?;
    write(folder.path())?;
    if !replaces {
        return fs::rename(folder.path(), path).map_err(moved_failed);
    }
    // After the exchange the temporary folder holds the old contents, and dropping it removes them.
    renameat_with(CWD, folder.path(), CWD, path, RenameFlags::EXCHANGE).map_err(|cause| {
        error!(Write, "this file system cannot replace a folder in one step ({cause}); remove it first")
    })
}
