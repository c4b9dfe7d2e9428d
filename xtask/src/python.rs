//! The Python package's keywords.

use crate::Generated;
use crate::schema::{NOTICE, capitalised, choices, description, json_type, objects, snake_case};
use serde_json::Value;
use std::fmt::Write;

fn python_type(name: &str, schema: &Value) -> String {
    let kind = match (json_type(schema), choices(schema)) {
        (_, Some(names)) => format!("Literal{names:?}"),
        _ if ["from", "until"].contains(&name) => "int | str | datetime".into(),
        _ if name.ends_with("DirectoryName") => "str | PathLike[str]".into(),
        ("object", _) => format!("{}Config", capitalised(name)),
        ("array", _) if name == "archives" => "Sequence[ArchiveConfig]".into(),
        ("array", _) if schema["items"]["type"] == "integer" => "Sequence[int]".into(),
        ("array", _) => "Sequence[str]".into(),
        ("boolean", _) => "bool".into(),
        ("integer", _) => "int".into(),
        _ => "str".into(),
    };
    if schema["default"].is_null() { kind + " | None" } else { kind }
}

pub fn file() -> Generated {
    let mut text = format!("\"\"\"The keywords of each handle.\"\"\"\n\n# {NOTICE}\n\n");
    text += "from collections.abc import Sequence\nfrom datetime import datetime\nfrom os import PathLike\n";
    text += "from typing import Literal, TypedDict\n";
    for (name, purpose, object) in objects() {
        _ = writeln!(text, "\n\nclass {name}(TypedDict, total=False):\n    \"\"\"{purpose}\"\"\"\n");
        for (key, schema) in object["properties"].as_object().unwrap() {
            let keyword = if key == "from" { "from_".into() } else { snake_case(key) };
            _ = writeln!(text, "    {keyword}: {}\n    \"\"\"{}\"\"\"", python_type(key, schema), description(schema));
        }
    }
    Generated::new("python/aconn/_keys.py", text)
}
