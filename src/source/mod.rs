//! Bytes from files, web servers and object stores, under the access rules.

mod access;
mod address;
mod local;
mod options;
#[cfg(feature = "remote")]
mod remote;
#[cfg(not(feature = "remote"))]
#[path = "no_remote.rs"]
mod remote;
mod stamp;

use std::fmt;
use std::ops::Range;
use std::path::PathBuf;
use std::sync::Arc;

use bytes::Bytes;

pub(crate) use access::Access;
pub(crate) use address::{Address, absolute, holds_credential, parent, redact};
pub(crate) use local::OpenFile;
pub use options::{Endpoint, Options};
pub(crate) use remote::{Pending, start_fetch};
pub use stamp::Stamp;

use crate::error::{Error, Result, ensure, error};

/// A file that references point into, with the permission that it was opened with.
pub struct Source {
    location: Box<str>,
    stamp: Option<Box<Stamp>>,
    access: Arc<Access>,
    is_remote: bool,
    file: local::Slot,
}

/// Which bytes of a source to fetch. Fewer come back if the source ends first.
#[derive(Clone, Debug)]
pub(crate) enum Want {
    Range(Range<u64>),
    Last(u64),
    /// Everything; an error if that is more than this many bytes.
    All(u64),
}

pub(crate) struct Fetched {
    pub bytes: Bytes,
    /// The source as it was when read.
    pub stamp: Stamp,
}

impl Want {
    /// The bytes meant, in a source of `size` bytes.
    pub(crate) fn within(&self, size: u64) -> Result<Range<u64>> {
        Ok(match *self {
            Want::Range(Range { start, end }) => start.min(size)..end.min(size),
            Want::Last(len) => size.saturating_sub(len)..size,
            Want::All(most) => {
                ensure!(size <= most, Limit, "the file has {size} bytes, and at most {most} are expected");
                0..size
            }
        })
    }
}

impl Source {
    /// `location` is absolute, and already remapped.
    pub(crate) fn new(location: String, stamp: Option<Stamp>, access: Arc<Access>) -> Arc<Self> {
        let is_remote = address::scheme(&location).is_some_and(|scheme| scheme != "file");
        Self {
            location: location.into(),
            stamp: stamp.map(Box::new),
            access,
            is_remote,
            file: Default::default(),
        }
        .into()
    }

    /// A location that the caller typed, which the access rule therefore lets through.
    pub(crate) fn named(location: &str, options: &Options) -> Result<Arc<Self>> {
        Ok(Self::new(absolute(location)?, None, Access::named(options)?))
    }

    /// A file that the caller names, stamped as it is now, for references that the caller finds in it.
    ///
    /// # Errors
    /// `NotFound` if it does not exist, and `Source` if it cannot be read.
    pub fn open_named(location: &str, options: &Options) -> Result<Arc<Self>> {
        let source = Self::named(location, options)?;
        source.stamped()?.ok_or_else(|| error!(NotFound, "{source} does not exist"))
    }

    /// The absolute path or URL.
    pub fn location(&self) -> &str {
        &self.location
    }

    /// What the source looked like when its references were made.
    pub fn stamp(&self) -> Option<&Stamp> {
        self.stamp.as_deref()
    }

    pub(crate) fn access(&self) -> &Arc<Access> {
        &self.access
    }

    pub(crate) fn is_remote(&self) -> bool {
        self.is_remote
    }

    /// Whether this stands for the folder of a Zarr array.
    pub(crate) fn is_folder(&self) -> bool {
        address::split_query(&self.location).0.ends_with('/')
    }

    pub(crate) fn with_stamp(&self, stamp: Option<Stamp>) -> Arc<Self> {
        Self::new(self.location().into(), stamp, self.access.clone())
    }

    /// The file or folder at `path` below this folder.
    pub(crate) fn child(&self, path: &str) -> Arc<Self> {
        Self::new(address::child(&self.location, path), None, self.access.clone())
    }

    /// The path, for a local source.
    pub(crate) fn path(&self) -> Option<PathBuf> {
        if let Ok(Address::Local(path)) = Address::parse(&self.location) { Some(path) } else { None }
    }

    pub(crate) fn path_text(&self) -> Option<String> {
        self.path().map(|path| path.to_string_lossy().into_owned())
    }

    /// Fails unless its own permission reaches it.
    pub(crate) fn check_permitted(&self) -> Result<()> {
        self.access.admit(Address::parse(&self.location)?).map(drop)
    }

    /// Whether the access rules let this source be read.
    pub(crate) fn is_permitted_by(&self, access: &Access) -> bool {
        Address::parse(&self.location).and_then(|address| access.admit(address)).is_ok()
    }

    /// Fails if the source no longer matches `then`, unless it was opened without verification.
    pub(crate) fn check_unchanged(&self, then: Option<&Stamp>, now: &Stamp) -> Result<()> {
        then.filter(|_| self.access.options.verify).map_or(Ok(()), |then| then.check(now))
    }

    /// `None` if the source does not exist. Errors do not name the source; callers add the place.
    pub(crate) fn fetch(self: &Arc<Self>, want: Want) -> Result<Option<Fetched>> {
        if self.is_remote {
            return remote::fetch(self, want);
        }
        let read = |file: &OpenFile| {
            let range = want.within(file.size())?;
            let mut bytes = crate::limits::zeroed(range.end - range.start)?;
            file.read_at(range.start, &mut bytes)?;
            Ok(Fetched { bytes: bytes.into(), stamp: file.stamp.clone() })
        };
        self.with_file(read)?.transpose()
    }

    /// All of a small file, or `None` if it does not exist.
    pub(crate) fn fetch_document(self: &Arc<Self>) -> Result<Option<Fetched>> {
        self.fetch(Want::All(crate::limits::DOCUMENT_BYTES)).map_err(|error| error.at(self))
    }

    /// Exactly the bytes in `range`.
    pub(crate) fn read(self: &Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        let Fetched { bytes, stamp } = self.fetch(Want::Range(range.clone()))?.ok_or_else(absent)?;
        ensure!(
            bytes.len() as u64 == range.end - range.start,
            Source,
            "{}",
            too_short(stamp.size, range.end)
        );
        Ok(bytes)
    }

    /// The source's size and age now, or `None` if it does not exist.
    pub(crate) fn stamp_now(self: &Arc<Self>) -> Result<Option<Stamp>> {
        Ok(self.fetch(Want::Range(0..0))?.map(|fetched| fetched.stamp))
    }

    /// A copy stamped with the source's present state, such that any later write will show.
    pub(crate) fn stamped(&self) -> Result<Option<Arc<Self>>> {
        let stamp = self.with_stamp(None).stamp_now().map_err(|error| error.at(self))?;
        Ok(stamp.inspect(Stamp::wait_until_past).map(|stamp| self.with_stamp(Some(stamp))))
    }

    /// The names in this folder, each with whether it is a folder itself.
    pub(crate) fn list(self: &Arc<Self>) -> Result<Vec<(String, bool)>> {
        let names = if self.is_remote { remote::list(self) } else { self.list_local() };
        names.map_err(|error| error.at(self))
    }
}

pub(crate) fn absent() -> Error {
    error!(Source, "the source does not exist")
}

pub(crate) fn too_short(size: Option<u64>, needed: u64) -> Error {
    let size = size.map_or("fewer".into(), |size| size.to_string());
    error!(Source, "the source is too short: {needed} bytes are needed, and it has {size}")
}

/// Shows the location without its query or password.
impl fmt::Display for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&redact(&self.location))
    }
}

impl fmt::Debug for Source {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "Source({self})")
    }
}
