//! The bar that a long replay shows on a terminal.

use crate::console::say;
use aconn_base::logging::{self, Level};
use aconn_base::metrics::{ACONN_STATE_REPLAYING, SourceMetrics};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};
use std::io::{self, IsTerminal};

pub struct Progress(ProgressBar);

impl Progress {
    /// The library's warnings go above the bar from now on.
    pub fn new() -> Self {
        let style = ProgressStyle::with_template("replaying {wide_bar} {bytes}/{total_bytes}, {eta} left");
        let bar = ProgressBar::hidden().with_style(style.expect("the template is valid"));
        let above = bar.clone();
        logging::set_destination(Some(Box::new(move |_, text| above.suspend(|| say(text)))), Some(Level::Warn));
        Self(bar)
    }

    pub fn say(&self, text: impl std::fmt::Display) {
        self.0.suspend(|| say(text));
    }

    pub fn update(&self, metrics: &SourceMetrics) {
        // Messages on the terminal show progress by themselves, and would tear the bar.
        if metrics.state != ACONN_STATE_REPLAYING || io::stdout().is_terminal() {
            return self.hide();
        }
        if self.0.is_hidden() {
            self.0.reset();
            self.0.set_length(0);
            self.0.set_draw_target(ProgressDrawTarget::stderr());
        }
        let total = self.0.length().unwrap_or(0).max(self.0.position() + metrics.lag_bytes);
        self.0.set_length(total);
        self.0.set_position(total - metrics.lag_bytes);
    }

    fn hide(&self) {
        if !self.0.is_hidden() {
            self.0.finish_and_clear();
            self.0.set_draw_target(ProgressDrawTarget::hidden());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.hide();
    }
}
