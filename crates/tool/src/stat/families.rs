//! Prometheus text, in which all the series of one metric stand together as a family.

use aconn_base::report::printable;
use std::collections::BTreeMap;
use std::fmt::Display;

/// A label whose value may be any text.
pub fn label(name: &str, value: &str) -> String {
    format!(r#"{name}="{}""#, printable(value).replace('\\', r"\\").replace('"', r#"\""#))
}

/// The text of each family, by its name.
#[derive(Default)]
pub struct Families(BTreeMap<String, String>);

impl Families {
    pub fn into_text(self) -> String {
        self.0.into_values().collect()
    }

    /// A name that ends in `_total` is a counter's.
    pub fn add(&mut self, name: &str, help: &str, labels: &str, value: impl Display) {
        let metric_type = if name.ends_with("_total") { "counter" } else { "gauge" };
        let header = || format!("# HELP aconn_{name} {help}\n# TYPE aconn_{name} {metric_type}\n");
        let labels = if labels.is_empty() { String::new() } else { format!("{{{labels}}}") };
        *self.0.entry(name.to_owned()).or_insert_with(header) += &format!("aconn_{name}{labels} {value}\n");
    }
}
