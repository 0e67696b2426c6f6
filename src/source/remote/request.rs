//! One fetch: addressing, credentials, redirects and retries.

use std::hash::{BuildHasher, RandomState};
use std::time::Duration;

use http::header::{ACCEPT_ENCODING, AUTHORIZATION, HeaderMap, HeaderName, HeaderValue, LOCATION, RANGE};
use tokio::time::{sleep, timeout};

use super::Network;
use super::reply::{self, Failure};
use crate::error::{Result, ensure, error};
use crate::source::address::Provider;
use crate::source::{Access, Address, Fetched, Source, Want};

const MOST_REDIRECTS: usize = 8;
const FIRST_BACKOFF: Duration = Duration::from_millis(50);
const LONGEST_BACKOFF: Duration = Duration::from_secs(10);

pub(super) async fn fetch(network: &Network, source: &Source, want: &Want) -> Result<Option<Fetched>> {
    let address = source.access.admit(source.address()?)?;
    let _connection = network.connections.acquire().await;
    let fetch = |want| with_retries(network, &source.access, &address, want);
    let fetched = match (want, &address) {
        // Azure has no ranges counted from the end, so it is first asked for the size.
        (Want::Last(_), Address::Object { provider: Provider::Azure, .. }) => {
            let Some(Fetched { stamp, .. }) = fetch(Want::Range(0..0)).await? else { return Ok(None) };
            let size = stamp.size.ok_or_else(|| error!(Source, "the server does not tell the size"))?;
            let fetched = fetch(Want::Range(want.within(size)?)).await?;
            fetched.iter().try_for_each(|fetched| stamp.check(&fetched.stamp))?;
            fetched
        }
        _ => fetch(want.clone()).await?,
    };
    fetched.iter().try_for_each(|fetched| source.check_unchanged(source.stamp(), &fetched.stamp))?;
    Ok(fetched)
}

async fn with_retries(
    network: &Network,
    access: &Access,
    address: &Address,
    want: Want,
) -> Result<Option<Fetched>> {
    let (mut retries_left, mut backoff) = (access.options.retries, FIRST_BACKOFF);
    loop {
        match attempt(network, access, address.clone(), &want).await {
            Ok(fetched) => return Ok(fetched),
            Err(Failure::PerhapsEmpty(refusal)) => {
                return attempt(network, access, address.clone(), &Want::All(0)).await.map_err(|_| refusal);
            }
            Err(Failure::Transient(_)) if retries_left > 0 => {}
            Err(Failure::Busy(_, asked)) if retries_left > 0 => backoff = backoff.max(asked),
            // A silent server has cost a whole time limit, so it gets only one more try.
            Err(Failure::Silent(_)) if retries_left > 0 => retries_left = 1,
            Err(
                Failure::Transient(error)
                | Failure::Busy(error, _)
                | Failure::Silent(error)
                | Failure::Final(error),
            ) => {
                return Err(error);
            }
        }
        let jitter = (RandomState::new().hash_one(0) % 1000) as f64 / 1000.0;
        backoff = backoff.min(LONGEST_BACKOFF);
        sleep(backoff.mul_f64(1.0 + jitter)).await;
        (retries_left, backoff) = (retries_left - 1, backoff * 2);
    }
}

/// Follows redirects by hand, so that each target passes the access rule and gets only its own headers.
async fn attempt(
    network: &Network,
    access: &Access,
    mut address: Address,
    want: &Want,
) -> Result<Option<Fetched>, Failure> {
    let patience = Duration::from_secs_f64(access.options.timeout);
    for redirects in 0..=MOST_REDIRECTS {
        let mut headers = caller_headers(access, &address)?;
        headers.insert(ACCEPT_ENCODING, HeaderValue::from_static("identity"));
        headers.extend(range_header(want).map(|range| (RANGE, range)));
        let bucket =
            matches!(address, Address::Object { .. }).then(|| access.buckets.get(network, access, &address));
        let bucket = bucket.transpose()?;
        let send = async {
            let request = match (&address, &bucket) {
                (Address::Object { key, .. }, Some(bucket)) => bucket.request(key, headers).await?,
                (Address::Web(url), _) => network.client.get(url.clone()).headers(headers).build()?,
                _ => unreachable!("local sources are not fetched"),
            };
            Ok::<_, Failure>(network.client.execute(request).await?)
        };
        let response = timeout(patience, send).await.map_err(|_| Failure::silent(patience))??;
        if redirects == 0 && bucket.is_some_and(|bucket| bucket.has_moved(&response)) {
            continue;
        }
        let target = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
        let Some(target) = target else { return reply::read(response, want, patience).await };
        let target = target.to_str().ok().and_then(|target| response.url().join(target).ok());
        let target = target.filter(|url| matches!(url.scheme(), "http" | "https"));
        let target = target.ok_or_else(|| error!(Source, "the server redirects to an invalid location"))?;
        address = access.admit(Address::Web(target)).map_err(|error| error.at("after a redirect"))?;
    }
    Err(error!(Source, "the server redirects more than {MOST_REDIRECTS} times").into())
}

/// A range cannot be empty, so an empty one asks for a byte and learns the source's stamp.
fn range_header(want: &Want) -> Option<HeaderValue> {
    let range = match want {
        Want::Range(range) => {
            format!("bytes={}-{}", range.start, range.end.saturating_sub(1).max(range.start))
        }
        Want::Last(len) => format!("bytes=-{}", len.max(&1)),
        Want::All(_) => return None,
    };
    range.try_into().ok()
}

fn caller_headers(access: &Access, address: &Address) -> Result<HeaderMap> {
    let mut headers = HeaderMap::new();
    let Some((endpoint, _)) = access.endpoint(address) else { return Ok(headers) };
    for (name, value) in &endpoint.headers {
        let name = HeaderName::try_from(name)
            .map_err(|_| error!(Argument, "the name of a header has invalid characters"))?;
        headers.insert(name, secret(value)?);
    }
    for (name, token) in endpoint.settings.iter().filter(|_| matches!(address, Address::Web(_))) {
        ensure!(
            matches!(name.as_str(), "token" | "bearer_token"),
            Argument,
            "a web prefix has no setting {name:?}"
        );
        headers.insert(AUTHORIZATION, secret(&format!("Bearer {token}"))?);
    }
    Ok(headers)
}

pub(super) fn secret(text: &str) -> Result<HeaderValue> {
    let mut value = HeaderValue::try_from(text)
        .map_err(|_| error!(Argument, "a header or token has invalid characters"))?;
    value.set_sensitive(true);
    Ok(value)
}
