//! The `stripmine` executable. The command is in the library, so that the Python package has it too.

fn main() -> std::process::ExitCode {
    stripmine::command::main(std::env::args_os().collect()).into()
}
