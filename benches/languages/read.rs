//! Prints the median seconds of a whole-array read into a new buffer: `read LOCATION ARRAY ROUNDS`.

use std::error::Error;
use std::time::Instant;

use zarrweave::{DataType, Options};

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [location, name, rounds] = arguments.as_slice() else {
        return Err("usage: read LOCATION ARRAY ROUNDS".into());
    };
    let array = zarrweave::open(location, &Options::default())?.into_group()?.get(name)?.into_array()?;
    let mut seconds = Vec::new();
    for _ in 0..rounds.parse()? {
        let start = Instant::now();
        // The clock stops before the values are freed.
        seconds.push(match array.dtype() {
            DataType::Float32 => array.read::<f32>(&[]).map(|_values| start.elapsed())?,
            _ => array.read::<f64>(&[]).map(|_values| start.elapsed())?,
        });
    }
    seconds.sort();
    println!("{:.6}", seconds.get(seconds.len() / 2).ok_or("ROUNDS must be at least 1")?.as_secs_f64());
    Ok(())
}
