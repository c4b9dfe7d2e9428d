//! Two Archives on hosts of their own, under a pause and under partitions.

use crate::across_hosts::{Flow, any_port, archive_on, driver_on, on};
use crate::in_namespaces;
use crate::lan::{Host, Route, hosts};
use support::streams::*;
use support::*;

fn using(host: &Host, keepers: [&Host; 2], channel: String) -> Value {
    let archive = |keeper: &Host| {
        let requests = format!("aeron:udp?endpoint={}:8010", keeper.address);
        json!({"controlRequestChannel": requests, "controlResponseChannel": any_port(host)})
    };
    // Twice the default, since several JVMs start at once here.
    with(&on(host, channel), json!({"archives": keepers.map(archive), "failoverMillis": 2000}))
}

fn has_seen(flow: &Flow, index: usize, kind: u32) -> bool {
    flow.sources[index].1.iter().any(|seen| seen.kind == kind)
}

fn last_change(flow: &Flow) -> Option<i64> {
    flow.sources[0].1.iter().rfind(|seen| seen.kind == ACONN_EVENT_ARCHIVE_CHANGED).map(|seen| seen.value)
}

#[test]
fn reads_and_flushes_go_on_and_return_when_the_first_does() {
    in_namespaces("1g", || {
        let hosts = hosts::<4>();
        let [sender, receiver, first, second] = &hosts;
        let (drivers, archives) = (hosts.each_ref().map(driver_on), [first, second].map(archive_on));
        let channel = |is_for_sink| Route::MultiDestination.channel(sender, receiver, is_for_sink);
        let sink = connected_sink(&with(
            &using(sender, [first, second], channel(true) + "|fc=min,t:2s"),
            json!({"record": true}),
        ));
        let reading = catching_up(&using(receiver, [first, second], channel(false)), json!({}));
        let mut flow = Flow { sink, feeder: Feeder::default(), sources: vec![(source(&reading), Vec::new())] };

        // With no live stream, all that it reads is replayed.
        receiver.ignore(sender);
        flow.deliver_more();
        let signal = |signal| [&drivers[2], &archives[0]].into_iter().for_each(|process| process.signal(signal));
        let outages: [[&dyn Fn(); 2]; 2] =
            [[&|| signal(libc::SIGSTOP), &|| signal(libc::SIGCONT)], [&|| first.unplug(), &|| first.plug_in()]];
        for [begin, end] in outages {
            begin();
            flow.until("the source to move to the second", |flow| last_change(flow) == Some(1));
            assert_eq!(flow.sink.flush(PATIENCE), Ok(()));
            end();
            flow.until("the source to move back", |flow| last_change(flow) == Some(0));
            flow.deliver_more();
        }

        // A live lane goes on while no Archive answers.
        receiver.heal();
        flow.until("the source to go live", |flow| flow.sources[0].0.metrics().state == ACONN_STATE_LIVE);
        [first, second].into_iter().for_each(|keeper| receiver.ignore(keeper));
        flow.until("the source to miss both", |flow| has_seen(flow, 0, ACONN_EVENT_DISCONNECTED));
        flow.deliver_more();
        receiver.heal();
        flow.until("one to answer again", |flow| has_seen(flow, 0, ACONN_EVENT_RECONNECTED));

        let (source, seen) = &flow.sources[0];
        assert_numbers(seen, 0..numbers(seen).len() as u64);
        assert_eq!((source.metrics().gap_count, source.metrics().unclean_count), (0, 0));
        assert_eq!((flow.sink.flush(PATIENCE), flow.sink.metrics().unconfirmed_bytes), (Ok(()), 0));
    });
}
