//! The service's Java against the rule that readers run.

use aconn_base::ids::{SessionId, StreamId};
use aconn_protocol::sequencer::{Claim, Data, Envelope, Life, NO_VALUE, Record, Records, Sender, Table};
use std::process::Command;
use support::run::*;

const MAX_ENVELOPE: usize = 1_048_544;

fn hex(bytes: &[u8]) -> String {
    if bytes.is_empty() { "-".to_owned() } else { bytes.iter().map(|byte| format!("{byte:02x}")).collect() }
}

/// There are few lives, names and values, so that they often meet. One envelope in four is damaged.
fn random_envelope(random: &mut fastrand::Rng) -> Vec<u8> {
    let (life, attempt) = (Life(random.u64(1..5)), random.u32(..));
    let sender = Sender { life, session_id: SessionId(random.i32(0..8)), attempt };
    let (previous, mut records) = (if random.bool() { NO_VALUE } else { random.i64(0..20) }, Vec::new());
    for value in (previous.max(0) + random.i64(0..3)..).take(random.usize(..4)) {
        Record { value, payload: &[7; 20][..random.usize(..20)] }.append_to(&mut records);
    }
    let (name, replica) = (&[0xff, 0][..random.usize(..3)], &[random.u8(..12)][..random.usize(..2)]);
    let (stream_id, expected_owner) = (StreamId(random.i32(..2).rem_euclid(2)), Life(random.u64(..5)));
    let mut bytes = match random.u8(..10) {
        0 => Envelope::Release(sender),
        1..5 => Envelope::Claim(Claim { life, stream_id, attempt, expected_owner, name, replica }),
        _ => Envelope::Data(Data { sender, previous, records: Records(&records) }),
    }
    .encode();
    let at = random.usize(..bytes.len());
    match random.u8(..12) {
        0 => bytes.truncate(at),
        1 => bytes[at] ^= 1 << random.u8(..8),
        2 => bytes.extend(vec![0; at % 17]),
        _ => {}
    }
    bytes
}

fn random_vectors() -> String {
    let (mut random, mut lines) = (fastrand::Rng::with_seed(7), String::new());
    for _ in 0..40 {
        let mut table = Table::default();
        lines += "reset\n";
        for step in 1..=500 {
            let envelope = random_envelope(&mut random);
            let answer = table.apply(&envelope).map(|applied| hex(&applied.answer.encode(MAX_ENVELOPE)));
            lines += &format!("apply {} {}\n", hex(&envelope), answer.as_deref().unwrap_or("-"));
            if step % 250 == 0 {
                lines += &format!("table {0}\nrestore {0}\n", hex(&table.snapshot()));
            }
        }
    }
    lines
}

#[test]
fn the_service_answers_every_envelope_as_a_reader_would() {
    let (site, kept) = (Site::new(), root().join("crates/protocol/src/sequencer/vectors.txt"));
    fs::write(site.file("random.txt"), random_vectors()).unwrap();
    let launcher = root().join("crates/launcher/java/launcher.jar");
    let class_path = std::env::join_paths([launcher, aeron_jar(), site.file("")]).unwrap();
    let mut javac = Command::new("javac");
    javac.args(["-J-XX:TieredStopAtLevel=1", "-Xlint:all", "-sourcepath", "", "-Werror", "-cp"]).arg(&class_path);
    javac.arg("-d").arg(site.file("")).arg(root().join("tests/sequencer/TableVectors.java"));
    assert!(javac.status().unwrap().success());

    let files = [kept, site.file("random.txt")];
    let output = java().arg("-cp").arg(class_path).arg("io.aeron.archive.TableVectors").args(&files).output().unwrap();
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let text = String::from_iter(files.map(|file| fs::read_to_string(file).unwrap()));
    let count = text.lines().filter(|line| !line.is_empty() && !line.starts_with('#')).count();
    assert_eq!(String::from_utf8_lossy(&output.stdout).trim(), count.to_string());
}
