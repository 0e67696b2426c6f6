//! S3, Google Cloud Storage and Azure: where a bucket's objects are, and how requests for them are signed.
//!
//! Requests are unsigned unless the caller's settings or the provider's environment variables hold
//! credentials. That is what keeps `object_store` from asking the instance metadata service.

use std::collections::BTreeMap;
use std::str::FromStr;
use std::sync::{Arc, Mutex};

use http::header::{AUTHORIZATION, HeaderMap};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as S3Key, AwsAuthorizer};
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as AzureKey, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody};
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey};
use object_store::{ClientOptions, ObjectStore};

use super::Network;
use super::request::secret;
use crate::error::{Error, Result, ensure, error};
use crate::process::{Memo, lock};
use crate::source::address::{Provider, encode_path};
use crate::source::{Access, Address};

/// Per provider: the prefix of its environment variables, and the settings that amount to a credential.
fn conventions(provider: Provider) -> (&'static str, &'static [&'static str]) {
    match provider {
        Provider::S3 => ("AWS_", &["access_key_id", "web_identity_token_file"]),
        Provider::Google => ("GOOGLE_", &["service_account", "application_credentials", "bearer_token"]),
        Provider::Azure => ("AZURE_", &["_key", "token", "client_secret", "azure_cli"]),
    }
}

/// The buckets that one [`Access`] has used, by provider, name and the length of the prefix whose settings apply.
#[derive(Default)]
pub(crate) struct Buckets(Memo<(Provider, String, usize), Arc<Bucket>>);

pub(super) struct Bucket {
    name: String,
    signed: bool,
    store: Store,
}

enum Store {
    S3 { builder: Box<AmazonS3Builder>, store: AmazonS3, region: Mutex<String> },
    Google { store: GoogleCloudStorage, base: String },
    Azure { store: MicrosoftAzure, base: String, account: String },
}

/// Lends our client to `object_store`, which would otherwise load the system's certificates once per bucket.
#[derive(Debug)]
struct Shared(reqwest::Client);

impl HttpConnector for Shared {
    fn connect(&self, _: &ClientOptions) -> object_store::Result<HttpClient> {
        Ok(HttpClient::new(self.0.clone()))
    }
}

impl Buckets {
    pub(super) fn get(&self, network: &Network, access: &Access, address: &Address) -> Result<Arc<Bucket>> {
        let Address::Object { provider, bucket, .. } = address else {
            unreachable!("only objects have buckets")
        };
        let (given, prefix_len) =
            access.endpoint(address).map(|(endpoint, len)| (&endpoint.settings, len)).unzip();
        self.0.get_or_load((*provider, bucket.clone(), prefix_len.unwrap_or(0)), || {
            let (settings, signed) = settings(*provider, given.cloned().unwrap_or_default());
            Bucket::new(*provider, bucket, &settings, signed, Shared(network.client.clone())).map(Arc::new)
        })
    }
}

/// A setting, and whether the caller gave it rather than the environment.
type Setting = (String, String, bool);

/// The environment's settings, then the caller's. The environment's credentials never mix with the caller's.
fn settings(provider: Provider, mut given: BTreeMap<String, String>) -> (Vec<Setting>, bool) {
    let (prefix, credentials) = conventions(provider);
    let mut flag = |name: &str| given.remove(name).is_some_and(|value| value == "true");
    let (anonymous, instance_metadata) =
        (flag("anonymous") | flag("skip_signature"), flag("instance_metadata"));
    let is_credential = |name: &str| credentials.iter().any(|part| name.contains(part));
    let has_own =
        given.keys().any(|name| is_credential(name) || (provider == Provider::Google && name == "token"));
    let is_address = |name: &str| {
        ["endpoint", "region", "account_name", "base_url"].iter().any(|part| name.contains(part))
    };
    let environment = std::env::vars_os().filter_map(|(name, value)| {
        let name = name.to_str().filter(|name| name.starts_with(prefix))?.to_lowercase();
        let value = value.into_string().ok().filter(|value| !value.is_empty())?;
        (!has_own || is_address(&name)).then_some((name, value, false))
    });
    let settings: Vec<_> =
        environment.chain(given.into_iter().map(|(name, value)| (name, value, true))).collect();
    let signed =
        !anonymous && (instance_metadata || has_own || settings.iter().any(|(name, ..)| is_credential(name)));
    (settings, signed)
}

/// Unknown names are an error from the caller, and noise from the environment.
fn configure<B, K: FromStr>(
    mut builder: B,
    settings: &[Setting],
    set: impl Fn(B, K, &str) -> B,
) -> Result<B> {
    for (name, value, given) in settings {
        let alias = if name == "token" { "bearer_token" } else { "base_url" };
        let aliased = || ["token", "endpoint"].contains(&name.as_str()).then(|| alias.parse().ok()).flatten();
        match name.parse().ok().or_else(aliased) {
            Some(key) => builder = set(builder, key, value),
            None => {
                ensure!(!given, Argument, "the object store has no setting {name:?}");
            }
        }
    }
    Ok(builder)
}

/// Messages of `object_store` quote URLs, whose queries may hold a signature.
fn failed(cause: object_store::Error) -> Error {
    let words = cause.to_string();
    error!(Source, "{}", words.split(' ').map(crate::source::redact).collect::<Vec<_>>().join(" "))
}

impl Bucket {
    fn new(
        provider: Provider,
        name: &str,
        settings: &[Setting],
        signed: bool,
        client: Shared,
    ) -> Result<Self> {
        let retry = object_store::RetryConfig { max_retries: 3, ..Default::default() };
        let (name, host) = name.split_once('@').map_or((name, None), |(name, host)| (name, Some(host)));
        let store = match provider {
            Provider::S3 => {
                let builder =
                    configure(AmazonS3Builder::new(), settings, |builder, key: S3Key, value| match key {
                        // An endpoint for S3 alone must not outrank one that the caller gives later.
                        S3Key::S3Endpoint => builder.with_endpoint(value),
                        _ => builder.with_config(key, value),
                    })?;
                let builder = builder.with_bucket_name(name).with_skip_signature(!signed);
                let builder = builder.with_http_connector(client).with_retry(retry);
                let region = builder.get_config_value(&S3Key::Region).unwrap_or("us-east-1".into());
                Store::S3 {
                    store: builder.clone().build().map_err(failed)?,
                    builder: builder.into(),
                    region: region.into(),
                }
            }
            Provider::Google => {
                let builder =
                    configure(GoogleCloudStorageBuilder::new(), settings, |b, key: GoogleKey, value| {
                        b.with_config(key, value)
                    })?;
                let base = builder
                    .get_config_value(&GoogleKey::BaseUrl)
                    .unwrap_or("https://storage.googleapis.com".into());
                let builder = builder.with_bucket_name(name).with_skip_signature(!signed);
                Store::Google {
                    store: builder.with_http_connector(client).with_retry(retry).build().map_err(failed)?,
                    base,
                }
            }
            Provider::Azure => {
                let builder =
                    configure(MicrosoftAzureBuilder::new(), settings, |b, key: AzureKey, value| {
                        b.with_config(key, value)
                    })?;
                let account = host.and_then(|host| host.split('.').next()).map(String::from);
                let account = account.or(builder.get_config_value(&AzureKey::AccountName));
                let account = account.ok_or_else(|| {
                    error!(Argument, "an Azure location needs the setting \"account_name\"")
                })?;
                let base = builder
                    .get_config_value(&AzureKey::Endpoint)
                    .unwrap_or(format!("https://{account}.blob.core.windows.net"));
                let builder =
                    builder.with_account(&account).with_container_name(name).with_skip_signature(!signed);
                Store::Azure {
                    store: builder.with_http_connector(client).with_retry(retry).build().map_err(failed)?,
                    base,
                    account,
                }
            }
        };
        Ok(Self { name: name.into(), signed, store })
    }

    /// The URL that the bucket's keys follow.
    fn url(&self) -> String {
        let name = &self.name;
        let base = match &self.store {
            Store::Google { base, .. } | Store::Azure { base, .. } => base.clone(),
            Store::S3 { builder, region, .. } => {
                match (builder.get_config_value(&S3Key::Endpoint), lock(region)) {
                    (Some(endpoint), _) if is_set(builder, S3Key::VirtualHostedStyleRequest) => {
                        return endpoint.trim_end_matches('/').into();
                    }
                    (Some(endpoint), _) => endpoint,
                    // A dot in the host would not match Amazon's certificate.
                    (None, region) if name.contains(['.', '_']) => {
                        format!("https://s3.{region}.amazonaws.com")
                    }
                    (None, region) => return format!("https://{name}.s3.{region}.amazonaws.com"),
                }
            }
        };
        format!("{}/{name}", base.trim_end_matches('/'))
    }

    pub(super) async fn request(&self, key: &str, headers: HeaderMap) -> Result<reqwest::Request> {
        let invalid = || error!(Argument, "the object store's endpoint is not a valid URL");
        let url = url::Url::parse(&format!("{}/{}", self.url(), encode_path(key))).map_err(|_| invalid())?;
        let mut request =
            http::Request::get(url.as_str()).body(HttpRequestBody::empty()).map_err(|_| invalid())?;
        *request.headers_mut() = headers;
        match &self.store {
            _ if !self.signed => {}
            Store::S3 { store, region, builder } => {
                let credential = store.credentials().get_credential().await.map_err(failed)?;
                let region = lock(region).clone();
                let authorizer = AwsAuthorizer::new(&credential, "s3", &region);
                let authorizer = authorizer.with_request_payer(is_set(builder, S3Key::RequestPayer));
                authorizer.try_authorize(&mut request, None).map_err(failed)?;
            }
            Store::Google { store, .. } => {
                let credential = store.credentials().get_credential().await.map_err(failed)?;
                request
                    .headers_mut()
                    .insert(AUTHORIZATION, secret(&format!("Bearer {}", credential.bearer))?);
            }
            Store::Azure { store, account, .. } => {
                let credential = store.credentials().get_credential().await.map_err(failed)?;
                AzureAuthorizer::new(&credential, account).try_authorize(&mut request).map_err(failed)?;
            }
        }
        request.map(|_| reqwest::Body::default()).try_into().map_err(|_| invalid())
    }

    /// Whether S3 refused the request because the bucket is in another region, which is then remembered.
    pub(super) fn has_moved(&self, response: &reqwest::Response) -> bool {
        let Store::S3 { region, .. } = &self.store else { return false };
        let named = response.headers().get("x-amz-bucket-region").and_then(|region| region.to_str().ok());
        let named =
            named.filter(|region| region.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'-'));
        let refused = matches!(response.status().as_u16(), 301 | 307 | 400);
        named.filter(|_| refused).map(|named| *lock(region) = named.into()).is_some()
    }

    pub(super) async fn list(&self, key: &str) -> Result<Vec<(String, bool)>> {
        let prefix = object_store::path::Path::parse(key).map_err(|cause| failed(cause.into()))?;
        let listing = match &self.store {
            Store::S3 { builder, region, .. } => {
                let store = builder.clone().with_region(lock(region).clone()).build().map_err(failed)?;
                store.list_with_delimiter(Some(&prefix)).await
            }
            Store::Google { store, .. } => store.list_with_delimiter(Some(&prefix)).await,
            Store::Azure { store, .. } => store.list_with_delimiter(Some(&prefix)).await,
        };
        let listing = listing.map_err(failed)?;
        let folders = listing.common_prefixes.iter().map(|path| (path, true));
        let entries = folders.chain(listing.objects.iter().map(|object| (&object.location, false)));
        Ok(entries.filter_map(|(path, is_folder)| Some((path.filename()?.into(), is_folder))).collect())
    }
}

fn is_set(builder: &AmazonS3Builder, key: S3Key) -> bool {
    builder.get_config_value(&key).is_some_and(|value| value == "true" || value == "requester")
}
