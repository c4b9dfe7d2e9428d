//! The Java binding's setters and the Mongoose plugin's properties.

use crate::Generated;
use crate::schema::{self, capitalised, json_type};
use aconn_base::config::{ClusterConfig, SinkConfig, SourceConfig};
use serde_json::Value;
use std::collections::BTreeMap;

/// What is above this line in each file is written by hand.
const MARK: &str = "    // The rest is generated from the schemas: cargo xtask\n";

type Keys = BTreeMap<String, Value>;

pub fn files() -> Vec<Generated> {
    let mut files = Vec::new();
    let keys = |object: &Value| -> Keys { serde_json::from_value(object["properties"].clone()).unwrap() };
    let mut sink = keys(&schema::of::<SinkConfig>());
    let (mut shared, source): (Keys, Keys) =
        keys(&schema::of::<SourceConfig>()).into_iter().partition(|(key, _)| sink.remove(key).is_some());

    for (class, keys) in [
        ("HandleConfig", &shared),
        ("SourceConfig", &source),
        ("SinkConfig", &sink),
        ("ClusterConfig", &keys(&schema::of::<ClusterConfig>())),
        ("ArchiveConfig", &keys(&shared["archive"])),
        ("DriverConfig", &keys(&shared["driver"])),
    ] {
        let returned = if class == "HandleConfig" { "final S" } else { class };
        let members = keys.iter().map(|(name, schema)| Key { name, schema }.setter(returned));
        files.push(with_members(&format!("java/binding/src/main/java/aconn/{class}.java"), members.collect()));
    }

    // A feed has its name from Mongoose.
    sink.extend(shared.remove_entry("name"));
    for (interface, keys) in [("AeronProperties", shared), ("SourceProperties", source), ("SinkProperties", sink)] {
        let members = keys.iter().map(|(name, schema)| Key { name, schema }.property());
        files.push(with_members(
            &format!("java/mongoose/src/main/java/aconn/mongoose/{interface}.java"),
            members.collect(),
        ));
    }
    files
}

fn with_members(path: &str, members: String) -> Generated {
    let text = std::fs::read_to_string(path).expect(path);
    let (by_hand, _) = text.split_once(MARK).expect(path);
    Generated::new(path, format!("{by_hand}{MARK}{members}}}\n"))
}

struct Key<'a> {
    name: &'a str,
    schema: &'a Value,
}

impl Key<'_> {
    fn plain_type(&self) -> &'static str {
        let is_wide = self.name.ends_with("Millis") || self.schema["maximum"].as_i64() > Some(i32::MAX.into());
        match json_type(self.schema) {
            "boolean" => "boolean",
            "integer" if is_wide => "long",
            "integer" => "int",
            "string" => "String",
            "array" if self.schema["items"]["type"] == "string" => "java.util.List<String>",
            "array" if self.schema["items"]["type"] == "integer" => "java.util.List<Integer>",
            "array" => "java.util.List<java.util.Map<String, Object>>",
            "object" => "java.util.Map<String, Object>",
            _ => panic!("no Java type is known for {}: {}", self.name, self.schema),
        }
    }

    fn javadoc(&self) -> String {
        let text = self.schema["description"].as_str().unwrap().replace("start_complete", "startComplete");
        let part = |(index, part): (usize, &str)| match index % 2 {
            0 => part.replace('\n', " "),
            _ => format!("{{@code {part}}}"),
        };
        format!("\n    /** {} */\n", text.split('`').enumerate().map(part).collect::<String>())
    }

    fn setter(&self, returned: &str) -> String {
        let (name, capitalised, javadoc) = (self.name, capitalised(self.name), self.javadoc());
        let (choices, kind) = match self.schema["examples"].as_array() {
            Some(names) => {
                let names = names.iter().map(|name| name.as_str().unwrap()).collect::<Vec<_>>().join(", ");
                (format!("{javadoc}    public enum {capitalised} {{ {names} }}\n"), capitalised)
            }
            None if json_type(self.schema) == "object" => (String::new(), format!("{capitalised}Config")),
            None if self.name == "archives" => (String::new(), "java.util.List<ArchiveConfig>".to_owned()),
            None => (String::new(), self.plain_type().to_owned()),
        };
        let method =
            block(&format!("public {returned} {name}({kind} value)"), &format!("return set(\"{name}\", value)"));
        choices + &javadoc + &method
    }

    fn property(&self) -> String {
        let (name, capitalised, default) = (self.name, capitalised(self.name), &self.schema["default"]);
        let (kind, default) = match (self.plain_type(), default) {
            ("long", Value::Null) => ("Long", "null".to_owned()),
            ("int", Value::Null) => ("Integer", "null".to_owned()),
            ("boolean", Value::Null) => ("Boolean", "null".to_owned()),
            ("long", _) => ("long", format!("{default}L")),
            (kind, Value::Array(items)) if items.is_empty() => (kind, "java.util.List.of()".to_owned()),
            (kind, _) => (kind, default.to_string()),
        };
        let verb = if kind == "boolean" { "is" } else { "get" };
        let get = block(
            &format!("default {kind} {verb}{capitalised}()"),
            &format!("return properties().get(\"{name}\", {default})"),
        );
        let set = block(
            &format!("default void set{capitalised}({kind} value)"),
            &format!("properties().put(\"{name}\", value)"),
        );
        format!("\n{get}{}{set}", self.javadoc())
    }
}

fn block(signature: &str, statement: &str) -> String {
    format!("    {signature} {{\n        {statement};\n    }}\n")
}
