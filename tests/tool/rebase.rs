//! `aconn checkpoint --rebase`.

use crate::replay::{REPLAY, checkpoint, record, site_with_recording};
use support::run::*;

#[test]
fn a_checkpoint_of_another_archive_is_replaced_with_repeats_or_with_a_gap() {
    let (first, archive) = site_with_recording(10);
    run(&first, &format!("{REPLAY} --count 4")).ok();
    let foreign = fs::read(first.file("at.json")).unwrap();
    drop(archive);
    let _driver = first.c_driver(json!({}));
    run(&first, "checkpoint at.json --rebase gap --archive-timeout-millis 200").fails(4, &["unchanged"]);
    assert_eq!(fs::read(first.file("at.json")).unwrap(), foreign);

    let (site, _archive) = site_with_recording(10);
    fs::write(site.file("at.json"), &foreign).unwrap();
    run(&site, "checkpoint at.json").exits(5);
    let token =
        run(&site, "checkpoint at.json --rebase repeat").fails(0, &["may repeat", "at.json.before-rebase"]).stdout;
    assert_eq!(checkpoint(&site)["token"], token.trim());
    assert_eq!(fs::read(site.file("at.json.before-rebase")).unwrap(), foreign);
    assert_eq!(run(&site, REPLAY).ok(), lines(0..10));

    // A file with only a token stays one, and standard input is only read.
    let bare = serde_json::from_slice::<Value>(&foreign).unwrap()["token"].as_str().unwrap().to_owned();
    fs::write(site.file("at.json"), &bare).unwrap();
    let token = run(&site, "checkpoint /dev/stdin --rebase gap < at.json").ok();
    assert_eq!(fs::read_to_string(site.file("at.json")).unwrap(), bare);
    assert_eq!(run(&site, "checkpoint at.json --rebase gap").ok(), token);
    assert_eq!(fs::read_to_string(site.file("at.json")).unwrap(), token);
    record(&site, 10..20);
    assert_eq!(run(&site, REPLAY).fails(3, &["gaps: 1"]).stdout, lines(10..20));

    let reader = start(&site, &format!("{REPLAY} --mode catch_up"));
    record(&site, 20..21);
    reader.await_stdout("message 20");
    run(&site, "checkpoint at.json --rebase gap").fails(5, &["another aconn sub"]);
}
