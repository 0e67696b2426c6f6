//! One column of a partition, as a number for each row.

use std::sync::{Arc, Mutex};

use bytes::Bytes;
use parquet::basic::Type as Physical;
use parquet::column::reader::{ColumnReader, ColumnReaderImpl, get_column_reader};
use parquet::data_type::DataType;
use parquet::errors::ParquetError;
use parquet::file::metadata::RowGroupMetaData;
use parquet::schema::types::{ColumnDescriptor, Type};

use super::pages::{ColumnPages, Values};
use crate::error::{Error, ErrorKind, Result, bail, ensure, error};

/// In place of a row's number.
pub(super) const NULL: i64 = i64::MIN;

/// A column that may be absent, or be all nulls of another type, as writers leave them.
#[derive(Default)]
pub(super) struct Column {
    name: &'static str,
    reader: Option<ColumnReader>,
    /// What the numbers stand for, in a column of bytes.
    pub values: Values,
    has_expected_type: bool,
    levels: Vec<i16>,
    narrow: Vec<i32>,
    numbers: Vec<i64>,
}

impl Column {
    pub(super) fn find(
        file: &Bytes,
        group: &RowGroupMetaData,
        name: &'static str,
        of_bytes: bool,
    ) -> Result<Self> {
        let columns = group.schema_descr().columns();
        let Some(number) = columns.iter().position(|column| column.path().parts() == [name]) else {
            return Ok(Self::default());
        };
        let (mut column, values) = (columns[number].clone(), Arc::new(Mutex::default()));
        ensure!(column.max_rep_level() == 0, Format, "the column {name:?} has an unexpected type");
        let holds_bytes = column.physical_type() == Physical::BYTE_ARRAY;
        let numbering = holds_bytes.then(|| (values.clone(), column.max_def_level() > 0));
        let pages = ColumnPages::new(file, group.column(number), numbering).map_err(invalid)?;
        if holds_bytes {
            let numbers = Type::primitive_type_builder(name, Physical::INT32).build().map_err(invalid)?;
            column = ColumnDescriptor::new(numbers.into(), column.max_def_level(), 0, name.into()).into();
        }
        let reader = Some(get_column_reader(column, pages));
        Ok(Self { name, reader, values, has_expected_type: holds_bytes == of_bytes, ..Self::default() })
    }

    pub(super) fn exists(&self) -> bool {
        self.reader.is_some()
    }

    /// The next `rows` rows.
    pub(super) fn read(&mut self, rows: usize) -> Result<&[i64]> {
        let Self { name, levels, narrow, numbers, .. } = self;
        numbers.clear();
        match &mut self.reader {
            Some(ColumnReader::Int64ColumnReader(reader)) => read_rows(reader, rows, levels, numbers)?,
            Some(ColumnReader::Int32ColumnReader(reader)) => {
                read_rows(reader, rows, levels, narrow)?;
                numbers.extend(narrow.drain(..).map(i64::from));
            }
            Some(_) => bail!(Format, "the column {name:?} has an unexpected type"),
            None => {}
        }
        let mut present = numbers.len();
        ensure!(self.has_expected_type || present == 0, Format, "the column {name:?} has an unexpected type");
        numbers.resize(rows, NULL);
        // A null has a level of 0 and no number, so the others move up to their rows.
        for row in (0..if present < rows { rows } else { 0 }).rev() {
            if present > 0 && levels[row] > 0 {
                present -= 1;
                numbers.swap(present, row);
            }
        }
        Ok(numbers)
    }
}

fn read_rows<T: DataType>(
    reader: &mut ColumnReaderImpl<T>,
    rows: usize,
    levels: &mut Vec<i16>,
    values: &mut Vec<T::T>,
) -> Result<()> {
    levels.clear();
    let (found, ..) = reader.read_records(rows, Some(levels), None, values).map_err(invalid)?;
    ensure!(found == rows, Format, "a column ends early");
    let present = levels.iter().filter(|&&level| level > 0).count();
    ensure!(levels.is_empty() || present == values.len(), Format, "a column's levels are invalid");
    Ok(())
}

pub(super) fn invalid(cause: ParquetError) -> Error {
    match &cause {
        ParquetError::External(ours)
            if let Some(error) = ours.downcast_ref::<Error>()
                && error.kind() == ErrorKind::Limit =>
        {
            error.clone()
        }
        _ => error!(Format, "{cause}"),
    }
}
