//! Recording, replaying and catching up, against Aeron's Java Archive.

mod catalogue;
mod catch_up;
mod checkpoints;
mod connecting;
mod fixture;
mod interruptions;
mod manual;
mod recording;
mod replaying;
