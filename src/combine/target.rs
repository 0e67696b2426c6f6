//! Chooses the type and meaning that values are converted to when parts are joined.

use super::conflict;
use crate::array::{Array, Calendar, Encoding, TimeUnits};
use crate::error::Result;
use crate::json::Json;
use crate::meta::{Attr, DataType, Meta, Number};

/// A chunked array somewhere below a part, with that part's number.
type Leaf = (usize, Array);

/// The description of the parts' values once joined. Its dimension names are the first part's.
pub(super) fn joined_meta(parts: &[Array]) -> Result<Meta> {
    let mut meta = parts[0].meta().clone();
    check_text_encodings(parts)?;
    if let Some(units) = check_units(parts)? {
        meta.attrs.insert("units", units.clone());
    }
    // xarray reads its own attribute `dtype` as the true type, so one part's must not speak for the others.
    for name in Encoding::STORED_VALUES.into_iter().chain(["dtype", "_Encoding"]) {
        let value = |part: &Array| part.meta().attrs.get(name).map(|attr| attr.value.clone());
        if meta.attrs.get(name).is_some() && parts.iter().any(|part| value(part) != value(&parts[0])) {
            meta.attrs.remove(name);
        }
    }
    if let Some(finest) = finest_duration(parts) {
        meta.attrs.insert("dtype", Json::from(finest));
    }
    if parts.iter().all(|part| part.encoding() == parts[0].encoding()) {
        return Ok(meta);
    }

    converted_meta(parts, meta)
}

/// If xarray marked every part as a duration, the mark with the finest resolution.
fn finest_duration(parts: &[Array]) -> Option<&str> {
    let marks = parts
        .iter()
        .map(|part| part.meta().attrs.text("dtype").filter(|mark| mark.starts_with("timedelta64")));
    let fineness = |mark: &&str| ["[s]", "[ms]", "[us]", "[ns]"].iter().position(|unit| mark.ends_with(unit));
    marks.collect::<Option<Vec<_>>>()?.into_iter().max_by_key(fineness)
}

/// Characters are joined as bytes, so they must be in one encoding wherever that is stated.
fn check_text_encodings(parts: &[Array]) -> Result<()> {
    let plain = |name: &str| name.to_lowercase().replace(['-', '_'], "");
    let mut stated =
        parts.iter().enumerate().filter_map(|(n, part)| Some((n, part.meta().attrs.text("_Encoding")?)));
    let Some(first) = stated.next() else { return Ok(()) };
    let other = stated.find(|(_, name)| plain(name) != plain(first.1));
    other.map_or(Ok(()), |other| Err(conflict(parts, "the attribute \"_Encoding\" differs", first, other)))
}

/// For parts whose encodings differ: their stored values in a wider type if that is enough, and otherwise decoded.
fn converted_meta(parts: &[Array], mut meta: Meta) -> Result<Meta> {
    let mut leaves = Vec::new();
    for (number, part) in parts.iter().enumerate() {
        leaves.extend(part.leaves()?.into_iter().map(|leaf| (number, leaf)));
    }
    let (first, encodings) = (&leaves[0].1, || leaves.iter().map(|(_, leaf)| leaf.encoding()));
    check_reconcilable(parts, &leaves)?;
    let time = common_time(parts, &leaves)?;
    let rescaled = encodings().any(|encoding| encoding.time != time || encoding.rescales());
    if let Some(time) = &time {
        meta.attrs.insert("units", Json::from(time.to_string()));
    }

    let same = encodings().all(|encoding| encoding == first.encoding());
    let alike =
        same || (!rescaled && encodings().all(|encoding| encoding.markers == first.encoding().markers));
    let is_unpacked = |(n, leaf): &Leaf| parts[*n].encoding().is_plain() && !leaf.encoding().is_plain();
    let only_widened = alike && !leaves.iter().any(is_unpacked);
    let widened = promote(parts, &leaves, |encoding| Some(encoding.dtype.clone()));
    // Writers store times as int64 when they happen to be whole, so those may join floats; each is checked as it is read.
    if only_widened && (widened.is_ok() || time.is_none()) {
        let (mut meta, stored) = (meta.decoded(widened?, false, false), first.meta().cf_attrs());
        // An `_Unsigned` that meant nothing for a part's own type would mean something for a wider one.
        let kept = Encoding::PACKING.iter().filter(|name| same || **name != "_Unsigned");
        for (name, attr) in kept.filter_map(|name| Some((name, stored.get(name)?))) {
            meta.attrs
                .insert(name, if same { attr.clone() } else { retyped(attr, first.dtype(), &meta.dtype) });
        }
        return meta.with_fill_of(first);
    }
    let masked = encodings().any(|encoding| !encoding.markers.is_empty());
    meta.decoded(decoded_type(parts, &leaves, time.is_some())?, rescaled, masked).with_fill_of(first)
}

/// The type that holds every leaf's values once they are unpacked and masked.
fn decoded_type(parts: &[Array], leaves: &[Leaf], is_time: bool) -> Result<DataType> {
    let is_whole = |encoding: &Encoding| encoding.read_as.is_integer() && !encoding.is_packed();
    let all_whole = leaves.iter().all(|(_, leaf)| is_whole(leaf.encoding()));
    if is_time {
        return Ok(if all_whole { DataType::Int64 } else { DataType::Float64 });
    }
    // Masking makes floats of 64-bit integers, which must not hide that their own types do not mix.
    promote(parts, leaves, |encoding| (!encoding.is_packed()).then(|| encoding.read_as.clone()))?;
    let dtype = promote(parts, leaves, |encoding| Some(encoding.decoded_type()))
        .or_else(|error| if all_whole { Ok(DataType::Float64) } else { Err(error) })?;
    let coded = leaves.iter().find(|(_, leaf)| !leaf.encoding().is_plain());
    let unreal = leaves.iter().find(|(_, leaf)| !leaf.dtype().is_real());
    if let Some(((a, coded), (b, unreal))) = coded.zip(unreal).filter(|_| !dtype.is_real()) {
        let what = "packed or masked values join only with real numbers";
        return Err(conflict(
            parts,
            what,
            (*a, format!("such {} values", coded.dtype())),
            (*b, unreal.dtype()),
        ));
    }
    Ok(dtype)
}

/// A marker as the wider type sees it: first rounded to the type that it was compared in.
fn retyped(attr: &Attr, from: &DataType, to: &DataType) -> Attr {
    let Some(numbers) = attr.numbers().filter(|_| to.is_real()) else { return attr.clone() };
    let stored = |number: Number| from.element(number).and_then(|bits| from.number(&bits)).unwrap_or(number);
    let mut values: Vec<Json> = numbers.into_iter().map(|number| stored(number).into()).collect();
    let value = if attr.value.as_list().is_some() { values.into() } else { values.remove(0) };
    Attr { value, dtype: Some(to.clone()) }
}

/// Physical units must be the same where given. Calendars must be the same, and time units may differ.
/// Gives the first units found.
pub(super) fn check_units(parts: &[Array]) -> Result<Option<&Attr>> {
    let text = |n: usize, name| parts[n].meta().attrs.text(name).map(str::trim);
    let shown = |n: usize, name| (n, text(n, name).map_or("none".into(), |text| format!("{text:?}")));
    let model = (0..parts.len()).find(|&n| text(n, "units").is_some()).unwrap_or(0);
    for (n, part) in parts.iter().enumerate() {
        let (ours, theirs) = (parts[model].encoding().time.is_some(), part.encoding().time.is_some());
        if ours != theirs
            || (!ours && text(n, "units").is_some_and(|units| Some(units) != text(model, "units")))
        {
            return Err(conflict(
                parts,
                "the attribute \"units\" differs",
                shown(model, "units"),
                shown(n, "units"),
            ));
        }
        if Calendar::named(text(n, "calendar")) != Calendar::named(text(model, "calendar")) && ours {
            return Err(conflict(
                parts,
                "the attribute \"calendar\" differs",
                shown(model, "calendar"),
                shown(n, "calendar"),
            ));
        }
    }
    Ok(parts[model].meta().attrs.get("units"))
}

fn check_reconcilable(parts: &[Array], leaves: &[Leaf]) -> Result<()> {
    let (model, first) = &leaves[0];
    for (n, leaf) in leaves {
        let (ours, theirs) = (first.encoding(), leaf.encoding());
        let is_numeric = ours.dtype.is_real() || ours.dtype.is_time();
        let rounds =
            ours.dtype.is_complex() && !ours.opaque.iter().all(|(_, marker)| is_single_precision(marker));
        let alike = ours.opaque == theirs.opaque && (ours == theirs || !(is_numeric || rounds));
        if let Some((name, _)) = ours.opaque.iter().chain(&theirs.opaque).next().filter(|_| !alike) {
            let shown = |leaf: &Array| {
                leaf.meta().cf_attrs().get(name).map_or("none".into(), |attr| attr.value.excerpt())
            };
            let what =
                format!("the attribute {name:?} is not a real number, so the values cannot be converted");
            return Err(conflict(parts, &what, (*model, shown(first)), (*n, shown(leaf))));
        }
    }
    Ok(())
}

/// Whether a complex marker means the same value in both complex types.
fn is_single_precision(marker: &Json) -> bool {
    let mut parts =
        marker.as_list().unwrap_or(std::slice::from_ref(marker)).iter().filter_map(Number::from_json);
    parts.all(|part| part.is_nan() || f64::from(part.to_f64() as f32) == part.to_f64())
}

fn common_time(parts: &[Array], leaves: &[Leaf]) -> Result<Option<TimeUnits>> {
    let (model, first) = (leaves[0].0, &leaves[0].1.encoding().time);
    let Some((n, other)) = leaves.iter().find(|(_, leaf)| leaf.encoding().time != *first) else {
        return Ok(first.clone());
    };
    let all: Option<Vec<_>> = leaves.iter().map(|(_, leaf)| leaf.encoding().time.as_ref()).collect();
    all.and_then(|all| TimeUnits::common(&all)).map(Some).ok_or_else(|| {
        let shown =
            |units: &Option<TimeUnits>| units.as_ref().map_or("none".into(), |units| format!("\"{units}\""));
        let what = "the attribute \"units\" differs, and the times cannot be converted exactly";
        conflict(parts, what, (model, shown(first)), (*n, shown(&other.encoding().time)))
    })
}

/// The narrowest type that holds every value of each leaf's `type_of`.
fn promote(
    parts: &[Array],
    leaves: &[Leaf],
    type_of: impl Fn(&Encoding) -> Option<DataType>,
) -> Result<DataType> {
    use DataType::*;
    let mut types = indexmap::IndexMap::new();
    for (n, leaf) in leaves {
        if let Some(dtype) = type_of(leaf.encoding()) {
            types.entry(dtype).or_insert((*n, leaf.dtype()));
        }
    }
    let numbers = [
        Int8, UInt8, Int16, UInt16, Int32, UInt32, Int64, UInt64, Float16, Float32, Float64, Complex64,
        Complex128,
    ];
    let common = |among: &[&DataType]| {
        let mut candidates = among.iter().copied().chain(&numbers);
        candidates.find(|candidate| among.iter().all(|dtype| candidate.holds(dtype))).cloned()
    };
    let all: Vec<_> = types.keys().collect();
    common(&all).ok_or_else(|| {
        let mut pairs = (0..all.len()).flat_map(|b| (0..b).map(move |a| (a, b)));
        let (a, b) = pairs.find(|&(a, b)| common(&[all[a], all[b]]).is_none()).unwrap_or((0, all.len() - 1));
        conflict(parts, "no data type holds every value of both", types[a], types[b])
    })
}
