//! The part of Jinja that references need: `{{name}}`, `{{name(argument=...)}}` and integer arithmetic.
//!
//! Reference files are untrusted, so the rest of that language is not merely switched off: it is not here.

use std::borrow::Cow;
use std::cell::Cell;
use std::fmt::Write;

use crate::error::{Error, Result, bail, ensure, error};
use crate::json::Json;
use crate::limits;

/// Binary operators, from the loosest binding to the tightest.
const OPERATORS: [&[&str]; 3] = [&["+", "-"], &["*", "//", "%"], &["**"]];
const DEEPEST: usize = 64;

#[derive(Clone)]
pub(super) enum Value {
    Int(i64),
    Text(String),
}

enum Expression<'a> {
    Int(i64),
    Text(&'a str),
    /// A variable, or a template with its arguments.
    Name(&'a str, Vec<(&'a str, Expression<'a>)>),
    Binary(&'static str, Box<[Expression<'a>; 2]>),
}

/// Literal text and expressions, in order.
pub(super) struct Template<'a>(Vec<Expression<'a>>);

impl<'a> Template<'a> {
    pub(super) fn number(number: i64) -> Self {
        Self(vec![Expression::Int(number)])
    }

    pub(super) fn parse(text: &'a str) -> Result<Self> {
        ensure!(
            text.len() <= limits::TEMPLATE_BYTES,
            Limit,
            "a template is longer than {} bytes",
            limits::TEMPLATE_BYTES
        );
        let (mut parser, mut pieces) = (Parser { whole: text, rest: text, nodes: 0 }, Vec::new());
        // In Jinja these begin a statement and a comment, and `{{-` strips spaces instead of negating.
        if ["{%", "{#", "{{-"].iter().any(|syntax| text.contains(syntax)) {
            return Err(parser.refusal());
        }
        while let Some((literal, rest)) = parser.rest.split_once("{{") {
            parser.rest = rest;
            pieces.extend([Expression::Text(literal), parser.binary(0, 0)?]);
            parser.expect("}}")?;
        }
        pieces.push(Expression::Text(parser.rest));
        pieces.retain(|piece| !matches!(piece, Expression::Text("")));
        Ok(Self(pieces))
    }

    pub(super) fn uses(&self, variable: &str) -> bool {
        self.0.iter().any(|piece| piece.uses(variable))
    }
}

impl Expression<'_> {
    fn uses(&self, variable: &str) -> bool {
        match self {
            Self::Int(_) | Self::Text(_) => false,
            Self::Name(name, arguments) => {
                *name == variable || arguments.iter().any(|(_, value)| value.uses(variable))
            }
            Self::Binary(_, operands) => operands.iter().any(|operand| operand.uses(variable)),
        }
    }
}

struct Parser<'a> {
    whole: &'a str,
    rest: &'a str,
    nodes: u32,
}

impl<'a> Parser<'a> {
    fn refusal(&self) -> Error {
        error!(
            Format,
            "the template {} is refused: only substitution and integer arithmetic are allowed",
            Json::from(&*crate::source::redact(self.whole)).excerpt()
        )
    }

    fn take(&mut self, token: &str) -> bool {
        self.rest.trim_start().strip_prefix(token).map(|rest| self.rest = rest).is_some()
    }

    fn expect(&mut self, token: &str) -> Result<()> {
        if self.take(token) { Ok(()) } else { Err(self.refusal()) }
    }

    fn word(&mut self) -> &'a str {
        let rest = self.rest.trim_start();
        let word;
        (word, self.rest) =
            rest.split_at(rest.find(|c: char| !c.is_alphanumeric() && c != '_').unwrap_or(rest.len()));
        word
    }

    fn binary(&mut self, level: usize, depth: usize) -> Result<Expression<'a>> {
        let Some(operators) = OPERATORS.get(level) else { return self.atom(depth) };
        let mut left = self.binary(level + 1, depth)?;
        while let Some(operator) = operators.iter().find(|operator| self.take(operator)) {
            left = Expression::Binary(operator, [left, self.binary(level + 1, depth)?].into());
        }
        Ok(left)
    }

    fn atom(&mut self, depth: usize) -> Result<Expression<'a>> {
        self.nodes += 1;
        ensure!(
            depth < DEEPEST && self.nodes <= limits::TEMPLATE_STEPS / 2,
            Limit,
            "a template has too many or too deeply nested terms"
        );
        if self.take("-") {
            return Ok(Expression::Binary("-", [Expression::Int(0), self.atom(depth + 1)?].into()));
        }
        if self.take("(") {
            return self.binary(0, depth + 1).and_then(|inner| self.expect(")").map(|()| inner));
        }
        if let Some(quote) = ["'", "\""].into_iter().find(|quote| self.take(quote)) {
            let text;
            (text, self.rest) = self
                .rest
                .split_once(quote)
                .filter(|(text, _)| !text.contains('\\'))
                .ok_or_else(|| self.refusal())?;
            return Ok(Expression::Text(text));
        }
        let word = self.word();
        if !word.starts_with(|c: char| c.is_alphabetic() || c == '_') {
            return word.parse().map(Expression::Int).map_err(|_| self.refusal());
        }
        let mut arguments = Vec::new();
        if self.take("(") {
            while !self.take(")") {
                let name = self.word();
                self.expect("=")?;
                arguments.push((name, self.binary(0, depth + 1)?));
                self.take(",");
            }
        }
        Ok(Expression::Name(word, arguments))
    }
}

type Scope<'a> = [(&'a str, Value)];

/// A file's named templates.
pub(super) struct Templates<'a> {
    by_name: foldhash::HashMap<&'a str, Template<'a>>,
    /// The locations rendered so far, and their bytes.
    rendered: Cell<(u64, u64)>,
}

pub(super) fn check_rendered(locations: u64, bytes: u64) -> Result<()> {
    let most = limits::FREE_RENDERED_BYTES + locations * limits::RENDERED_BYTES_EACH;
    ensure!(bytes <= most, Limit, "templates make more than {most} bytes of locations");
    Ok(())
}

impl<'a> Templates<'a> {
    pub(super) fn new(templates: &'a Json) -> Result<Self> {
        ensure!(
            templates.is_null() || templates.as_object().is_some(),
            Format,
            "\"templates\" must be an object"
        );
        let names = templates.as_object().into_iter().flat_map(|members| members.keys());
        names
            .map(|name| Ok((name.as_str(), Template::parse(templates.text(name)?)?)))
            .collect::<Result<_>>()
            .map(|by_name| Self { by_name, rendered: Cell::default() })
    }

    pub(super) fn render_location<'t>(&self, text: &'t str) -> Result<Cow<'t, str>> {
        if !text.contains("{{") && !text.contains("{%") {
            return Ok(text.into());
        }
        let mut rendered = String::new();
        self.render(&Template::parse(text)?, &[], &mut rendered)?;
        let (count, bytes) = self.rendered.get();
        self.rendered.set((count + 1, bytes + rendered.len() as u64));
        if count % 1024 == 1023 {
            check_rendered(count, bytes)?;
            limits::check_room(0)?;
        }
        Ok(rendered.into())
    }

    /// Replaces the contents of `out`, and gives the steps taken.
    pub(super) fn render(&self, template: &Template, scope: &Scope, out: &mut String) -> Result<u64> {
        let mut evaluation = Evaluation { templates: self, steps: 0, depth: 0 };
        out.clear();
        evaluation.write(template, scope, out)?;
        Ok(evaluation.steps.into())
    }
}

struct Evaluation<'a> {
    templates: &'a Templates<'a>,
    steps: u32,
    depth: usize,
}

impl Evaluation<'_> {
    fn spend(&mut self, steps: usize) -> Result<()> {
        self.steps += steps as u32;
        let most = limits::TEMPLATE_STEPS;
        ensure!(self.steps <= most, Limit, "a template takes more than {most} steps");
        Ok(())
    }

    fn write(&mut self, template: &Template, scope: &Scope, out: &mut String) -> Result<()> {
        for piece in &template.0 {
            match piece {
                Expression::Text(text) => out.push_str(text),
                _ => match self.evaluate(piece, scope)? {
                    Value::Int(number) => write!(out, "{number}").unwrap_or(()),
                    Value::Text(text) => out.push_str(&text),
                },
            }
            let most = limits::TEMPLATE_BYTES;
            ensure!(out.len() <= most, Limit, "a template gives more than {most} bytes");
        }
        self.spend(out.len() / 64)
    }

    fn evaluate(&mut self, expression: &Expression, scope: &Scope) -> Result<Value> {
        self.spend(1)?;
        match expression {
            Expression::Int(number) => Ok(Value::Int(*number)),
            Expression::Text(text) => Ok(Value::Text((*text).into())),
            Expression::Name(name, arguments) => {
                if let Some((_, value)) =
                    scope.iter().find(|(known, _)| known == name && arguments.is_empty())
                {
                    return Ok(value.clone());
                }
                let template = self
                    .templates
                    .by_name
                    .get(name)
                    .ok_or_else(|| error!(Format, "a template uses the unknown name {name:?}"))?;
                let inner = arguments
                    .iter()
                    .map(|(name, value)| Ok((*name, self.evaluate(value, scope)?)))
                    .collect::<Result<Vec<_>>>()?;
                let mut text = String::new();
                self.depth += 1;
                ensure!(
                    self.depth < DEEPEST,
                    Limit,
                    "the template {name:?} uses itself, or templates nest too deeply"
                );
                self.write(template, &inner, &mut text)?;
                self.depth -= 1;
                Ok(Value::Text(text))
            }
            Expression::Binary(operator, operands) => {
                match (self.evaluate(&operands[0], scope)?, self.evaluate(&operands[1], scope)?) {
                    (Value::Int(_), Value::Int(0)) if matches!(*operator, "//" | "%") => {
                        bail!(Format, "a template divides by zero")
                    }
                    (Value::Int(a), Value::Int(b)) => {
                        arithmetic(operator, a, b).map(Value::Int).ok_or_else(|| {
                            error!(Limit, "{a} {operator} {b} in a template is not a 64-bit integer")
                        })
                    }
                    _ => bail!(
                        Format,
                        "a template applies {operator:?} to text; only integer arithmetic is allowed"
                    ),
                }
            }
        }
    }
}

/// Division rounds down and remainders take the divisor's sign, as in Python.
fn arithmetic(operator: &str, a: i64, b: i64) -> Option<i64> {
    let floor = || a.checked_div(b).map(|quotient| quotient - i64::from(a % b != 0 && (a < 0) != (b < 0)));
    match operator {
        "+" => a.checked_add(b),
        "-" => a.checked_sub(b),
        "*" => a.checked_mul(b),
        "//" => floor(),
        "%" => a.checked_sub(floor()?.checked_mul(b)?),
        _ => a.checked_pow(b.try_into().ok()?),
    }
}
