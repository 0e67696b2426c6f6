//! What a caller decides when opening: which places may be read, and how.

use std::collections::BTreeMap;
use std::fmt;

use serde::{Deserialize, Deserializer, Serialize};

use crate::error::{Result, ensure, error};

/// Options for [`open`](crate::open). The C ABI takes the same fields as JSON.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct Options {
    /// Path and URL prefixes that references may reach, beyond the reference file's own folder.
    #[serde(deserialize_with = "prefixes")]
    pub allow: BTreeMap<String, Endpoint>,
    /// Old prefixes of moved data, each with its new one. The longest match applies.
    pub remap: BTreeMap<String, String>,
    /// The most threads that one read uses, the caller's included. By default, one per core, and more
    /// while it waits on a disk.
    pub threads: Option<usize>,
    /// Whether a source that differs from its stamp is an error.
    pub verify: bool,
    /// Whether to map local sources into memory. If one shrinks during a read, the process gets `SIGBUS`.
    pub mmap: bool,
    /// Seconds that a server may stay silent.
    pub timeout: f64,
    /// How often a request is repeated after a transient failure.
    pub retries: u32,
}

impl Default for Options {
    fn default() -> Self {
        let (allow, remap) = Default::default();
        Self { allow, remap, threads: None, verify: true, mmap: false, timeout: 15.0, retries: 5 }
    }
}

impl Options {
    /// Reads options from a JSON object. `allow` may also be a list of prefixes.
    ///
    /// # Errors
    /// `Argument` for an unknown or ill-typed field.
    pub fn from_json(json: &str) -> Result<Self> {
        serde_json::from_str(json).map_err(|cause| error!(Argument, "invalid options: {cause}"))
    }

    /// Adds a prefix that needs no credentials.
    #[must_use]
    pub fn allowing(mut self, prefix: impl Into<String>) -> Self {
        self.allow.entry(prefix.into()).or_default();
        self
    }

    pub(super) fn validate(&self) -> Result<()> {
        ensure!(self.threads != Some(0), Argument, "threads must be at least 1");
        ensure!(
            self.timeout > 0.0 && self.timeout <= 1e6,
            Argument,
            "timeout must be a positive number of seconds"
        );
        let mut prefixes = self.allow.keys().chain(self.remap.keys());
        ensure!(prefixes.all(|prefix| !prefix.is_empty()), Argument, "a prefix in allow or remap is empty");
        Ok(())
    }
}

/// How to reach one prefix. Nothing in it is ever shown or saved.
///
/// ```
/// use zarrweave::{Endpoint, Options};
///
/// let (mut options, mut endpoint) = (Options::default(), Endpoint::default());
/// endpoint.settings.insert("region".into(), "eu-west-1".into());
/// options.allow.insert("s3://bucket/run/".into(), endpoint);
/// ```
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(try_from = "serde_json::Value")]
pub struct Endpoint {
    /// Headers sent with each request to the prefix.
    pub headers: BTreeMap<String, String>,
    /// `token` for a bearer token; `instance_metadata`; or a provider's setting such as `endpoint`,
    /// `region`, `access_key_id` and `secret_access_key`, under the names that `object_store` knows.
    #[serde(flatten)]
    pub settings: BTreeMap<String, String>,
}

/// Settings may stand beside `headers` or inside `credentials`. Errors never quote a value.
impl TryFrom<serde_json::Value> for Endpoint {
    type Error = String;

    fn try_from(description: serde_json::Value) -> Result<Self, String> {
        use serde_json::Value;
        fn read(members: Value, into: &mut BTreeMap<String, String>) -> Result<(), String> {
            let members = match members {
                Value::Null => Default::default(),
                Value::Object(members) => members,
                _ => return Err("the settings of a prefix, and their headers, must be mappings".into()),
            };
            for (name, value) in members {
                match value {
                    Value::Null => {}
                    Value::String(text) => drop(into.insert(name, text)),
                    Value::Bool(_) | Value::Number(_) => drop(into.insert(name, value.to_string())),
                    _ if name == "credentials" => read(value, into)?,
                    _ => return Err(format!("the setting {name:?} must be a string")),
                }
            }
            Ok(())
        }
        let (mut description, mut endpoint) = (description, Self::default());
        read(description.get_mut("headers").map(Value::take).unwrap_or_default(), &mut endpoint.headers)?;
        read(description, &mut endpoint.settings)?;
        Ok(endpoint)
    }
}

impl fmt::Debug for Endpoint {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.headers.keys().chain(self.settings.keys())).finish()
    }
}

fn prefixes<'de, D: Deserializer<'de>>(deserializer: D) -> Result<BTreeMap<String, Endpoint>, D::Error> {
    let prefixes = match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::String(prefix) => Ok([(prefix, Endpoint::default())].into()),
        list @ serde_json::Value::Array(_) => serde_json::from_value::<Vec<String>>(list)
            .map(|prefixes| prefixes.into_iter().map(|prefix| (prefix, Endpoint::default())).collect()),
        mapping => serde_json::from_value(mapping),
    };
    prefixes.map_err(serde::de::Error::custom)
}
