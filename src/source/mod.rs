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
use std::time::SystemTime;

use bytes::Bytes;
use once_cell::race::OnceBox;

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
    /// For a location with a `%`, the path that it was once found to mean; see [`Address::parse`].
    settled_path: OnceBox<PathBuf>,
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
    /// When that was by the server's clock, if it told.
    pub date: Option<SystemTime>,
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
            settled_path: OnceBox::new(),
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
        let stamped = Self::new(self.location().into(), stamp, self.access.clone());
        if let Some(path) = self.settled_path.get() {
            let _ = stamped.settled_path.set(path.clone().into());
        }
        stamped
    }

    /// The file or folder at `path` below this folder. That path is literal, so it cannot lead elsewhere by a `%`.
    pub(crate) fn child(&self, path: &str) -> Arc<Self> {
        let is_ambiguous = self.location.contains('%') || path.contains('%');
        let Some(folder) = is_ambiguous.then(|| self.path_text()).flatten() else {
            return Self::new(address::child(&self.location, path), None, self.access.clone());
        };
        let child = Self::new(address::child(&folder, path), None, self.access.clone());
        let _ = child.settled_path.set(PathBuf::from(child.location()).into());
        child
    }

    fn address(&self) -> Result<Address> {
        if let Some(path) = self.settled_path.get() {
            return Ok(Address::Local(path.clone()));
        }
        Ok(match Address::parse(&self.location)? {
            Address::Local(path) if self.location.contains('%') => {
                Address::Local(self.settled_path.get_or_init(|| path.into()).clone())
            }
            address => address,
        })
    }

    /// The path, for a local source.
    pub(crate) fn path(&self) -> Option<PathBuf> {
        if let Ok(Address::Local(path)) = self.address() { Some(path) } else { None }
    }

    pub(crate) fn path_text(&self) -> Option<String> {
        self.path().map(|path| path.to_string_lossy().into_owned())
    }

    /// Fails unless its own permission reaches it.
    pub(crate) fn check_permitted(&self) -> Result<()> {
        self.access.admit(self.address()?).map(drop)
    }

    /// Whether the access rules let this source be read.
    pub(crate) fn is_permitted_by(&self, access: &Access) -> bool {
        self.address().and_then(|address| access.admit(address)).is_ok()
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
            Ok(Fetched { bytes: bytes.into(), stamp: file.stamp.clone(), date: None })
        };
        self.with_file(read)?.transpose()
    }

    /// All of a small file, or `None` if it does not exist.
    pub(crate) fn fetch_document(self: &Arc<Self>) -> Result<Option<Fetched>> {
        self.fetch(Want::All(crate::limits::DOCUMENT_BYTES)).map_err(|error| error.at(self))
    }

    /// Exactly the bytes in `range`.
    pub(crate) fn read(self: &Arc<Self>, range: Range<u64>) -> Result<Bytes> {
        let Fetched { bytes, stamp, .. } = self.fetch(Want::Range(range.clone()))?.ok_or_else(absent)?;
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
        let looked = self.with_stamp(None).fetch(Want::Range(0..0)).map_err(|error| error.at(self))?;
        let Some(Fetched { stamp, date, .. }) = looked else { return Ok(None) };
        ensure!(
            stamp != Stamp::default(),
            Source,
            "{self} cannot be stamped: its server tells no size, time or ETag"
        );
        stamp.wait_until_past(date.unwrap_or_else(SystemTime::now));
        Ok(Some(self.with_stamp(Some(stamp))))
    }

    /// Whether there can be names to list. A web server has none, and a link could lead round in circles.
    pub(crate) fn is_plain_folder(&self) -> bool {
        match self.address() {
            Ok(Address::Local(path)) => path.symlink_metadata().is_ok_and(|metadata| metadata.is_dir()),
            address => matches!(address, Ok(Address::Object { .. })),
        }
    }

    /// Whether it is a link to a folder above itself, round which a walk would never end.
    pub(crate) fn is_link_upwards(&self) -> bool {
        let leads_upwards =
            |link: PathBuf| Some(link.parent()?.canonicalize().ok()?.starts_with(link.canonicalize().ok()?));
        self.path().filter(|path| path.is_symlink()).and_then(leads_upwards).unwrap_or(false)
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
