//! S3, Google Cloud Storage and Azure: where a bucket's objects are, and how requests for them are signed.

use std::sync::{Arc, Mutex};

use http::header::{AUTHORIZATION, HeaderMap, HeaderValue};
use object_store::aws::{AmazonS3, AmazonS3Builder, AmazonS3ConfigKey as S3Key, AwsAuthorizer};
use object_store::azure::{
    AzureAuthorizer, AzureConfigKey as AzureKey, MicrosoftAzure, MicrosoftAzureBuilder,
};
use object_store::client::{HttpClient, HttpConnector, HttpRequestBody};
use object_store::gcp::{GoogleCloudStorage, GoogleCloudStorageBuilder, GoogleConfigKey as GoogleKey};
use object_store::{ClientOptions, ObjectStore};

use super::Network;
use super::request::secret;
use super::settings::{Settings, is_on};
use crate::error::{Error, Result, ensure, error};
use crate::process::{Memo, lock};
use crate::source::address::{Provider, encode_path};
use crate::source::{Access, Address};

/// Azure answers a request that names no version as it did in 2009, when ETags were spelled differently.
const AZURE_VERSION: HeaderValue = HeaderValue::from_static("2023-11-03");

/// The buckets used under one set of options, by provider, name and the prefix whose settings apply.
#[derive(Clone, Default)]
pub(crate) struct Buckets(Arc<Memo<Key, Arc<Bucket>>>);

type Key = (Provider, String, Option<String>);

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
        let (given, prefix) =
            access.endpoint(address).map(|(endpoint, prefix)| (&endpoint.settings, prefix)).unzip();
        self.0.get_or_load((*provider, bucket.clone(), prefix), || {
            let settings = Settings::new(*provider, given.cloned().unwrap_or_default());
            let connect = match provider {
                Provider::S3 => Bucket::s3,
                Provider::Google => Bucket::google,
                Provider::Azure => Bucket::azure,
            };
            connect(bucket, &settings, Shared(network.client.clone())).map(Arc::new)
        })
    }
}

/// Messages of `object_store` quote URLs and whole replies, and either may hold a signature or a token.
fn failed(cause: object_store::Error) -> Error {
    let message = cause.to_string();
    let words = message.split(['<', '{']).next().unwrap_or_default().split_whitespace();
    let error = error!(
        Source,
        "{}",
        words.map(crate::source::redact).collect::<Vec<_>>().join(" ").trim_end_matches(':')
    );
    // Listings report a refusal only in their text.
    if message.contains("403 Forbidden") { error.forbidden() } else { error }
}

fn few_retries() -> object_store::RetryConfig {
    object_store::RetryConfig { max_retries: 3, ..Default::default() }
}

impl Bucket {
    fn s3(name: &str, settings: &Settings, client: Shared) -> Result<Self> {
        use S3Key::*;
        let builder = settings.apply(AmazonS3Builder::new(), |builder, key, value| match key {
            // An endpoint for S3 alone must not outrank one that the caller gives later.
            S3Endpoint => builder.with_endpoint(value),
            _ => builder.with_config(key, value),
        })?;
        let get = |key: &S3Key| builder.get_config_value(key);
        let signed =
            settings.signs(&[&[AccessKeyId, SecretAccessKey], &[WebIdentityTokenFile, RoleArn]], get)?;
        let region = get(&Region).unwrap_or("us-east-1".into()).into();
        let builder = builder.with_bucket_name(name).with_skip_signature(!signed);
        let builder = builder.with_http_connector(client).with_retry(few_retries());
        let store = builder.clone().build().map_err(failed)?;
        Ok(Self { name: name.into(), signed, store: Store::S3 { store, builder: builder.into(), region } })
    }

    fn google(name: &str, settings: &Settings, client: Shared) -> Result<Self> {
        use GoogleKey::*;
        let builder = settings
            .apply(GoogleCloudStorageBuilder::new(), |builder, key, value| builder.with_config(key, value))?;
        let get = |key: &GoogleKey| builder.get_config_value(key);
        let signed = settings.signs(
            &[&[BearerToken], &[ServiceAccount], &[ServiceAccountKey], &[ApplicationCredentials]],
            get,
        )?;
        let base = get(&BaseUrl).unwrap_or("https://storage.googleapis.com".into());
        // A token, even an unused one, keeps the builder from failing on whatever login gcloud has stored.
        let builder = if signed { builder } else { builder.with_bearer_token("") };
        let builder = builder.with_bucket_name(name).with_skip_signature(!signed);
        let store = builder.with_http_connector(client).with_retry(few_retries()).build().map_err(failed)?;
        Ok(Self { name: name.into(), signed, store: Store::Google { store, base } })
    }

    /// `name` is a container, or `container@account.dfs.core.windows.net`.
    fn azure(name: &str, settings: &Settings, client: Shared) -> Result<Self> {
        use AzureKey::*;
        let builder = settings
            .apply(MicrosoftAzureBuilder::new(), |builder, key, value| builder.with_config(key, value))?;
        let get = |key: &AzureKey| builder.get_config_value(key);
        let (secret, federated) =
            ([ClientId, AuthorityId, ClientSecret], [ClientId, AuthorityId, FederatedTokenFile]);
        let signed =
            settings.signs(&[&[AccessKey], &[SasKey], &[Token], &[UseAzureCli], &secret, &federated], get)?;
        ensure!(
            !get(&UseEmulator).is_some_and(|value| is_on(&value)),
            Argument,
            "give an emulator's \"endpoint\" and \"account_name\" instead of \"use_emulator\""
        );
        let (name, host) = name.split_once('@').map_or((name, None), |(name, host)| (name, Some(host)));
        let account = host.and_then(|host| host.split('.').next()).map(String::from).or(get(&AccountName));
        let account = account
            .ok_or_else(|| error!(Argument, "an Azure location needs the setting \"account_name\""))?;
        let base = get(&Endpoint).unwrap_or(format!("https://{account}.blob.core.windows.net"));
        let builder = builder.with_account(&account).with_container_name(name).with_skip_signature(!signed);
        let store = builder.with_http_connector(client).with_retry(few_retries()).build().map_err(failed)?;
        Ok(Self { name: name.into(), signed, store: Store::Azure { store, base, account } })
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
        if let Store::Azure { .. } = self.store {
            request.headers_mut().insert("x-ms-version", AZURE_VERSION);
        }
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
    builder.get_config_value(&key).is_some_and(|value| is_on(&value))
}
