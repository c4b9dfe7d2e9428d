//! The recipes of docs/sequencer-operations.md, line by line, with the fixture in the place of systemd.

use crate::member_fixture::*;

const DIRECTORY: &str = "/var/lib/aconn/sequencer";

struct Machines {
    sequencer: Sequencer,
    /// It holds the backup.
    site: Site,
    adopts: [bool; 3],
}

impl Machines {
    #[track_caller]
    fn follow(&mut self, heading: &str, id: usize) {
        let page = fs::read_to_string(root().join("docs/sequencer-operations.md")).unwrap();
        let section = page.split("\n## ").find(|section| section.starts_with(heading)).unwrap();
        let block = section.split("```").nth(1).unwrap();
        block.lines().skip(1).for_each(|line| self.run(line, id));
    }

    fn start(&mut self, id: usize) {
        self.sequencer.spawn_with(id, if self.adopts[id] { &["--adopt"] } else { &[] });
    }

    fn run(&mut self, line: &str, id: usize) {
        let words = Vec::from_iter(line.split(' '));
        match words[..] {
            // There is only this build to install, or to upgrade to.
            ["dpkg" | "systemd-sysusers", ..] | ["systemctl", "enable", ..] => {}
            ["echo", ..] => self.adopts[id] = line.contains("--adopt"),
            ["systemctl", "stop", _] => assert_eq!(self.sequencer.stop(id), Some(0)),
            ["systemctl", "start", "--no-block", ..] => self.start(id),
            ["systemctl", "start", _] => {
                self.start(id);
                self.sequencer.await_serving(id);
            }
            ["systemctl", "restart", unit] => {
                ["stop", "start"].iter().for_each(|verb| self.run(&format!("systemctl {verb} {unit}"), id));
            }
            _ => {
                let line = line.replace(DIRECTORY, self.sequencer.directory(id).to_str().unwrap());
                let line = line.replace("/backup/", "").replace("-o aconn -g aconn ", "");
                // An operator would ask again until all serve.
                await_that(&line, || {
                    let ended = start_script(&self.site, &line).end();
                    assert!(ended.code == Some(0) || words[0] == "aconn", "{ended:?}");
                    ended.code == Some(0)
                });
            }
        }
    }
}

#[test]
fn a_sequencer_is_upgraded_backed_up_given_a_new_machine_and_restored() {
    let mut machines = Machines { sequencer: Sequencer::of(3), site: Site::new(), adopts: [false; 3] };
    (0..3).for_each(|id| machines.follow("Three members", id));
    let mut sink = producer(&machines.sequencer);
    commit(&mut sink, 0..100);
    machines.follow("Monitoring", 0);

    let mut source = abi::source(&catching_up(&machines.sequencer.config(), json!({})));
    for (id, first) in machines.sequencer.leader_and_followers().into_iter().rev().zip([100, 200, 300]) {
        offer(&mut sink, first..first + 50, 32);
        machines.follow("A rolling upgrade", id);
        commit(&mut sink, first + 50..first + 100);
    }
    assert_numbers(&read_messages(&mut source, 400), 0..400);
    drop(source);

    machines.sequencer.snapshot();
    let [_, follower, _] = machines.sequencer.leader_and_followers();
    machines.follow("A backup", follower);
    commit(&mut sink, 400..500);

    machines.sequencer.wipe(2);
    let address = &mut machines.sequencer.members[2].address;
    *address = address.replace(".3:", ".4:");
    (0..2).for_each(|id| machines.follow("Replacing a machine", id));
    commit(&mut sink, 500..600);
    machines.adopts = [false; 3];
    machines.sequencer.restart(2);
    assert_eq!(kept_by(&machines.sequencer, 2), Vec::from_iter(0..600));

    drop(sink);
    (0..3).for_each(|id| machines.sequencer.kill(id));
    (0..3).for_each(|id| machines.follow("Restoring a backup", id));
    assert_eq!(kept_by(&machines.sequencer, 0), Vec::from_iter(0..400));
    commit(&mut producer(&machines.sequencer), 0..450);
    assert_eq!(kept_by(&machines.sequencer, 1), Vec::from_iter(0..450));
}
