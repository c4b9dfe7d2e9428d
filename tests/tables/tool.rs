//! `aconn sub --schema` and `aconn export`, on one real Archive.

use crate::fixture::{message, xml};
use support::run::*;

const EXPORT: &str = "export --stream-id 1001";

fn record(site: &Site, stream_id: i32, payloads: impl Iterator<Item = Vec<u8>>) {
    let frames = payloads.flat_map(|payload| [(payload.len() as u32).to_be_bytes().to_vec(), payload].concat());
    publish(site, &format!("--record --binary --stream-id {stream_id}"), frames.collect::<Vec<_>>()).ok();
}

/// With the hidden ones.
fn names(site: &Site, directory: &str) -> Vec<String> {
    let entries = fs::read_dir(site.file(directory)).unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().into_string().unwrap()).collect();
    names.sort();
    names
}

fn assert_is_parquet(site: &Site, name: &str) {
    let bytes = fs::read(site.file(name)).unwrap();
    assert!(bytes.starts_with(b"PAR1") && bytes.ends_with(b"PAR1"), "{name}");
}

#[test]
fn the_tool_decodes_and_exports() {
    let site = Site::new();
    let _archive = site.archive(&[]);
    let schema = xml("", r#"<field name="size" id="1" type="int8"/></sbe:message><sbe:message name="Other" id="2">"#);
    fs::write(site.file("s.xml"), schema).unwrap();
    record(&site, 1001, [message(1, &[5], &[]), message(1, &[0xFF], &[])].into_iter());
    record(&site, 1002, [message(1, &[5], &[]), b"junk".to_vec(), message(1, &[6], &[])].into_iter());
    let mut random = fastrand::Rng::with_seed(1);
    record(&site, 1003, (0..2000).map(|_| (0..1000).map(|_| random.u8(..)).collect()));

    sub_writes_each_message_as_json(&site);
    an_export_appears_whole_and_replaces_nothing_unasked(&site);
    an_export_has_every_run_of_a_publisher(&site);
    an_export_keeps_what_does_not_decode(&site);
    an_export_that_fails_leaves_nothing(&site);

    let on_terminal = "exec script -qefc 'stty cols 100; aconn export --stream-id 1003 -o long' /dev/null";
    assert_mentions(&start_script(&site, on_terminal).end().ok(), &["replaying", "left"]);
}

fn sub_writes_each_message_as_json(site: &Site) {
    let lines = |text: &str| text.lines().map(|line| line.parse().unwrap()).collect::<Vec<Value>>();
    let sub = "sub --mode archive --schema s.xml --stream-id";
    let good = run(site, &format!("{sub} 1001")).exits(0);
    let session = &lines(&good.stdout)[0]["sessionId"];
    let line = |position, size| json!({"sessionId": session, "position": position, "value": 0, "template": "M", "fields": {"size": size}});
    assert_eq!((lines(&good.stdout), &*good.stderr), (vec![line(64, 5), line(128, -1)], ""));

    let mixed =
        lines(&run(site, &format!("{sub} 1002")).fails(3, &["position 128", "does not decode", "4 bytes"]).stdout);
    assert_eq!([&mixed[0]["fields"]["size"], &mixed[1]["position"], &mixed[2]["fields"]["size"]], [5, 128, 6]);
    assert_eq!([&mixed[1]["base64"], &mixed[1]["error"]], ["anVuaw==", "it has 4 bytes, and a header takes 8"]);

    let with_events = run(site, &format!("{sub} 1001 --format jsonl")).ok();
    let all = lines(&with_events);
    assert_eq!(all.iter().filter(|it| it["kind"] == "MESSAGE" && it["template"] == "M").count(), 2);
    assert_eq!(all.last().unwrap()["kind"], "REPLAY_ENDED");
    publish(site, "--record --format jsonl --stream-id 1004", with_events).ok();
    assert_eq!(lines(&run(site, &format!("{sub} 1004")).ok())[1]["fields"], json!({"size": -1}));

    run(site, "sub --schema absent.xml").fails(2, &["absent.xml", "No such file"]);
    run(site, "sub --schema s.xml --binary").fails(2, &["cannot be used with"]);
}

fn an_export_appears_whole_and_replaces_nothing_unasked(site: &Site) {
    fs::create_dir(site.file("a")).unwrap();
    run(site, &format!("{EXPORT} --schema s.xml -o a/all/")).ok();
    run(site, &format!("{EXPORT} --schema s.xml --template M -o a/m.parquet")).ok();
    run(site, &format!("{EXPORT} -o a/raw.parquet")).ok();
    assert_eq!(names(site, "a/all"), ["M.parquet", "Other.parquet"]);
    ["all/M", "all/Other", "m", "raw"].iter().for_each(|name| assert_is_parquet(site, &format!("a/{name}.parquet")));
    assert_eq!(fs::read(site.file("a/m.parquet")).unwrap(), fs::read(site.file("a/all/M.parquet")).unwrap());

    for (arguments, cause) in [
        ("-o a/all --overwrite", "a/all: it exists"),
        ("-o a/m.parquet", "--overwrite"),
        ("-o a/new.parquet --schema s.xml", "--template of M, Other"),
        ("-o a/new --schema s.xml --template N", "it has M, Other"),
        ("-o a/new --mode catch_up", "--mode archive"),
    ] {
        run(site, &format!("{EXPORT} {arguments}")).fails(2, &[cause]);
    }
    run(site, &format!("{EXPORT} -o a/m.parquet --overwrite")).ok();
    assert_eq!(fs::read(site.file("a/m.parquet")).unwrap(), fs::read(site.file("a/raw.parquet")).unwrap());
    assert_eq!(names(site, "a"), ["all", "m.parquet", "raw.parquet"]);
    let script = format!("umask 027; aconn {EXPORT} -o a/shared; stat -c %a a/shared a/shared/*");
    assert_eq!(start_script(site, &script).end().ok(), "750\n640\n");
}

fn an_export_has_every_run_of_a_publisher(site: &Site) {
    (1..=2).for_each(|size| record(site, 1005, [message(1, &[size], &[])].into_iter()));
    let export = |name: &str, flags: &str| {
        run(site, &format!("export --stream-id 1005 -o {name}.parquet {flags}")).ok();
        fs::read(site.file(&format!("{name}.parquet"))).unwrap()
    };
    let (plain, all) = (export("plain", ""), export("all", "--recordings all"));
    assert!(plain == all && plain != export("latest", "--recordings latest"));
}

fn an_export_keeps_what_does_not_decode(site: &Site) {
    fs::create_dir(site.file("b")).unwrap();
    let export = "export --stream-id 1002 --schema s.xml";
    run(site, &format!("{export} -o b/all")).fails(3, &["position 128", "b/all/undecoded-messages.parquet"]);
    assert_eq!(names(site, "b/all"), ["M.parquet", "Other.parquet", "undecoded-messages.parquet"]);
    run(site, &format!("{export} --template M -o b/m.parquet")).fails(3, &["b/m.undecoded-messages.parquet"]);
    assert_eq!(names(site, "b"), ["all", "m.parquet", "m.undecoded-messages.parquet"]);
    run(site, &format!("{export} --template M -o b/m.parquet --overwrite --stream-id 1001")).ok();
    assert_eq!(names(site, "b"), ["all", "m.parquet"]);
}

fn an_export_that_fails_leaves_nothing(site: &Site) {
    fs::create_dir(site.file("c")).unwrap();
    fs::write(site.file("c/old.parquet"), "old").unwrap();
    run(site, "export --stream-id 1999 -o c/new").fails(5, &["no recording"]);
    run(site, &format!("{EXPORT} -o c/absent/new")).fails(1, &["c/absent/new", "No such file"]);
    for output in ["c/new", "c/new.parquet", "c/old.parquet --overwrite"] {
        let script = format!("ulimit -f 100; exec aconn export --stream-id 1003 -o {output}");
        start_script(site, &script).end().fails(1, &["File too large"]);
    }
    assert_eq!(names(site, "c"), ["old.parquet"]);
    assert_eq!(fs::read_to_string(site.file("c/old.parquet")).unwrap(), "old");
}
