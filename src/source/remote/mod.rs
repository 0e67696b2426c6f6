//! Web servers and object stores, behind blocking calls and callbacks.
//!
//! Every read is a plain HTTP request that `request` sends and `reply` checks. `object_store` supplies
//! credentials, signatures and listings only, because its own reads accept short and shifted replies.

mod bucket;
mod content_range;
mod reply;
mod request;
mod settings;

use std::sync::{Arc, Mutex};
use std::time::Duration;

use tokio::sync::Semaphore;

pub(super) use bucket::Buckets;

use super::{Address, Fetched, Source, Want};
use crate::error::{Result, bail, error};
use crate::process::PerProcess;

/// Requests in flight, over all reads in the process.
const CONNECTIONS: usize = 96;

struct Network {
    runtime: tokio::runtime::Runtime,
    client: reqwest::Client,
    connections: Semaphore,
}

impl Network {
    fn start() -> Result<Self, Box<dyn std::error::Error>> {
        // If the program has chosen a provider already, that one stays.
        #[allow(
            deprecated,
            reason = "ring builds in seconds with only a C compiler, and its successor does not"
        )]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let connections = CONNECTIONS.min(super::local::descriptor_share());
        let builder = || {
            reqwest::Client::builder()
                .redirect(reqwest::redirect::Policy::none())
                .pool_max_idle_per_host(connections)
                .user_agent(concat!("zarrweave/", env!("CARGO_PKG_VERSION")))
        };
        // A system without certificates trusts no server, and can still speak plain HTTP.
        let client = builder().build().or_else(|_| builder().tls_certs_only([]).build())?;
        let threads = std::thread::available_parallelism().map_or(1, |cores| cores.get().div_ceil(4).min(8));
        let mut runtime = tokio::runtime::Builder::new_multi_thread();
        let runtime = runtime.worker_threads(threads).thread_name("zarrweave-net").enable_all().build()?;
        Ok(Self { runtime, client, connections: Semaphore::new(connections) })
    }
}

/// Started on first use in each process. A failure to start, for want of descriptors say, is not remembered.
fn network() -> Result<&'static Network> {
    static NETWORK: PerProcess<Mutex<Option<&'static Network>>> = PerProcess::new();
    let mut started = NETWORK.lock();
    if let Some(network) = *started {
        return Ok(network);
    }
    let network = Network::start().map_err(|cause| error!(Source, "cannot start networking: {cause}"))?;
    Ok(*started.insert(Box::leak(network.into())))
}

/// A fetch under way. Dropping it abandons the fetch.
pub(crate) struct Pending(tokio::task::AbortHandle);

impl Drop for Pending {
    fn drop(&mut self) {
        self.0.abort();
    }
}

/// Calls `done` on another thread with the bytes, or with `None` if the source does not exist.
pub(crate) fn start_fetch(
    source: Arc<Source>,
    want: Want,
    done: impl FnOnce(Result<Option<Fetched>>) + Send + 'static,
) -> Result<Pending> {
    let network = network()?;
    Ok(Pending(
        network
            .runtime
            .spawn(async move { done(request::fetch(network, &source, &want).await) })
            .abort_handle(),
    ))
}

/// Waits without entering the runtime, so it also works inside the caller's own.
fn wait_for<T: Send + 'static>(
    network: &Network,
    work: impl Future<Output = Result<T>> + Send + 'static,
) -> Result<T> {
    let (sender, receiver) = crossbeam_channel::bounded(1);
    network.runtime.spawn(async move { sender.send(work.await).is_ok() });
    receiver.recv().map_err(|_| error!(Source, "the request was abandoned"))?
}

pub(super) fn fetch(source: &Arc<Source>, want: Want) -> Result<Option<Fetched>> {
    let (network, source) = (network()?, source.clone());
    wait_for(network, async move { request::fetch(network, &source, &want).await })
}

pub(super) fn list(source: &Arc<Source>) -> Result<Vec<(String, bool)>> {
    let (network, access) = (network()?, source.access.clone());
    let address = access.admit(source.address()?)?;
    let Address::Object { key, .. } = address.clone() else {
        bail!(Source, "a web server cannot list a folder; a Zarr group there needs consolidated metadata");
    };
    let metadata = source.child("zarr.json");
    wait_for(network, async move {
        // Any request finds the bucket's region, which listing needs and cannot discover.
        let _ = request::fetch(network, &metadata, &Want::Range(0..0)).await;
        let patience = Duration::from_secs_f64(access.options.timeout * 20.0);
        let bucket = access.buckets.get(network, &access, &address)?;
        tokio::time::timeout(patience, bucket.list(&key))
            .await
            .map_err(|_| error!(Source, "listing timed out"))?
    })
}
