//! What a sink truly cannot observe. The judges of sinks and of the Cluster forgive a false report of loss under these
//! rules alone, and `docs/guarantees.md` has a line for each. A rule that no judge applies is dead code, which the lints refuse.

/// Holds the rule's name in the manual.
#[derive(Clone, Copy)]
pub struct Rule(#[expect(dead_code, reason = "the test below reads the names in this file")] &'static str);

pub const ARRIVED_UNHEARD: Rule = Rule("Arrived unheard");
pub const BEHIND_A_HOLE: Rule = Rule("Behind a hole");
pub const NO_SECOND_LOOK: Rule = Rule("No second look");
pub const FORGOTTEN_CALLER: Rule = Rule("Forgotten caller");
pub const FORGOTTEN_LOSSES: Rule = Rule("Forgotten losses");
pub const UNREAD_BY_THE_LEADER: Rule = Rule("Unread by the leader");
pub const ID_GIVEN_AGAIN: Rule = Rule("Id given again");

impl Rule {
    /// Marks the condition under which a judge forgives what this rule describes.
    pub fn applies_if(self, condition: bool) -> bool {
        condition
    }
}

#[test]
fn the_manual_names_each_rule_of_sinks_and_no_other() {
    let manual = include_str!("../../../../../docs/guarantees.md");
    let section = manual.split("\n#").find(|section| section.starts_with("## What a sink cannot observe")).unwrap();
    let named = section.lines().filter_map(|line| Some(line.strip_prefix("| **")?.split_once("**")?.0));
    let rules = include_str!("rules.rs").lines().filter(|line| line.starts_with("pub const "));
    assert_eq!(Vec::from_iter(named), Vec::from_iter(rules.filter_map(|line| line.split('"').nth(1))));
}
