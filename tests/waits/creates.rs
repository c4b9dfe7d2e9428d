//! Each request of a create is answered in time, but together they take too long.

use crate::fixture::*;
use std::process::Command;

#[test]
fn a_create_gives_up_on_a_listing_that_goes_on_and_on() {
    let site = Site::new();
    let mut fill = java();
    fill.arg(root().join("tests/archive/FillCatalogue.java")).arg(site.file("archive"));
    // The Archive lists 256 in each duty cycle, so this takes it 40 s.
    assert!(Process::spawn(fill.args(["100000", "1001", "aeron:ipc"])).wait().success());
    let mut compile = Command::new("javac");
    compile.arg("-cp").arg(aeron_jar()).arg("-d").arg(site.file("")).arg(root().join("tests/waits/Dawdle.java"));
    assert!(Process::spawn(&mut compile).wait().success());
    let _driver = site.c_driver(json!({}));
    let _archive = site.archive(&["--attach", "-Daeron.archive.idle.strategy=Dawdle"]);

    let timeouts = json!({"driverTimeoutMillis": 4000, "archive": {"timeoutMillis": 4000}});
    let config = with(&one(&site.external(), "CATCH_UP"), timeouts);
    assert_refused(&config, Status::ArchiveFailed, &["gave up after 12000 ms", "listing", "archive.timeoutMillis"]);
}
