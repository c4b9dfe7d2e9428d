//! What is refused at create, with nothing left behind.

use crate::fixture::*;

#[test]
fn keys_that_do_not_go_with_it_are_refused() {
    let site = Site::new();
    let remote = json!({"controlRequestChannel": udp(), "controlResponseChannel": ANY_PORT});
    for (changes, mention) in [
        (json!({"launchEmbeddedArchive": false}), "needs launchEmbeddedArchive"),
        (json!({"archiveDirectoryName": "a\0b"}), "NUL"),
        (json!({"streamId": 10}), "Choose another streamId"),
        (json!({"archive": remote}), "only over IPC"),
        (json!({"archive": null, "archives": [remote]}), "only over IPC"),
        (json!({"archive": null, "sequencer": "0=127.0.0.1:9000"}), "launchEmbeddedArchive"),
        (json!({"archive": null, "clusterLog": "0=127.0.0.1:9000"}), "launchEmbeddedArchive"),
        (json!({"archiveDirectoryName": site.directory().join("a")}), "archiveDirectoryName is the driver's"),
    ] {
        let stream = with(&launching(&site), json!({"aeronDirectoryName": site.directory()}));
        let refusal = try_source(&with(&stream, changes)).err().unwrap();
        assert_mentions(&refusal.message, &[mention]);
        assert_eq!(refusal.status, Status::InvalidConfig);
        assert!(!site.file("archive").exists() && !site.directory().exists());
    }
}

#[test]
fn a_missing_or_unfit_java_or_jar_says_what_to_install() {
    let site = Site::new();
    let try_with = |variables: &str| {
        let jar = aeron_jar();
        let command = format!("AERON_JAR={} {variables} $tool {SUB} {LAUNCH}", jar.display());
        start_script(&site, &format!("tool=$(command -v aconn); {command}")).end()
    };
    try_with("PATH= JAVA_HOME=").fails(4, &["no java", "default-jre-headless", "aconn[archive]"]);
    try_with("AERON_JAR=").fails(4, &["no jar", "aeron-connector package", "AERON_JAR"]);
    try_with("AERON_JAR=missing.jar").fails(4, &["no jar at missing.jar, which AERON_JAR names"]);
    assert!(!site.file("archive").exists());

    let old_java = "mkdir -p old/bin; printf '#!/bin/sh\\necho Unrecognized option: $1; exit 1' > old/bin/java";
    start_script(&site, old_java).end().ok();
    try_with("JAVA_HOME=old").fails(4, &["cannot run /", "/old/bin/java", "Permission denied"]);
    start_script(&site, "chmod +x old/bin/java").end().ok();
    try_with("JAVA_HOME=old").fails(4, &["Unrecognized option: --add-opens", "Java 17 or later"]);
}
