//! How a saved file spells the locations of its sources, and which it must not hold.

use std::fs;
use std::sync::Arc;

use crate::error::{Result, ensure, write_failed};
use crate::source::{self, Access, Source};

pub(super) fn check_no_credential(source: &Source) -> Result<()> {
    ensure!(
        !source::holds_credential(source.location()),
        Access,
        "{source} carries a credential, which is never saved; rename it to the plain URL first"
    );
    Ok(())
}

/// Spells locations for a file in one folder, and refuses those that must not be written there.
pub(super) struct Locations {
    /// The folder as given and as resolved, each with a final slash; none if locations stay absolute.
    folders: Vec<String>,
    /// What the saved file will reach with no `allow`.
    reach: Arc<Access>,
    written: foldhash::HashMap<usize, (Arc<Source>, Arc<str>)>,
}

impl Locations {
    pub(super) fn new(target: &str, relative: bool) -> Result<Self> {
        let folder = source::parent(target);
        let real = fs::canonicalize(&folder).map_err(write_failed)?;
        let real = format!("{}/", real.to_string_lossy().trim_end_matches('/'));
        let reach = Access::of_folder(&folder)?;
        Ok(Self {
            folders: if relative { vec![folder, real] } else { vec![] },
            reach,
            written: Default::default(),
        })
    }

    /// The way from the folder to `path`, if that lies below it as spelled, or once its own folder is resolved.
    fn relative(&self, path: &str) -> Option<String> {
        let below = |path: &str| {
            let rest = self.folders.iter().find_map(|folder| path.strip_prefix(folder))?;
            (!rest.starts_with('/') && !rest.split('/').any(|name| name == "..")).then(|| rest.to_owned())
        };
        below(path).or_else(|| {
            let (folder, name) = path.rsplit_once('/').filter(|_| !self.folders.is_empty())?;
            below(&format!("{}/{name}", fs::canonicalize(folder).ok()?.to_str()?))
        })
    }

    pub(super) fn written(&mut self, source: &Arc<Source>) -> Result<Arc<str>> {
        if let Some((_, text)) = self.written.get(&(Arc::as_ptr(source) as usize)) {
            return Ok(text.clone());
        }
        check_no_credential(source)?;
        let widens = !source.is_remote()
            && !source.access().reaches_everything()
            && source.is_permitted_by(&self.reach);
        ensure!(
            !widens || source.check_permitted().is_ok(),
            Access,
            "{source} may not be read, and saving here would allow it"
        );
        let path = source.path_text();
        let text: Arc<str> = match path.as_deref().and_then(|path| self.relative(path)) {
            Some(rest) if rest.is_empty() || rest.contains(':') => format!("./{rest}").into(),
            Some(rest) => rest.into(),
            None => path.as_deref().unwrap_or(source.location()).into(),
        };
        self.written.insert(Arc::as_ptr(source) as usize, (source.clone(), text.clone()));
        Ok(text)
    }
}
