//! Random schemas, each in versions 0, 1 and 2.

use fastrand::Rng;

const INTEGERS: [(&str, usize); 8] =
    [("int8", 1), ("uint8", 1), ("int16", 2), ("uint16", 2), ("int32", 4), ("uint32", 4), ("int64", 8), ("uint64", 8)];
const CHARSETS: [&str; 6] = ["US-ASCII", "UTF-8", "ISO-8859-1", "windows-1252", "UTF-16LE", "UTF-16"];
pub const NEWEST: u32 = 2;

/// Pieces of XML, each with the first version that has it.
type Pieces = Vec<(u32, String)>;

#[derive(Clone)]
struct Type {
    name: String,
    size: usize,
    /// What a field of this type may say of its presence, or must.
    presence: Vec<String>,
}

pub struct Generated {
    random: Rng,
    types: Pieces,
    messages: Pieces,
    known: Vec<Type>,
    last_id: usize,
    byte_order: &'static str,
    /// Whether its versions add only what an older reader can step over.
    pub suits_older_readers: bool,
}

impl Generated {
    pub fn new(seed: u64) -> Self {
        let primitives = INTEGERS.iter().chain(&[("float", 4), ("double", 8), ("char", 1)]);
        let known = primitives.map(|&(name, size)| Type { name: name.into(), size, presence: any_presence() });
        let mut it = Self {
            random: Rng::with_seed(seed),
            types: Vec::new(),
            messages: Vec::new(),
            known: known.collect(),
            last_id: 0,
            byte_order: ["littleEndian", "bigEndian"][seed as usize % 2],
            suits_older_readers: seed % 4 < 2,
        };
        it.headers();
        for _ in 0..16 {
            let name = it.name("T");
            let known = it.any_type(name, "", 0);
            it.known.push(known);
        }
        for _ in 0..4 {
            let (name, id) = (it.name("M"), it.last_id);
            it.body("sbe:message", &format!(r#"name="{name}" id="{id}""#), 0, 0);
        }
        it
    }

    /// The file of types, which the schema includes by the name `types_file`, and the schema.
    pub fn files(&self, version: u32, types_file: &str) -> (String, String) {
        let join = |pieces: &Pieces| -> String {
            pieces.iter().filter(|(since, _)| *since <= version).map(|(_, text)| format!("{text}\n")).collect()
        };
        let schema = format!(
            r#"<sbe:messageSchema xmlns:sbe="http://fixprotocol.io/2016/sbe" xmlns:xi="http://www.w3.org/2001/XInclude"
                package="p" id="9" version="{version}" byteOrder="{}" headerType="header">
            <xi:include href="{types_file}"/>{}</sbe:messageSchema>"#,
            self.byte_order,
            join(&self.messages)
        );
        (format!("<types>{}</types>", join(&self.types)), schema)
    }

    fn name(&mut self, prefix: &str) -> String {
        self.last_id += 1;
        format!("{prefix}{}", self.last_id)
    }

    fn pick<T: Clone>(&mut self, items: &[T]) -> T {
        items[self.random.usize(..items.len())].clone()
    }

    fn declare(&mut self, text: String) {
        self.types.push((0, text));
    }

    fn headers(&mut self) {
        let member = |name: &str, primitive: &str| format!(r#"<type name="{name}" primitiveType="{primitive}"/>"#);
        let mut members = ["blockLength", "templateId", "schemaId", "version"].map(|it| member(it, "uint16")).to_vec();
        members.extend(self.random.bool().then(|| member("sequence", "uint32")));
        self.random.shuffle(&mut members);
        self.declare(format!(r#"<composite name="header">{}</composite>"#, members.concat()));
        let length = member("blockLength", "uint16");
        for (name, count) in [
            ("groupSizeEncoding", member("numInGroup", "uint16")),
            ("shortGroup", member("numInGroup", "uint8")),
            ("paddedGroup", r#"<type name="numInGroup" primitiveType="uint8" offset="7"/>"#.to_owned()),
        ] {
            self.declare(format!(r#"<composite name="{name}">{length}{count}</composite>"#));
        }
        for index in 0..=CHARSETS.len() {
            let length =
                member("length", self.pick(&["uint8", "uint16", "uint32"])).replace("32\"", r#"32" maxValue="999""#);
            let charset = CHARSETS.get(index).map(|it| format!(r#"characterEncoding="{it}""#)).unwrap_or_default();
            let bytes = format!(r#"<type name="varData" primitiveType="uint8" length="0" {charset}/>"#);
            self.declare(format!(r#"<composite name="data{index}">{length}{bytes}</composite>"#));
        }
    }

    /// Declares a type, or at a `depth` above 0 a member of the composite that is being declared.
    fn any_type(&mut self, name: String, offset: &str, depth: usize) -> Type {
        let named = format!(r#"name="{name}" {offset}"#);
        let (integer, integer_size) = self.pick(&INTEGERS);
        let optional = self.pick(&["", r#"presence="optional""#]);
        let mut presence = vec![String::new()];
        let size = match self.random.u32(..if depth < 3 { 11 } else { 9 }) {
            0 => {
                let null = self.pick(&["0", "100"]);
                self.declare(format!(
                    r#"<type {named} primitiveType="{integer}" presence="optional" nullValue="{null}"/>"#
                ));
                integer_size
            }
            1 => {
                let ((item, size), length) =
                    (self.pick(&[(integer, integer_size), ("double", 8)]), self.random.usize(1..5));
                self.declare(format!(r#"<type {named} primitiveType="{item}" length="{length}" {optional}/>"#));
                size * length
            }
            2 => {
                let (charset, length) = (self.pick(&CHARSETS), 2 * self.random.usize(1..6));
                let text = format!(r#"primitiveType="char" length="{length}" characterEncoding="{charset}""#);
                self.declare(format!("<type {named} {text} {optional}/>"));
                length
            }
            3 => {
                let (primitive, value) =
                    self.pick(&[(integer, "42"), ("char", "X"), ("char", "XNYS"), ("float", "-1.5")]);
                self.declare(format!(
                    r#"<type {named} primitiveType="{primitive}" presence="constant">{value}</type>"#
                ));
                0
            }
            4 | 5 => {
                let (encoding, size) =
                    self.pick(&[("char", 1), ("uint8", 1), ("int8", 1), ("uint16", 2), ("int32", 4)]);
                self.declare(format!(r#"<enum {named} encodingType="{encoding}">"#));
                for index in 0..4 {
                    let value = match encoding {
                        "char" => char::from(b'A' + index).to_string(),
                        "int8" | "int32" => (i32::from(index) * 40 * size as i32 - 40).to_string(),
                        _ => (usize::from(index) * 80 * size).to_string(),
                    };
                    let since = u32::from(index).saturating_sub(1);
                    let text = format!(r#"<validValue name="V{index}" sinceVersion="{since}">{value}</validValue>"#);
                    self.types.push((since, text));
                }
                self.declare("</enum>".into());
                presence
                    .extend([r#"presence="optional""#.into(), format!(r#"presence="constant" valueRef="{name}.V1""#)]);
                size
            }
            6 => {
                let (encoding, size) = self.pick(&[("uint8", 1), ("uint16", 2), ("uint32", 4), ("uint64", 8)]);
                let choices = [0, 3, 8 * size - 1].map(|bit| format!(r#"<choice name="b{bit}">{bit}</choice>"#));
                self.declare(format!(r#"<set {named} encodingType="{encoding}">{}</set>"#, choices.concat()));
                size
            }
            7 | 8 => {
                let constant = self.pick(&[None, Some(-9), Some(-2), Some(-25), Some(0), Some(3)]);
                let exponent = constant.map_or("/>".into(), |it| format!(r#"presence="constant">{it}</type>"#));
                self.declare(format!(
                    r#"<composite {named}><type name="mantissa" primitiveType="{integer}" {optional}/>
                    <type name="exponent" primitiveType="int8" {exponent}</composite>"#
                ));
                presence = any_presence();
                integer_size + usize::from(constant.is_none())
            }
            _ => {
                presence = any_presence();
                self.composite(&named, depth)
            }
        };
        Type { name, size, presence }
    }

    fn composite(&mut self, named: &str, depth: usize) -> usize {
        self.declare(format!(r#"<composite {named}><type name="first" primitiveType="int16"/>"#));
        let mut end = 2;
        for _ in 0..self.random.usize(..4) {
            let (name, offset) = (self.name("m"), self.offset(&mut end));
            // sbe-tool lets a `ref` name only a declared type.
            let declared: Vec<_> = self.known.iter().filter(|it| it.name.starts_with('T')).cloned().collect();
            end += if declared.is_empty() || self.random.bool() {
                self.any_type(name, &offset, depth + 1).size
            } else {
                let used = self.pick(&declared);
                self.declare(format!(r#"<ref name="{name}" type="{}" {offset}/>"#, used.name));
                used.size
            };
        }
        self.declare("</composite>".into());
        end
    }

    /// Now and then leaves a hole.
    fn offset(&mut self, end: &mut usize) -> String {
        if self.random.u32(..4) > 0 {
            return String::new();
        }
        *end += self.random.usize(..6);
        format!(r#"offset="{end}""#)
    }

    fn later(&mut self, since: u32) -> u32 {
        (since + u32::from(self.random.u32(..4) == 0)).min(NEWEST)
    }

    fn body(&mut self, tag: &str, attributes: &str, since: u32, depth: usize) {
        let start = self.messages.len();
        let (mut end, mut version) = (0, since);
        for _ in 0..self.random.usize(..8) {
            version = self.later(version);
            let (name, id, used) = (self.name("f"), self.last_id, self.pick(&self.known.clone()));
            let (presence, offset) = (self.pick(&used.presence), self.offset(&mut end));
            end += if presence.contains("constant") { 0 } else { used.size };
            let attributes = format!(r#"name="{name}" id="{id}" type="{}" sinceVersion="{version}""#, used.name);
            self.messages.push((version, format!("<field {attributes} {presence} {offset}/>")));
        }
        let length = if self.random.bool() { format!(r#"blockLength="{}""#, end + 3) } else { String::new() };
        self.messages.insert(start, (since, format!("<{tag} {attributes} {length}>")));

        // An older reader can step over only what is added at the very end of a message.
        let (may_grow, mut version) = (depth == 0 || !self.suits_older_readers, since);
        for _ in 0..self.random.usize(..if depth < 3 { 3 } else { 1 }) {
            version = if may_grow { self.later(version) } else { version };
            let (name, id) = (self.name("g"), self.last_id);
            let header = self.pick(&["", r#"dimensionType="shortGroup""#, r#"dimensionType="paddedGroup""#]);
            let attributes = format!(r#"name="{name}" id="{id}" sinceVersion="{version}" {header}"#);
            self.body("group", &attributes, version, depth + 1);
        }
        for _ in 0..self.random.usize(..3) {
            version = if may_grow { self.later(version) } else { version };
            let (name, id, index) = (self.name("d"), self.last_id, self.random.usize(..=CHARSETS.len()));
            let text = format!(r#"<data name="{name}" id="{id}" type="data{index}" sinceVersion="{version}"/>"#);
            self.messages.push((version, text));
        }
        self.messages.push((since, format!("</{tag}>")));
    }
}

fn any_presence() -> Vec<String> {
    vec![String::new(), r#"presence="optional""#.into()]
}
