//! Values as protobuf and PlainBuffer, with true lengths and checksums.
//!
//! An object is a message with numbered fields, and a field `f3` is a float. An array is a row: `[key columns]`,
//! each a list of `[name value operation version]`. An array of one scalar is that value by itself.

use tabletide::model::codec::{put_sized, put_varint};
use tabletide::model::value::{Fields, Items, Value};

/// `last` takes the place of `$last`.
pub fn message(fields: Fields<'_>, last: &[u8]) -> Vec<u8> {
    let mut out = Vec::new();
    for (name, value) in fields {
        let (digits, is_float) = name.strip_prefix(b"f").map_or((name, false), |digits| (digits, true));
        let number = str::from_utf8(digits).ok().and_then(|it| it.parse::<u16>().ok()).unwrap_or(1);
        let (value, mut body) = (value.value(), Vec::new());
        let mut sized = |bytes: &[u8]| (put_sized(&mut body, bytes), 2).1;
        let kind = match value {
            Value::String(b"$last") => sized(last),
            Value::String(bytes) | Value::Binary(bytes) => sized(bytes),
            Value::Object(fields) => sized(&message(fields, last)),
            Value::Array(items) => sized(&plain_buffer(items)),
            _ if is_float => (body.extend((value.as_number().unwrap_or(0.0) as f32).to_le_bytes()), 5).1,
            Value::Double(number) => (body.extend(number.to_le_bytes()), 1).1,
            _ => (put_varint(&mut body, value.as_integer().unwrap_or(1) as u64), 0).1,
        };
        put_varint(&mut out, u64::from(number) << 3 | kind);
        out.extend(body);
    }
    out
}

pub fn plain_buffer(items: Items<'_>) -> Vec<u8> {
    let (mut out, mut checksums, mut is_deleted) = (vec![0x75, 0, 0, 0], Vec::new(), false);
    for (item, tag) in items.zip(1..4) {
        match item.value() {
            Value::Array(cells) => {
                out.push(tag);
                for cell in cells {
                    let Value::Array(parts) = cell.value() else { continue };
                    checksums.push(put_cell(parts, &mut out));
                }
            }
            value if tag == 1 => return content(value).unwrap_or_default(),
            _ => is_deleted = true,
        }
    }
    out.extend(is_deleted.then_some(8));
    checksums.push(is_deleted.into());
    [out, vec![9, crc(&checksums)]].concat()
}

/// Gives its checksum.
fn put_cell(mut parts: Items<'_>, out: &mut Vec<u8>) -> u8 {
    let [name, value, operation, version] =
        [(); 4].map(|()| parts.next().map_or(Value::Null, |it| it.value()));
    let (name, content) = (name.as_str().unwrap_or_default().as_bytes(), content(value));
    let operation = operation.as_integer().map(|it| vec![it as u8]);
    let version = version.as_integer().map(|it| it.to_le_bytes().to_vec());
    out.extend([vec![3], sized(4, name)].concat());
    out.extend(content.iter().flat_map(|content| sized(5, content)));
    out.extend(operation.iter().flat_map(|operation| [6, operation[0]]));
    out.extend(version.iter().flat_map(|version| [&[7], &version[..]].concat()));
    let checksum =
        crc(&[Some(name.to_vec()), content, version, operation].map(Option::unwrap_or_default).concat());
    out.extend([10, checksum]);
    checksum
}

fn content(value: Value<'_>) -> Option<Vec<u8>> {
    Some(match value {
        Value::String(b"$lowest") => vec![9],
        Value::String(b"$highest") => vec![10],
        Value::String(b"$automatic") => vec![11],
        Value::String(text) => sized(3, text),
        Value::Binary(bytes) => sized(7, bytes),
        Value::Bool(flag) => vec![2, flag.into()],
        Value::Double(number) => [&[1], &number.to_le_bytes()[..]].concat(),
        _ => [&[0], &value.as_integer()?.to_le_bytes()[..]].concat(),
    })
}

fn sized(tag: u8, bytes: &[u8]) -> Vec<u8> {
    [&[tag], &(bytes.len() as u32).to_le_bytes()[..], bytes].concat()
}

fn crc(bytes: &[u8]) -> u8 {
    crc::Crc::<u8>::new(&crc::CRC_8_SMBUS).checksum(bytes)
}
