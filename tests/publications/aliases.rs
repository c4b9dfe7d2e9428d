//! An Archive is not its address.

use crate::fixture::*;

#[test]
fn two_names_for_one_archive_are_refused_wherever_two_archives_are_asked_for() {
    let (client, [host]) = (Client::of_multi_destination(), Host::several());
    client.shorts(&[&host], 0..3);
    let (address, before) = (&host.address, host.operator().recordings());
    let by_name = address.replace("127.0.0.1", "localhost");
    let over_ipc = format!("--aeron-directory-name {}", host.site.directory().display());
    let with_parameter = format!("'aeron:udp?alias=other|endpoint={address}'");
    for archive in [format!("--archives {address}"), over_ipc] {
        for standby in [address, &by_name, &with_parameter] {
            client.run(&format!("purge {archive} --standby {standby} --max-size 0 --yes")).exits(2);
        }
    }
    client.run(&format!("purge --archives {address} --archives {by_name} --max-size 0 --yes")).exits(2);
    client.run(&format!("replicate --archives {address} --standby {by_name}")).exits(2);
    assert_eq!(host.operator().recordings(), before);

    // A sink would otherwise vouch for two copies.
    let archives = [json!({"controlRequestChannel": "aeron:ipc"}), control_at(address)];
    let twice = with(&host.local(), json!({"record": true, "archives": archives, "minArchives": 2}));
    assert_eq!(abi::try_sink(&twice).err().map(|refusal| refusal.status), Some(Status::InvalidConfig));
}

#[test]
fn an_archive_on_a_copy_of_anothers_directory_is_another_archive() {
    let (client, [mut primary], mut twin) = (Client::of_ipc(), Host::several(), Host::stopped());
    primary.record(0..2, 10);
    primary.back_up();
    start_script(&twin.site, &format!("tar -xf {}", primary.site.file("backup.tar").display())).end().ok();
    twin.start();
    let consumer = Consumer::after_all(&client.many(&[&primary]));
    // Each now gives its next id to another publisher.
    primary.record(2..3, 10);
    twin.record(3..4, 10);
    let consumers = [&primary, &twin].map(|host| consumer.and_rest(&client.many(&[host])));

    client.purge(&primary, &format!("--max-size 0 --standby {}", twin.address), &[]);
    assert_eq!(primary.bytes(), 10 * FRAME);
    client.replicate(&primary, &twin, "");
    for consumer in consumers {
        consumer.and_rest(&client.many(&[&twin])).assert_has(&[10; 4]);
        consumer.and_rest(&client.many(&[&primary, &twin])).assert_has(&[10; 4]);
    }
}
