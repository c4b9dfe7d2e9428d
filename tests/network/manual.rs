//! The commands of the page on operations, as one script, on one host that has all the page's addresses.

use crate::{in_namespaces, run};
use std::process::Command;
use support::*;

/// `c-tests/package/check.sh` runs the blocks that need an installed package.
#[test]
fn the_commands_on_the_operations_page_run() {
    in_namespaces("1g", || {
        (1..=4).for_each(|host| _ = run(&format!("ip address add 10.99.0.{host}/32 dev lo")));
        let site = Site::new();
        let mut script = "trap 'kill $(jobs -p) 2> /dev/null; wait' EXIT\n".to_owned();
        for (language, text) in blocks("docs/operations.md") {
            match &*language {
                "sh" if text.contains("dpkg") => {}
                "sh" => script += &format!("rm -f printed; {{\n{text}}} > printed\n"),
                "text" => script += &format!("diff - printed <<'END'\n{text}END\n"),
                "yaml" => {
                    std::fs::write(site.file(text.lines().next().unwrap().trim_start_matches("# ")), &text).unwrap()
                }
                other => panic!("nothing checks a block of {other:?}"),
            }
        }
        let tools = std::path::Path::new(aconn_path()).parent().unwrap();
        let mut bash = Command::new("bash");
        bash.args(["-euxo", "pipefail", "-c", &script]).current_dir(site.file("")).env("AERON_JAR", aeron_jar());
        bash.env("PATH", format!("{}:{}", tools.display(), std::env::var("PATH").unwrap()))
            .env("AERON_DIR", site.directory());
        assert!(Process::spawn(bash.env("JDK_JAVA_OPTIONS", "-XX:TieredStopAtLevel=1")).wait().success());
    });
}
