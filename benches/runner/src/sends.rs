//! Sends that each give an outcome, against the same host's plain offers with one flush at the end.
//!
//! A worker measures one sink on IPC, which another thread or process reads as fast as it can. For `OFFERS` it offers
//! one message at a time, and the closing flush is part of the time. For `SENDS` it keeps 1,000 sends in flight, and
//! takes the outcome of every one. It answers with the `rate`.

use crate::cases::{AERON_C, Case, Contender, case};
use crate::rig::Program;

const KIND: &str = "send";
const OFFERS: &str = "aconn-offer";
const SENDS: &str = "aconn-send";

/// Each of `forms` is a label and a subject.
fn of_host(host: &str, program: Program, forms: &[(&'static str, &'static str)]) -> Case {
    let label = "offers, then one flush";
    let offers = Contender { label, against: label, subject: OFFERS, program, ..AERON_C };
    let sends = forms.iter().map(|&(label, subject)| Contender { label, subject, ..offers });
    let contenders = Vec::from_iter(std::iter::once(offers).chain(sends));
    Case { is_quick: false, ..case(&format!("1,000 sends in flight, {host}"), KIND, 32, &["rate"], &contenders) }
}

pub fn cases() -> Vec<Case> {
    let python = [("send_async, then await", SENDS), ("send_async, then result()", "aconn-send-result")];
    let cpp = [("send, with a callback", SENDS), ("send, with a future", "aconn-send-future")];
    vec![
        of_host("Python", Program::Python, &python),
        of_host("C++", Program::Cpp, &cpp),
        of_host("Rust", Program::Rust, &[("send, then wait", SENDS)]),
        Case { kind: "send-on-tokio", ..of_host("Rust on Tokio", Program::Rust, &[("send, then await", SENDS)]) },
        of_host("Java by Panama", Program::Java(25), &[("send, then join", SENDS)]),
        of_host("Java by JNI", Program::Java(21), &[("send, then join", SENDS)]),
    ]
}
