//! The decoder against sbe-tool, which shares nothing with it.

use crate::fixture::{batches, json, rows};
use crate::generated::{Generated, NEWEST};
use aconn_tables::{ParquetFile, Schema};
use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use support::run::*;

const AERON_SCHEMAS: [&str; 5] = [
    "archive/aeron-archive-codecs.xml",
    "archive/aeron-archive-mark-codecs.xml",
    "cluster/aeron-cluster-codecs.xml",
    "cluster/aeron-cluster-mark-codecs.xml",
    "cluster/aeron-cluster-node-state-codecs.xml",
];

fn output_of(command: &mut Command) -> String {
    let output = command.output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    String::from_utf8(output.stdout).unwrap()
}

/// Each pair is the schema that messages are written by, and the one that they are read by. Gives how many were compared.
fn compare(pairs: &[[PathBuf; 2]]) -> usize {
    let jars = ["sbe-tool-1.38.1.jar", "agrona-2.4.1.jar"].map(|name| aeron_jar().with_file_name(name));
    let mut java = Command::new("java");
    java.args(["-XX:TieredStopAtLevel=1", "--add-opens", "java.base/jdk.internal.misc=ALL-UNNAMED", "-cp"]);
    java.arg(std::env::join_paths(jars).unwrap()).arg(root().join("tests/tables/Oracle.java"));
    let printed = output_of(java.args(pairs.as_flattened()));
    let lines: Vec<[&str; 5]> = printed.lines().map(|it| Vec::from_iter(it.split('\t')).try_into().unwrap()).collect();
    let bytes =
        |hex: &str| (0..hex.len()).step_by(2).map(|at| u8::from_str_radix(&hex[at..][..2], 16).unwrap()).collect();

    let by_pair: Vec<_> = lines.chunk_by(|one, next| one[0] == next[0]).collect();
    assert_eq!(by_pair.len(), pairs.len());
    for (pair, lines) in pairs.iter().zip(by_pair) {
        let schema = Arc::new(Schema::read(&pair[1]).unwrap());
        let payloads: Vec<Vec<u8>> = lines.iter().map(|line| bytes(line[1])).collect();
        for ((&[_, hex, template, as_json, as_arrow], payload), row) in
            lines.iter().zip(&payloads).zip(rows(&schema, &payloads))
        {
            assert_eq!(json(&schema, payload).as_deref(), Ok(as_json), "{template} {hex} of {pair:?}");
            assert_eq!(schema.decode(payload).unwrap().template_name(), template);
            assert_eq!(row, as_arrow, "{template} {hex} of {pair:?}");
        }
        damage(&schema, &payloads);
        for (_, batch) in batches(&schema, &payloads).iter().take(4) {
            let mut file = ParquetFile::new(tempfile::tempfile_in("/dev/shm").unwrap(), batch.schema()).unwrap();
            file.write(batch).and_then(|()| file.finish()).unwrap();
        }
    }
    lines.len()
}

/// A message that has been cut or changed is decoded or reported, and never dropped.
fn damage(schema: &Arc<Schema>, payloads: &[Vec<u8>]) {
    let mut random = fastrand::Rng::with_seed(1);
    let mut damaged = payloads.to_vec();
    for payload in &mut damaged {
        let index = random.usize(..payload.len());
        if random.bool() { payload.truncate(index) } else { payload[index] = random.u8(..) }
    }
    for (payload, row) in damaged.iter().zip(rows(schema, &damaged)) {
        assert_eq!(json(schema, payload).is_err(), row.starts_with(r#"{"error":"#), "{row}");
    }
}

#[test]
fn aerons_own_schemas_decode_as_sbe_tool_decodes_them() {
    let directory = tempfile::tempdir().unwrap();
    let [new, old] = ["1.49.3", "1.46.7"].map(|version| {
        let place = directory.path().join(version);
        fs::create_dir(&place).unwrap();
        output_of(Command::new("jar").arg("xf").arg(jar_of(version)).args(AERON_SCHEMAS).current_dir(&place));
        place
    });
    let mut pairs = AERON_SCHEMAS.map(|name| [new.join(name), new.join(name)]).to_vec();
    for name in [AERON_SCHEMAS[0], AERON_SCHEMAS[2]] {
        pairs.extend([[old.join(name), new.join(name)], [new.join(name), old.join(name)]]);
    }
    assert!(compare(&pairs) > 3000);
}

/// `ACONN_SCHEMAS` sets another number of them.
#[test]
fn generated_schemas_decode_as_sbe_tool_decodes_them_across_versions() {
    let count = std::env::var("ACONN_SCHEMAS").map_or(24, |count| count.parse().unwrap());
    let (directory, mut pairs) = (tempfile::tempdir().unwrap(), Vec::new());
    for seed in 0..count {
        let generated = Generated::new(seed);
        let path = |version| directory.path().join(format!("{seed}-{version}.xml"));
        for version in 0..=NEWEST {
            let types_file = format!("{seed}-{version}-types.xml");
            let (types, schema) = generated.files(version, &types_file);
            fs::write(directory.path().join(types_file), types).unwrap();
            fs::write(path(version), schema).unwrap();
            pairs.push([path(version), path(NEWEST)]);
            pairs.extend((generated.suits_older_readers && version < NEWEST).then(|| [path(NEWEST), path(version)]));
        }
    }
    assert!(compare(&pairs) >= 48 * pairs.len());
}
