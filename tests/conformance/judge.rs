//! Decides whether a runner's reply is what a step expects.

use crate::Result;
use crate::events::{Pattern, Variables, check_number, name_in};
use crate::host::Host;
use crate::messages;
use crate::runner::Reply;
use crate::scenario::Step;

const TRY_AGAIN: [&str; 5] = ["NOT_CONNECTED", "BACK_PRESSURED", "RECONNECTING", "TIMED_OUT", "NOT_RECORDING"];
/// In the order of their numbers in the header, from 1.
const STATES: [&str; 5] = ["LIVE", "REPLAYING", "ENDED", "RECONNECTING", "FAILED"];

/// Each host has its own spelling of a key or a metric.
fn spelt_plainly(text: &str) -> String {
    text.chars().filter(|letter| !"_-".contains(*letter)).collect::<String>().to_lowercase()
}

/// `step` has had its variables replaced.
pub fn judge(step: &Step, reply: &Reply, host: &Host, variables: &mut Variables) -> Result {
    check_status(step, reply, host)?;
    let words = reply.answer.as_deref().unwrap_or_default();
    if let Some(name) = &step.kept_as {
        variables.insert(name.clone(), words.to_owned());
    }
    match step.verb.as_str() {
        "read" | "throw" | "poll" => Pattern::parse(&step.gives).check(&reply.notes, host.lacks("fields"), variables),
        "metrics" => check_metrics(&step.gives, words, host),
        "send" if step.fails.is_empty() => check_outcomes(step, &reply.notes, host),
        "batch" => {
            let all = || message_count(step).to_string();
            expect(&reply.notes.join(", "), &format!("accepted {}", step.gives.first().cloned().unwrap_or_else(all)))
        }
        _ => step.gives.first().map_or(Ok(()), |expected| expect(words, expected)),
    }
}

fn expect(actual: &str, expected: &str) -> Result {
    if actual == expected { Ok(()) } else { Err(format!("it gave {actual:?}, and not {expected:?}")) }
}

fn message_count(step: &Step) -> usize {
    step.arguments[1..].iter().map(|word| messages::parse(word).len()).sum()
}

/// Whether the status that a host has given stands for the one that is expected.
fn stands_for(given: &str, expected: &str, verb: &str, host: &Host) -> bool {
    let is_vague = given == "UNKNOWN" || given.split('|').any(|status| status == expected);
    given == expected
        || (TRY_AGAIN.contains(&expected) && matches!((verb, given), ("try", "RETRY") | ("connected", "TIMED_OUT")))
        || (is_vague && host.lacks("statuses") && !["OK", "THROWN", "CANCELLED"].contains(&expected))
}

fn check_status(step: &Step, reply: &Reply, host: &Host) -> Result {
    let expected = step.fails.join(" or ");
    let Err((status, text)) = &reply.answer else {
        return if expected.is_empty() { Ok(()) } else { Err(format!("it succeeded, and did not give {expected}")) };
    };
    if !step.fails.iter().any(|expected| stands_for(status, expected, &step.verb, host)) {
        return Err(format!(
            "it gave {status}, and not {}: {text}",
            if expected.is_empty() { "ok" } else { &expected }
        ));
    }
    let mut mentions = vec![step.saying.clone()];
    if step.verb == "refuse" {
        mentions.extend(step.keys()[0].rsplit('.').next().map(str::to_owned));
        // The refusal of a key that a binding has misspelt lists the right ones.
        if ["unknown field", "unknown key", "unexpected argument"].iter().any(|words| text.contains(words)) {
            return Err(format!("the key did not reach the library: {text}"));
        }
    }
    match mentions.iter().find(|words| !spelt_plainly(text).contains(&spelt_plainly(words))) {
        Some(words) => Err(format!("its error does not say {words:?}: {text}")),
        None => Ok(()),
    }
}

fn check_metrics(conditions: &[String], words: &str, host: &Host) -> Result {
    let state = |text: &str| (1..).zip(STATES).find(|(_, state)| text.eq_ignore_ascii_case(state)).map(|it| it.0);
    let number = |text: &str| text.parse().ok().or_else(|| state(text));
    for condition in conditions {
        let name = name_in(condition);
        let mut metrics = words.split(' ').filter_map(|word| word.split_once('='));
        let Some((_, given)) = metrics.find(|(theirs, _)| spelt_plainly(theirs) == spelt_plainly(name)) else {
            if host.lacks("metrics") {
                continue;
            }
            return Err(format!("it has no metric {name}"));
        };
        let given = number(given).ok_or_else(|| format!("{name} is {given}"))?;
        match condition.strip_prefix("state=").and_then(state) {
            Some(state) => check_number(&format!("state={state}"), given)?,
            None => check_number(condition, given)?,
        }
    }
    Ok(())
}

/// Each send has one outcome, and they come in the order of the sends.
fn check_outcomes(step: &Step, notes: &[String], host: &Host) -> Result {
    let mut expected = Vec::new();
    for word in &step.gives {
        let (status, count) = word.split_once('*').unwrap_or((word, "1"));
        expected.extend(std::iter::repeat_n(status, count.parse().unwrap()));
    }
    expected.resize(message_count(step), "OK");
    let outcomes = Vec::from_iter(notes.iter().filter(|note| *note != "started"));
    for (index, (note, statuses)) in outcomes.iter().zip(&expected).enumerate() {
        let given = note.strip_prefix(&format!("outcome {index} ")).and_then(|rest| rest.split(' ').next());
        if !given.is_some_and(|given| statuses.split('|').any(|status| stands_for(given, status, "send", host))) {
            return Err(format!("it noted \"{note}\", and not \"outcome {index} {statuses}\""));
        }
    }
    expect(&format!("{} outcomes", outcomes.len()), &format!("{} outcomes", expected.len()))
}
