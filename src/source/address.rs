//! The syntax of locations: paths, web URLs and object store URLs.

use std::borrow::Cow;
use std::fmt;
use std::path::{Path, PathBuf};

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use url::Url;

use crate::error::{Result, bail, ensure, error};

const IN_PATHS: &AsciiSet =
    &NON_ALPHANUMERIC.remove(b'/').remove(b'-').remove(b'_').remove(b'.').remove(b'~');

/// Parts of query parameter names that mark a URL as carrying its own credential.
const SECRET_NAMES: [&str; 7] = ["sig", "token", "credential", "key", "secret", "auth", "password"];

/// A parsed absolute location.
#[derive(Clone, Debug)]
pub(crate) enum Address {
    Local(PathBuf),
    Web(Url),
    /// The key is literal, as in fsspec: `%`, `?` and `#` mean themselves.
    Object {
        provider: Provider,
        bucket: String,
        key: String,
    },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Provider {
    S3,
    Google,
    Azure,
}

impl Provider {
    pub(super) fn from_scheme(scheme: &str) -> Option<Self> {
        match scheme {
            "s3" | "s3a" => Some(Self::S3),
            "gs" | "gcs" => Some(Self::Google),
            "az" | "azure" | "abfs" | "abfss" => Some(Self::Azure),
            _ => None,
        }
    }

    pub(super) fn scheme(self) -> &'static str {
        match self {
            Self::S3 => "s3",
            Self::Google => "gs",
            Self::Azure => "az",
        }
    }
}

pub(super) fn scheme(location: &str) -> Option<&str> {
    let len =
        location.bytes().take_while(|byte| byte.is_ascii_alphanumeric() || b"+-.:".contains(byte)).count();
    location[..len].strip_suffix(':').filter(|_| location[len..].starts_with("//"))
}

fn is_web(location: &str) -> bool {
    scheme(location)
        .is_some_and(|scheme| scheme.eq_ignore_ascii_case("http") || scheme.eq_ignore_ascii_case("https"))
}

pub(super) fn encode_path(path: &str) -> Cow<'_, str> {
    utf8_percent_encode(path, IN_PATHS).into()
}

/// The location up to any query, and the query with its `?`.
pub(super) fn split_query(location: &str) -> (&str, &str) {
    location.split_at(location.find('?').filter(|_| is_web(location)).unwrap_or(location.len()))
}

/// The location fit for a message: without a user, password or query.
pub(crate) fn redact(location: &str) -> Cow<'_, str> {
    if !(location.contains("://") && location.contains(['?', '@'])) {
        return location.into();
    }
    // A password with a `/` or `?` cuts the authority short, which then ends in something that is not a port.
    if let Some((scheme, rest)) = location.split_once("://")
        && let Some((_, port)) =
            rest.split(['/', '?']).next().and_then(|authority| authority.rsplit_once(':'))
        && !(port.contains(['@', ']']) || port.bytes().all(|byte| byte.is_ascii_digit()))
        && let Some((_, host)) = rest.rsplit_once('@')
    {
        return redact(&format!("{scheme}://{host}")).into_owned().into();
    }
    let (path, query) = location.split_once('?').map_or((location, ""), |(path, _)| (path, "?<redacted>"));
    // A chain such as `zip://member::https://user@host/` has several authorities.
    let (mut shown, mut has_users) = (String::new(), false);
    for piece in path.split_inclusive("://") {
        let user = piece.split('/').next().and_then(|authority| authority.rfind('@')).filter(|_| has_users);
        shown.push_str(&piece[user.map_or(0, |at| at + 1)..]);
        let scheme = piece.trim_end_matches("://");
        has_users = scheme != "file" && Provider::from_scheme(scheme) != Some(Provider::Azure);
    }
    (shown + query).into()
}

/// Whether the location itself would let its reader in, as a presigned URL does.
pub(crate) fn holds_credential(location: &str) -> bool {
    let is_secret = |name: &str| SECRET_NAMES.iter().any(|secret| name.to_lowercase().contains(secret));
    let (path, query) = location.split_once('?').unwrap_or((location, ""));
    scheme(location).is_some_and(|scheme| scheme != "file")
        && (redact(path) != path
            || url::form_urlencoded::parse(query.as_bytes()).any(|(name, _)| is_secret(&name)))
}

/// `path` below `folder`. A query stays, since a signature for a folder covers what is in it.
pub(super) fn child(folder: &str, path: &str) -> String {
    let (base, query) = split_query(folder);
    let path = if is_web(folder) { encode_path(path) } else { path.into() };
    [base.trim_end_matches('/'), "/", &path, query].concat()
}

/// The folder that holds `location`, with its final slash.
pub(crate) fn parent(location: &str) -> String {
    let path = split_query(location).0;
    let root = scheme(path).map_or(0, |scheme| scheme.len() + 3);
    let path = &path[..root + path[root..].trim_end_matches('/').len()];
    match path[root..].rfind('/') {
        Some(slash) => path[..=root + slash].into(),
        None => format!("{path}/"),
    }
}

/// `location`, or if it is relative, the same from `folder`, which ends in a slash.
pub(super) fn resolve(folder: &str, location: &str) -> String {
    let location = match location.strip_prefix("file://").or(location.strip_prefix("file:")) {
        Some(path) if path.starts_with('/') && scheme(location).is_none() => path,
        Some(path) if !path.starts_with('/') && !path.starts_with("localhost/") => path,
        _ => location,
    };
    if location.starts_with('/') || scheme(location).is_some() {
        return location.into();
    }
    let mut relative = location.trim_start_matches("./");
    // Object stores have no `..`, so leading ones are applied here.
    let mut folder = Cow::from(folder);
    while let Some(rest) = relative.strip_prefix("../").filter(|_| scheme(&folder).is_some()) {
        (folder, relative) = (parent(&folder).into(), rest);
    }
    child(&folder, relative)
}

/// A location that the caller typed, made absolute from the working directory.
pub(crate) fn absolute(location: &str) -> Result<String> {
    if location.starts_with('/') {
        return Ok(location.into());
    }
    let (start, rest) = match location.strip_prefix("~/").zip(std::env::home_dir()) {
        Some((rest, home)) => (Ok(home), rest),
        None => (std::env::current_dir(), location),
    };
    match start.as_deref().map(Path::to_str) {
        Ok(Some(start)) => Ok(resolve(start, rest)),
        _ if scheme(location).is_some() => Ok(resolve("/", location)),
        _ => bail!(Argument, "cannot resolve {location:?}: the working directory is gone or not UTF-8"),
    }
}

impl Address {
    pub(crate) fn parse(location: &str) -> Result<Self> {
        let Some(scheme) = scheme(location) else { return Ok(Self::local(location)) };
        let rest = &location[scheme.len() + 3..];
        if scheme == "file" {
            return Ok(Self::local(rest.strip_prefix("localhost").unwrap_or(rest)));
        }
        if is_web(location) {
            return Url::parse(location)
                .map(Self::Web)
                .map_err(|cause| error!(Source, "invalid URL: {cause}"));
        }
        let Some(provider) = Provider::from_scheme(scheme) else {
            bail!(Source, "the scheme {scheme:?} is not supported; `remap` can point it at a copy");
        };
        let (bucket, key) = rest.split_once('/').unwrap_or((rest, ""));
        let is_name = bucket.bytes().all(|byte| byte.is_ascii_alphanumeric() || b"-_.@$".contains(&byte));
        let has_account = bucket.contains('@') && provider != Provider::Azure;
        ensure!(
            is_name && !has_account && !bucket.trim_matches('.').is_empty(),
            Source,
            "the bucket name is invalid"
        );
        Ok(Self::Object { provider, bucket: bucket.into(), key: key.into() })
    }

    /// fsspec takes paths literally and VirtualiZarr percent-encodes them, so the literal path wins if it exists.
    fn local(path: &str) -> Self {
        let is_encoded = path.contains('%') && !Path::new(path).exists();
        let decoded = is_encoded.then(|| PathBuf::from(&*percent_decode_str(path).decode_utf8_lossy()));
        Self::Local(decoded.filter(|path| path.exists()).unwrap_or_else(|| path.into()))
    }

    /// A form in which "below a prefix" is a plain comparison of text.
    /// Local paths must already be resolved.
    pub(super) fn comparable(&self) -> String {
        match self {
            Self::Local(path) => path.to_string_lossy().into(),
            Self::Web(url) => {
                format!(
                    "{}{}",
                    url.origin().ascii_serialization(),
                    percent_decode_str(url.path()).decode_utf8_lossy()
                )
            }
            Self::Object { provider, bucket, key } => format!("{}://{bucket}/{key}", provider.scheme()),
        }
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Web(url) => f.write_str(&redact(url.as_str())),
            other => f.write_str(&redact(&other.comparable())),
        }
    }
}
