//! The access rule: which locations an untrusted reference file may reach.

use std::io;
use std::path::{Component, Path, PathBuf};
use std::sync::Arc;

use serde::{Deserialize, Serialize};

use super::address::{self, Address, Provider};
use super::{Endpoint, Options, Source, Stamp, remote};
use crate::error::{Result, bail, ensure};
use crate::json::Quoted;

const ZARR_METADATA: [&str; 4] = [".zarray", ".zgroup", ".zattrs", ".zmetadata"];

/// The permission and settings that locations were opened with. Sources keep it through every join.
#[derive(Serialize, Deserialize)]
pub(crate) struct Access {
    /// Where relative locations start; it ends in a slash.
    folder: String,
    reach: Reach,
    /// With prefixes made absolute, and those of `allow` in comparable form.
    pub options: Options,
    #[serde(skip)]
    pub(super) buckets: remote::Buckets,
}

/// What may be read without `allow`.
#[derive(Clone, Serialize, Deserialize)]
enum Reach {
    /// Anything, because the caller named each location.
    Named,
    /// What is below this folder and not hidden.
    Below(String),
    /// What is directly in this folder and not hidden, because much else lives below it.
    Inside(String),
}

impl Access {
    /// For locations that the caller named. `ZARRWEAVE_ALLOW` is read now.
    pub(crate) fn named(options: &Options) -> Result<Arc<Self>> {
        options.validate()?;
        let from_environment = std::env::var("ZARRWEAVE_ALLOW").unwrap_or_default();
        let extra = from_environment.split(',').map(str::trim).filter(|prefix| !prefix.is_empty());
        let given = options.allow.iter().map(|(prefix, endpoint)| (prefix.as_str(), endpoint.clone()));
        let allow = extra.map(|prefix| (prefix, Endpoint::default())).chain(given);
        let allow = allow
            .map(|(prefix, endpoint)| Ok((comparable_prefix(prefix)?, endpoint)))
            .collect::<Result<_>>()?;
        let remap = options.remap.iter().map(|(old, new)| Ok((old.clone(), address::absolute(new)?)));
        let options = Options { allow, remap: remap.collect::<Result<_>>()?, ..*options };
        Ok(Self { folder: "/".into(), reach: Reach::Named, options, buckets: Default::default() }.into())
    }

    /// For references found in `folder`.
    pub(crate) fn within(&self, folder: &str) -> Result<Arc<Self>> {
        let home = comparable_prefix(folder)?;
        let is_shared = |shared: &Path| resolve_links(shared) == Path::new(&home);
        let temporary = Some(std::env::temp_dir()).filter(|folder| folder != "/tmp");
        let mut shared = ["/".into(), "/tmp".into()].into_iter().chain(temporary).chain(std::env::home_dir());
        let crowded = home.starts_with('/') && shared.any(|shared| is_shared(&shared));
        let reach = if crowded { Reach::Inside(home) } else { Reach::Below(home) };
        Ok(Self {
            folder: folder.into(),
            reach,
            options: self.options.clone(),
            buckets: self.buckets.clone(),
        }
        .into())
    }

    /// For references made in memory, whose folder is the working directory.
    pub(crate) fn in_memory(options: &Options) -> Result<Arc<Self>> {
        Self::named(options)?.within(&address::absolute("./")?)
    }

    /// What a file saved in `folder` would reach by itself.
    pub(crate) fn of_folder(folder: &str) -> Result<Arc<Self>> {
        let (options, buckets) = Default::default();
        Self { folder: "/".into(), reach: Reach::Named, options, buckets }.within(folder)
    }

    pub(crate) fn reaches_everything(&self) -> bool {
        matches!(self.reach, Reach::Named)
    }

    /// A copy that says the same about every location, without the settings given to `allow`.
    pub(crate) fn without_credentials(&self) -> Self {
        let allow = self.options.allow.keys().map(|prefix| (prefix.clone(), Endpoint::default())).collect();
        let options = Options { allow, ..self.options.clone() };
        Self { folder: self.folder.clone(), reach: self.reach.clone(), options, buckets: Default::default() }
    }

    /// The source for a location as a reference writes it.
    pub(crate) fn source(self: &Arc<Self>, written: &str, stamp: Option<Stamp>) -> Arc<Source> {
        let remap = |location: &str| {
            let location = location.strip_prefix("file://").unwrap_or(location);
            let (rest, new) = longest_match(&self.options.remap, location)?;
            let (folder, query) = address::split_query(new);
            Some(if rest.is_empty() {
                new.clone()
            } else {
                format!("{}/{rest}{query}", folder.trim_end_matches('/'))
            })
        };
        let location = remap(written).unwrap_or_else(|| {
            let resolved = address::resolve(&self.folder, written);
            remap(&resolved).unwrap_or(resolved)
        });
        Source::new(location, stamp, self.clone())
    }

    /// The settings that the caller gave for the longest prefix of `address`, and that prefix.
    #[cfg(feature = "remote")]
    pub(super) fn endpoint(&self, address: &Address) -> Option<(&Endpoint, String)> {
        let location = address.comparable();
        let configured = self.options.allow.iter().filter(|(_, endpoint)| **endpoint != Endpoint::default());
        let (rest, endpoint) = longest_match(configured, &location).filter(|_| !climbs(&location))?;
        Some((endpoint, location[..location.len() - rest.len()].into()))
    }

    /// Gives back `address` if the rule lets it be read.
    pub(super) fn admit(&self, address: Address) -> Result<Address> {
        match &address {
            Address::Local(path) => self.admit_path(path).map(drop),
            remote => self.judge(remote),
        }
        .map(|()| address)
    }

    /// The path to open, or why it leads nowhere. A path that the caller did not name is judged and opened without
    /// links or `..`, and is never opened if they cannot be resolved.
    pub(super) fn admit_path(&self, path: &Path) -> Result<io::Result<PathBuf>> {
        if self.reaches_everything() {
            return Ok(Ok(path.into()));
        }
        let real = path.canonicalize();
        let judged = real.as_ref().map_or_else(|_| resolve_links(path), Clone::clone);
        self.judge(&Address::Local(judged)).map(|()| real)
    }

    fn judge(&self, address: &Address) -> Result<()> {
        let location = address.comparable();
        let is_local = matches!(address, Address::Local(_));
        ensure!(
            is_local || !climbs(&location),
            Access,
            "{address} is refused: its path has a \".\" or \"..\" segment"
        );
        let is_visible = |path: &str| {
            let (folders, name) = path.rsplit_once('/').unwrap_or(("", path));
            let hidden_name = name.starts_with('.') && !ZARR_METADATA.contains(&name);
            !hidden_name && !folders.split('/').any(|folder| folder.starts_with('.'))
        };
        let (reached, reason) = match &self.reach {
            Reach::Named => return Ok(()),
            Reach::Below(home) | Reach::Inside(home) => match below(home, &location) {
                None => (false, "it is outside the folder of the references"),
                Some(path) if !is_visible(path) => (false, "it is hidden"),
                Some(path) => (
                    matches!(self.reach, Reach::Below(_)) || !path.contains('/'),
                    "references in the root, home or temporary folder reach only the files directly there",
                ),
            },
        };
        if reached || longest_match(&self.options.allow, &location).is_some() {
            return Ok(());
        }
        let shown = address.to_string();
        let prefix = Some(address::parent(&shown)).filter(|folder| folder != "/").unwrap_or(shown.clone());
        // The variable is a list with commas.
        let variable = format!(" or set ZARRWEAVE_ALLOW={}", shell_word(&prefix));
        let remedy =
            format!("pass allow=[{}]{}", Quoted(&prefix), if prefix.contains(',') { "" } else { &variable });
        bail!(Access, "reading {shown} is not allowed: {reason}. If you trust these references, {remedy}")
    }
}

/// Quoted if need be, since people paste it into a shell and a stranger chose it.
fn shell_word(text: &str) -> String {
    let is_plain = text.chars().all(|c| c.is_alphanumeric() || "/:._-+=@%".contains(c));
    if is_plain { text.into() } else { format!("'{}'", text.replace('\'', r"'\''")) }
}

/// The rest of `location` after `prefix`, which must end at a segment: `/data` does not cover `/data2`.
fn below<'a>(prefix: &str, location: &'a str) -> Option<&'a str> {
    let rest = location.strip_prefix(prefix.strip_suffix('/').unwrap_or(prefix))?;
    if rest.is_empty() { Some(rest) } else { rest.strip_prefix('/') }
}

fn longest_match<'a, 'b, T: 'b>(
    prefixes: impl IntoIterator<Item = (&'b String, &'b T)>,
    location: &'a str,
) -> Option<(&'a str, &'b T)> {
    let matches = prefixes.into_iter().filter_map(|(prefix, value)| {
        Some((below(prefix.strip_prefix("file://").unwrap_or(prefix), location)?, value))
    });
    matches.min_by_key(|(rest, _)| rest.len())
}

/// Whether a server might take the path somewhere other than where it seems to lead.
fn climbs(location: &str) -> bool {
    location.split(['/', '\\']).any(|segment| matches!(segment.split(';').next(), Some("." | "..")))
}

fn comparable_prefix(prefix: &str) -> Result<String> {
    if let Some(scheme) = prefix.strip_suffix("://").filter(|&scheme| scheme != "file") {
        return Ok(format!(
            "{}://",
            Provider::from_scheme(scheme).map_or(scheme, |provider| provider.scheme())
        ));
    }
    let prefix = address::absolute(if prefix == "file://" { "/" } else { prefix })?;
    match Address::parse(&prefix) {
        Ok(Address::Local(path)) => Ok(Address::Local(resolve_links(&path)).comparable()),
        Ok(address) => Ok(address.comparable()),
        Err(error) => Err(error.at(address::redact(&prefix)).with_kind(crate::ErrorKind::Argument)),
    }
}

/// The real path. For one that does not exist, the real path of its nearest ancestor, then the rest.
fn resolve_links(path: &Path) -> PathBuf {
    let resolved = path.ancestors().find_map(|ancestor| {
        let mut real = ancestor.canonicalize().ok()?;
        for component in path.strip_prefix(ancestor).ok()?.components() {
            match component {
                Component::ParentDir => _ = real.pop(),
                name => real.push(name),
            }
        }
        Some(real)
    });
    resolved.unwrap_or_else(|| path.into())
}
