//! An array or group seen as the keys and values of a Zarr v3 store.

mod present;

use std::sync::Arc;

use bytes::Bytes;

use crate::array::{KeyEncoding, Node};
use crate::error::Result;
use crate::grid::Coords;
use crate::json::object;
use crate::process::Memo;
use crate::read::ByteRange;
use present::Presented;

const METADATA: &str = "zarr.json";

/// Shows Zarr v3 that a stock reader takes with no configuration.
///
/// An array keeps its stored bytes when its grid is regular and its codecs are ones that every reader
/// agrees on. Any other appears as a regular, uncompressed array whose chunks are computed on request.
///
/// ```no_run
/// use zarrweave::{ByteRange, Options, Store, open};
///
/// let store = Store::new(open("year.zw", &Options::default())?);
/// let metadata = store.get("temp/zarr.json", ByteRange::default())?;
/// let last_bytes = store.get("temp/c/0/0/0", ByteRange { start: -16, end: None })?;
/// # Ok::<(), zarrweave::Error>(())
/// ```
pub struct Store {
    root: Node,
    arrays: Memo<String, Arc<Presented>>,
}

enum Value {
    Document(Bytes),
    Chunk(Arc<Presented>, Coords),
}

impl Store {
    /// A store whose root is `root`.
    pub fn new(root: Node) -> Self {
        Self { root, arrays: Memo::default() }
    }

    /// The deepest node on `key`'s path, with its path and the rest of the key.
    fn descend<'a>(&self, key: &'a str) -> Result<(Node, &'a str, &'a str)> {
        let (mut node, mut rest) = (self.root.clone(), key);
        while let (Node::Group(group), Some((name, after))) = (&node, rest.split_once('/')) {
            let Some(member) = group.member(name)? else { break };
            (node, rest) = (member, after);
        }
        Ok((node, &key[..key.len() - rest.len()], rest))
    }

    fn presented(&self, path: &str, array: &crate::Array) -> Result<Arc<Presented>> {
        self.arrays.get_or_load(path.into(), || Presented::new(array).map(Arc::new))
    }

    fn value(&self, key: &str) -> Result<Option<Value>> {
        Ok(match self.descend(key)? {
            (Node::Group(group), _, METADATA) => {
                let attributes = group.attrs().values();
                let document =
                    object! { "zarr_format" => 3, "node_type" => "group", "attributes" => attributes };
                Some(Value::Document(document.to_string().into()))
            }
            (Node::Group(_), ..) => None,
            (Node::Array(array), path, rest) => match self.presented(path, &array)? {
                presented if rest == METADATA => Some(Value::Document(presented.metadata.clone())),
                presented => KeyEncoding::V3
                    .parse(rest.as_bytes(), &presented.grid_shape)
                    .map(|coords| Value::Chunk(presented, coords)),
            },
        })
    }

    /// Part of the value at `key`; `None` if there is none, which for a chunk means fill.
    ///
    /// # Errors
    /// Whatever keeps a listed chunk from being read. That is never reported as `None`.
    pub fn get(&self, key: &str, range: ByteRange) -> Result<Option<Bytes>> {
        match self.value(key)? {
            None => Ok(None),
            Some(Value::Document(bytes)) => Ok(Some(range.of(bytes))),
            Some(Value::Chunk(array, coords)) => array.get(&coords, range),
        }
    }

    /// Whether `get` is sure to need neither a network nor more than a moment.
    pub fn is_quick(&self, key: &str, range: ByteRange) -> bool {
        let mut paths = [""].into_iter().chain(key.match_indices('/').map(|(slash, _)| &key[..=slash]));
        // An array that was not asked for yet may have to be fetched.
        paths.any(|path| self.arrays.get(path).is_some())
            && !matches!(self.value(key), Ok(Some(Value::Chunk(array, coords))) if !array.is_quick(&coords, range))
    }

    /// The size of the value at `key`, if there is one.
    ///
    /// # Errors
    /// As for [`Store::get`].
    pub fn size(&self, key: &str) -> Result<Option<u64>> {
        match self.value(key)? {
            None => Ok(None),
            Some(Value::Document(bytes)) => Ok(Some(bytes.len() as u64)),
            Some(Value::Chunk(array, coords)) => array.size(&coords),
        }
    }

    /// The names directly below `prefix`.
    ///
    /// # Errors
    /// A failure to list a Zarr folder or load a stored manifest.
    pub fn list_dir(&self, prefix: &str) -> Result<Vec<String>> {
        let prefix = if prefix.trim_matches('/').is_empty() {
            String::new()
        } else {
            format!("{}/", prefix.trim_matches('/'))
        };
        if let (Node::Group(group), _, "") = self.descend(&prefix)? {
            return Ok([METADATA.into()].into_iter().chain(group.names()?).collect());
        }
        let keys = self.list_prefix(&prefix)?;
        let mut names: Vec<String> =
            keys.iter().filter_map(|key| key[prefix.len()..].split('/').next()).map(String::from).collect();
        names.dedup();
        Ok(names)
    }

    /// Every key that starts with `prefix`.
    ///
    /// # Errors
    /// As for [`Store::list_dir`].
    pub fn list_prefix(&self, prefix: &str) -> Result<Vec<String>> {
        let ((node, path, _), mut keys) = (self.descend(prefix)?, Vec::new());
        node.walk(path.trim_end_matches('/'), &mut |path, node| {
            let path = if path.is_empty() { String::new() } else { format!("{path}/") };
            let mut add = |key: String| {
                if key.starts_with(prefix) { crate::limits::push(&mut keys, key) } else { Ok(()) }
            };
            add(format!("{path}{METADATA}"))?;
            match node {
                Node::Array(array) if path.starts_with(prefix) || prefix.starts_with(&path) => self
                    .presented(&path, array)?
                    .for_each_chunk(|coords| add(format!("{path}{}", KeyEncoding::V3.key(coords)))),
                _ => Ok(()),
            }
        })?;
        Ok(keys)
    }
}

impl std::fmt::Debug for Store {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "Store({:?})", self.root)
    }
}
