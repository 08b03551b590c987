//! Changes that libFuzzer seldom makes by itself: a whole word or varint, and for an extreme one.

use std::ops::Range;

use fastrand::Rng;
use tabletide::model::codec::put_varint;

const EXTREME_WORDS: &str = "0 1 -1 2 63 64 255 256 1024 65536 2147483647 -2147483648 4294967295 4294967296 \
    9007199254740991 -9007199254740991 8640000000000000 253402300799999 9223372036854775807 \
    -9223372036854775808 9223372036854775807n -9223372036854775808n 18446744073709551615 0.5 -0.0 1e308 \
    -1e308 5e-324 1e-9 1e19 NaN inf -inf @0 @8640000000000000 @-8640000000000000 null undefined true \
    \"\" '' é İ ß 😀 中文 \u{feff} % \\ * [] {} #ff 0000 9999";
const EXTREME_BITS: [u32; 11] = [7, 8, 15, 16, 24, 31, 32, 40, 48, 53, 63];

/// `None` leaves it to libFuzzer.
pub fn input(input: &[u8], is_text: bool, seeds: &[Vec<u8>], random: &mut Rng) -> Option<Vec<u8>> {
    let (&choice, data) = input.split_first()?;
    let (place, new) = match random.u8(..10) {
        0 => return Some([&[random.u8(..)], data].concat()),
        1..=3 if is_text => {
            (word(data, random)?, random.choice(EXTREME_WORDS.split(' ').collect::<Vec<_>>())?.into())
        }
        4..=6 if is_text => {
            let other = &random.choice(seeds)?[1..];
            (word(data, random)?, other[word(other, random)?].to_vec())
        }
        1..=3 => {
            let start = random.choice(0..data.len())?;
            let length = 1 + data[start..].iter().position(|&byte| byte < 0x80)?;
            let (power, mut varint) = (1_u64 << random.choice(EXTREME_BITS)?, Vec::new());
            put_varint(&mut varint, random.choice([0, power, power - 1, u64::MAX, u64::MAX - 1])?);
            // Overwriting keeps the lengths around it true.
            let length = if random.bool() { length } else { varint.len().min(data.len() - start) };
            (start..start + length, varint)
        }
        _ => return None,
    };
    Some([&[choice], &data[..place.start], &new, &data[place.end..]].concat())
}

fn word(text: &[u8], random: &mut Rng) -> Option<Range<usize>> {
    let is_outside =
        |byte: &u8| !(byte.is_ascii_alphanumeric() || b"_-+.$@#".contains(byte) || *byte >= 0x80);
    let starts =
        (0..text.len()).filter(|&at| !is_outside(&text[at]) && (at == 0 || is_outside(&text[at - 1])));
    let start = random.choice(starts.collect::<Vec<_>>())?;
    Some(start..text[start..].iter().position(is_outside).map_or(text.len(), |length| start + length))
}
