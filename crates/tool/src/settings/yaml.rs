//! YAML, within limits on depth and on what aliases expand to.

use serde::de::DeserializeOwned;
use serde_saphyr::budget::BudgetBreach;
use serde_saphyr::granit_parser::ErrorKind;
use serde_saphyr::{Error, ExternalMessageSource, NonFiniteFloatPolicy};

const MAX_DEPTH: usize = 128;
/// With aliases expanded. Both are more than a file of the longest length holds without them.
const MAX_NODES: usize = 300_000;
const MAX_TEXT_BYTES: usize = 8 << 20;

pub fn parse<T: DeserializeOwned>(text: &str) -> Result<T, String> {
    let options = serde_saphyr::options! {
        budget: serde_saphyr::budget! {
            max_depth: MAX_DEPTH,
            max_nodes: MAX_NODES,
            max_total_scalar_bytes: MAX_TEXT_BYTES,
            max_recorded_anchor_bytes: MAX_TEXT_BYTES,
            enforce_alias_anchor_ratio: false,
        },
        // `yes`, `2_000` and `010` stay text, to be read by the type of their key.
        strict_booleans: true,
        allow_numeric_underscores: false,
        leading_zero_numbers_as_strings: true,
        lowercase_radix_prefixes_only: true,
        // Other parts of a Mongoose file may hold anything.
        non_finite_float_policy: NonFiniteFloatPolicy::AsString,
        ignore_binary_tag_for_string: true,
        // A snippet of the file could show a secret.
        with_snippet: false,
    };
    serde_saphyr::from_str_with_options(text, options).map_err(|error| explain(&error, text))
}

fn explain(error: &Error, text: &str) -> String {
    let too_deep = format!("it is nested more than {MAX_DEPTH} deep");
    match error {
        Error::AliasError { error, .. } => explain(error, text),
        Error::Budget { breach: BudgetBreach::Depth { .. }, .. } => too_deep,
        Error::ExternalMessage { source, .. } if is_recursion_limit(source) => too_deep,
        Error::Budget { .. } | Error::AliasReplayLimitExceeded { .. } => {
            format!("with its aliases expanded it is too large. The limits are {MAX_NODES} values and 8 MiB of text")
        }
        _ => malformed(error, text),
    }
}

fn is_recursion_limit(source: &ExternalMessageSource) -> bool {
    matches!(source, ExternalMessageSource::Parser(error) if matches!(error.kind(), ErrorKind::RecursionLimitExceeded))
}

fn malformed(error: &Error, text: &str) -> String {
    let cause = error.render_with_formatter(&serde_saphyr::UserMessageFormatter);
    // These look like spaces, and the parser's message does not name them.
    let hint = match (
        text.lines().position(|line| line.starts_with('\t')),
        text.lines().position(|line| line.contains('\u{a0}')),
    ) {
        (Some(index), _) => format!(". Line {} is indented with a tab: use spaces", index + 1),
        (_, Some(index)) => format!(". Line {} has a no-break space: use a plain one", index + 1),
        _ => String::new(),
    };
    format!("malformed YAML: {cause}{hint}")
}
