//! Expands `gen` entries into references.

use std::ops::Range;

use super::references::References;
use super::template::{Template, Templates, Value, check_rendered};
use crate::error::{Result, bail, ensure, error};
use crate::json::Json;
use crate::limits;
use crate::manifest::checked_range;

/// Roughly the memory that a reference and a distinct location take until the arrays are built, apart from their text.
const REFERENCE_BYTES: u64 = 48;
const LOCATION_BYTES: u64 = 200;

enum Dimension {
    Range { start: i128, step: i128, len: u64 },
    List(Vec<i64>),
}

impl Dimension {
    fn parse(name: &str, description: &Json) -> Result<Self> {
        let integer = |value: &Json| if let Json::Int(n) = *value { i64::try_from(n).ok() } else { None };
        if let Some(items) = description.as_list() {
            let values = items.iter().map(integer).collect::<Option<_>>();
            return values
                .map(Self::List)
                .ok_or_else(|| error!(Format, "the dimension {name:?} must list integers"));
        }
        let member = |member, by_default| match description.get(member) {
            Json::Null if member != "stop" => Ok(by_default),
            _ => description
                .field(member, "an integer", integer)
                .map(i128::from)
                .map_err(|error| error.at(name)),
        };
        let (start, stop, step) = (member("start", 0)?, member("stop", 0)?, member("step", 1)?);
        ensure!(step != 0, Format, "the dimension {name:?} has a step of 0");
        let len = (((stop - start) * step.signum()).max(0) as u128).div_ceil(step.unsigned_abs()) as u64;
        Ok(Self::Range { start, step, len })
    }

    fn len(&self) -> u64 {
        match self {
            Self::Range { len, .. } => *len,
            Self::List(values) => values.len() as u64,
        }
    }

    fn value(&self, n: u64) -> i64 {
        match self {
            Self::Range { start, step, .. } => (start + i128::from(n) * step) as i64,
            Self::List(values) => values[n as usize],
        }
    }
}

struct Generator<'a> {
    dimensions: Vec<(&'a str, Dimension)>,
    count: u64,
    key: Template<'a>,
    location: Template<'a>,
    range: Option<[Template<'a>; 2]>,
}

impl<'a> Generator<'a> {
    fn parse(description: &'a Json) -> Result<Self> {
        let dimensions = description.field("dimensions", "an object", Json::as_object)?.iter();
        let dimensions = dimensions
            .map(|(name, dimension)| Ok((name.as_str(), Dimension::parse(name, dimension)?)))
            .collect::<Result<Vec<_>>>()?;
        limits::check_rank(dimensions.len())?;
        let template = |name| match description.get(name) {
            &Json::Int(number) if let Ok(number) = number.try_into() => Ok(Template::number(number)),
            _ => Template::parse(description.text(name)?),
        };
        let range = match (description.get("offset"), description.get("length")) {
            (Json::Null, Json::Null) => None,
            (Json::Null, _) | (_, Json::Null) => {
                bail!(Format, "\"offset\" and \"length\" come together or not at all")
            }
            _ => Some([template("offset")?, template("length")?]),
        };
        let count = dimensions.iter().map(|(_, dimension)| dimension.len()).fold(1, u64::saturating_mul);
        Ok(Self { dimensions, count, key: template("key")?, location: template("url")?, range })
    }

    /// At most how many distinct locations there are.
    fn locations(&self) -> u64 {
        let used = self.dimensions.iter().filter(|(name, _)| self.location.uses(name));
        used.map(|(_, dimension)| dimension.len()).product()
    }

    /// Renders the `n`th reference into `out`, and gives the steps that it took.
    fn render(&self, mut n: u64, templates: &Templates, out: &mut Rendered) -> Result<u64> {
        let Rendered { key: text, location, range } = out;
        let mut scope = smallvec::SmallVec::<[_; 4]>::new();
        for (name, dimension) in self.dimensions.iter().rev() {
            scope.push((*name, Value::Int(dimension.value(n % dimension.len()))));
            n /= dimension.len();
        }
        let mut steps = 0;
        let mut render = |template, text: &mut String| {
            templates.render(template, &scope, text).map(|taken| steps += taken)
        };
        let mut number = |template| {
            render(template, text)?;
            text.trim().parse::<u64>().map_err(|_| error!(Format, "{text:?} is not an offset or length"))
        };
        *range = self
            .range
            .as_ref()
            .map(|[offset, length]| checked_range(number(offset)?, number(length)?))
            .transpose()?;
        render(&self.location, location)?;
        render(&self.key, text).map(|()| steps)
    }
}

#[derive(Default)]
struct Rendered {
    key: String,
    location: String,
    range: Option<Range<u64>>,
}

/// Generated keys come last, so they replace those of `refs`.
pub(super) fn generate(generators: &Json, templates: &Templates, references: &mut References) -> Result<()> {
    ensure!(generators.is_null() || generators.as_list().is_some(), Format, "\"gen\" must be a list");
    let place = |number| move |error: crate::Error| error.at(format_args!("gen entry {number}"));
    let generators = generators.as_list().unwrap_or_default().iter().enumerate();
    let generators = generators
        .map(|(number, description)| Generator::parse(description).map_err(place(number)))
        .collect::<Result<Vec<_>>>()?;
    let total = generators.iter().map(|generator| generator.count).fold(0, u64::saturating_add);
    ensure!(
        total <= limits::GENERATED_REFERENCES,
        Limit,
        "\"gen\" makes {total} references, more than the limit of {}",
        limits::GENERATED_REFERENCES
    );
    if total == 0 {
        return Ok(());
    }

    // Templates have no branches, so each entry's first reference shows what the rest will cost.
    let (mut rendered, mut steps, mut locations, mut text_bytes, mut memory) =
        (Rendered::default(), 0, 0, 0, 0);
    for (number, generator) in generators.iter().enumerate().filter(|(_, generator)| generator.count > 0) {
        steps += generator.count * generator.render(0, templates, &mut rendered).map_err(place(number))?;
        text_bytes += generator.locations() * rendered.location.len() as u64;
        locations += generator.locations();
        memory += generator.count * (REFERENCE_BYTES + rendered.key.len() as u64);
    }
    let most = limits::GENERATION_STEPS;
    ensure!(steps <= most, Limit, "the templates of \"gen\" take more than {most} steps");
    check_rendered(locations, text_bytes)?;
    limits::check_room(memory + locations * LOCATION_BYTES + text_bytes)?;

    references.reserve(total)?;
    for (number, generator) in generators.iter().enumerate() {
        let added = (0..generator.count).try_for_each(|n| {
            generator.render(n, templates, &mut rendered)?;
            let location = references.location(rendered.location.as_bytes())?;
            let entry = references.targets.virtual_entry(location, rendered.range.clone());
            references.push(rendered.key.as_bytes(), entry)
        });
        added.map_err(place(number))?;
    }
    Ok(())
}
