//! The flags that say how messages are written out.

#[derive(Clone, Copy, PartialEq, clap::ValueEnum)]
pub enum Style {
    Lines,
    Jsonl,
}

#[derive(Clone, Copy, clap::Args)]
pub struct Format {
    /// `jsonl` writes every event as a line of JSON, with its session, position and time
    #[arg(long = "format", value_name = "NAME", ignore_case = true, conflicts_with_all = ["binary", "show_session", "show_position"])]
    pub(super) style: Option<Style>,
    /// Frames, not lines: a 4-byte big-endian length, then that many bytes
    #[arg(long, conflicts_with_all = ["show_session", "show_position"])]
    pub binary: bool,
    /// Begin each line with the session id and a tab
    #[arg(long)]
    pub(super) show_session: bool,
    /// Begin each line with the recording id (-1 if none) and the position past the message, each with a tab
    #[arg(long)]
    pub(super) show_position: bool,
}
