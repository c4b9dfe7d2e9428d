//! Each rule of the simulator's model, shown on the real media drivers and the real Archive.

mod archive;
mod codecs;
mod driver;
mod fixture;
mod refusals;
