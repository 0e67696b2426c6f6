//! The `Content-Range` header. It depends on nothing else, so that it can be fuzzed in a build without networking.

/// Either part may be `*`. Invariant: `first <= last < total < 2^63`.
#[derive(Default)]
pub(super) struct ContentRange {
    /// The first and last byte.
    pub span: Option<(u64, u64)>,
    pub total: Option<u64>,
}

impl ContentRange {
    pub(super) fn parse(header: &str) -> Option<Self> {
        let (span, total) = header.strip_prefix("bytes")?.trim_start_matches([' ', '=']).split_once('/')?;
        let number = |text: &str| text.parse::<u64>().ok().filter(|&number| number < i64::MAX as u64);
        let total = if total == "*" { None } else { Some(number(total)?) };
        if span == "*" {
            return Some(Self { span: None, total });
        }
        let (first, last) = span.split_once('-').and_then(|(first, last)| number(first).zip(number(last)))?;
        (first <= last && total.is_none_or(|total| last < total))
            .then_some(Self { span: Some((first, last)), total })
    }
}
