//! A name resolver that the environment chooses runs as in Aeron's own driver.

use std::process::Command;
use support::streams::*;
use support::*;

#[test]
fn drivers_find_each_other_by_the_names_that_they_gossip() {
    let (sites, addresses) = ([Site::new(), Site::new()], [endpoint(), endpoint()]);
    let _drivers = [(0, "near"), (1, "far")].map(|(index, name)| {
        let mut command = Command::new(aconn_path());
        command.args(["driver", "--aeron-directory-name"]).arg(sites[index].directory());
        command.envs([
            ("AERON_NAME_RESOLVER_SUPPLIER", "driver"),
            ("AERON_DRIVER_RESOLVER_NAME", name),
            ("AERON_DRIVER_RESOLVER_INTERFACE", &addresses[index]),
            ("AERON_DRIVER_RESOLVER_BOOTSTRAP_NEIGHBOR", &addresses[1 - index]),
        ]);
        Process::spawn(&mut command)
    });
    let channel = udp();
    let mut source = source(&with(&sites[1].external(), json!({"channel": channel})));
    // Until then the name would go to this host's name server.
    wait_until("the near driver to learn the name", || {
        aconn_shm::Cnc::open(&sites[0].directory()).is_ok_and(|cnc| {
            cnc.counters().any(|it| it.is_allocated() && it.label().starts_with("Resolver cache") && it.value() > 0)
        })
    });
    let mut sink = sink(&with(&sites[0].external(), json!({"channel": channel.replace("127.0.0.1", "far")})));
    assert_carries(&mut sink, &mut source, 0..10);
}
