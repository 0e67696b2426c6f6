//! The one error type: a kind for programs and a message for people.

use std::fmt;

/// The result of any fallible operation in this crate.
pub type Result<T, E = Error> = std::result::Result<T, E>;

/// What went wrong, in terms that a caller can act on.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ErrorKind {
    /// A reference file, index or metadata document is invalid, or a format cannot hold an array.
    Format,
    /// A reference names a location that the caller has not allowed.
    Access,
    /// A source is absent, short or unreadable.
    Source,
    /// A source has changed since it was stamped.
    Stale,
    /// A chunk cannot be decoded.
    Chunk,
    /// Parts cannot be joined.
    Concat,
    /// A stated limit was passed, or memory ran out.
    Limit,
    /// A selection does not fit the array.
    Index,
    /// A group has no member of that name.
    Key,
    /// The location to open does not exist.
    NotFound,
    /// The target of a save exists already.
    Exists,
    /// Writing a file failed.
    Write,
    /// An argument is invalid.
    Argument,
    /// The progress callback asked to stop.
    Cancelled,
}

/// A failure, with the place and the cause in its message.
#[derive(Clone, Debug)]
pub struct Error {
    kind: ErrorKind,
    message: Box<str>,
    /// Whether the store refused access, as some servers do for a file that is merely absent.
    pub(crate) is_forbidden: bool,
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)
    }
}

impl std::error::Error for Error {}

impl Error {
    /// Control characters are escaped, since messages quote untrusted names and end up in terminals.
    #[cold]
    pub(crate) fn new(kind: ErrorKind, message: impl fmt::Display) -> Self {
        let mut text = String::new();
        for c in message.to_string().chars() {
            if c.is_control() { text.extend(c.escape_default()) } else { text.push(c) }
        }
        Self { kind, message: text.into(), is_forbidden: false }
    }

    /// The kind of failure.
    pub fn kind(&self) -> ErrorKind {
        self.kind
    }

    /// Puts `place` before the message.
    #[cold]
    pub(crate) fn at(self, place: impl fmt::Display) -> Self {
        Self { is_forbidden: self.is_forbidden, ..Self::new(self.kind, format_args!("{place}: {self}")) }
    }

    pub(crate) fn with_kind(self, kind: ErrorKind) -> Self {
        Self { kind, ..self }
    }

    pub(crate) fn forbidden(self) -> Self {
        Self { is_forbidden: true, ..self }
    }
}

pub(crate) fn write_failed(cause: std::io::Error) -> Error {
    Error::new(ErrorKind::Write, format_args!("cannot write: {cause}"))
}

/// Makes an [`Error`] of the named kind from a format string.
macro_rules! error {
    ($kind:ident, $($message:tt)+) => {
        $crate::Error::new($crate::ErrorKind::$kind, format!($($message)+))
    };
}

/// Returns an [`Error`] of the named kind.
macro_rules! bail {
    ($($error:tt)+) => {
        return Err($crate::error::error!($($error)+))
    };
}

/// Returns an [`Error`] of the named kind unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($error:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            $crate::error::bail!($($error)+);
        }
    };
}

pub(crate) use {bail, ensure, error};
