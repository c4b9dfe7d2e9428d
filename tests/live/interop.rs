//! The wire format, proved against Aeron's Java client in both directions.

use support::*;

/// Batches cross many term ends on their way out. On the way back, Java shares its publication with a sink of ours.
fn reflect(site: &Site, ours: Value, channel: String) {
    const COUNT: u64 = 10_000;
    let config = |stream_id| with(&ours, json!({"channel": channel, "streamId": stream_id}));
    let mut source = source(&config(2));
    let _java =
        Process::spawn(java().arg(root().join("tests/live/Reflector.java")).arg(site.directory()).arg(&channel));
    let mut sink = connected_sink(&config(1));
    let mut sharer = connected_sink(&with(&config(2), json!({"exclusivePublication": false})));
    let payloads = Vec::from_iter((0..COUNT).map(|number| numbered(number, mixed_length(number))));
    let seen = std::thread::scope(|scope| {
        scope.spawn(|| send(&mut sharer, COUNT..2 * COUNT));
        scope.spawn(|| {
            let mut sent = 0;
            while sent < payloads.len() {
                let message = |index: usize| {
                    payloads
                        .get(sent + index)
                        .filter(|_| index < 64)
                        .map(|payload| (&payload[..], !(sent + index) as i64))
                };
                sent += wait_for("room for a batch", || sink.offer_batch(message).ok());
            }
            assert_eq!(sink.flush(PATIENCE), Ok(()));
        });
        read_messages(&mut source, 2 * COUNT as usize).split_off(1)
    });
    let (reflected, shared): (Vec<_>, Vec<_>) = seen.into_iter().partition(|seen| seen.number() < COUNT);
    assert_numbers(&reflected, 0..COUNT);
    assert_numbers(&shared, COUNT..2 * COUNT);
    assert!(
        reflected.iter().all(|seen| seen.value == !seen.number() as i64 && seen.session_id == shared[0].session_id)
    );
    drop(source);
    assert_eq!((sink.close(), sharer.close()), (Ok(()), Ok(())));
}

fn channels() -> [String; 2] {
    ["aeron:ipc?term-length=64k".to_owned(), udp() + "|term-length=64k"]
}

#[test]
fn on_our_embedded_driver() {
    for channel in channels() {
        let site = Site::new();
        reflect(&site, site.embedded(), channel);
    }
}

#[test]
fn on_the_java_driver() {
    for channel in channels() {
        let site = Site::new();
        let _driver = site.java_driver(&[]);
        reflect(&site, site.external(), channel);
    }
}
