//! Applies a formula that a user typed to the columns of a table, at the speed of compiled code.
//!
//! ```sh
//! cargo run --release --example formula -- 'price * quantity * (1.0 - discount)'
//! ```

use std::process::ExitCode;
use std::time::Instant;

use stripmine::{Arg, Error, Kernel};

const ROWS: usize = 1_000_000;

struct Column {
    name: &'static str,
    values: Vec<f64>,
}

/// The formula becomes a function of one row, on a line of its own so that errors show just that.
fn compile(formula: &str, columns: &[Column]) -> Result<Kernel, Error> {
    let each = |pattern: &str| {
        let items: Vec<_> =
            columns.iter().map(|column| pattern.replace('#', column.name)).collect();
        items.join(", ")
    };
    let (scalars, arrays, row) = (each("#: f64"), each("#: f64[rows]"), each("#[i]"));
    stripmine::compile(&format!(
        "fn formula({scalars}) -> f64 {{\n{formula}\n}}
         kernel apply({arrays}, result: out f64[rows]) {{
             for i in 0..rows {{ result[i] = formula({row}); }}
         }}"
    ))
}

fn apply(formula: &str, columns: &[Column]) -> Result<(), Error> {
    let kernel = compile(formula, columns)?;
    let mut result = vec![f64::NAN; ROWS];
    let mut args: Vec<Arg> = columns.iter().map(|column| Arg::from(&column.values)).collect();
    args.push(Arg::from(&mut result));

    let start = Instant::now();
    kernel.run(args)?;
    let took = start.elapsed();

    println!("{formula} = {:?} …", &result[..4]);
    println!("compiled in {:.1?}, {ROWS} rows in {took:.1?}", kernel.compile_time());
    println!("{}", kernel.explain().loops[0].verdict());
    Ok(())
}

fn main() -> ExitCode {
    let column =
        |name, value: fn(usize) -> f64| Column { name, values: (0..ROWS).map(value).collect() };
    let columns = [
        column("price", |row| 10.0 + (row % 90) as f64),
        column("quantity", |row| 1.0 + (row % 7) as f64),
        column("discount", |row| (row % 4) as f64 / 8.0),
    ];
    let formula = std::env::args().nth(1).unwrap_or("price * quantity * (1.0 - discount)".into());
    match apply(&formula, &columns) {
        Ok(()) => ExitCode::SUCCESS,
        Err(error) => {
            eprintln!("{error}");
            ExitCode::FAILURE
        }
    }
}
