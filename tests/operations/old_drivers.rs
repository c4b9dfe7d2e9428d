//! The older Java drivers that users pin.

use crate::fixture::*;
use crate::holes::gaps;

fn on_old_drivers(test: impl Fn(&Site)) {
    for version in ["1.46.7", "1.42.0"] {
        eprintln!("driver {version}");
        let site = Site::new();
        let _driver = site.java_driver_of(version, &[]);
        test(&site);
    }
}

#[test]
fn a_flush_says_whether_ipc_messages_were_read() {
    on_old_drivers(|site| {
        for (id, is_exclusive) in [(1, true), (2, false)] {
            let stream = with(&site.external(), json!({"streamId": id}));
            let mut source = source(&stream);
            let mut sink = connected_sink(&with(&stream, json!({"exclusivePublication": is_exclusive})));
            sink.send(0..100);
            assert_numbers(&read_messages(&mut source, 100), 0..100);
            poll(&mut source, 0).unwrap();
            assert_eq!(sink.flush(PATIENCE), Ok(()), "{}", sink.last_error());

            sink.send(100..110);
            assert_eq!(sink.flush(Duration::from_millis(300)), Err(Status::TimedOut));
            drop(source);
            assert_eq!(sink.flush(PATIENCE), Err(Status::DataLost));
        }
    });
}

#[test]
fn an_aborted_claim_is_not_a_gap() {
    on_old_drivers(|site| {
        for (channel, is_exclusive) in [(short_udp(), false), (short_udp(), true), (SHORT_IPC.to_owned(), false)] {
            let stream = with(&site.external(), json!({"channel": channel}));
            let (mut source, mut seen) = (source(&stream), Vec::new());
            let mut sink = connected_sink(&with(&stream, json!({"exclusivePublication": is_exclusive})));
            // Several terms, so that their ends are padded too.
            for first in (0..2000).step_by(100) {
                sink.send(first..first + 50);
                wait_until("room for a claim", || sink.claim_and_abort(200).is_ok());
                sink.send(first + 50..first + 100);
                read_through(&mut source, &mut seen, first + 99);
            }
            poll(&mut source, 0).unwrap();
            assert_eq!(sink.close(), Ok(()));
            seen.extend(read_to(&mut source, ACONN_EVENT_SESSION_LEFT));
            assert_numbers(&seen, 0..2000);
            assert_eq!((gaps(&seen), seen.last().unwrap().flags), (vec![], 0), "on {channel}");
        }
    });
}

#[test]
fn a_driver_that_is_too_old_is_refused_by_name() {
    let site = Site::new();
    let _driver = site.java_driver_of("1.40.0", &[]);
    for refusal in [try_source(&site.external()).err(), try_sink(&site.external()).err()] {
        assert_mentions(&refusal.expect("create should fail").message, &["1.42"]);
    }
}
