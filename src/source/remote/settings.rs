//! An object store's settings, from the caller and the environment, and whether they mean signed requests.
//!
//! Without a complete credential, `object_store` would ask the instance metadata service for one.
//! Requests are then unsigned instead, unless the caller asks for that service.

use std::collections::BTreeMap;
use std::str::FromStr;

use crate::error::{Result, ensure};
use crate::source::address::Provider;

/// Parts of the names of settings that say who is asking.
const CREDENTIALS: [&str; 6] = ["key", "token", "secret", "credentials", "service_account", "azure_cli"];
/// Parts of the names of settings that say where the store is.
const ADDRESSES: [&str; 4] = ["endpoint", "region", "account_name", "base_url"];

pub(super) struct Settings {
    /// Sorted, so that `aws_endpoint_url_s3` outranks `aws_endpoint_url`.
    environment: BTreeMap<String, String>,
    given: BTreeMap<String, String>,
    has_own_credentials: bool,
    anonymous: bool,
    instance_metadata: bool,
}

pub(super) fn is_on(value: &str) -> bool {
    ["true", "1", "yes", "on", "requester"].iter().any(|word| value.eq_ignore_ascii_case(word))
}

impl Settings {
    /// The environment's credentials never mix with the caller's.
    pub(super) fn new(provider: Provider, mut given: BTreeMap<String, String>) -> Self {
        let prefix = match provider {
            Provider::S3 => "aws_",
            Provider::Google => "google_",
            Provider::Azure => "azure_",
        };
        let mut flag = |name: &str| given.remove(name).is_some_and(|value| is_on(&value));
        let (anonymous, instance_metadata) =
            (flag("anonymous") | flag("skip_signature"), flag("instance_metadata"));
        let has_own_credentials = given.keys().any(|name| CREDENTIALS.iter().any(|part| name.contains(part)));
        let environment: BTreeMap<_, _> = std::env::vars_os()
            .filter_map(|(name, value)| Some((name.to_str()?.to_lowercase(), value.into_string().ok()?)))
            .filter(|(name, value)| name.starts_with(prefix) && !value.is_empty())
            .filter(|(name, _)| !has_own_credentials || ADDRESSES.iter().any(|part| name.contains(part)))
            .collect();
        let skips = environment.get(&format!("{prefix}skip_signature")).is_some_and(|value| is_on(value));
        Self { environment, given, has_own_credentials, anonymous: anonymous || skips, instance_metadata }
    }

    /// Unknown names are an error from the caller, and noise from the environment.
    pub(super) fn apply<B, K: FromStr>(&self, mut builder: B, set: impl Fn(B, K, &str) -> B) -> Result<B> {
        for (name, value) in self.environment.iter().chain(&self.given) {
            let googles_name = match name.as_str() {
                "token" => "bearer_token",
                "endpoint" => "base_url",
                other => other,
            };
            match name.parse().or_else(|_| googles_name.parse()) {
                Ok(key) => builder = set(builder, key, value),
                Err(_) => {
                    ensure!(
                        !self.given.contains_key(name),
                        Argument,
                        "the object store has no setting {name:?}"
                    );
                }
            }
        }
        Ok(builder)
    }

    /// Whether to sign requests. Each of `credentials` lists the settings that one kind needs.
    pub(super) fn signs<K>(&self, credentials: &[&[K]], get: impl Fn(&K) -> Option<String>) -> Result<bool> {
        let is_set = |key| get(key).is_some_and(|value| value != "false");
        let can_sign = self.instance_metadata || credentials.iter().any(|keys| keys.iter().all(is_set));
        ensure!(
            can_sign || self.anonymous || !self.has_own_credentials,
            Argument,
            "the credentials given for this prefix are incomplete"
        );
        Ok(can_sign && !self.anonymous)
    }
}
