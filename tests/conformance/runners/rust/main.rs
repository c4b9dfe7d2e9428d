//! The conformance suite's runners for Rust: `conformance-runner blocking | tokio`. ../../README.md has the protocol.

mod blocking;
mod on_tokio;
mod protocol;
mod setters;

fn main() {
    let commands = std::io::stdin().lines().map(|line| protocol::Command::parse(&line.unwrap()));
    match std::env::args().nth(1).as_deref() {
        Some("blocking") => blocking::run(commands),
        Some("tokio") => on_tokio::run(commands),
        _ => panic!("usage: conformance-runner blocking | tokio"),
    }
}
