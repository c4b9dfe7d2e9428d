//! A sequencer's member, and what it knows of the others, from the counters that `MemberGossip.java` keeps on its driver.

use super::families::{Families, label};
use super::health::{Limits, seconds_since};
use super::watchers::Watchers;
use crate::console;
use aconn_base::ids::MemberId;
use aconn_shm::Cnc;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

const COUNTER_TYPE: i32 = 4230;
/// A member tells the others how it is four times a second.
const AWAY_SECONDS: f64 = 2.0;

#[derive(Clone, Copy, PartialEq)]
enum Role {
    /// For the other members, before it takes part.
    Waiting,
    /// It is in an election, or is catching up.
    Electing,
    Follower,
    Leader,
    /// It has not been heard from lately.
    Away,
}

impl Role {
    const ALL: [Self; 5] = [Self::Waiting, Self::Electing, Self::Follower, Self::Leader, Self::Away];

    /// The codes are those of `MemberStatus.Role`.
    fn of(code: Option<i64>) -> Self {
        match code {
            Some(0) => Self::Waiting,
            Some(1 | 2) => Self::Electing,
            Some(3) => Self::Follower,
            Some(4) => Self::Leader,
            _ => Self::Away,
        }
    }

    fn name(self) -> &'static str {
        ["waiting", "electing", "follower", "leader", "away"][self as usize]
    }

    fn serves(self) -> bool {
        matches!(self, Self::Follower | Self::Leader)
    }
}

pub struct Sequencer {
    /// The member whose driver this is.
    own: MemberId,
    ids: BTreeSet<MemberId>,
    /// By the member that each is about, and its field. Those that are not known are left out.
    figures: BTreeMap<(MemberId, String), i64>,
    free_disk_bytes: Option<i64>,
}

impl Sequencer {
    /// None unless this is the driver of a member that has started.
    pub fn read(cnc: &Cnc) -> Option<Self> {
        let (mut ids, mut figures) = (BTreeSet::new(), BTreeMap::new());
        for counter in cnc.counters_of(COUNTER_TYPE) {
            let label = counter.label();
            let Some((field, id)) = label.strip_prefix("aconn sequencer ").and_then(|it| it.split_once(' ')) else {
                continue;
            };
            let Ok(id) = id.parse::<MemberId>() else { continue };
            ids.insert(id);
            figures.extend(Some(counter.value()).filter(|&value| value >= 0).map(|it| ((id, field.to_owned()), it)));
        }
        // A member counts only its own sessions.
        let own = figures.keys().find(|(_, field)| field == "sessions")?.0;
        Some(Self { own, ids, figures, free_disk_bytes: Watchers::read(cnc).free_disk_bytes() })
    }

    fn get(&self, id: MemberId, field: &str) -> Option<i64> {
        self.figures.get(&(id, field.to_owned())).copied()
    }

    fn silence(&self, id: MemberId) -> Option<f64> {
        seconds_since(self.get(id, "heard_time")?)
    }

    fn role(&self, id: MemberId) -> Role {
        Role::of(self.get(id, "role").filter(|_| self.silence(id).is_some_and(|seconds| seconds <= AWAY_SECONDS)))
    }

    /// A follower that is further behind than a term of the log would hold up every commit if another member stopped.
    fn is_close_behind(&self, id: MemberId) -> bool {
        const TERM_BYTES: i64 = 8 << 20;
        self.get(id, "lag_bytes").is_none_or(|lag| lag <= TERM_BYTES)
    }

    /// A leader that has been cut off goes on believing in its own term for a moment.
    fn leader(&self) -> Option<MemberId> {
        self.ids.iter().copied().filter(|&id| self.role(id) == Role::Leader).max_by_key(|&id| self.get(id, "term"))
    }

    /// Why this member does not serve, if it does not.
    pub fn problem(&self, limits: Limits) -> Option<String> {
        let silence = self.silence(self.own).unwrap_or_default();
        let reason = match Role::of(self.get(self.own, "role")) {
            _ if silence > limits.poll_age.as_secs_f64() => &format!("its process has not run for {silence:.1} s"),
            Role::Leader | Role::Follower => return None,
            Role::Waiting => "it is waiting for the other members",
            Role::Electing | Role::Away => "it has no leader, or is catching up with one",
        };
        Some(format!("sequencer member {}: {reason}", self.own))
    }

    pub fn tables(&self) -> String {
        let figure = |value: Option<i64>| value.map_or("-".to_owned(), |value| value.to_string());
        let row = |&id: &MemberId| {
            let [term, commit, lag, start] =
                ["term", "commit_position", "lag_bytes", "log_start"].map(|field| figure(self.get(id, field)));
            let own = |value| figure(if id == self.own { value } else { None });
            let name = if id == self.own { format!("{id} (this)") } else { id.to_string() };
            let (sessions, disk) = (own(self.get(id, "sessions")), own(self.free_disk_bytes));
            [name, self.role(id).name().to_owned(), term, commit, lag, start, sessions, disk]
        };
        let headings = ["MEMBER", "ROLE", "TERM", "COMMIT", "LAG", "LOG_START", "SESSIONS", "FREE_DISK"];
        let held = self.get(self.own, "held_bytes").filter(|&bytes| bytes > 0);
        let note =
            held.map(|bytes| format!("{bytes} bytes are over the limits, and kept for a member or a checkpoint\n"));
        console::table(headings, self.ids.iter().map(row)) + &note.unwrap_or_default()
    }

    /// One line, so that a refreshing run gives JSON Lines.
    pub fn json(&self) -> String {
        let member = |&id: &MemberId| {
            json!({
                "member": id.0, "role": self.role(id).name(), "term": self.get(id, "term"),
                "commitPosition": self.get(id, "commit_position"), "lagBytes": self.get(id, "lag_bytes"),
                "logStart": self.get(id, "log_start"),
            })
        };
        let own = |field| self.get(self.own, field);
        let object = json!({
            "member": self.own.0, "role": self.role(self.own).name(), "leader": self.leader().map(|id| id.0),
            "term": own("term"), "commitPosition": own("commit_position"), "logStart": own("log_start"),
            "snapshotPosition": own("snapshot_position"), "sessions": own("sessions"), "elections": own("elections"),
            "heldBytes": own("held_bytes"), "freeDiskBytes": self.free_disk_bytes,
            "allServing": self.ids.iter().all(|&id| self.role(id).serves() && self.is_close_behind(id)),
            "members": self.ids.iter().map(member).collect::<Value>(),
        });
        format!("{object}\n")
    }

    pub fn add_to(&self, families: &mut Families) {
        let own = label("member", &self.own.to_string());
        for (name, field, help) in [
            ("term", "term", "The leadership term."),
            ("commit_position_bytes", "commit_position", "How far the log is committed."),
            ("log_start_bytes", "log_start", "Where this member's log begins."),
            ("snapshot_position_bytes", "snapshot_position", "The position of its latest snapshot."),
            ("sessions", "sessions", "The sinks that have a session."),
            ("elections_total", "elections", "The elections that it has been in since it started."),
            ("held_bytes", "held_bytes", "The bytes that are over a limit, and that a member or a checkpoint needs."),
        ] {
            self.get(self.own, field).inspect(|value| families.add(&format!("sequencer_{name}"), help, &own, value));
        }
        for role in Role::ALL {
            let labels = format!("{own},{}", label("role", role.name()));
            families.add("sequencer_role", "1 while it has this role.", &labels, u8::from(self.role(self.own) == role));
        }
        for &id in &self.ids {
            let labels = format!("{own},{}", label("peer", &id.to_string()));
            let help = "1 while that member is heard to lead or to follow.";
            families.add("sequencer_peer_serving", help, &labels, u8::from(self.role(id).serves()));
            let help = "The committed bytes that that member lacks, as the leader sees it.";
            self.get(id, "lag_bytes").inspect(|bytes| families.add("sequencer_peer_lag_bytes", help, &labels, bytes));
        }
    }
}
