//! Tokens as stored text.

use crate::consumer::Consumer;
use crate::world::{MESSAGE_BYTES, STREAM, World};
use aconn_archives::Listed;
use aconn_archives::token::{Flaw, Token};
use base64::Engine;
use base64::engine::general_purpose::URL_SAFE_NO_PAD as BASE64;
use proptest::prelude::*;

fn sealed(version: u32, mut body: Vec<u8>) -> String {
    body.extend(xxhash_rust::xxh3::xxh3_64(&body).to_le_bytes());
    format!("aconn{version}.{}", BASE64.encode(body))
}

/// As 8bb66af writes it on `archive`, having read `whole` recordings and `part` messages of the next.
pub fn version1(world: &World, archive: usize, whole: usize, part: i64) -> Token {
    let recordings = Vec::from_iter(world.archives[archive].recordings.values());
    let (forgotten, named) = recordings[..=whole].split_at(whole.saturating_sub(16));
    let watermark = forgotten.last().map(|it| [it.recording.start_time.0, it.recording.id.0, it.recording.id.0 + 1]);
    let mut body = STREAM.0.to_le_bytes().to_vec();
    body.extend(watermark.unwrap_or([i64::MIN; 3]).map(i64::to_le_bytes).as_flattened());
    for Listed { recording: it, end } in named {
        let is_open = it.id == recordings[whole].recording.id;
        let (position, finished) =
            if is_open { (part * MESSAGE_BYTES, i64::MIN) } else { (end.0, it.stop_time.unwrap().0) };
        body.extend([it.initial_term_id.0, it.term_length, it.session_id.0, 0].map(i32::to_le_bytes).as_flattened());
        body.extend([it.start_time.0, it.id.0, position, finished, 0].map(i64::to_le_bytes).as_flattened());
    }
    sealed(1, body).parse().unwrap()
}

#[test]
fn version_1_resumes_exactly_and_becomes_version_2() {
    for (whole, pins, skew) in [(0, false, 0), (5, true, 0), (30, false, 60_000), (30, true, 0), (300, false, -60_000)]
    {
        let mut world = World::new(3, false);
        (world.pins, world.archives[1].skew) = (pins, skew);
        (0..whole + 5).for_each(|_| _ = world.run(&[0, 1], 2));
        let token = version1(&world, 0, whole, 1);
        world.marks = true;
        world.run(&[0, 1], 2);
        world.replicate(0, 2, false);
        let expected = Vec::from_iter(world.messages_on(0).into_iter().skip(2 * whole + 1));
        for archives in [&[0][..], &[2], &[0, 1], &[1]].into_iter().take(if pins { 3 } else { 4 }) {
            let mut consumer = Consumer::resume(&world, archives, Some(&token));
            let converted = consumer.token();
            assert_eq!(consumer.read(&world).messages(), expected, "{archives:?} after {whole}");
            assert_eq!((token.version(), converted.version()), (1, 2));
            assert_eq!(Consumer::resume(&world, &[0], Some(&converted)).read(&world).messages(), expected);
        }
        world.purge(0, 0, Some(&token));
        assert_eq!(world.messages_on(0).len(), 12);
        assert_eq!(Consumer::resume(&world, &[0], Some(&token)).read(&world).messages(), expected);
    }
}

#[test]
fn the_stored_form_of_version_2_stays() {
    const STORED: &str = "aconn2.6QMAAAAApMDiheNoAQALbVMWxTcAAgBYDqn0kfRVJSMCAJ85wJQi6ZtKBAIBTfWnn_ev-QSYwOKF42gHCFAG-wIBtYLd0YikPyoECHdbwNUCATzrGMIZmXVPBAnmZoqwAgEwPN-us93RbxcDTCIukAIBjXw4haqNu3QcClVyRIsCAVLUPLZE0heVFwS7LehqAgDrEHTnO4IRmhwLxH3uZQIBZUNXv9XGXboXBSo5okUCAc8zxbhmu7PfBAaZREwgAmVXZ-gertRi";
    let mut world = World::new(1, true);
    world.shorts(&[0], 10);
    world.run(&[0], 2);
    assert_eq!(Consumer::resume(&world, &[0], None).read_some(&world, 11).text(), STORED);
    assert_eq!(Consumer::resume(&world, &[0], Some(&STORED.parse().unwrap())).read(&world).messages(), [(10, 1)]);
}

#[test]
fn it_stays_under_4_kib_with_32_publishers_at_once() {
    let all = Vec::from_iter(0..8);
    let mut world = World::new(8, false);
    for round in 0..1000 {
        world.wait(86_400_000);
        world.run(if round % 10 == 0 { &all } else { &[0] }, 2);
    }
    for _ in 0..32 {
        let publisher = world.open(&all);
        world.send(publisher, 3);
    }
    let mut consumer = Consumer::resume(&world, &all, None);
    let text = consumer.read(&world).text();
    let open = text.parse::<Token>().unwrap().bookmarks().iter().filter(|it| !it.is_finished).count();
    // A host's bookmarks have fingerprints too, and longer positions.
    assert!(open == 32 && text.len() + 40 * 16 * 4 / 3 < 4096, "{open} {}", text.len());
}

#[test]
fn a_text_that_is_no_token_says_why() {
    let text = Consumer::resume(&World::new(1, true), &[0], None).text();
    assert_eq!(format!("\u{feff} {text}\r\n").parse::<Token>().unwrap().to_string(), text);
    for (text, flaw) in [
        (" ", Flaw::Empty),
        ("orders", Flaw::NoToken),
        (&text[..text.len() - 1], Flaw::Damaged),
        (&text.replace("aconn2", "aconn3"), Flaw::Version(3)),
        (&text.repeat(1000), Flaw::TooLong),
    ] {
        assert_eq!(text.parse::<Token>(), Err(flaw));
    }
}

proptest! {
    #![proptest_config(seeded::cases(256))]

    #[test]
    fn whatever_is_under_a_valid_checksum_is_refused_or_used(changes: Vec<(prop::sample::Index, u8)>) {
        static START: std::sync::LazyLock<(World, Vec<u8>)> = std::sync::LazyLock::new(|| {
            let mut world = World::new(1, true);
            world.shorts(&[0], 120);
            let text = Consumer::resume(&world, &[0], None).read(&world).text();
            (world, BASE64.decode(&text["aconn2.".len()..]).unwrap())
        });
        let mut body = START.1[..START.1.len() - 8].to_vec();
        changes.iter().take(3).for_each(|(index, byte)| *index.get_mut(&mut body[..400]) = *byte);
        if let Ok(token) = sealed(2, body).parse::<Token>() {
            prop_assert_eq!(token.to_string().parse(), Ok(token.clone()));
            if let Ok(mut consumer) = Consumer::start(&START.0, &[0], aconn_archives::Origin::Token(&token), true) {
                consumer.read(&START.0).token();
            }
        }
    }
}
