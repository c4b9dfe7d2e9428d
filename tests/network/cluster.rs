//! A Cluster whose members are hosts of their own.

use crate::across_hosts::any_port;
use crate::in_namespaces;
use crate::lan::hosts;
use support::*;

#[test]
fn a_session_follows_the_next_leader_when_its_own_is_cut_off() {
    in_namespaces("1g", || {
        let [client, members @ ..] = &hosts::<4>();
        let addresses =
            members.iter().map(|host| std::array::from_fn(|port| format!("{}:{}", host.address, 9002 + port)));
        let mut cluster = Cluster::at(addresses, AERON_VERSION, STEADY_ELECTIONS);
        for (id, host) in members.iter().enumerate() {
            cluster.members[id].process = Some(host.start(|_| cluster.spawn(id)));
        }
        let (_driver, first) = (client.start(|site| site.c_driver(json!({}))), cluster.await_leader());
        let here = json!({"launchEmbeddedDriver": false, "aeronDirectoryName": client.site.directory(), "egressChannel": any_port(client)});
        let mut session = Session::open(&with(&cluster.config(), here));
        session.assert_echoes(0..100);

        members[first].unplug();
        session.sink.send(100..110);
        assert_ne!(session.assert_follows_new_leader(), first);
    });
}
