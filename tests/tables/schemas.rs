//! Schemas as people save them, wrong ones, and those past a limit.

use crate::fixture::*;
use aconn_tables::Schema;
use std::fs;
use support::assert_mentions;

const FIELD: &str = r#"<field name="a" id="1" type="T"/>"#;
const TYPE: &str = r#"<type name="T" primitiveType="int8"/>"#;

/// The first file is the schema.
fn read(files: &[(&str, &[u8])]) -> Result<Schema, String> {
    let directory = tempfile::tempdir().unwrap();
    for (name, bytes) in files {
        fs::create_dir_all(directory.path().join(name).parent().unwrap()).unwrap();
        fs::write(directory.path().join(name), bytes).unwrap();
    }
    Schema::read(&directory.path().join(files[0].0)).map_err(|error| error.to_string())
}

fn refusal(xml: &str) -> String {
    read(&[("s.xml", xml.as_bytes())]).unwrap_err()
}

#[test]
fn a_schema_is_the_same_however_it_was_saved() {
    let venue = r#"<type name="V" primitiveType="char" presence="constant" characterEncoding="UTF-8">Zürich</type>"#;
    let text = xml(&[TYPE, venue].concat(), &[FIELD, r#"<field name="v" id="2" type="V"/>"#].concat());
    let declared = |encoding| format!("<?xml version='1.0' encoding='{encoding}'?>\n{text}");
    let variants: [Vec<u8>; 7] = [
        format!("\u{FEFF}{}\r\n\r\n", text.replace('\n', "\r\n")).into(),
        declared("ISO-8859-1").chars().map(|letter| letter as u8).collect(),
        format!("\u{FEFF}{}", declared("UTF-16")).encode_utf16().flat_map(u16::to_le_bytes).collect(),
        declared("UTF-16").into(),
        text.replace("sbe:", "").replace("xmlns:sbe", "xmlns").replace("2016", "2017").into(),
        text.replace("Zürich", "<!-- <!DOCTYPE <a> --><![CDATA[Z]]>&#252;rich")
            .replace("id=\"2\"", "id=' 2 ' x='/>'")
            .into(),
        text.replace("<sbe:message ", "<messages><sbe:message ")
            .replace("</sbe:message>", "</sbe:message></messages>")
            .into(),
    ];
    for bytes in variants {
        let schema = read(&[("s.xml", &bytes)]).unwrap();
        assert_eq!(json(&schema, &message(1, &[5], &[])).unwrap(), r#"{"a":5,"v":"Zürich"}"#);
    }
    let undeclared: Vec<_> = text.chars().map(|letter| letter as u8).collect();
    assert_mentions(&read(&[("s.xml", &undeclared)]).unwrap_err(), &["s.xml:17", "not UTF-8"]);
}

#[test]
fn includes_are_found_from_the_file_that_has_them() {
    let include = |attributes| format!(r#"<xi:include xmlns:xi="http://www.w3.org/2001/XInclude" {attributes}/>"#);
    let twice = include(r#"href="../common/all.xml""#).repeat(2);
    let schema = xml(&twice, &include(r#"href="fields.xml" xpointer="element(/1/2)""#));
    let (all, fields) = (format!("<types>{}</types>", include("href='t.xml'")), format!("<a><b/>{FIELD}</a>"));
    let files =
        [("feed/s.xml", &*schema), ("common/all.xml", &all), ("common/t.xml", TYPE), ("feed/fields.xml", &fields)];
    let files = files.map(|(name, text)| (name, text.as_bytes()));
    assert_eq!(json(&read(&files).unwrap(), &message(1, &[5], &[])).unwrap(), r#"{"a":5}"#);
    assert_mentions(&read(&files[..2]).unwrap_err(), &["all.xml:1: include", "t.xml", "No such file"]);

    for (attributes, cause) in [
        ("href='s.xml'", "s.xml includes itself"),
        ("href='.'", "not a plain file"),
        ("href='s.xml' parse='text'", "only XML is included"),
        ("href='file:///s.xml'", "only by its path"),
        ("href='s.xml' xpointer='xpointer(//types)'", "element(/1/2)"),
    ] {
        assert_mentions(&refusal(&xml(&include(attributes), "")), &[cause]);
    }
    let many = xml(&include("href='t.xml'").repeat(257), FIELD);
    assert_mentions(&read(&[("s.xml", many.as_bytes()), ("t.xml", TYPE.as_bytes())]).unwrap_err(), &["256 includes"]);
}

#[test]
fn no_entity_is_expanded() {
    let constant = r#"<type name="T" primitiveType="char" presence="constant">&secret;</type>"#;
    for declaration in
        [r#"[<!ENTITY secret SYSTEM "secret.txt">]"#, r#"SYSTEM "secret.txt""#, r#"[<!ENTITY secret "a">]"#]
    {
        let direct = format!("<!DOCTYPE x {declaration}>{}", xml(constant, FIELD));
        let (including, included) =
            (xml("<xi:include href='t.xml'/>", FIELD), format!("<!DOCTYPE x {declaration}>{constant}"));
        for schema in [direct, including] {
            let files = [("s.xml", schema.as_bytes()), ("t.xml", included.as_bytes()), ("secret.txt", b"hidden")];
            let refusal = read(&files).unwrap_err();
            assert!(refusal.contains("a DOCTYPE is refused") && !refusal.contains("hidden"), "{refusal}");
        }
    }
}

#[test]
fn a_schema_past_a_limit_is_refused() {
    let groups = |depth| r#"<group name="g" id="1">"#.repeat(depth) + &"</group>".repeat(depth);
    let chain = |length: usize, uses: usize| {
        let link = |index: usize| {
            let refs: String = (0..uses).map(|it| format!(r#"<ref name="r{it}" type="C{}"/>"#, index + 1)).collect();
            format!(r#"<composite name="C{index}">{refs}</composite>"#)
        };
        let last = format!(r#"<type name="C{length}" primitiveType="int8" presence="constant">1</type>"#);
        xml(&((0..length).map(link).collect::<String>() + &last), r#"<field name="a" id="1" type="C0"/>"#)
    };
    let repeated =
        |count, pattern: &str| (0..count).map(|it: usize| pattern.replace('#', &it.to_string())).collect::<String>();
    assert!(Schema::parse(xml("", &groups(16)).as_bytes()).is_ok() && Schema::parse(chain(16, 1).as_bytes()).is_ok());
    for (schema, limit) in [
        (xml("", &groups(17)), "nest 16 deep"),
        (chain(17, 1), "nest 16 deep"),
        (chain(20_000, 1), "nest 16 deep"),
        (chain(16, 10), "200000 fields"),
        (xml("", &groups(100_000)), "64 levels"),
        ("<a b='/>'>".repeat(500_000), "64 levels"),
        (format!("<a {}/>", repeated(300_000, "b#='' ")), "64 attributes"),
        (repeated(17, "<a xmlns:n#='x'>"), "16 namespaces"),
        (xml("", "") + &" ".repeat(8 << 20), "8 MiB"),
        (xml(r#"<type name="T" primitiveType="int64" length="4000000000"/>"#, FIELD), "a block may have 1 MiB"),
        (xml(TYPE, &FIELD.replace("\"a\"", &format!("\"{}\"", "a".repeat(256)))), "up to 255"),
    ] {
        assert_mentions(&refusal(&schema), &[limit]);
    }
}

#[test]
fn a_wrong_schema_is_refused_with_its_line_and_cause() {
    let (group, good) = (r#"<group name="g" id="2"/>"#, xml(TYPE, FIELD));
    for (schema, cause) in [
        (xml("", FIELD), r#"s.xml:18: field "a": the schema has no type named "T""#),
        (xml(&[TYPE, &TYPE.replace("int8", "int16")].concat(), FIELD), "another type has the same name"),
        (xml(TYPE, &FIELD.repeat(2)), "another beside it has the same name"),
        (xml(TYPE, &[group, FIELD].concat()), "fields come first"),
        (xml(TYPE, &FIELD.replace("field", "feild")), "holds only: field, group, data"),
        (xml(r#"<composite name="T"><ref name="t" type="T"/></composite>"#, FIELD), "it contains itself"),
        (xml(r#"<type name="T" primitiveType="int8" presence="constant">200</type>"#, FIELD), "not a value of int8"),
        (xml(r#"<set name="T" encodingType="uint8"><choice name="c">8</choice></set>"#, FIELD), "from 0 to 7"),
        (xml(TYPE, &FIELD.replace("/>", r#" presence="constant" valueRef="T.x"/>"#)), "names no value of an enum"),
        (
            xml("", r#"<field name="a" id="1" type="int32"/><field name="b" id="2" type="int8" offset="2"/>"#),
            "ends at 4",
        ),
        (xml(TYPE, r#"<data name="d" id="1" type="T"/>"#), "composite with the integer length"),
        (good.replace("int8", "int64").replace(r#""M""#, r#""M" blockLength="4""#), "its fields take 8"),
        (good.replace(r#""M""#, r#""../M""#), "letters, digits and underscores"),
        (good.replace("schemaId", "schema"), "composite with the integer schemaId"),
        (good.replace(r#"id="7""#, r#"byteOrder="big""#), "littleEndian or bigEndian"),
        (good.replace("</types>", ""), "it is not XML"),
        (String::new(), "it is not XML"),
        ("<types/>".to_owned(), "begins with messageSchema"),
    ] {
        assert_mentions(&refusal(&schema), &["s.xml", cause]);
    }
}
