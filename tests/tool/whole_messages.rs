//! A file that `sub` writes holds whole messages only, and keeps every byte that others wrote.

use crate::replay::{REPLAY, site_with_recording};
use std::io::Write;
use std::ops::Range;
use support::run::*;

const COUNT: u32 = 1000;
const FORMATS: [&str; 4] = ["", "--show-session --show-position", "--binary", "--format jsonl"];

/// The number of each message in a file. It panics at anything but whole records of that format.
#[track_caller]
fn numbers_in(mut bytes: &[u8], format: &str) -> Vec<u32> {
    let mut texts = Vec::new();
    if format == "--binary" {
        while !bytes.is_empty() {
            let (prefix, rest) = bytes.split_first_chunk().expect("a whole prefix");
            let payload;
            (payload, bytes) = rest.split_at_checked(u32::from_be_bytes(*prefix) as usize).expect("a whole frame");
            texts.push(String::from_utf8_lossy(payload).into_owned());
        }
    }
    for line in str::from_utf8(bytes).unwrap().split_inclusive('\n') {
        let line = line.strip_suffix('\n').expect("a whole line");
        match format {
            "" => texts.push(line.to_owned()),
            "--format jsonl" => texts.extend(line.parse::<Value>().unwrap()["data"].as_str().map(str::to_owned)),
            _ => texts.push(line.splitn(4, '\t').last().unwrap().to_owned()),
        }
    }
    texts.iter().map(|text| text.strip_prefix("message ").and_then(|it| it.parse().ok()).expect(text)).collect()
}

fn all(ranges: &[Range<u32>]) -> Vec<u32> {
    ranges.iter().cloned().flatten().collect()
}

fn out(site: &Site) -> Vec<u8> {
    fs::read(site.file("out")).unwrap()
}

fn append(site: &Site, bytes: &str) {
    fs::File::options().append(true).open(site.file("out")).unwrap().write_all(bytes.as_bytes()).unwrap();
}

fn start_afresh(site: &Site, contents: &str) {
    _ = fs::remove_file(site.file("at.json"));
    fs::write(site.file("out"), contents).unwrap();
}

/// Leaves what a kill leaves three bytes before the end of the last message's write, with no checkpoint saved since.
fn kill_in_last_write(site: &Site, format: &str) {
    run(site, &format!("{REPLAY} --count 0")).ok();
    let checkpoint = fs::read(site.file("at.json")).unwrap();
    let follower = start(site, &format!("{REPLAY} --mode catch_up {format} >> out"));
    let is_written = |text: &str| text.contains(if format.contains("jsonl") { "CAUGHT_UP" } else { "message 999" });
    wait_until("the last write", || is_written(&String::from_utf8_lossy(&out(site))));
    drop(follower);
    fs::write(site.file("at.json"), checkpoint).unwrap();
    fs::File::options().write(true).open(site.file("out")).unwrap().set_len(out(site).len() as u64 - 3).unwrap();
}

#[test]
fn a_file_size_limit_leaves_whole_messages() {
    let (site, _archive) = site_with_recording(COUNT);
    for format in FORMATS {
        // The limit is the driver's files' too, so most of it is used up beforehand.
        let before = (64 << 20) - 1001;
        start_afresh(&site, "");
        fs::File::create(site.file("out")).unwrap().set_len(before).unwrap();
        let limited = format!("ulimit -f 65536; exec aconn {REPLAY} {format} >> out");
        start_script(&site, &limited).end().fails(1, &["cannot write", "too large"]);
        assert!(!numbers_in(&out(&site)[before as usize..], format).is_empty());
        run(&site, &format!("{REPLAY} {format} >> out")).ok();
        assert_eq!(numbers_in(&out(&site)[before as usize..], format), all(&[0..COUNT; 1]), "{format}");
    }
    // With no checkpoint, and a descriptor that does not append: what the shell writes next follows with no hole.
    let script = format!("{{ (ulimit -f 1; aconn {SUB} --mode archive --show-session) || echo end; }} > out");
    start_script(&site, &script).end().ok();
    assert!(!numbers_in(out(&site).strip_suffix(b"end\n").unwrap(), "--show-session").is_empty());
}

#[test]
fn a_full_disk_that_holds_the_checkpoint_too_leaves_each_message_once() {
    let (site, _archive) = site_with_recording(COUNT);
    fs::create_dir(site.file("small")).unwrap();
    for format in FORMATS {
        let sub = format!("aconn {REPLAY} {format} --checkpoint small/at.json >> small/out");
        let script = format!(
            "mount -t tmpfs -o size=16k tmpfs small; {sub} && exit 9; cp small/out full
             mount -o remount,size=1m small; {sub}; cp small/out out"
        );
        fs::write(site.file("full.sh"), script).unwrap();
        start_script(&site, "unshare --map-root-user --mount bash -eu full.sh").end().fails(0, &["No space left"]);
        assert!(!numbers_in(&fs::read(site.file("full")).unwrap(), format).is_empty());
        assert_eq!(numbers_in(&out(&site), format), all(&[0..COUNT; 1]), "{format}");
    }
}

#[test]
fn the_run_after_a_kill_removes_the_half_message_and_nothing_else() {
    let (site, _archive) = site_with_recording(COUNT);
    for format in FORMATS {
        start_afresh(&site, "heading\n");
        kill_in_last_write(&site, format);
        run(&site, &format!("{REPLAY} {format} >> out")).fails(0, &["removed"]);
        // The last record of JSON Lines is an event.
        let whole = if format.contains("jsonl") { COUNT } else { COUNT - 1 };
        assert_eq!(numbers_in(out(&site).strip_prefix(b"heading\n").unwrap(), format), all(&[0..whole, 0..COUNT]));
        assert!(!site.file("at.json.writing").exists());
    }

    for (foreign, separator) in [("a note\n", ""), ("x", "\n")] {
        start_afresh(&site, "");
        kill_in_last_write(&site, "");
        append(&site, foreign);
        let before = String::from_utf8(out(&site)).unwrap();
        run(&site, &format!("{REPLAY} >> out")).fails(0, &["other bytes follow"]);
        assert!(out(&site) == (before + separator + &lines(0..COUNT)).as_bytes());
    }
}

/// The first release left such a file after a full disk, and a power cut can.
#[test]
fn half_a_line_of_which_there_is_no_note_is_completed_or_kept_apart() {
    let (site, _archive) = site_with_recording(10);
    for (tail, kept) in [("messa", ""), ("message 4", ""), ("a note", "a note\n")] {
        start_afresh(&site, "");
        run(&site, &format!("{REPLAY} --count 4 >> out")).ok();
        append(&site, tail);
        run(&site, &format!("{REPLAY} >> out")).ok();
        assert_eq!(String::from_utf8(out(&site)).unwrap(), lines(0..4) + kept + &lines(4..10));
    }
}
