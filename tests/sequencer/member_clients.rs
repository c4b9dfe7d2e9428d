//! What clients cannot do to a member.

use crate::member_fixture::*;

/// A message of the Cluster's schema, with these 64-bit fields for its block, and then `rest`.
pub fn message(template_id: u16, fields: &[i64], rest: &[u8]) -> Vec<u8> {
    let header = [8 * fields.len() as u16, template_id, 111, 14].map(u16::to_le_bytes).concat();
    [&header[..], &fields.iter().flat_map(|field| field.to_le_bytes()).collect::<Vec<u8>>(), rest].concat()
}

fn send_raw(endpoint: &str, stream_id: i32, messages: &[Vec<u8>]) -> abi::Sink {
    let channel = format!("aeron:udp?endpoint={endpoint}|term-length=16m");
    let mut sink =
        abi::connected_sink(&json!({"launchEmbeddedDriver": true, "channel": channel, "streamId": stream_id}));
    messages.iter().for_each(|message| _ = sink.offer(message).unwrap());
    assert_eq!(sink.flush(PATIENCE), Ok(()));
    sink
}

#[test]
fn clients_neither_stop_a_member_nor_remove_its_log_nor_keep_another_from_rejoining() {
    let site = Site::new();
    fs::write(site.file("secret"), "correct horse").unwrap();
    let limits =
        ["-Daconn.max.readers=2", "-Daeron.archive.max.concurrent.replays=6", "-Daeron.cluster.max.sessions=1"];
    let mut sequencer =
        Sequencer::of(3).with(&limits).with(&["--secret-file", site.file("secret").to_str().unwrap()]).started();
    let mut sink = producer(&sequencer);
    commit(&mut sink, 0..100);

    let term = sequencer.figure(sequencer.leader(), "term").unwrap();
    let endless = i32::MAX.to_le_bytes();
    let to_consensus = [
        // An order to shut down, a request for votes in a far later term, and a query with an endless channel.
        message(75, &[term, 0], &[]),
        message(51, &[term + 1000, i64::MAX, term + 1000, 1], &[]),
        message(77, &[1, 0], &endless),
        vec![7; 3000],
    ];
    let to_ingress = [
        // A request to connect with endless credentials, an answer to no challenge, and messages too short and too long.
        message(3, &[1, 0], &[&[0; 4][..], &endless].concat()),
        message(8, &[1, 1], &endless),
        message(1, &[term, 1], &[]),
        message(1, &[term, 1, 0], &vec![7; 3 << 19]),
        vec![7; 5],
    ];
    for id in sequencer.ids() {
        send_raw(&sequencer.endpoint(id, 1), 108, &to_consensus);
        send_raw(&sequencer.endpoint(id, 0), 101, &to_ingress);
    }
    let purge = format!("purge --launch-embedded-driver --archives {} --max-size 0 --yes", sequencer.endpoint(0, 4));
    sequencer.snapshot();
    run(&site, &purge).fails(4, &["needs its secret"]);
    commit(&mut sink, 100..200);
    let [leader, _, absent] = sequencer.leader_and_followers();
    assert!(sequencer.figure(leader, "term") < Some(term + 1000));

    let brief = json!({"sequencer": format!("{leader}={}", sequencer.members[leader].address)});
    let reading = catching_up(&with(&sequencer.config(), brief), json!({}));
    let open = || await_some("a reader", || abi::try_source(&reading).ok());
    let mut readers = [open(), open()];
    readers.iter_mut().for_each(|reader| assert_numbers(&read_messages(reader, 200), 0..200));
    let impatient = with(&reading, json!({"archive": {"timeoutMillis": 2000}}));
    await_that("a refusal", || abi::try_source(&impatient).is_err_and(|it| it.message.contains("no replay to spare")));

    sequencer.wipe(absent);
    commit(&mut sink, 200..300);
    sequencer.restart(absent);
    assert_eq!(kept_by(&sequencer, absent), Vec::from_iter(0..300));
}
