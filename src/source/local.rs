//! Local files: opened once, kept in a pool below the descriptor limit, and looked at again with each use.

use std::collections::VecDeque;
use std::ffi::CString;
use std::fs::{self, File};
use std::io;
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::{FileExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, Weak};

use rustix::fs::{FileType, Stat};

use super::{Options, Source, Stamp};
use crate::error::{Error, Result, ensure, error};
use crate::process::PerProcess;

/// A source's open file. It closes with the source, or when the pool needs the room.
pub(super) type Slot = PerProcess<Mutex<Option<Arc<OpenFile>>>>;

/// Sources with an open file, oldest first.
static POOL: PerProcess<Mutex<VecDeque<Weak<Source>>>> = PerProcess::new();

pub(crate) struct OpenFile {
    file: File,
    map: Option<memmap2::Mmap>,
    /// The path as the reference has it, links and all.
    path: CString,
    identity: Identity,
    pub stamp: Stamp,
}

/// Differs after any write, replacement or change of permissions.
type Identity = (u64, u64, u64, i64, i64);

#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn identity(stat: &Stat) -> Identity {
    (
        stat.st_dev as u64,
        stat.st_ino as u64,
        stat.st_size as u64,
        stat.st_ctime as i64,
        stat.st_ctime_nsec as i64,
    )
}

#[allow(clippy::unnecessary_cast, reason = "the types differ between systems")]
fn stamp(stat: &Stat) -> Stamp {
    let modified =
        (stat.st_mtime as i64).saturating_mul(1_000_000_000).saturating_add(stat.st_mtime_nsec as i64);
    Stamp { size: Some(stat.st_size as u64), modified: Some(modified), etag: None }
}

fn look_at(file: &File) -> Result<Stat> {
    rustix::fs::fstat(file).map_err(|cause| unreadable(cause.into()))
}

fn unreadable(cause: io::Error) -> Error {
    let error = error!(Source, "cannot read the source: {cause}");
    if cause.kind() == io::ErrorKind::PermissionDenied { error.forbidden() } else { error }
}

fn is_absent(cause: &io::Error) -> bool {
    matches!(cause.kind(), io::ErrorKind::NotFound | io::ErrorKind::NotADirectory)
}

impl Source {
    /// The file as it is now, permitted and matching its stamp; `None` if it does not exist.
    pub(crate) fn open(self: &Arc<Self>) -> Result<Option<Arc<OpenFile>>> {
        let pooled = self.file.lock().clone();
        if pooled.as_ref().is_some_and(|file| file.is_current()) {
            return Ok(pooled);
        }
        let Some(file) = self.open_afresh()?.map(Arc::new) else { return Ok(None) };
        if self.file.lock().replace(file.clone()).is_none() {
            POOL.lock().push_back(Arc::downgrade(self));
            shrink_pool(descriptor_share());
        }
        Ok(Some(file))
    }

    /// Lends the file to `read`, and fails if a stamped one was changed meanwhile; `None` if it does not exist.
    ///
    /// A look at the file costs as much as a small read. So one that must be looked at afterwards is not looked at
    /// before, unless it is mapped and reading past its end would be fatal.
    #[inline]
    pub(crate) fn with_file<T>(self: &Arc<Self>, read: impl FnOnce(&OpenFile) -> T) -> Result<Option<T>> {
        let Options { verify, mmap, .. } = self.access.options;
        let is_verified = verify && self.stamp().is_some();
        let pooled = (is_verified && !mmap).then(|| self.file.lock().clone()).flatten();
        let Some(file) = pooled.map_or_else(|| self.open(), |file| Ok(Some(file)))? else { return Ok(None) };
        let result = read(&file);
        if is_verified && !file.is_current() {
            if self.open()?.is_none() {
                return Ok(None);
            }
            self.check_unchanged(self.stamp(), &stamp(&look_at(&file.file)?))?;
        }
        Ok(Some(result))
    }

    fn local_path(&self) -> Result<PathBuf> {
        self.path().ok_or_else(|| error!(Source, "the source is not a local file"))
    }

    /// `None` if it does not exist.
    fn open_file(&self, path: &Path) -> Result<Option<File>> {
        // Opening a device can act on it, so look first.
        let real = match self.access.admit_path(path)?.and_then(|real| Ok((rustix::fs::stat(&real)?, real))) {
            Ok((stat, real)) => check_regular(&stat).map(|()| real)?,
            Err(cause) if is_absent(&cause) && !is_broken_link(path) => return Ok(None),
            Err(cause) => return Err(unreadable(cause)),
        };
        // The flags keep a pipe, or an unjudged link, that appears just now from being waited on or followed.
        let flags = libc::O_NONBLOCK | if self.access.reaches_everything() { 0 } else { libc::O_NOFOLLOW };
        let open = || File::options().read(true).custom_flags(flags).open(&real);
        let file = open().or_else(|cause| match cause.raw_os_error() {
            Some(libc::EMFILE | libc::ENFILE) => {
                shrink_pool(0);
                open()
            }
            _ => Err(cause),
        });
        file.map(Some).map_err(unreadable)
    }

    fn open_afresh(&self) -> Result<Option<OpenFile>> {
        let path = self.local_path()?;
        let Some(file) = self.open_file(&path)? else { return Ok(None) };
        let stat = look_at(&file)?;
        check_regular(&stat)?;
        self.check_unchanged(self.stamp(), &stamp(&stat))?;
        let map = (self.access.options.mmap && stat.st_size > 0)
            .then(|| map(&file))
            .transpose()
            .map_err(unreadable)?;
        let path =
            CString::new(path.into_os_string().into_vec()).map_err(|cause| unreadable(cause.into()))?;
        Ok(Some(OpenFile { file, map, path, identity: identity(&stat), stamp: stamp(&stat) }))
    }

    pub(super) fn list_local(&self) -> Result<Vec<(String, bool)>> {
        let folder = self.access.admit_path(&self.local_path()?)?;
        let entries = folder.and_then(fs::read_dir).map_err(unreadable)?.map(|entry| {
            let (entry, kind) =
                entry.and_then(|entry| entry.file_type().map(|kind| (entry, kind))).map_err(unreadable)?;
            let is_folder = kind.is_dir() || (kind.is_symlink() && entry.path().is_dir());
            Ok((entry.file_name().to_string_lossy().into(), is_folder))
        });
        entries.collect()
    }
}

fn check_regular(stat: &Stat) -> Result<()> {
    ensure!(
        FileType::from_raw_mode(stat.st_mode).is_file(),
        Source,
        "the source is a folder, device or pipe, not a regular file"
    );
    Ok(())
}

/// A dangling link stands for data that is elsewhere, not for a chunk that was never written.
fn is_broken_link(path: &Path) -> bool {
    path.ancestors()
        .find_map(|ancestor| Some(ancestor.symlink_metadata().ok()?.is_symlink() && !ancestor.exists()))
        .unwrap_or(false)
}

#[allow(unsafe_code)]
fn map(file: &File) -> io::Result<memmap2::Mmap> {
    // SAFETY: by asking for `mmap`, the caller vouches that the file will not change.
    unsafe { memmap2::Mmap::map(file) }
}

/// A quarter of the descriptor limit. Files get one and connections another, which leaves half to the program.
pub(super) fn descriptor_share() -> usize {
    let limit = rustix::process::getrlimit(rustix::process::Resource::Nofile).current;
    (limit.unwrap_or(u64::MAX) / 4).clamp(1, 4096) as usize
}

fn shrink_pool(size: usize) {
    let oldest = || Some(POOL.lock()).filter(|pool| pool.len() > size)?.pop_front();
    for source in std::iter::from_fn(oldest).filter_map(|source| source.upgrade()) {
        *source.file.lock() = None;
    }
}

impl OpenFile {
    pub(crate) fn size(&self) -> u64 {
        self.identity.2
    }

    /// The bytes in `range`, if the file is mapped and has them.
    pub(crate) fn mapped(&self, range: std::ops::Range<u64>) -> Option<&[u8]> {
        self.map.as_ref()?.get(range.start as usize..range.end as usize)
    }

    pub(crate) fn read_at(&self, offset: u64, out: &mut [u8]) -> Result<()> {
        if let Some(bytes) = self.mapped(offset..offset + out.len() as u64) {
            out.copy_from_slice(bytes);
            return Ok(());
        }
        self.file.read_exact_at(out, offset).map_err(|cause| match cause.kind() {
            io::ErrorKind::UnexpectedEof => {
                error!(Source, "the source was cut short while it was being read")
            }
            _ => unreadable(cause),
        })
    }

    /// Whether its path still leads to it, and it is as it was.
    fn is_current(&self) -> bool {
        rustix::fs::stat(&self.path).is_ok_and(|now| identity(&now) == self.identity)
    }

    /// The file from its start, as a stream.
    pub(crate) fn stream(&self) -> impl io::Read + '_ {
        struct Stream<'a>(&'a File, u64);
        impl io::Read for Stream<'_> {
            fn read(&mut self, out: &mut [u8]) -> io::Result<usize> {
                self.0.read_at(out, self.1).inspect(|&count| self.1 += count as u64)
            }
        }
        Stream(&self.file, 0)
    }
}
