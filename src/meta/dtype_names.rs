//! Data types by their NumPy names, which Zarr v2 uses, and by their Zarr v3 names.

use super::{DataType, Field, Move, Packing, TimeUnit};
use crate::error::{Result, ensure, error};
use crate::json::{Json, object};
use crate::limits;

const NUMBERS: [(DataType, &str, &str); 14] = [
    (DataType::Bool, "b1", "bool"),
    (DataType::Int8, "i1", "int8"),
    (DataType::Int16, "i2", "int16"),
    (DataType::Int32, "i4", "int32"),
    (DataType::Int64, "i8", "int64"),
    (DataType::UInt8, "u1", "uint8"),
    (DataType::UInt16, "u2", "uint16"),
    (DataType::UInt32, "u4", "uint32"),
    (DataType::UInt64, "u8", "uint64"),
    (DataType::Float16, "f2", "float16"),
    (DataType::Float32, "f4", "float32"),
    (DataType::Float64, "f8", "float64"),
    (DataType::Complex64, "c8", "complex64"),
    (DataType::Complex128, "c16", "complex128"),
];

const TIME_CODES: [&str; 14] =
    ["Y", "M", "W", "D", "h", "m", "s", "ms", "us", "ns", "ps", "fs", "as", "generic"];

/// Fields of one record, counting each value of a nested record's.
const MOST_MOVES: usize = 1 << 16;

impl DataType {
    /// Reads a name of either family. A Zarr v3 name carries no byte order, and gives `Little`.
    pub(crate) fn parse(name: &Json) -> Result<(Self, Packing)> {
        let parsed = match name {
            Json::List(_) => parse_descr(name),
            Json::Text(text) => parse_text(text),
            _ => parse_v3(name).map(|dtype| (dtype, Packing::Little)),
        };
        let (dtype, packing) =
            parsed.ok_or_else(|| error!(Format, "the data type {} is not supported", name.excerpt()))?;
        let size = packing.stored_size(&dtype);
        ensure!(size <= limits::ELEMENT_BYTES, Limit, "elements of {size} bytes are more than 64 MiB");
        ensure!(dtype.size() != Some(0), Format, "the data type {} has no bytes", name.excerpt());
        Ok((dtype, packing))
    }

    /// The packing of this type when all of it is big-endian.
    pub(crate) fn big_endian(&self) -> Result<Packing> {
        Ok(Self::parse(&self.to_numpy(true))?.1)
    }

    /// The NumPy type string, or for a record the list of fields.
    pub fn to_numpy(&self, big_endian: bool) -> Json {
        let time = |kind: char, unit: &TimeUnit| match unit {
            TimeUnit { code: "generic", .. } => format!("{kind}8"),
            TimeUnit { code, scale: 1 } => format!("{kind}8[{code}]"),
            TimeUnit { code, scale } => format!("{kind}8[{scale}{code}]"),
        };
        let code = match self {
            Self::DateTime(unit) => time('M', unit),
            Self::TimeDelta(unit) => time('m', unit),
            Self::FixedBytes(len) => format!("S{len}"),
            Self::FixedString(len) => format!("U{len}"),
            Self::Raw(len) => format!("V{len}"),
            Self::String | Self::Bytes => "O".into(),
            Self::Record(fields) => {
                let entry = |field: &Field| {
                    let shape = (!field.shape.is_empty()).then(|| field.shape.as_slice().into());
                    [field.name.as_str().into(), field.dtype.to_numpy(big_endian)]
                        .into_iter()
                        .chain(shape)
                        .collect()
                };
                return Json::List(fields.iter().map(entry).collect());
            }
            number => number.number_names().0.into(),
        };
        let order = match (self.word_size(), big_endian) {
            (Some(1), _) => '|',
            (_, true) => '>',
            (_, false) => '<',
        };
        format!("{order}{code}").into()
    }

    /// The Zarr v3 `data_type`. A record field with a shape has none, and is written with a `shape` member.
    pub fn to_v3(&self) -> Json {
        let named = |name: &str, configuration| object! { "name" => name, "configuration" => configuration };
        let sized = |name| named(name, object! { "length_bytes" => self.size() });
        let time = |name, unit: &TimeUnit| {
            named(name, object! { "unit" => unit.code, "scale_factor" => u64::from(unit.scale) })
        };
        match self {
            Self::DateTime(unit) => time("numpy.datetime64", unit),
            Self::TimeDelta(unit) => time("numpy.timedelta64", unit),
            Self::FixedBytes(_) => sized("null_terminated_bytes"),
            Self::FixedString(_) => sized("fixed_length_utf32"),
            Self::Raw(_) => sized("raw_bytes"),
            Self::String => "string".into(),
            Self::Bytes => "variable_length_bytes".into(),
            Self::Record(fields) => {
                let entries = fields.iter().map(|field| {
                    let mut entry =
                        object! { "name" => field.name.as_str(), "data_type" => field.dtype.to_v3() };
                    if !field.shape.is_empty() {
                        entry.set("shape", field.shape.as_slice());
                    }
                    entry
                });
                named("struct", object! { "fields" => entries.collect::<Json>() })
            }
            number => number.number_names().1.into(),
        }
    }

    fn number_names(&self) -> (&'static str, &'static str) {
        NUMBERS.iter().find(|(dtype, ..)| dtype == self).map_or(("", ""), |&(_, numpy, v3)| (numpy, v3))
    }
}

fn parse_text(name: &str) -> Option<(DataType, Packing)> {
    let code = name.strip_prefix(['<', '>', '|', '=']).unwrap_or(name);
    let number = NUMBERS.iter().find(|&&(_, numpy, v3)| code == numpy || name == v3);
    let dtype = match (number, code) {
        (Some((dtype, ..)), _) => dtype.clone(),
        (_, "string" | "O") => DataType::String,
        (_, "bytes" | "variable_length_bytes") => DataType::Bytes,
        _ => match code.split_at_checked(1)? {
            ("S", len) => DataType::FixedBytes(len.parse().ok()?),
            ("U", len) => DataType::FixedString(len.parse().ok()?),
            ("V", len) => DataType::Raw(len.parse().ok()?),
            ("r", bits) => DataType::Raw(bits.parse::<usize>().ok().filter(|bits| bits % 8 == 0)? / 8),
            ("M", unit) => DataType::DateTime(parse_time_suffix(unit)?),
            ("m", unit) => DataType::TimeDelta(parse_time_suffix(unit)?),
            _ => return None,
        },
    };
    let big = name.starts_with('>') && dtype.word_size() != Some(1);
    Some((dtype, if big { Packing::Big } else { Packing::Little }))
}

/// Reads what follows `M` or `m`: `8`, `8[s]` or `8[10s]`.
fn parse_time_suffix(suffix: &str) -> Option<TimeUnit> {
    if suffix == "8" {
        return time_unit("generic", 1);
    }
    let tick = suffix.strip_prefix("8[")?.strip_suffix(']')?;
    let (scale, code) = tick.split_at(tick.find(|c: char| !c.is_ascii_digit())?);
    time_unit(code, if scale.is_empty() { 1 } else { scale.parse().ok()? })
}

fn time_unit(code: &str, scale: u64) -> Option<TimeUnit> {
    let code = TIME_CODES.into_iter().find(|&known| known == code.replace('μ', "u"))?;
    Some(TimeUnit { code, scale: i32::try_from(scale).ok().filter(|&scale| scale > 0)? as u32 })
}

fn parse_v3(name: &Json) -> Option<DataType> {
    let configuration = name.get("configuration");
    let length = || configuration.get("length_bytes").as_count().map(|len| len as usize);
    let unit =
        || time_unit(configuration.get("unit").as_str()?, configuration.get("scale_factor").as_count()?);
    Some(match name.as_str().or(name.get("name").as_str())? {
        "null_terminated_bytes" => DataType::FixedBytes(length()?),
        "fixed_length_utf32" => DataType::FixedString(length().filter(|len| len % 4 == 0)? / 4),
        "raw_bytes" => DataType::Raw(length()?),
        "numpy.datetime64" => DataType::DateTime(unit()?),
        "numpy.timedelta64" => DataType::TimeDelta(unit()?),
        "struct" | "structured" => {
            let fields = configuration.get("fields").as_list()?.iter().map(|field| match field.as_list() {
                Some([name, dtype]) => parse_field(name, parse_v3(dtype)?, &Json::Null),
                _ => parse_field(field.get("name"), parse_v3(field.get("data_type"))?, field.get("shape")),
            });
            record(fields.collect::<Option<_>>()?)?
        }
        other => parse_text(other)?.0,
    })
}

fn parse_field(name: &Json, dtype: DataType, shape: &Json) -> Option<Field> {
    let lengths = if shape.is_null() { &[] } else { shape.as_list()? };
    let shape = lengths.iter().map(|length| length.as_count().filter(|&n| n > 0)).collect::<Option<_>>()?;
    dtype.size().filter(|&size| size > 0)?;
    Some(Field { name: name.as_str()?.into(), dtype, shape })
}

fn record(fields: Vec<Field>) -> Option<DataType> {
    let names: foldhash::HashSet<_> = fields.iter().map(|field| &field.name).collect();
    (names.len() == fields.len()).then(|| DataType::Record(fields.into()))
}

/// Reads NumPy's list of fields, in which unnamed raw bytes are padding.
fn parse_descr(descr: &Json) -> Option<(DataType, Packing)> {
    let (mut fields, mut moves, mut from, mut to) = (Vec::new(), Vec::new(), 0usize, 0usize);
    for entry in descr.as_list()? {
        let [name, dtype, shape @ ..] = entry.as_list()? else { return None };
        let (dtype, packing) = DataType::parse(dtype).ok()?;
        let field = parse_field(name, dtype, shape.first().unwrap_or(&Json::Null))?;
        let (size, stored_size) = (field.dtype.size()?, packing.stored_size(&field.dtype));
        let end = from.checked_add(stored_size.checked_mul(field.count())?)?;
        if !(field.name.is_empty() && matches!(field.dtype, DataType::Raw(_))) {
            let len = size * field.count();
            match packing {
                Packing::Little => moves.push(Move { from, to, len, word: 1 }),
                Packing::Big => moves.push(Move { from, to, len, word: field.dtype.word_size()? }),
                Packing::Fields { moves: inner, .. } => {
                    (moves.len() + field.count().saturating_mul(inner.len()).min(MOST_MOVES) < MOST_MOVES)
                        .then_some(())?;
                    for n in 0..field.count() {
                        let (from, to) = (from + n * stored_size, to + n * size);
                        moves.extend(inner.iter().map(|m| Move { from: from + m.from, to: to + m.to, ..*m }));
                    }
                }
            }
            to += len;
            fields.push(field);
        }
        from = end;
    }
    let packing = if from == to && moves.iter().all(|step| step.word == 1) {
        Packing::Little
    } else {
        Packing::Fields { descr: descr.clone(), size: from, moves: moves.into() }
    };
    Some((record(fields)?, packing))
}
