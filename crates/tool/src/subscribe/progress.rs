//! The bar that a long replay shows on a terminal.

use crate::console::say;
use aconn_base::logging::{self, Level};
use aconn_base::metrics::{ACONN_STATE_REPLAYING, SourceMetrics};
use indicatif::{ProgressBar, ProgressDrawTarget, ProgressStyle};

pub struct Progress {
    bar: ProgressBar,
    is_wanted: bool,
}

impl Progress {
    /// The library's warnings go above the bar from now on.
    pub fn new(is_wanted: bool) -> Self {
        let style = ProgressStyle::with_template("replaying {wide_bar} {bytes}/{total_bytes}, {eta} left");
        let bar = ProgressBar::hidden().with_style(style.expect("the template is valid"));
        let above = bar.clone();
        logging::set_destination(Some(Box::new(move |_, text| above.suspend(|| say(text)))), Some(Level::Warn));
        Self { bar, is_wanted }
    }

    pub fn say(&self, text: impl std::fmt::Display) {
        self.bar.suspend(|| say(text));
    }

    pub fn update(&self, metrics: &SourceMetrics) {
        if metrics.state != ACONN_STATE_REPLAYING || !self.is_wanted {
            return self.hide();
        }
        self.show(metrics.lag_bytes);
    }

    /// `lag_bytes` is what is left to read.
    pub fn show(&self, lag_bytes: u64) {
        if self.bar.is_hidden() {
            self.bar.reset();
            self.bar.set_length(0);
            self.bar.set_draw_target(ProgressDrawTarget::stderr());
        }
        let total = self.bar.length().unwrap_or(0).max(self.bar.position() + lag_bytes);
        self.bar.set_length(total);
        self.bar.set_position(total - lag_bytes);
    }

    fn hide(&self) {
        if !self.bar.is_hidden() {
            self.bar.finish_and_clear();
            self.bar.set_draw_target(ProgressDrawTarget::hidden());
        }
    }
}

impl Drop for Progress {
    fn drop(&mut self) {
        self.hide();
    }
}
