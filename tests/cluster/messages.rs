//! What goes to a service and comes back.

use aconn_base::config::ClusterConfig;
use support::allocations::ALLOCATIONS;
use support::*;

/// Around the edges of a frame of 1,408 bytes, which has a header and a session header.
const LENGTHS: [usize; 12] = [0, 1, 31, 32, 33, 1343, 1344, 1345, 2720, 2721, 5000, 100_000];

fn payload(length: usize) -> Vec<u8> {
    (0..length).map(|index| (index * 7 + length) as u8 | 0x80).collect()
}

fn assert_echoes_every_length(cluster: &Cluster) {
    let mut session = Session::open(&cluster.config());
    let now = || std::time::UNIX_EPOCH.elapsed().unwrap().as_millis() as i64;
    let start = now();
    // Enough rounds to wrap the log.
    for _ in 0..80 {
        LENGTHS.iter().for_each(|&length| _ = session.sink.offer(&payload(length)).unwrap());
        let seen = read_messages(&mut session.source, LENGTHS.len());
        assert_eq!(Vec::from_iter(seen.iter().map(|seen| seen.payload.clone())), LENGTHS.map(payload));
        assert!(seen.iter().all(|seen| (start..=now()).contains(&seen.value) && seen.stream_id == 102));
    }
    let (sent, read, bytes) =
        (session.sink.metrics(), session.source.metrics(), 80 * LENGTHS.iter().sum::<usize>() as u64);
    assert_eq!((sent.published_count, sent.published_bytes), (960, bytes));
    assert_eq!(
        (read.received_count, read.received_bytes, read.session_count, read.malformed_count),
        (960, bytes, 1, 0)
    );
    assert_eq!(session.sink.close(), Ok(()));
}

#[test]
fn every_length_comes_back_whole_with_the_clusters_time() {
    assert_echoes_every_length(&Cluster::single(&[]));
}

#[test]
fn an_older_cluster_works() {
    assert_echoes_every_length(&Cluster::of(1, "1.42.0", &[]).started());
}

#[test]
fn offers_batches_and_claims_arrive_in_order_and_allocate_nothing() {
    let cluster = Cluster::single(&[]);
    let config = ClusterConfig::from_json(roomy(&with(&cluster.config(), json!({"binaryMode": true}))).to_string());
    let (mut sink, mut source) = aconn_core::cluster::connect(config.unwrap()).unwrap();
    let (messages, mut events) =
        (Vec::from_iter((0..13).map(|number| numbered(number, 8 + 120 * number as usize))), [Event::default(); 8]);
    let mut round = || {
        sink.offer(&messages[0]).unwrap();
        sink.offer_value(&messages[1], 7).unwrap();
        sink.claim(messages[2].len()).unwrap().fill(0xFF);
        sink.abort().unwrap();
        sink.claim(messages[2].len()).unwrap().copy_from_slice(&messages[2]);
        sink.commit().unwrap();
        assert_eq!(sink.offer_batch(|index| Some((&messages.get(3 + index)?[..], 0))), Ok(10));
        let mut expected = messages.iter();
        while expected.len() > 0 {
            source.wait(PATIENCE).unwrap();
            let replies = source.receive(&mut events).unwrap().filter(|lent| lent.event.kind == ACONN_EVENT_MESSAGE);
            replies.for_each(|reply| assert_eq!(reply.payload, expected.next().unwrap()));
        }
    };
    (0..10).for_each(|_| round());
    let warm = ALLOCATIONS.get();
    (0..300).for_each(|_| round());
    assert_eq!(ALLOCATIONS.get(), warm);
    assert_eq!(sink.metrics().published_bytes, source.metrics().received_bytes);

    assert!(sink.claim(1344).is_ok() && sink.abort().is_ok());
    assert_eq!(sink.claim(1345).err(), Some(Status::TooLarge));
    assert_mentions(&sink.report().last_error(), &["1344"]);
}

#[test]
fn the_limits_and_the_keys_of_sources_and_sinks_apply() {
    let cluster = Cluster::single(&[]);
    let limits = json!({"ingressChannel": "aeron:udp?term-length=64k", "maxMessageBytes": 10, "binaryMode": false});
    let mut session = Session::open(&with(&cluster.config(), limits));
    assert_eq!(session.sink.offer(&[0; 8161]), Err(Status::TooLarge));
    for message in [&[0; 8160][..], &[0; 11], b"\xFF", b"text"] {
        session.sink.offer(message).unwrap();
    }
    session.sink.offer(b"#do flood 1 100000").unwrap();
    let seen = read_asleep_until(&mut session.source, |seen| seen.value == 100_000);
    let skipped = seen.iter().filter(|seen| seen.kind == ACONN_EVENT_MESSAGE_SKIPPED).map(|seen| seen.value);
    assert_eq!(Vec::from_iter(skipped), [8160, 11, 100_000]);
    assert_eq!(Vec::from_iter(messages(&seen).map(|seen| seen.flags)), [ACONN_FLAG_INVALID_UTF8, 0]);

    let (mut sink, mut held) = abi::try_cluster(&with(&cluster.config(), json!({"cacheEventLog": true}))).unwrap();
    sink.send(0..3);
    wait_until("the replies to be cached", || {
        poll(&mut held, 8).unwrap().is_empty() && held.metrics().received_count == 3
    });
    held.start_complete();
    assert_numbers(&read_messages(&mut held, 3), 0..3);
}

#[test]
fn sessions_that_share_a_channel_see_only_their_own_replies() {
    let (cluster, site) = (Cluster::single(&[]), Site::new());
    let config = with(&cluster.config(), json!({"aeronDirectoryName": site.directory(), "egressChannel": udp()}));
    let mut sessions = [Session::open(&config), Session::open(&config)];
    for number in 0..1000 {
        sessions[0].sink.offer(&numbered(number, mixed_length(number))).unwrap();
        sessions[1].sink.offer(&numbered(5000 + number, mixed_length(number))).unwrap();
    }
    for (session, first) in sessions.iter_mut().zip([0, 5000]) {
        let seen = read_messages(&mut session.source, 1000);
        assert_numbers(&seen, first..first + 1000);
        assert!(seen.iter().all(|seen| i64::from(seen.session_id) == session.id));
        session.assert_echoes(7..8);
    }
}

#[test]
fn ipc_reaches_a_leader_on_the_same_driver() {
    let cluster = Cluster::single(&[]);
    Session::open(&json!({"aeronDirectoryName": cluster.members[0].site.directory()})).assert_echoes(0..1000);
}

#[test]
fn a_host_that_keeps_a_batch_and_never_polls_holds_nothing_back() {
    let cluster = Cluster::single(&[]);
    let mut other = Session::open(&cluster.config());
    for length in [1000, 5000] {
        let Session { mut sink, mut source, id } =
            Session::open(&with(&cluster.config(), json!({"cacheLimitBytes": 100_000})));
        sink.offer(b"kept").unwrap();
        source.await_event().unwrap();
        let mut events = [Event::default()];
        let (_, kept) = source.lend(&mut events).unwrap().next().unwrap();
        // Far more than the terms hold.
        sink.offer(format!("#do flood 5000 {length}").as_bytes()).unwrap();
        wait_until("the service to finish", || other.describe(id) == "null 5001");
        assert_eq!(kept, b"kept");

        sink.offer(b"last").unwrap();
        wait_until("the service to answer that too", || other.describe(id) == "null 5002");
        let frames = (32 + length as i64).div_euclid(1376) + 1;
        let stream_bytes = (32 + length + 32 * frames as u64).next_multiple_of(32) as i64;
        let (mut next, mut gaps) = (0i64, 0);
        read_until(&mut source, |seen| {
            match seen.kind {
                ACONN_EVENT_GAP => (next, gaps) = (next + seen.value / stream_bytes, gaps + 1),
                _ if seen.payload == b"last" => {}
                _ => {
                    assert_eq!(seen.payload[..8], next.to_le_bytes());
                    next += 1;
                }
            }
            next == 5000
        });
        assert!(gaps > 0 && source.metrics().received_count >= 90_000 / length);
    }
}

#[test]
fn what_is_unknown_on_egress_is_skipped_and_what_is_short_is_counted() {
    let (cluster, site, egress) = (Cluster::single(&[]), Site::new(), udp());
    let config = with(&cluster.config(), json!({"aeronDirectoryName": site.directory(), "egressChannel": egress}));
    let mut session = Session::open(&config);
    let mut stranger = abi::connected_sink(&with(&site.embedded(), json!({"channel": egress, "streamId": 102})));
    let message = |block: u16, template: u16, schema: u16, longs: &[i64], rest: &[u8]| {
        let header = [block, template, schema, 99].map(u16::to_le_bytes).concat();
        [header, longs.iter().flat_map(|long| long.to_le_bytes()).collect(), rest.to_vec()].concat()
    };
    let id = session.id;
    let malformed = [
        vec![],
        vec![1; 7],
        message(24, 1, 111, &[0, id], b""),
        message(8, 1, 111, &[0, id, 0], b"short block"),
        message(24, 1, 101, &[0, id, 0], b"another schema"),
        message(44, 2, 111, &[id, 0, 0, 0, 0], &[0, 0, 0, 0, 0xFF, 0xFF, 0xFF, 0x7F]),
        message(20, 6, 111, &[99, id], &[[0, 0, 0, 0], [9, 0, 0, 0], *b"0=a|", *b"b=c:", *b"1   "].concat()),
    ];
    malformed.iter().for_each(|message| _ = stranger.offer(message).unwrap());
    stranger.offer(&message(8, 27, 111, &[id], b"an admin reply")).unwrap();
    stranger.offer(&message(40, 1, 111, &[0, id, 1234, 0, 0], b"a longer block")).unwrap();
    let last = read_messages(&mut session.source, 1).pop().unwrap();
    assert_eq!((&last.payload[..], last.value), (&b"a longer block"[..], 1234));
    assert_eq!(session.source.metrics().malformed_count, malformed.len() as u64);
    session.assert_echoes(0..10);
}
