//! A pull parser over a stream, so a reference file never has to be in memory whole.
//!
//! It exists because serde_json rejects bare `NaN`, and copies every string that it reads from a stream.

use std::io::Read;

use super::{Json, Object};
use crate::error::{Error, Result, ensure, error};
use crate::limits;

const BUFFER_BYTES: usize = 128 << 10;
/// No number or keyword is longer.
const LONGEST_WORD: usize = 400;

pub(crate) struct Reader<R> {
    input: R,
    buffer: Vec<u8>,
    /// The unread bytes are `buffer[at..filled]`.
    at: usize,
    filled: usize,
    /// Lines and bytes that have left the buffer.
    lines_before: usize,
    bytes_before: usize,
    /// The last string, if it had escapes or spanned a refill.
    unescaped: Vec<u8>,
    depth: usize,
}

impl<R: Read> Reader<R> {
    pub(crate) fn new(input: R, size_hint: usize) -> Self {
        let buffer = vec![0; size_hint.clamp(2 * LONGEST_WORD, BUFFER_BYTES)];
        Self {
            input,
            buffer,
            at: 0,
            filled: 0,
            lines_before: 0,
            bytes_before: 0,
            unescaped: vec![],
            depth: 0,
        }
    }

    /// Buffers at least `wanted` unread bytes unless the input ends first, and returns all unread bytes.
    #[inline]
    fn unread(&mut self, wanted: usize) -> Result<&[u8]> {
        if self.filled - self.at < wanted {
            self.refill(wanted)?;
        }
        Ok(&self.buffer[self.at..self.filled])
    }

    #[cold]
    fn refill(&mut self, wanted: usize) -> Result<()> {
        // Near the end of a small document there is room already, and nothing needs to move.
        if self.buffer.len() - self.at < wanted {
            // What is made from one full buffer takes far less than the room to spare.
            if self.buffer.len() == BUFFER_BYTES {
                limits::check_room(0)?;
            }
            self.lines_before += memchr::memchr_iter(b'\n', &self.buffer[..self.at]).count();
            self.bytes_before += self.at;
            self.buffer.copy_within(self.at..self.filled, 0);
            (self.at, self.filled) = (0, self.filled - self.at);
        }
        while self.filled - self.at < wanted {
            match self.input.read(&mut self.buffer[self.filled..]) {
                Ok(0) => break,
                Ok(count) => self.filled += count,
                Err(cause) => {
                    return Err(cause
                        .downcast()
                        .unwrap_or_else(|cause| error!(Format, "cannot read: {cause}")));
                }
            }
        }
        Ok(())
    }

    #[cold]
    fn unexpected(&self, expected: impl std::fmt::Display) -> Error {
        let line = 1 + self.lines_before + memchr::memchr_iter(b'\n', &self.buffer[..self.at]).count();
        let found = match &self.buffer[self.at..self.filled] {
            [] => "the end of the file".into(),
            [byte, ..] => format!("'{}'", byte.escape_ascii()),
        };
        let byte = self.bytes_before + self.at;
        error!(Format, "invalid JSON at line {line}, byte {byte}: expected {expected}, found {found}")
    }

    /// The first byte of the next token, or `None` at the end of the input.
    #[inline]
    pub(crate) fn peek(&mut self) -> Result<Option<u8>> {
        loop {
            match self.unread(1)?.first() {
                Some(b' ' | b'\n' | b'\r' | b'\t') => self.at += 1,
                next => return Ok(next.copied()),
            }
        }
    }

    /// Consumes `byte` if it is the next token.
    #[inline(always)]
    pub(crate) fn take(&mut self, byte: u8) -> Result<bool> {
        let is_next = self.at < self.filled && self.buffer[self.at] == byte;
        let found = is_next || self.peek()? == Some(byte);
        self.at += usize::from(found);
        Ok(found)
    }

    #[inline(always)]
    pub(crate) fn expect(&mut self, byte: u8) -> Result<()> {
        if self.take(byte)? { Ok(()) } else { Err(self.unexpected(format_args!("'{}'", char::from(byte)))) }
    }

    pub(crate) fn end(&mut self) -> Result<()> {
        self.peek()?.map_or(Ok(()), |_| Err(self.unexpected("the end of the file")))
    }

    /// Reads a list or object between `brackets`, calling `item` at the start of each item.
    #[inline]
    pub(crate) fn sequence(
        &mut self,
        brackets: &[u8; 2],
        mut item: impl FnMut(&mut Self) -> Result<()>,
    ) -> Result<()> {
        self.expect(brackets[0])?;
        self.depth += 1;
        ensure!(self.depth <= limits::JSON_DEPTH, Limit, "JSON nests more than {} deep", limits::JSON_DEPTH);
        if !self.take(brackets[1])? {
            item(self)?;
            while self.take(b',')? {
                item(self)?;
            }
            self.expect(brackets[1])?;
        }
        self.depth -= 1;
        Ok(())
    }

    /// The next string, unescaped but not checked to be UTF-8.
    #[inline]
    pub(crate) fn string_bytes(&mut self) -> Result<&[u8]> {
        self.expect(b'"')?;
        let start = self.at;
        if let Some(len) = memchr::memchr2(b'"', b'\\', &self.buffer[start..self.filled])
            && self.buffer[start + len] == b'"'
        {
            self.at += len + 1;
            return Ok(&self.buffer[start..start + len]);
        }
        self.unescape_string()?;
        Ok(&self.unescaped)
    }

    fn unescape_string(&mut self) -> Result<()> {
        self.unescaped.clear();
        loop {
            if self.unread(1)?.is_empty() {
                return Err(self.unexpected("the end of the string"));
            }
            self.unescape_quotes()?;
            let unread = &self.buffer[self.at..self.filled];
            let plain = memchr::memchr2(b'"', b'\\', unread).unwrap_or(unread.len());
            let len = (self.unescaped.len() + plain) as u64;
            ensure!(len <= limits::DOCUMENT_BYTES, Limit, "a JSON string is longer than 1 GiB");
            limits::reserve(&mut self.unescaped, plain as u64 + 4)?;
            self.unescaped.extend_from_slice(&unread[..plain]);
            self.at += plain;
            match unread.get(plain) {
                Some(b'"') => {
                    self.at += 1;
                    return Ok(());
                }
                Some(_) => {
                    let escape = parse_escape(self.unread(12)?);
                    let (character, len) = escape.ok_or_else(|| self.unexpected("a valid escape"))?;
                    self.unescaped.extend_from_slice(character.encode_utf8(&mut [0; 4]).as_bytes());
                    self.at += len;
                }
                None => {}
            }
        }
    }

    /// Takes a stretch of text whose only escapes are `\"` and `\/`. In metadata and paths they come every few bytes.
    fn unescape_quotes(&mut self) -> Result<()> {
        let (mut block, mut len, mut rest) = ([0; 256], 0, &self.buffer[self.at..self.filled]);
        for slot in &mut block {
            (*slot, rest) = match rest {
                [b'\\', byte @ (b'"' | b'/'), rest @ ..] => (*byte, rest),
                [] | [b'\\' | b'"', ..] => break,
                [byte, rest @ ..] => (*byte, rest),
            };
            len += 1;
        }
        self.at = self.filled - rest.len();
        limits::reserve(&mut self.unescaped, len as u64)?;
        self.unescaped.extend_from_slice(&block[..len]);
        Ok(())
    }

    pub(crate) fn string(&mut self) -> Result<String> {
        let text = self.string_bytes()?;
        let mut bytes = limits::with_capacity(text.len() as u64)?;
        bytes.extend_from_slice(text);
        String::from_utf8(bytes).map_err(|_| self.unexpected("UTF-8 in the string before this"))
    }

    /// The next value, if it is a short run of digits, which needs no general number parsing.
    #[inline(always)]
    pub(crate) fn take_count(&mut self) -> Result<Option<u64>> {
        if let Some(b'1'..=b'9') = self.peek()? {
            let mut number = 0u64;
            for (len, &byte) in self.buffer[self.at..self.filled].iter().enumerate().take(19) {
                match byte {
                    b'0'..=b'9' => number = number * 10 + u64::from(byte - b'0'),
                    b',' | b']' | b'}' => {
                        self.at += len;
                        return Ok(Some(number));
                    }
                    _ => break,
                }
            }
        }
        Ok(None)
    }

    pub(crate) fn value(&mut self) -> Result<Json> {
        if let Some(count) = self.take_count()? {
            return Ok(Json::Int(count.into()));
        }
        match self.peek()? {
            Some(b'"') => self.string().map(Json::Text),
            Some(b'[') => {
                let mut items = Vec::new();
                self.sequence(b"[]", |reader| limits::push(&mut items, reader.value()?))?;
                Ok(Json::List(items))
            }
            Some(b'{') => {
                let mut members = Object::default();
                self.sequence(b"{}", |reader| {
                    let name = reader.string()?;
                    reader.expect(b':')?;
                    members
                        .try_reserve(1)
                        .map_err(|_| error!(Limit, "cannot allocate memory for an object"))?;
                    members.insert(name, reader.value()?);
                    Ok(())
                })?;
                Ok(members.into())
            }
            _ => {
                let unread = self.unread(LONGEST_WORD)?;
                let in_word = |byte: &&u8| byte.is_ascii_alphanumeric() || b"+-.".contains(byte);
                let len = unread.iter().take(LONGEST_WORD).take_while(in_word).count();
                let value = str::from_utf8(&unread[..len]).ok().and_then(parse_word);
                let value = value.ok_or_else(|| self.unexpected("a value"))?;
                self.at += len;
                Ok(value)
            }
        }
    }
}

fn parse_word(word: &str) -> Option<Json> {
    match word {
        "null" => Some(Json::Null),
        "true" | "false" => Some(Json::Bool(word == "true")),
        "NaN" | "Infinity" | "-Infinity" => word.parse().ok().map(Json::Float),
        _ if !word.strip_prefix('-').unwrap_or(word).starts_with(|c: char| c.is_ascii_digit()) => None,
        _ => word.parse().map(Json::Int).or_else(|_| word.parse().map(Json::Float)).ok(),
    }
}

/// The character that the escape at the start of `text` stands for, and the escape's length.
fn parse_escape(text: &[u8]) -> Option<(char, usize)> {
    let code_unit = |at: usize| {
        let digits = text.get(at..at + 6)?.strip_prefix(b"\\u")?;
        digits.iter().try_fold(0u16, |unit, &digit| Some(unit << 4 | char::from(digit).to_digit(16)? as u16))
    };
    let character = match *text.get(1)? {
        literal @ (b'"' | b'\\' | b'/') => literal.into(),
        b'b' => '\x08',
        b'f' => '\x0c',
        b'n' => '\n',
        b'r' => '\r',
        b't' => '\t',
        _ => {
            // Python writes lone surrogates for attribute bytes that were not UTF-8.
            let units = std::iter::once(code_unit(0)?).chain(code_unit(6));
            let character = char::decode_utf16(units).next()?.unwrap_or(char::REPLACEMENT_CHARACTER);
            return Some((character, 6 * character.len_utf16()));
        }
    };
    Some((character, 2))
}
