//! The `stripmine` command.

mod arguments;
mod bench;
mod cc;
mod compile;
mod console;
mod data;
mod failure;
mod import;
mod input;
mod layout;
mod output;
mod reports;
mod run;
mod targets;

use std::ffi::OsString;
use std::{panic, thread};

use clap::Parser;

/// An auto-vectorizing loop optimizer and JIT compiler that explains its decisions.
#[derive(Parser)]
#[command(name = "stripmine", version, after_help = EXAMPLES, args_override_self = true)]
enum Command {
    /// Compile a kernel, run it, and print its results and the arrays that it writes
    #[command(after_help = [VALUES, RUN_EXAMPLES].join("\n\n"))]
    Run(run::Run),

    /// Compile, and print one line for each kernel or the stage asked for
    #[command(after_help = COMPILE_EXAMPLES)]
    Compile(compile::Compile),

    /// Show the dependence graph of each kernel as written
    #[command(after_help = DEPS_EXAMPLES)]
    Deps(reports::Deps),

    /// Say how each loop nest runs, what limits it, and what would help
    #[command(after_help = [VALUES, EXPLAIN_EXAMPLES].join("\n\n"))]
    Explain(reports::Explain),

    /// Time a kernel beside its own scalar version and beside C compilers
    #[command(after_help = [VALUES, BENCH_EXAMPLES].join("\n\n"))]
    Bench(bench::Bench),

    /// Show the offset, size, alignment and padding of every record
    #[command(after_help = LAYOUT_EXAMPLES)]
    Layout(layout::Layout),

    /// Translate the functions and loops of a C file to .loop source
    #[command(after_help = IMPORT_EXAMPLES)]
    Import(import::Import),

    /// Run a C compiler, and put kernels in the place of the loops that they can speed up
    #[command(after_help = CC_EXAMPLES)]
    Cc(cc::Cc),
}

const EXAMPLES: &str = "\
Examples:
  stripmine run examples/saxpy.loop a=2 x=1,2,3 y=4,5,6
  stripmine explain examples/saxpy.loop
  stripmine compile examples/saxpy.loop --emit asm

The exit status is 0 for success, 1 for an error in the source, the inputs or the run, and 2 for
wrong usage.";

const VALUES: &str = "\
Values:
  a=2.5  n=64K  flag=true        a scalar or a size
  x=data.npy  x=data.npz:key     NumPy files
  x=data.csv  x=data.csv:price   a table of text (.csv, .tsv, .txt), or one column of it
  x=data.bin                     raw little-endian elements (.bin, .raw; most files for bytes)
  x=table:FILE  x=raw:FILE       either of those, whatever the name
  x=1,2,3  x=[[1,2],[3,4]]       inline
  x=zeros|ones|iota|perm|random  generated; also random:LO:HI, sorted:LO:HI and dominant
  y=@x  y=@x+3                   the memory of x, from its start or from its element 3
A comment `// args: n=4096 a=1.5` above the kernel gives defaults in the same forms.";

const RUN_EXAMPLES: &str = "\
Examples:
  stripmine run examples/saxpy.loop a=2 x=1,2,3 y=4,5,6
  stripmine run examples/saxpy.loop a=2 x=x.npy y=y.npy --save y=result.npy
  stripmine run examples/saxpy.loop n=1M x=iota y=@x --misalign 4 --verify";

const COMPILE_EXAMPLES: &str = "\
Examples:
  stripmine compile examples/saxpy.loop --emit loop --passes unroll
  stripmine compile examples/saxpy.loop --emit asm --simd 512
  stripmine compile examples/saxpy.loop --emit obj -o saxpy.o --target aarch64-unknown-linux-gnu
  stripmine compile examples/saxpy.loop -o saxpy.o --target x86-64,x86-64-v3,x86-64-v4";

const DEPS_EXAMPLES: &str = "\
Examples:
  stripmine deps examples/echo.loop
  stripmine deps examples/echo.loop --format svg -o echo.svg";

const EXPLAIN_EXAMPLES: &str = "\
Examples:
  stripmine explain examples/saxpy.loop
  stripmine explain examples/saxpy.loop --simd 512 --format json
  stripmine explain examples/echo.loop --format html -o echo.html";

const BENCH_EXAMPLES: &str = "\
Examples:
  stripmine bench examples/saxpy.loop --against gcc --against clang
  stripmine bench examples/saxpy.loop n=16..16M --plot saxpy.svg";

const LAYOUT_EXAMPLES: &str = "\
Examples:
  stripmine layout examples/particles.loop
  stripmine layout examples/particles.loop --format json";

const IMPORT_EXAMPLES: &str = "\
Examples:
  stripmine import examples/import/blur.c
  stripmine import examples/import/blur.c -D RADIUS=2 --kernel blur_rows -o blur.loop
The other commands take a .c file as it is.";

const CC_EXAMPLES: &str = "\
Examples:
  make CC=\"stripmine cc gcc\"
  cmake -DCMAKE_C_COMPILER_LAUNCHER=\"stripmine;cc\" ..
  STRIPMINE_REPORT=1 stripmine cc clang -O3 -c main.c
STRIPMINE_REPORT=1 lists the loops that were replaced, and says why the others were not.";

/// Runs the command line, whose first word is the program's name, and gives the exit status.
pub fn main(words: Vec<OsString>) -> u8 {
    const STACK_BYTES: usize = 8 << 20;
    // The main thread of a Windows program has 1 MiB, and kernels at the limits of nesting need more.
    if cfg!(windows) {
        let thread = thread::Builder::new().stack_size(STACK_BYTES).spawn(|| execute(words));
        let ended = thread.expect("a process that has just started can have a thread").join();
        return ended.unwrap_or_else(|payload| panic::resume_unwind(payload));
    }
    execute(words)
}

fn execute(words: Vec<OsString>) -> u8 {
    let outcome = match Command::parse_from(words) {
        Command::Run(run) => run.execute(),
        Command::Compile(compile) => compile.execute(),
        Command::Deps(deps) => deps.execute(),
        Command::Explain(explain) => explain.execute(),
        Command::Bench(bench) => bench.execute(),
        Command::Layout(layout) => layout.execute(),
        Command::Import(import) => import.execute(),
        Command::Cc(cc) => return cc.execute().unwrap_or_else(console::report),
    };
    outcome.map_or_else(console::report, |()| 0)
}
