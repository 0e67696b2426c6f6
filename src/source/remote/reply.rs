//! Takes the wanted bytes from an HTTP reply, trusting only what its status and headers prove.

use std::time::{Duration, UNIX_EPOCH};

use http::StatusCode;
use http::header::{CONTENT_ENCODING, CONTENT_RANGE, DATE, ETAG, HeaderName, LAST_MODIFIED, RETRY_AFTER};
use reqwest::Response;
use tokio::time::{Instant, timeout_at};

use super::content_range::ContentRange;
use crate::error::{Error, error};
use crate::limits;
use crate::source::{Fetched, Stamp, Want};

/// A body that arrives more slowly than this, on average, counts as stalled.
const SLOWEST_BYTES_PER_SECOND: u64 = 2048;

/// Values of `Content-Encoding` that uploaders leave on bytes which are sent as they are stored.
const NO_ENCODING: [&str; 5] = ["", "identity", "none", "utf-8", "aws-chunked"];

pub(super) enum Failure {
    /// Worth another try.
    Transient(Error),
    /// Worth another try, after as long as the server asks.
    Busy(Error, Duration),
    /// The time limit passed.
    Silent(Error),
    /// The first byte was refused as out of range, with no size given. S3 does that for an empty object.
    PerhapsEmpty(Error),
    Final(Error),
}

impl Failure {
    pub(super) fn silent(patience: Duration) -> Self {
        Self::Silent(error!(Source, "the server stalled: timed out after {patience:?}"))
    }
}

impl From<Error> for Failure {
    fn from(error: Error) -> Self {
        Self::Final(error)
    }
}

impl From<reqwest::Error> for Failure {
    fn from(cause: reqwest::Error) -> Self {
        let cause = cause.without_url();
        let causes = std::iter::successors(Some(&cause as &dyn std::error::Error), |cause| cause.source());
        let error = error!(Source, "{}", causes.map(ToString::to_string).collect::<Vec<_>>().join(": "));
        if cause.is_builder() { Self::Final(error) } else { Self::Transient(error) }
    }
}

/// `None` if the source does not exist.
pub(super) async fn read(
    mut response: Response,
    want: &Want,
    patience: Duration,
) -> Result<Option<Fetched>, Failure> {
    let header = |name: HeaderName| response.headers().get(name).and_then(|value| value.to_str().ok());
    let time = |name| header(name).and_then(|date| httpdate::parse_http_date(date).ok());
    let (date, modified) =
        (time(DATE), time(LAST_MODIFIED).and_then(|time| time.duration_since(UNIX_EPOCH).ok()));
    let mut stamp = Stamp {
        size: None,
        modified: modified.and_then(|since| since.as_nanos().try_into().ok()),
        etag: header(ETAG).map(|etag| etag.trim_start_matches("W/").into()),
    };
    let ContentRange { span, total } =
        header(CONTENT_RANGE).and_then(ContentRange::parse).unwrap_or_default();
    let status = response.status();
    let refusal = || error!(Source, "the server answered {status}");
    let (first, end) = match (status.as_u16(), span) {
        (200, None) if header(CONTENT_RANGE).is_none() => (0, response.content_length()),
        // Some servers honour the range and still answer 200.
        (200 | 206, Some((first, last))) => (first, Some(last + 1)),
        (200 | 206, None) => {
            return Err(
                error!(Source, "the server sent part of the source without a valid Content-Range").into()
            );
        }
        (404 | 410, _) => return Ok(None),
        (416, _)
            if let Some(size) = total
                && want.within(size)?.is_empty() =>
        {
            return Ok(Some(Fetched {
                bytes: Default::default(),
                stamp: Stamp { size: Some(size), ..stamp },
                date,
            }));
        }
        (416, _) if total.is_none() && matches!(want, Want::Range(range) if range.start == 0) => {
            return Err(Failure::PerhapsEmpty(refusal()));
        }
        (408 | 429 | 500 | 502.., _) => {
            let seconds = header(RETRY_AFTER).and_then(|seconds| seconds.parse().ok());
            return Err(Failure::Busy(refusal(), Duration::from_secs(seconds.unwrap_or(0))));
        }
        (403, _) => return Err(refusal().forbidden().into()),
        _ => return Err(refusal().into()),
    };
    if let Some(encoding) =
        header(CONTENT_ENCODING).filter(|name| !NO_ENCODING.contains(&&*name.to_lowercase()))
    {
        return Err(error!(
            Source,
            "the server sent the source with Content-Encoding {encoding:?}, which moves its bytes"
        )
        .into());
    }
    stamp.size = if status == StatusCode::OK && span.is_none() { end } else { total };
    let wanted = match (stamp.size, want, span) {
        (Some(size), ..) => want.within(size)?,
        // With no total, a reply that ends early is taken to end with the source. Callers check the length.
        (None, Want::Range(range), Some((_, last))) if last >= range.start => {
            range.start..range.end.min(last + 1)
        }
        (None, Want::Range(range), _) => range.clone(),
        (None, Want::Last(len), Some((_, last))) => (last + 1).saturating_sub(*len)..last + 1,
        (None, Want::All(_), Some(_)) => {
            return Err(error!(Source, "the server sent only part of the source").into());
        }
        (None, ..) => 0..u64::MAX,
    };
    let declared_differs = response.content_length().zip(end).is_some_and(|(len, end)| len != end - first);
    if declared_differs
        || (!wanted.is_empty() && (first > wanted.start || end.is_some_and(|end| end < wanted.end)))
    {
        let sent = header(CONTENT_RANGE).unwrap_or_default();
        let length = response.content_length().map_or(String::new(), |len| format!(" and {len} bytes"));
        return Err(error!(
            Source,
            "asked for bytes {wanted:?}, but the server sent Content-Range {sent:?}{length}"
        )
        .into());
    }

    let (started, mut position) = (Instant::now(), first);
    let mut bytes = limits::with_capacity(if end.is_some() { wanted.end - wanted.start } else { 0 })?;
    // Reading an exact reply to its end keeps the connection for the next request.
    while position < wanted.end || end == Some(wanted.end) {
        let earned = Duration::from_secs((position - first) / SLOWEST_BYTES_PER_SECOND);
        let deadline = Instant::now().min(started + earned) + patience;
        let Some(part) =
            timeout_at(deadline, response.chunk()).await.map_err(|_| Failure::silent(patience))??
        else {
            if end.is_some_and(|end| position != end) {
                return Err(Failure::Transient(error!(
                    Source,
                    "the reply's length differs from its Content-Range"
                )));
            }
            stamp.size = stamp.size.or(span.is_none().then_some(position));
            break;
        };
        let clamp = |offset: u64| offset.saturating_sub(position).min(part.len() as u64) as usize;
        let kept = &part[clamp(wanted.start)..clamp(wanted.end)];
        limits::reserve(&mut bytes, kept.len() as u64)?;
        bytes.extend_from_slice(kept);
        position += part.len() as u64;
        match *want {
            _ if end.is_some_and(|end| position > end) => {
                return Err(error!(Source, "the reply is longer than its Content-Range").into());
            }
            Want::Last(len) => {
                // A body of no stated length might never end.
                if end.is_none() {
                    Want::All(limits::REFERENCE_FILE_BYTES).within(position)?;
                }
                bytes.drain(..bytes.len().saturating_sub(len as usize));
            }
            Want::All(_) => _ = want.within(position)?,
            Want::Range(_) => {}
        }
    }
    Ok(Some(Fetched { bytes: bytes.into(), stamp, date }))
}
