//! The Rust driver. `run.py` describes the arguments and the protocol.

use std::error::Error;
use std::time::Instant;
use std::{env, fs, io, thread};

use ndarray::ArrayD;
use zarrweave::{Array, DataType, Index, Indexing, Options, SaveOptions, Selection};

type Result<T> = std::result::Result<T, Box<dyn Error + Send + Sync>>;

enum Values {
    Floats(ArrayD<f32>),
    Shorts(ArrayD<i16>),
    Strings(ArrayD<String>),
    Records(Vec<u8>),
}

impl Values {
    fn read(array: &Array, key: &[Index]) -> Result<Self> {
        Ok(match array.dtype() {
            DataType::Float32 => Self::Floats(array.read(key)?),
            DataType::Int16 => Self::Shorts(array.read(key)?),
            DataType::String => Self::Strings(array.read(key)?),
            other => {
                let selection = Selection::new(array.shape(), key, Indexing::NumPy)?;
                let mut bytes = vec![0; selection.len() as usize * other.size().ok_or("no fixed size")?];
                array.read_into(&selection, &mut bytes, None)?;
                Self::Records(bytes)
            }
        })
    }

    fn into_bytes(self) -> Vec<u8> {
        match self {
            Self::Floats(values) => values.iter().flat_map(|value| value.to_ne_bytes()).collect(),
            Self::Shorts(values) => values.iter().flat_map(|value| value.to_ne_bytes()).collect(),
            Self::Strings(values) => values.iter().flat_map(|value| value.bytes().chain([0])).collect(),
            Self::Records(bytes) => bytes,
        }
    }
}

fn keys(operation: &str, shape: &[u64], numbers: &[i64]) -> Vec<Vec<Index<'static>>> {
    let slice = |n: &[i64]| Index::Slice { start: Some(n[0]), stop: Some(n[0] + n[1] * n[2]), step: n[2] };
    match operation {
        "rows" => vec![vec![numbers.to_vec().into()]],
        "points" => vec![numbers.chunks(numbers.len() / shape.len()).map(|n| n.to_vec().into()).collect()],
        "mask" => {
            let mut values = vec![false; shape.iter().product::<u64>() as usize];
            numbers.iter().for_each(|&n| values[n as usize] = true);
            vec![vec![Index::Mask { shape: shape.to_vec(), values: values.into() }]]
        }
        _ => numbers.chunks(3 * shape.len()).map(|key| key.chunks(3).map(slice).collect()).collect(),
    }
}

fn read_all(array: &Array, keys: &[Vec<Index>], threads: usize) -> Result<Vec<Values>> {
    if threads == 1 {
        return keys.iter().map(|key| Values::read(array, key)).collect();
    }
    thread::scope(|scope| {
        let shares = keys.chunks(keys.len().div_ceil(threads));
        let workers: Vec<_> = shares.map(|share| scope.spawn(|| read_all(array, share, 1))).collect();
        let mut all = Vec::new();
        for worker in workers {
            all.extend(worker.join().expect("a reader panicked")?);
        }
        Ok(all)
    })
}

fn main() -> Result<()> {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let [operation, location, name, argument, threads] = arguments.as_slice() else { return Ok(()) };
    let root = zarrweave::open(location, &Options::default())?;
    let array = root.clone().into_group()?.array(name)?;
    let numbers =
        if operation == "save" { vec![] } else { bytemuck::pod_collect_to_vec(&fs::read(argument)?) };
    let (keys, threads) = (keys(operation, array.shape(), &numbers), threads.parse()?);
    let replace = SaveOptions { overwrite: true, ..SaveOptions::default() };

    for line in io::stdin().lines() {
        let (dump, start) = (line?, Instant::now());
        let results = match operation.as_str() {
            "save" => root.save(argument, &replace).map(|()| vec![])?,
            "open" => {
                let root = zarrweave::open(location, &Options::default())?;
                read_all(&root.into_group()?.array(name)?, &keys, 1)?
            }
            _ => read_all(&array, &keys, threads)?,
        };
        let seconds = start.elapsed().as_secs_f64();
        if dump.is_empty() {
            drop(results);
        } else {
            fs::write(dump, results.into_iter().flat_map(Values::into_bytes).collect::<Vec<_>>())?;
        }
        println!("{seconds}");
    }
    Ok(())
}
