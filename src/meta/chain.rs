//! The whole way from a chunk's values to its stored bytes, in one form for Zarr v2 and v3.

use std::ops::Range;
use std::sync::Arc;

use super::{Codec, DataType, Filter, Packing, Step, is_permutation};
use crate::error::{Result, bail, ensure};
use crate::json::{Json, Object, object};
use crate::limits;

/// Encoding transposes by `order`, serialises, then applies `codecs` in turn.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Chain {
    /// The array's axes, from the outermost stored one to the innermost.
    pub order: Vec<usize>,
    pub serializer: Serializer,
    pub codecs: Vec<Codec>,
    /// The v3 `codecs` as written, kept when one is unknown and so cannot be put in order by us.
    pub as_written: Option<Json>,
}

#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Serializer {
    Elements(Packing),
    /// `vlen-utf8` or `vlen-bytes`, as the data type says.
    Strings,
    Shard(Arc<Shard>),
}

/// Its shapes and inner axes count in the stored order of the chain around it.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Shard {
    pub chunk_shape: Vec<u64>,
    pub chain: Arc<Chain>,
    pub index: Chain,
    pub index_at_start: bool,
}

impl Chain {
    /// Values in C order and native byte order, with no codec.
    pub(crate) fn plain(dtype: &DataType, rank: usize) -> Self {
        let serializer = dtype.size().map_or(Serializer::Strings, |_| Serializer::Elements(Packing::Little));
        Self { order: (0..rank).collect(), serializer, codecs: vec![], as_written: None }
    }

    /// Reads a v2 array's `order`, `filters` and `compressor`. An object codec decides the type of `|O`.
    pub(crate) fn from_v2(
        document: &Json,
        dtype: &mut DataType,
        packing: Packing,
        rank: usize,
    ) -> Result<Self> {
        let mut chain = Self::plain(dtype, rank);
        match document.get("order").as_str().unwrap_or("C") {
            "C" => {}
            "F" => chain.order.reverse(),
            other => bail!(Format, "\"order\" must be \"C\" or \"F\", not {other:?}"),
        }
        let filters = if document.get("filters").is_null() { &[] } else { document.list("filters")? };
        let compressor = Some(document.get("compressor")).filter(|codec| !codec.is_null());
        check_count(filters.len())?;
        chain.codecs = filters.iter().chain(compressor).map(Codec::from_v2).collect::<Result<_>>()?;
        if dtype.size().is_some() {
            chain.serializer = Serializer::Elements(packing);
        } else if let Some(first) = chain.codecs.first().filter(|codec| codec.id.starts_with("vlen-"))
            && first.id != "vlen-array"
        {
            *dtype = if first.id == "vlen-bytes" { DataType::Bytes } else { DataType::String };
            chain.codecs.remove(0);
        } else {
            ensure!(chain.unknown_codec().is_some(), Format, "an array of objects needs an object codec");
        }
        Ok(chain)
    }

    /// Reads a v3 `codecs` list. `packing` applies unless the `bytes` codec names a byte order.
    pub(crate) fn from_v3(codecs: &[Json], dtype: &DataType, packing: &Packing, rank: usize) -> Result<Self> {
        Self::from_v3_within(codecs, dtype, packing, rank, 0)
    }

    fn from_v3_within(
        codecs: &[Json],
        dtype: &DataType,
        packing: &Packing,
        rank: usize,
        depth: usize,
    ) -> Result<Self> {
        ensure!(
            depth <= limits::SHARD_NESTING,
            Limit,
            "shards nest more than {} deep",
            limits::SHARD_NESTING
        );
        check_count(codecs.len())?;
        let mut chain = Self::plain(dtype, rank);
        let (mut serialized, mut current) = (false, dtype.clone());
        for codec in codecs {
            let name = codec.as_str().map_or_else(|| codec.text("name"), Ok)?;
            let configuration = codec.get("configuration");
            let settings = || configuration.as_object().cloned().unwrap_or_default();
            let after_filter = chain.codecs.iter().any(|codec| codec.step != Step::Nothing);
            let after_delta = chain.codecs.iter().any(|codec| codec.id == "delta");
            match name {
                "numcodecs.shuffle" if serialized && configuration.get("elementsize").is_null() => {
                    let size = current.size().map(Json::from).map(|size| ("elementsize".into(), size));
                    chain.codecs.push(Codec::new(name, size.into_iter().collect()));
                }
                _ if serialized => chain.codecs.push(Codec::new(name, settings())),
                "transpose" if !after_delta => chain.transpose(configuration)?,
                "bytes" | "endian" if dtype.size().is_some() => {
                    chain.set_byte_order(configuration.get("endian"), dtype, packing)?;
                    serialized = true;
                }
                "vlen-utf8" | "vlen-bytes" if dtype.size().is_none() => serialized = true,
                "sharding_indexed" if !after_filter => {
                    chain.codecs.clear();
                    chain.serializer =
                        Serializer::Shard(Shard::parse(configuration, dtype, packing, rank, depth)?.into());
                    serialized = true;
                }
                _ => chain.codecs.push(typed_filter(name, settings(), &mut current)),
            }
        }
        if chain.unknown_codec().is_some() {
            chain.as_written = Some(codecs.to_vec().into());
        } else {
            ensure!(serialized, Format, "\"codecs\" has no codec that turns values into bytes");
        }
        Ok(chain)
    }

    fn transpose(&mut self, configuration: &Json) -> Result<()> {
        let rank = self.order.len();
        let order: Vec<usize> = match configuration.get("order").as_str() {
            Some("C") => (0..rank).collect(),
            Some("F") => (0..rank).rev().collect(),
            _ => configuration.counts("order")?.into_iter().map(|axis| axis as usize).collect(),
        };
        ensure!(
            is_permutation(&order, rank),
            Format,
            "the transpose order {order:?} does not fit {rank} dimensions"
        );
        self.order = order.iter().map(|&axis| self.order[axis]).collect();
        Ok(())
    }

    /// After a filter that changes values, the byte order belongs to that filter's output.
    fn set_byte_order(&mut self, endian: &Json, dtype: &DataType, packing: &Packing) -> Result<()> {
        let big = match endian.as_str() {
            Some("big") => true,
            Some("little") => false,
            _ if endian.is_null() => {
                self.serializer = Serializer::Elements(packing.clone());
                return Ok(());
            }
            _ => bail!(Format, "\"endian\" must be \"little\" or \"big\", not {}", endian.excerpt()),
        };
        let last_filter = self.codecs.iter_mut().rfind(|codec| codec.step != Step::Nothing);
        match last_filter.map(|codec| (stored_type(&codec.step).cloned(), codec)) {
            Some((Some(stored), codec)) => {
                let mut settings = codec.settings.clone();
                settings.insert(type_settings(&codec.id).0.into(), stored.to_numpy(big));
                *codec = Codec::new(&codec.id, settings);
            }
            _ if big => self.serializer = Serializer::Elements(dtype.big_endian()?),
            _ => {}
        }
        Ok(())
    }

    /// The v3 `codecs`. Filters follow `bytes` here, which only our own reader accepts.
    pub(crate) fn to_v3(&self, dtype: &DataType) -> Json {
        if let Some(codecs) = &self.as_written {
            return codecs.clone();
        }
        let named = |name: &str, configuration| object! { "name" => name, "configuration" => configuration };
        let order = || named("transpose", object! { "order" => self.order.clone() });
        let serializer = match &self.serializer {
            Serializer::Elements(Packing::Little) => named("bytes", object! { "endian" => "little" }),
            Serializer::Elements(Packing::Big) => named("bytes", object! { "endian" => "big" }),
            Serializer::Elements(Packing::Fields { .. }) => object! { "name" => "bytes" },
            Serializer::Strings => named(Self::string_codec(dtype), object! {}),
            Serializer::Shard(shard) => named(
                "sharding_indexed",
                object! {
                    "chunk_shape" => shard.chunk_shape.as_slice(),
                    "codecs" => shard.chain.to_v3(dtype),
                    "index_codecs" => shard.index.to_v3(&DataType::UInt64),
                    "index_location" => if shard.index_at_start { "start" } else { "end" },
                },
            ),
        };
        let front = (!self.order.is_sorted()).then(order).into_iter().chain([serializer]);
        front.chain(self.codecs.iter().map(Codec::to_v3)).collect()
    }

    pub(crate) fn string_codec(dtype: &DataType) -> &'static str {
        if *dtype == DataType::Bytes { "vlen-bytes" } else { "vlen-utf8" }
    }

    /// Whether it stores records with padding or big-endian fields.
    pub(crate) fn has_repacked_records(&self) -> bool {
        self.levels().any(|level| matches!(level.serializer, Serializer::Elements(Packing::Fields { .. })))
    }

    pub(crate) fn shard(&self) -> Option<&Arc<Shard>> {
        if let Serializer::Shard(shard) = &self.serializer { Some(shard) } else { None }
    }

    /// This chain, then the chain inside each level of sharding.
    pub(crate) fn levels(&self) -> impl Iterator<Item = &Chain> {
        std::iter::successors(Some(self), |chain| chain.shard().map(|shard| &*shard.chain))
    }

    pub(crate) fn unknown_codec(&self) -> Option<&Codec> {
        self.levels().flat_map(|chain| &chain.codecs).find(|codec| matches!(codec.step, Step::Unknown(_)))
    }

    /// Whether the serialised bytes are stored as they are, so that any part can be fetched alone.
    pub(crate) fn is_seekable(&self) -> bool {
        self.codecs.iter().all(|codec| codec.step == Step::Nothing)
    }

    /// The packing of the elements, if they are stored as they are.
    pub(crate) fn bare_elements(&self) -> Option<&Packing> {
        match &self.serializer {
            Serializer::Elements(packing) if self.is_seekable() => Some(packing),
            _ => None,
        }
    }

    /// The chain for the same bytes once the array has gained an axis of length 1.
    pub(crate) fn with_new_axis(&self, axis: usize) -> Self {
        let mut order: Vec<_> = self.order.iter().map(|&old| old + usize::from(old >= axis)).collect();
        let reversed = order.len() > 1 && order.iter().rev().is_sorted();
        let place = if reversed { order.len() - axis } else { axis };
        order.insert(place, axis);
        let serializer = self.shard().map_or(self.serializer.clone(), |shard| {
            let mut chunk_shape = shard.chunk_shape.clone();
            chunk_shape.insert(place, 1);
            let (chain, index) = (shard.chain.with_new_axis(place).into(), shard.index.with_new_axis(place));
            Serializer::Shard(Shard { chunk_shape, chain, index, ..**shard }.into())
        });
        Self { order, serializer, ..self.clone() }
    }
}

impl Shard {
    /// Where its index of `len` bytes and its chunks lie, among the `size` bytes of one shard.
    pub(crate) fn index_and_data(&self, len: u64, size: u64) -> Result<[Range<u64>; 2]> {
        ensure!(size >= len, Chunk, "the shard is shorter than its index of {len} bytes");
        Ok(if self.index_at_start { [0..len, len..size] } else { [size - len..size, 0..size - len] })
    }

    fn parse(
        configuration: &Json,
        dtype: &DataType,
        packing: &Packing,
        rank: usize,
        depth: usize,
    ) -> Result<Self> {
        let chunk_shape = configuration.counts("chunk_shape")?;
        let fits = chunk_shape.len() == rank && !chunk_shape.contains(&0);
        ensure!(fits, Format, "the inner chunk shape {chunk_shape:?} does not fit {rank} dimensions");
        let chain = Chain::from_v3_within(configuration.list("codecs")?, dtype, packing, rank, depth + 1)?;
        let index_codecs = configuration.list("index_codecs")?;
        let index =
            Chain::from_v3_within(index_codecs, &DataType::UInt64, &Packing::Little, rank + 1, depth + 1)?;
        let only_checksums = index.codecs.iter().all(|codec| matches!(codec.step, Step::Checksum { .. }));
        ensure!(only_checksums && index.shard().is_none(), Format, "a shard's index must have a fixed size");
        let index_at_start = match configuration.get("index_location").as_str().unwrap_or("end") {
            "start" => true,
            "end" => false,
            other => bail!(Format, "\"index_location\" must be \"start\" or \"end\", not {other:?}"),
        };
        Ok(Self { chunk_shape, chain: chain.into(), index, index_at_start })
    }
}

fn check_count(codecs: usize) -> Result<()> {
    ensure!(codecs <= limits::CODECS, Limit, "{codecs} codecs are more than the limit of {}", limits::CODECS);
    Ok(())
}

/// The settings that name a filter's stored and decoded types.
fn type_settings(id: &str) -> (&'static str, &'static str) {
    if id.ends_with("astype") { ("encode_dtype", "decode_dtype") } else { ("astype", "dtype") }
}

fn stored_type(step: &Step) -> Option<&DataType> {
    match step {
        Step::Filter(
            Filter::Cast { stored, .. } | Filter::Delta { stored, .. } | Filter::Scale { stored, .. },
        ) => Some(&stored.dtype),
        _ => None,
    }
}

/// A v3 filter, which may leave its input type unsaid. `current` becomes its output type.
fn typed_filter(name: &str, mut settings: Object, current: &mut DataType) -> Codec {
    let typed = ["delta", "quantize", "astype", "fixedscaleoffset"];
    if typed.contains(&name.trim_start_matches("numcodecs.")) {
        let (stored, decoded) = type_settings(name);
        settings.entry(decoded.into()).or_insert(current.to_numpy(false));
        // Here a filter passes on values and not bytes, so the byte order that it names means nothing.
        for setting in [stored, decoded] {
            if let Some(Json::Text(name)) = settings.get_mut(setting) {
                *name = name.replace('>', "<");
            }
        }
    }
    let mut codec = Codec::new(name, settings);
    match &codec.step {
        step if let Some(stored) = stored_type(step) => *current = stored.clone(),
        Step::Nothing | Step::Unknown(_) | Step::Filter(Filter::PackBools) => {}
        // A bytes-to-bytes codec before the serialiser has no defined meaning.
        _ => codec.step = Step::Unknown(codec.to_v2()),
    }
    codec
}
