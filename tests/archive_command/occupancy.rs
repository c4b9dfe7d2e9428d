//! One Archive for each directory, and for each control stream of a driver.

use crate::fixture::*;

#[test]
fn a_second_on_a_driver_is_refused_whoever_started_the_first() {
    for is_plain in [false, true] {
        let site = Site::new();
        let _first = if is_plain { plain_archive(&site, &[]) } else { site.archive(&[]) };
        let mut sink = abi::recorder(&site.external());
        sink.send_and_flush(0..10);
        let words = ["another Archive", "stream 10", "aeron.archive.local.control.stream.id"];
        start_archive(&site, "--attach --archive-dir second").end().fails(4, &words);
        assert!(!site.file("second").exists());
        sink.send_and_flush(10..20);
        assert_numbers(&replay(&site.external()), 0..20);
    }
}

#[test]
fn the_recordings_of_an_archive_whose_mark_file_is_elsewhere_are_left_alone() {
    let (site, other) = (Site::new(), Site::new());
    let _first = plain_archive(&site, &["-Daeron.archive.mark.file.dir=marks"]);
    let mut sink = abi::recorder(&site.external());
    sink.send_and_flush(0..10);
    let second = |arguments: &str| {
        let arguments = format!("--aeron-directory-name {} {arguments}", other.directory().display());
        start_archive(&site, &arguments).end().fails(4, &["another is running"]);
    };
    second("");
    second("--archive-dir second -Daeron.archive.mark.file.dir=marks");
    start_script(&site, &format!("cp -r archive {}", other.file("").display())).end().ok();
    let _on_a_copy = other.archive(&[]);
    fs::remove_file(site.file("archive/archive-mark.lnk")).unwrap();
    second("");
    sink.send_and_flush(10..20);
    assert_numbers(&replay(&site.external()), 0..20);
}

#[test]
fn of_those_that_start_in_the_same_instant_one_runs() {
    for arguments in ["", "--attach"] {
        let site = Site::new();
        let _driver = (!arguments.is_empty()).then(|| site.c_driver(json!({})));
        let start = |name| start_archive(&site, &format!("--archive-dir {name} {arguments}"));
        let mut all = ["first", "second", "third", "first"].map(start);
        wait_until("all but one to end", || {
            all.iter_mut().filter_map(|it| it.process.has_ended().then_some(())).count() >= 3
        });
        wait_until("one to be ready", || all.iter().any(|it| it.stderr().contains(READY)));
        let (ran, refused): (Vec<_>, Vec<_>) = all.into_iter().partition(|it| it.stderr().contains(READY));
        refused.into_iter().for_each(|it| _ = it.end().fails(4, &["cannot start"]));
        assert_eq!(ran.len(), 1);
        assert_records(&site.external());
    }
}

#[test]
fn with_the_mark_file_in_the_drivers_directory_both_start_again_after_a_kill() {
    for is_attached in [false, true] {
        let site = Site::new();
        let mark = format!("-Daeron.archive.mark.file.dir={}", site.directory().display());
        let start = || match is_attached {
            true => (Some(site.c_driver(json!({}))), site.archive(&[&mark, "--attach"])),
            false => (None, site.archive(&[&mark])),
        };
        let (driver, mut archive) = start();
        record(&site.external(), 0..10);
        assert!(site.directory().join("archive-mark.dat").exists());
        if is_attached {
            drop(archive);
            archive = site.archive(&[&mark, "--attach"]);
        }
        // As an Archive saves the errors of the one before it.
        fs::write(site.directory().join("archive-2025-01-01-00-00-00-000+0000-error.log"), "an error").unwrap();
        drop((archive, driver));
        let _servers = start();
        assert_numbers(&replay(&site.external()), 0..10);
    }
}
