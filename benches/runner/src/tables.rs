//! Replays of flat SBE messages into Arrow and Parquet.

use crate::cases::{AERON_C, Case, Contender, FEW, case};
use crate::rig::{Driver, Program};

/// The kind of these cases. The Python worker makes their recordings.
pub const TABLE: &str = "table";
const SIZE: usize = 64;

pub fn cases() -> [Case; 4] {
    let columns = Contender {
        label: "read_columns, undecoded",
        against: "read_columns, undecoded",
        subject: "aconn-columns",
        program: Program::Python,
        driver: Driver::Archive,
        recorded: Some(5_000_000),
        ..AERON_C
    };
    let label = "sbe-tool on the fly, JDK 25";
    let java = Contender { label, against: label, subject: "sbe-tool", program: Program::Java(25), ..columns };
    let against = |peer: Contender| {
        let ours = |label, subject| Contender { label, subject, against: peer.label, ..columns };
        [peer, ours("read_table", "aconn-table"), ours("stream_table", "aconn-stream")]
    };
    let memory = |title, subject| {
        let of = |label, count| Contender { label, subject, recorded: Some(count), against: "1 million", ..columns };
        let contenders = [of("1 million", 1_000_000), of("10 million", 10_000_000)];
        Case { effort: FEW, ..case(title, TABLE, SIZE, &["kib"], &contenders) }
    };
    [
        case("SBE tables, against undecoded columns", TABLE, SIZE, &["rate"], &against(columns)),
        case("SBE tables, against Java", TABLE, SIZE, &["rate"], &against(java)),
        memory("SBE tables, peak memory of a stream", "aconn-stream-memory"),
        memory("SBE tables, peak memory of an export", "aconn-export-memory"),
    ]
}
