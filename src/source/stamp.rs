//! Noticing that a source has changed.

use std::time::{Duration, SystemTime, UNIX_EPOCH};

use crate::error::{Result, bail};
use crate::json::{Json, object};

/// File systems advance modification times in ticks no longer than this, apart from those that count whole seconds.
const CLOCK_TICK: Duration = Duration::from_millis(15);

/// A source's size and age, as far as its store tells them.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub struct Stamp {
    /// Its size in bytes.
    pub size: Option<u64>,
    /// Its modification time, in nanoseconds since 1970.
    pub modified: Option<i64>,
    /// Its ETag.
    pub etag: Option<String>,
}

impl Stamp {
    /// Sizes must agree, and so must ETags or, failing those, modification times.
    pub(crate) fn check(&self, now: &Stamp) -> Result<()> {
        let change = match (self, now) {
            (Stamp { size: Some(then), .. }, Stamp { size: Some(now), .. }) if then != now => {
                format!("it had {then} bytes and now has {now}")
            }
            (Stamp { etag: Some(then), .. }, Stamp { etag: Some(now), .. }) if then == now => return Ok(()),
            (Stamp { etag: Some(_), .. }, Stamp { etag: Some(_), .. }) => "its ETag differs".into(),
            (Stamp { modified: Some(then), .. }, Stamp { modified: Some(now), .. }) if then != now => {
                "its modification time differs".into()
            }
            _ => return Ok(()),
        };
        bail!(
            Stale,
            "the source has changed since its references were made: {change}. Scan it again or, \
             if it is a plain copy or upload, run `zarrweave check --stamp` on the index"
        )
    }

    /// Waits out the tick of a file written just now, during which a second write would leave the time unchanged.
    pub(super) fn wait_until_past(&self, now: SystemTime) {
        let modified = self.modified.map(|nanos| UNIX_EPOCH + Duration::from_nanos(nanos.max(0) as u64));
        let counts_seconds = self.modified.is_some_and(|nanos| nanos % 1_000_000_000 == 0);
        let tick = CLOCK_TICK + Duration::from_secs(counts_seconds.into());
        if self.etag.is_none()
            && let Some(age) = modified.and_then(|modified| now.duration_since(modified).ok())
        {
            std::thread::sleep(tick.saturating_sub(age));
        }
    }

    pub(crate) fn to_json(&self) -> Json {
        object! { "size" => self.size, "modified" => self.modified, "etag" => self.etag.as_deref() }
    }

    pub(crate) fn from_json(stamp: &Json) -> Option<Self> {
        stamp.as_object()?;
        let modified =
            if let Json::Int(nanos) = *stamp.get("modified") { nanos.try_into().ok() } else { None };
        Some(Self {
            size: stamp.get("size").as_count(),
            modified,
            etag: stamp.get("etag").as_str().map(Into::into),
        })
    }
}
