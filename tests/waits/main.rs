//! Every wait of a handle that uses an Archive ends, or says what it is for.

mod abandoned;
mod absent;
mod creates;
mod limits;
mod replays;
mod rivals;
