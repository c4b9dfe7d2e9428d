//! SBE messages, decoded by their schema.
