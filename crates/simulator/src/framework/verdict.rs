//! How a judge ends a run.

use std::fmt::{self, Display};

#[derive(Clone, Debug, PartialEq)]
pub struct Verdict {
    /// One word, such as `silent-loss`. Shrinking keeps it, and an expected failure names it.
    pub kind: &'static str,
    pub text: String,
}

impl Verdict {
    /// Unwinds to the runner without calling the panic hook.
    pub fn pronounce(self) -> ! {
        std::panic::resume_unwind(Box::new(self))
    }
}

impl Display for Verdict {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        write!(out, "{}: {}", self.kind, self.text)
    }
}

/// Ends the run with a verdict of that kind.
macro_rules! fail {
    ($kind:expr, $($text:tt)+) => {
        $crate::framework::Verdict { kind: $kind, text: format!($($text)+) }.pronounce()
    };
}

/// Ends the run with a verdict of that kind, unless the condition holds.
macro_rules! require {
    ($condition:expr, $kind:expr, $($text:tt)+) => {{
        let holds: bool = $condition;
        if !holds {
            $crate::framework::fail!($kind, $($text)+)
        }
    }};
}

pub(crate) use {fail, require};
