//! Runs the real conductor, sources and sinks against models of a driver, Archives, a cluster and operators, in virtual time.
//!
//! The models speak Aeron's protocols through memory of Aeron's layouts, so no line of the library knows the
//! difference. A script decides everything. CONTRIBUTING.md says how to run one.

#![cfg(test)]

mod cluster;
mod driver;
mod framework;
mod message;
mod process;
mod ranges;
mod sequencer;
mod sinks;
mod site;
mod sources;
mod suite;

use framework::Scenario;

const SCENARIOS: &[Scenario] = &[
    sources::SCENARIO,
    ranges::SCENARIO,
    sinks::SINKS,
    sinks::PRODUCERS,
    sinks::RELAY,
    cluster::SCENARIO,
    sequencer::SCENARIO,
];
