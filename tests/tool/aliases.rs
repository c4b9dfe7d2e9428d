//! Two names for one Archive.

use support::run::*;

#[test]
fn two_names_for_one_archive_are_refused_wherever_two_are_asked_for() {
    let (archive, other) = (RemoteArchive::new(), RemoteArchive::new());
    let (site, stream) = (&archive.site, archive.local(1001));
    let id = record(&stream, 0..10).id;
    let second_name = |archive: &RemoteArchive| archive.address.replace("127.0.0.1", "localhost");
    let (address, alias) = (&archive.address, second_name(&archive));
    for watch in ["", "--watch"] {
        for standby in [address, &alias] {
            let purge = format!("purge --max-size 0 --yes --archives {address} --standby {standby} {watch}");
            run(site, &purge).fails(2, &["nothing was removed", "is the Archive that is to be purged"]);
        }
        run(site, &format!("replicate --archives {address} --standby {alias} {watch}")).fails(2, &["primary itself"]);
    }
    let standbys = format!("--standby {} --standby {}", other.address, second_name(&other));
    run(site, &format!("purge --max-size 0 --yes {standbys}")).fails(2, &["are one Archive"]);

    let channel = format!("aeron:udp?control={}|control-mode=dynamic|term-length=64k", endpoint());
    let archives = [archive.control(), other.control(), json!({"controlRequestChannel": "aeron:ipc"})];
    let keys = json!({"channel": channel, "record": true, "archives": archives, "minArchives": 3});
    let refusal = try_sink(&with(&stream, keys)).err().expect("a refusal");
    assert_eq!(refusal.status, Status::InvalidConfig, "{}", refusal.message);
    assert_mentions(&refusal.message, &["archives[0] and archives[2]", "one Archive"]);
    assert_eq!(crate::purge::starts(&stream), [(id, 0)]);
}
