//! The catalogue lists data that the Archive's files no longer hold.

use crate::fixture::*;
use crate::holes::*;
use std::os::unix::fs::FileExt;

failing_and_skipping! { a_missing_segment_file }

fn a_missing_segment_file(on_missing: OnMissing) {
    for (index, segment) in [(0, 2), (0, 3), (1, 0), (1, 3)] {
        let stream = SHARED.stream(SHORT_IPC);
        let series = record_series::<2>(&stream);
        let readers = Reader::both(&stream, on_missing, 100);
        std::fs::remove_file(SHARED.segment_file(series[index].id, segment * SEGMENT)).unwrap();
        let hole = Hole::in_series(&series, index, segment * SEGMENT..(segment + 1) * SEGMENT);
        for mut reader in readers {
            reader.assert_stops_or_skips(0..2 * PER_RECORDING, &hole, Status::ArchiveFailed);
            if on_missing == OnMissing::Fail {
                let error = reader.source.last_error();
                assert!(error.contains("segment") && !error.contains("replayChannel"), "{error}");
            }
        }
    }
}

#[test]
fn a_checksum_error_is_named_as_one() {
    let site = Site::new();
    let checksums =
        ["record", "replay"].map(|on| format!("-Daeron.archive.{on}.checksum=io.aeron.archive.checksum.Crc32"));
    let _archive = site.archive(&[SHORT_SEGMENTS, &checksums[0], &checksums[1]]);
    for (stream_id, spoilt) in [(1001, 0), (1002, 2 * PER_SEGMENT)] {
        let stream = with(&site.external(), json!({"channel": SHORT_IPC, "streamId": stream_id}));
        let [recording] = record_series(&stream);
        let path = site.file(&format!("archive/{}-{}.rec", recording.id, spoilt as i64 * FRAME));
        std::fs::File::options().write(true).open(path).unwrap().write_all_at(&[0], 50).unwrap();
        for mode in ARCHIVE_MODES {
            let config = with(&reading_all(&stream, mode), json!({"archive": {"timeoutMillis": 5000}}));
            let (seen, status, error) = match try_source(&config) {
                Err(refusal) => (Vec::new(), refusal.status, refusal.message),
                Ok(mut source) => {
                    let (seen, status) = read_to_failure(&mut source);
                    (seen, status, source.last_error())
                }
            };
            assert_eq!(status, Status::ArchiveFailed, "{error}");
            assert!(error.contains("checksum") && !error.contains("replayChannel"), "{error}");
            assert_numbers(&seen, 0..spoilt.min(messages(&seen).count() as u64));
        }
    }
}
