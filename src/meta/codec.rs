//! One bytes-to-bytes codec, under any of its names.
//!
//! Zarr v3's array-to-array filters are described this way too, as v2 has them: with their types spelled out.

use super::{DataType, Packing};
use crate::error::{Result, ensure};
use crate::json::{Json, Object, object};

/// A codec as its writer described it, and what decoding it takes.
#[derive(Clone, Debug)]
pub(crate) struct Codec {
    /// The numcodecs id, such as `zlib` or `imagecodecs_lzw`; or a v3 name that has no such id.
    pub id: String,
    /// The configuration, in numcodecs' form.
    pub settings: Object,
    pub step: Step,
}

/// Only what decoding depends on: two levels of one compressor are the same step.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Step {
    Compress(Compression),
    Checksum {
        kind: Checksum,
        at_start: bool,
    },
    Filter(Filter),
    /// Lossy when writing, and nothing to undo.
    Nothing,
    /// Its whole description, since we cannot tell which settings matter.
    Unknown(Json),
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Compression {
    Zlib,
    Deflate,
    Gzip,
    Zstd,
    Blosc,
    /// One block after a `header` of this many bytes.
    Lz4 {
        header: usize,
    },
    /// HDF5's framing of LZ4 blocks.
    Lz4Hdf5,
    Lzf {
        header: usize,
    },
    Bz2,
    Lzma,
    Lzw,
    /// TIFF's run-length coding.
    PackBits,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Checksum {
    Fletcher32,
    Crc32c,
    Crc32,
    Adler32,
}

/// A reversible rearrangement, whose output size follows from its input size.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Filter {
    Shuffle {
        size: usize,
    },
    /// numcodecs' `packbits`: eight booleans to a byte.
    PackBools,
    Cast {
        stored: Typed,
        decoded: Typed,
    },
    Delta {
        stored: Typed,
        decoded: Typed,
    },
    Scale {
        stored: Typed,
        decoded: Typed,
        scale: f64,
        offset: f64,
    },
    /// TIFF's predictors 2 and, with `by_bytes`, 3: differences between pixels of `samples` values, in rows of `row` values.
    Predictor {
        values: Typed,
        row: usize,
        samples: usize,
        by_bytes: bool,
    },
}

/// A numeric type with its byte order.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Typed {
    pub dtype: DataType,
    pub big: bool,
}

impl Typed {
    fn parse(name: &Json) -> Option<Self> {
        let (dtype, packing) = DataType::parse(name).ok()?;
        let numeric = dtype.is_real() || dtype.is_time() || dtype == DataType::Bool;
        numeric.then(|| Self { dtype, big: packing == Packing::Big })
    }

    pub(crate) fn size(&self) -> usize {
        self.dtype.size().unwrap_or(1)
    }
}

const BLOSC_SHUFFLES: [&str; 3] = ["noshuffle", "shuffle", "bitshuffle"];

impl Codec {
    /// `id` may carry the prefix `numcodecs.`. Settings that we cannot honour make the codec unknown.
    pub(crate) fn new(id: &str, mut settings: Object) -> Self {
        let id = id.strip_prefix("numcodecs.").unwrap_or(id);
        settings.shift_remove("id");
        let description = object! { "id" => id, "settings" => settings.clone() };
        let step = step(id, description.get("settings")).unwrap_or(Step::Unknown(description));
        Self { id: id.into(), settings, step }
    }

    pub(crate) fn from_v2(description: &Json) -> Result<Self> {
        let (id, mut settings) =
            (description.text("id")?, description.as_object().cloned().unwrap_or_default());
        // v3 has another default, so this one is spelled out.
        if id == "shuffle" && description.get("elementsize").is_null() {
            settings.insert("elementsize".into(), 4.into());
        }
        Ok(Self::new(id, settings))
    }

    pub(crate) fn to_v2(&self) -> Json {
        let mut settings = self.settings.clone();
        if self.id == "blosc" {
            settings.shift_remove("typesize");
            let named = settings.get("shuffle").and_then(Json::as_str);
            if let Some(shuffle) = BLOSC_SHUFFLES.iter().position(|&name| Some(name) == named) {
                settings["shuffle"] = shuffle.into();
            }
        }
        settings.shift_insert(0, "id".into(), self.id.as_str().into());
        settings.into()
    }

    /// The v3 form. Where v3 has its own name for the codec, settings that only matter to writers get defaults.
    pub(crate) fn to_v3(&self) -> Json {
        let level = |name: &str, allowed: std::ops::RangeInclusive<i128>| match self.settings.get(name) {
            Some(&Json::Int(level)) if allowed.contains(&level) => Json::Int(level),
            _ => Json::Int(1),
        };
        let numcodecs = |id: &str, configuration: Json| (format!("numcodecs.{id}"), configuration);
        let (name, configuration) = match self.step {
            Step::Compress(Compression::Gzip) => {
                ("gzip".into(), object! { "level" => level("level", 0..=9) })
            }
            Step::Compress(Compression::Zstd) => {
                let checksum = self.settings.get("checksum") == Some(&Json::Bool(true));
                ("zstd".into(), object! { "level" => level("level", -131072..=22), "checksum" => checksum })
            }
            Step::Compress(Compression::Blosc) => {
                let v2 = self.to_v2();
                let shuffle = v2.get("shuffle").as_count().and_then(|n| BLOSC_SHUFFLES.get(n as usize));
                let configuration = object! {
                    "cname" => v2.get("cname").as_str().unwrap_or("lz4"),
                    "clevel" => level("clevel", 0..=9),
                    "shuffle" => *shuffle.unwrap_or(&"shuffle"),
                    "typesize" => self.settings.get("typesize").and_then(Json::as_count).unwrap_or(1).max(1),
                    "blocksize" => v2.get("blocksize").as_count().unwrap_or(0),
                };
                ("blosc".into(), configuration)
            }
            Step::Compress(Compression::Zlib) => {
                numcodecs("zlib", object! { "level" => level("level", 0..=9) })
            }
            Step::Compress(Compression::Bz2) => {
                numcodecs("bz2", object! { "level" => level("level", 1..=9) })
            }
            Step::Checksum { kind: Checksum::Crc32c, at_start: false } => {
                return object! { "name" => "crc32c" };
            }
            _ if self.id.starts_with("imagecodecs_") => (self.id.clone(), self.settings.clone().into()),
            _ => numcodecs(&self.id, self.settings.clone().into()),
        };
        object! { "name" => name, "configuration" => configuration }
    }

    /// Refuses the one codec that must not even be handed to another reader.
    pub(crate) fn check_harmless(&self) -> Result<()> {
        ensure!(self.id != "pickle", Format, "the codec \"pickle\" can run code, and is never decoded");
        Ok(())
    }
}

impl PartialEq for Codec {
    fn eq(&self, other: &Self) -> bool {
        self.step == other.step
    }
}

fn step(id: &str, settings: &Json) -> Option<Step> {
    use Compression::*;
    let typed = |name: &str| Typed::parse(settings.get(name));
    let types = || {
        let stored = if settings.get("astype").is_null() { "dtype" } else { "astype" };
        // NumPy's arithmetic on times has units and NaT, which ours lacks.
        Some((typed(stored)?, typed("dtype")?))
            .filter(|(stored, decoded)| !stored.dtype.is_time() && !decoded.dtype.is_time())
    };
    let checksum = |kind, by_default| Step::Checksum {
        kind,
        at_start: settings.get("location").as_str().unwrap_or(by_default) == "start",
    };
    let header = |present: bool| if present { 4 } else { 0 };
    Some(match id {
        "imagecodecs_lz4" => Step::Compress(Lz4 { header: header(settings.flag("header")) }),
        "imagecodecs_packbits" => Step::Compress(PackBits),
        "imagecodecs_delta" => Step::Filter(predictor(settings, false)?),
        "imagecodecs_floatpred" => Step::Filter(predictor(settings, true)?),
        "packbits" => Step::Filter(Filter::PackBools),
        "shuffle" => Step::Filter(Filter::Shuffle { size: settings.get("elementsize").as_count()? as usize }),
        "delta" => types().map(|(stored, decoded)| Step::Filter(Filter::Delta { stored, decoded }))?,
        "quantize" => types().map(|(stored, decoded)| Step::Filter(Filter::Cast { stored, decoded }))?,
        "astype" => {
            let (stored, decoded) = (typed("encode_dtype")?, typed("decode_dtype")?);
            let changes_unit =
                stored.dtype.is_time() && decoded.dtype.is_time() && stored.dtype != decoded.dtype;
            (!changes_unit).then_some(Step::Filter(Filter::Cast { stored, decoded }))?
        }
        "fixedscaleoffset" => {
            let (stored, decoded) = types()?;
            let (scale, offset) = (settings.get("scale").as_f64()?, settings.get("offset").as_f64()?);
            Step::Filter(Filter::Scale { stored, decoded, scale, offset })
        }
        "bitround" => Step::Nothing,
        "fletcher32" => checksum(Checksum::Fletcher32, "end"),
        "crc32c" => checksum(Checksum::Crc32c, "end"),
        "crc32" => checksum(Checksum::Crc32, "start"),
        "adler32" => checksum(Checksum::Adler32, "start"),
        _ => Step::Compress(match id.strip_prefix("imagecodecs_").unwrap_or(id) {
            "deflate" if settings.flag("raw") => Deflate,
            "zlib" | "zlibng" | "deflate" => Zlib,
            "gzip" => Gzip,
            "zstd" => Zstd,
            "blosc" => Blosc,
            "lz4" => Lz4 { header: 4 },
            "lz4h5" => Lz4Hdf5,
            "lzf" => Lzf { header: header(*settings.get("header") != Json::Bool(false)) },
            "bz2" => Bz2,
            // Format 3 is a raw stream, which does not describe its own filters.
            "lzma" if settings.get("format").as_count() != Some(3) => Lzma,
            "lzw" => Lzw,
            _ => return None,
        }),
    })
}

fn predictor(settings: &Json, by_bytes: bool) -> Option<Filter> {
    let shape = settings.counts("shape").ok()?;
    let axis = match *settings.get("axis") {
        Json::Int(axis) => axis,
        _ => -1,
    };
    let axis = usize::try_from(if axis < 0 { axis + shape.len() as i128 } else { axis }).ok()?;
    let volume =
        |from: usize| shape.get(from..)?.iter().try_fold(1usize, |n, &len| n.checked_mul(len as usize));
    let (row, samples) = (volume(axis).filter(|&row| row > 0)?, volume(axis + 1)?);
    let values = Typed::parse(settings.get("dtype"))?;
    row.checked_mul(values.size())?;
    (settings.get("dist").as_count().unwrap_or(1) == 1).then_some(Filter::Predictor {
        values,
        row,
        samples,
        by_bytes,
    })
}
