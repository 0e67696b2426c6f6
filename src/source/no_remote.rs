//! Stands in for `remote` in a build without that feature.

use std::sync::Arc;

use super::{Fetched, Source, Want};
use crate::error::{Result, bail};

#[derive(Clone, Default)]
pub(super) struct Buckets {}

pub(crate) struct Pending;

fn refuse<T>(source: &Source) -> Result<T> {
    source.access.admit(source.address()?)?;
    bail!(Source, "this build of zarrweave reads local files only; it lacks the \"remote\" feature")
}

pub(super) fn fetch(source: &Arc<Source>, _: Want) -> Result<Option<Fetched>> {
    refuse(source)
}

pub(super) fn list(source: &Arc<Source>) -> Result<Vec<(String, bool)>> {
    refuse(source)
}

pub(crate) fn start_fetch(
    source: Arc<Source>,
    _: Want,
    _: impl FnOnce(Result<Option<Fetched>>) + Send + 'static,
) -> Result<Pending> {
    refuse(&source)
}
