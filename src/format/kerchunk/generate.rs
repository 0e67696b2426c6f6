//! Expands `gen` entries into references.

use super::references::References;
use super::template::{Template, Templates, Value};
use crate::error::{Result, bail, ensure, error};
use crate::json::Json;
use crate::limits;
use crate::manifest::checked_range;

/// Evaluation steps that one file's `gen` entries may take in all.
const TOTAL_STEPS: u64 = 40 * limits::GENERATED_REFERENCES;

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

    /// Adds the `n`th reference, and gives the steps that it took.
    fn add(
        &self,
        mut n: u64,
        templates: &Templates,
        text: &mut String,
        references: &mut References,
    ) -> Result<u64> {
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
        let range = self
            .range
            .as_ref()
            .map(|[offset, length]| checked_range(number(offset)?, number(length)?))
            .transpose()?;
        render(&self.location, text)?;
        let location = references.location(text.as_bytes())?;
        render(&self.key, text)?;
        let entry = references.targets.virtual_entry(location, range);
        references.push(text.as_bytes(), entry).map(|()| steps)
    }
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
    references.reserve(total)?;
    let (mut text, mut steps) = (String::new(), 0);
    for (number, generator) in generators.iter().enumerate() {
        for n in 0..generator.count {
            let taken = generator.add(n, templates, &mut text, references).map_err(place(number))?;
            // Templates have no branches, so the first reference shows what the rest will cost.
            steps += if n == 0 { taken * generator.count } else { 0 };
            ensure!(
                steps <= TOTAL_STEPS,
                Limit,
                "the templates of \"gen\" take more than {TOTAL_STEPS} steps"
            );
        }
    }
    Ok(())
}
