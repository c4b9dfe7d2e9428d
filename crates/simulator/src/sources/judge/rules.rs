//! What a source truly cannot observe. The judge forgives nothing else, and `docs/guarantees.md` has a line for each.

macro_rules! rules {
    ($($(#[$doc:meta])* $rule:ident = $name:literal,)*) => {
        #[derive(Clone, Copy, Debug, PartialEq)]
        pub enum Rule { $($(#[$doc])* $rule,)* }

        /// As the manual has them.
        const NAMES: &[&str] = &[$($name),*];
    };
}

rules! {
    /// No recording holds the message, and none shows a hole where it was.
    NeverRecorded = "Never recorded",
    /// Its recording was purged or truncated before this run had looked at it, and the checkpoint is not within that.
    RemovedUnseen = "Removed unseen",
    /// Its recording was truncated and extended between two looks.
    OverwrittenUnseen = "Overwritten unseen",
    /// A recording that was purged before it was seen to stop may have held more, so a report can be of nothing.
    UnknownEnd = "Unknown end",
    /// An Archive that has purged all that a checkpoint names looks like another Archive, and so refuses it.
    NothingLeft = "Nothing left",
    /// Nobody knows where a rewritten recording was cut, so its GAP also covers the term that the source was in.
    UnknownCut = "Unknown cut",
    /// A recording and a position fit whatever has been recorded there since.
    BarePosition = "Bare position",
    /// A recording that began late, just at the start of a term, looks like one whose first segments were purged, and the reverse.
    LateStart = "Late start",
    /// An Archive that has lost its newest recordings with no trace looks like a standby that has yet to be given them.
    NotYetCopied = "Not yet copied",
    /// What only a silent Archive holds comes when that returns.
    SilentArchive = "Silent Archive",
    /// A live source knows nothing of what was sent before it joined, or while it was disconnected.
    NotJoined = "Not joined",
}

#[test]
fn the_manual_names_each_rule_and_no_other() {
    let manual = include_str!("../../../../../docs/guarantees.md");
    let section = manual.split("\n### ").find(|section| section.starts_with("What a source cannot observe")).unwrap();
    let named = section.lines().filter_map(|line| Some(line.strip_prefix("| **")?.split_once("**")?.0));
    assert_eq!(Vec::from_iter(named), NAMES);
}
