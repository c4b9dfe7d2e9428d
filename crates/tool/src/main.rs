//! The `aconn` tool. It is in the library, so that the Python package can carry it too.

fn main() -> std::process::ExitCode {
    aconn_tool::main(std::env::args_os().collect()).into()
}
