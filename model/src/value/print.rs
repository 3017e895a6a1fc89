//! Values as PostgreSQL prints them, which differs from their JSON for booleans, timestamps and arrays.

use super::{Value, append, datetime, float};
use crate::{
    EventId,
    types::{IntervalField, Scalar},
};

impl Value<'_> {
    /// The text of a value that is not NULL. `scalar` is its type, or that of its elements.
    pub(crate) fn to_text(&self, scalar: Scalar) -> String {
        let mut out = Vec::new();
        match self {
            Self::Null | Self::Opaque => {}
            Self::Boolean(truth) => out.push(if *truth { b't' } else { b'f' }),
            Self::Integer(number) => return number.to_string(),
            Self::Numeric(number) => return number.as_str().into(),
            Self::Text(text) => return text.to_string(),
            Self::Array(array) => return array.to_text(scalar),
            Self::Jsonb(json) => return json.to_text(),
            Self::Float(number) => {
                match scalar {
                    Scalar::Real => float::write(*number as f32, &mut out),
                    _ => float::write(*number, &mut out),
                }
                out.retain(|&byte| byte != b'"');
            }
            Self::Date(days) => datetime::write_date(*days, &mut out),
            Self::Time(micros) => datetime::write_clock(micros.unsigned_abs(), &mut out),
            Self::Timestamp(micros) => {
                let zone = if matches!(scalar, Scalar::Timestamptz(_)) { "+00" } else { "" };
                datetime::write_timestamp(*micros, 6, zone, &mut out);
                out.iter_mut().filter(|byte| **byte == b'T').for_each(|byte| *byte = b' ');
            }
            Self::Interval(interval) => interval.write(IntervalField::Second, 6, &mut out),
            Self::Uuid(id) => out.extend(EventId(*id).to_ascii()),
            Self::Bytes(bytes) => {
                out.extend(br"\x");
                bytes.iter().for_each(|byte| append(&mut out, format_args!("{byte:02x}")));
            }
        }
        String::from_utf8_lossy(&out).into_owned()
    }
}
