//! PostgreSQL's types as attributes have them: every spelling of a type gives one name and one meaning.

use crate::diagnostic::{quote, suggest};

/// What the values of an attribute are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct SqlType {
    pub scalar: Scalar,
    /// The values are arrays of `scalar`, of any dimensions.
    pub array: bool,
}

/// A type that is not an array, with its length or precision if it has one.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) enum Scalar {
    Boolean,
    SmallInt,
    Int,
    BigInt,
    /// Precision and scale.
    Numeric(Option<(i64, i64)>),
    Real,
    Double,
    Text,
    Varchar(Option<usize>),
    Char(Option<usize>),
    Date,
    /// The number is that of fractional digits, here and in the next three.
    Time(u32),
    Timestamp(u32),
    Timestamptz(u32),
    Interval(IntervalField, u32),
    Uuid,
    Bytea,
    Json,
    Jsonb,
    Enum,
    /// Any other type. Its values pass through as JSON.
    Other,
}

/// The smallest field that an interval type keeps.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(crate) enum IntervalField {
    Year,
    Month,
    Day,
    Hour,
    Minute,
    Second,
}

/// Why a text is not the name of a type.
pub(crate) struct UnknownType {
    pub message: String,
    pub hint: String,
}

/// The types of PostgreSQL and its common extensions whose values pass through.
const OTHERS: &str = "aclitem box cid cidr circle citext cube datemultirange daterange geography geometry gtsvector \
    halfvec hstore inet int2vector int4multirange int4range int8multirange int8range jsonpath line lseg ltree macaddr \
    macaddr8 money name nummultirange numrange oid oid8 oidvector path point polygon record refcursor regclass \
    regcollation regconfig regdatabase regdictionary regnamespace regoper regoperator regproc regprocedure regrole \
    regtype tid tsmultirange tsquery tsrange tstzmultirange tstzrange tsvector txid_snapshot unknown vector void xid \
    xid8 xml bit varbit timetz";

const SUGGESTED: &str = "integer,int,bigint,smallint,boolean,numeric,decimal,real,float,double precision,text,varchar,\
    character varying,char,date,time,timestamp,timestamptz,timestamp with time zone,interval,uuid,bytea,json,jsonb";

impl SqlType {
    /// Reads a type as SQL spells it, and gives its canonical name as well.
    pub(crate) fn parse(text: &str) -> Result<(Self, String), UnknownType> {
        let (element, array) = strip_array(text.trim());
        let (scalar, mut name) = parse_scalar(element)?;
        if array {
            name.push_str("[]");
        }
        Ok((Self { scalar, array }, name))
    }

    /// Whether empty text, or only spaces, is a value of this type.
    pub(crate) fn may_be_blank(self) -> bool {
        !self.array && (self.scalar.is_text() || matches!(self.scalar, Scalar::Enum | Scalar::Other | Scalar::Bytea))
    }

    /// Whether every value of `earlier` is a value of this type too, and reads the same.
    pub(crate) fn holds(self, earlier: Self) -> bool {
        use Scalar::*;
        let whole_digits = |scalar| match scalar {
            SmallInt => 5,
            Int => 10,
            _ => 19,
        };
        self.array == earlier.array
            && match (earlier.scalar, self.scalar) {
                (SmallInt, Int | BigInt | Real | Double) | (Int, BigInt | Double) | (Real, Double) => true,
                (SmallInt | Int | BigInt | Numeric(_), Numeric(None)) => true,
                (old @ (SmallInt | Int | BigInt), Numeric(Some((p, s)))) => s >= 0 && p - s >= whole_digits(old),
                (Numeric(Some((old_p, old_s))), Numeric(Some((p, s)))) => s >= old_s && p - s >= old_p - old_s,
                (Text | Varchar(_) | Char(_) | Enum, Text | Varchar(None)) | (Char(_), Char(None)) => true,
                (Varchar(Some(old)) | Char(Some(old)), Varchar(Some(new))) | (Char(Some(old)), Char(Some(new))) => {
                    new >= old
                }
                (Time(old), Time(new)) | (Timestamp(old), Timestamp(new)) | (Timestamptz(old), Timestamptz(new)) => {
                    new >= old
                }
                (Interval(old_field, old), Interval(field, new)) => field >= old_field && new >= old,
                // Two such types are the same only if their names are, which the caller knows.
                (Other, Other) => false,
                (old, new) => old == new,
            }
    }
}

impl Scalar {
    /// Whether it is `text`, `varchar` or `char`.
    pub(crate) fn is_text(self) -> bool {
        matches!(self, Self::Text | Self::Varchar(_) | Self::Char(_))
    }

    /// Whether it is `smallint`, `int` or `bigint`.
    pub(crate) fn is_integer(self) -> bool {
        matches!(self, Self::SmallInt | Self::Int | Self::BigInt)
    }

    /// Whether it is an integer, `numeric` or a floating-point type.
    pub(crate) fn is_number(self) -> bool {
        self.is_integer() || matches!(self, Self::Numeric(_) | Self::Real | Self::Double)
    }

    /// Whether it is `date`, `timestamp` or `timestamptz`.
    pub(crate) fn has_date(self) -> bool {
        matches!(self, Self::Date | Self::Timestamp(_) | Self::Timestamptz(_))
    }

    /// Whether a value may be any JSON at all.
    pub(crate) fn is_any_json(self) -> bool {
        matches!(self, Self::Json | Self::Jsonb | Self::Other)
    }
}

/// Takes `[]`, `[3][3]` or `ARRAY` off the end.
fn strip_array(text: &str) -> (&str, bool) {
    let mut element = text;
    loop {
        let brackets = element.strip_suffix(']').and_then(|rest| rest.rsplit_once('['));
        let brackets = brackets.filter(|(_, size)| size.trim().bytes().all(|byte| byte.is_ascii_digit()));
        let word = || element.rsplit_once(char::is_whitespace).filter(|(_, last)| last.eq_ignore_ascii_case("array"));
        let Some((head, _)) = brackets.or_else(word) else { break };
        element = head.trim_end();
    }
    (element, element.len() < text.len())
}

fn parse_scalar(text: &str) -> Result<(Scalar, String), UnknownType> {
    let lower = text.to_lowercase();
    let unqualified = lower.strip_prefix("pg_catalog.").unwrap_or(&lower);
    let refuse =
        |hint: &str| UnknownType { message: format!("{} is not a valid type", quote(text)), hint: hint.into() };
    let other = |name: String| match is_one_name(&name) {
        true => Ok((Scalar::Other, name)),
        false => Err(refuse("write a type of your own as schema.name; commas separate attributes")),
    };
    let before_modifier = unqualified.split('(').next().unwrap_or(unqualified);
    if before_modifier.contains(['"', '.']) || unqualified.starts_with("pg_") {
        return other(text.to_owned());
    }
    let (words, modifier) =
        match unqualified.split_once('(').and_then(|(head, rest)| Some((head, rest.split_once(')')?))) {
            Some((head, (modifier, tail))) => (format!("{head} {tail}"), Some(modifier)),
            None => (unqualified.to_owned(), None),
        };
    let words = words.split_whitespace().collect::<Vec<_>>().join(" ");
    let name = canonical_word(&words);
    let written = modifier.map_or(String::new(), |inner| format!("({})", inner.replace(char::is_whitespace, "")));
    if OTHERS.split_whitespace().any(|other| other == name) {
        return other(format!("{name}{written}"));
    }

    let numbers: Vec<i64> = (modifier.iter().flat_map(|inner| inner.split(',')).map(|number| number.trim().parse()))
        .collect::<Result<_, _>>()
        .map_err(|_| refuse("a length or precision is a whole number"))?;
    let digits = || match numbers[..] {
        [] => Ok(6),
        [digits @ 0..=6] => Ok(digits as u32),
        _ => Err(refuse("the precision is from 0 to 6")),
    };
    let length = || match numbers[..] {
        [] => Ok(None),
        [length @ 1..=10_485_760] => Ok(Some(length as usize)),
        _ => Err(refuse("the length is from 1 to 10485760")),
    };
    let scalar = match (name, &numbers[..]) {
        ("numeric", []) => Scalar::Numeric(None),
        ("numeric", &[p @ 1..=1000]) => return Ok((Scalar::Numeric(Some((p, 0))), format!("numeric({p},0)"))),
        ("numeric", &[p @ 1..=1000, s @ -1000..=1000]) => Scalar::Numeric(Some((p, s))),
        ("numeric", _) => return Err(refuse("the precision is from 1 to 1000, and the scale from -1000 to 1000")),
        ("float", [1..=24]) => return Ok((Scalar::Real, "real".into())),
        ("float", [] | [25..=53]) => return Ok((Scalar::Double, "double precision".into())),
        ("float", _) => return Err(refuse("the precision is from 1 to 53")),
        ("varchar", _) => Scalar::Varchar(length()?),
        ("bpchar", []) => Scalar::Char(None),
        ("char" | "bpchar", _) => {
            let length = length()?.unwrap_or(1);
            return Ok((Scalar::Char(Some(length)), format!("char({length})")));
        }
        ("time", _) => Scalar::Time(digits()?),
        ("timestamp", _) => Scalar::Timestamp(digits()?),
        ("timestamptz", _) => Scalar::Timestamptz(digits()?),
        _ => match (interval_field(name), without_modifier(name)) {
            (Some(field), _) => Scalar::Interval(field, digits()?),
            (_, Some(scalar)) if modifier.is_none() => scalar,
            (_, Some(_)) => return Err(refuse(&format!("{name} takes no length or precision"))),
            (None, None) => return Err(unknown(text, name)),
        },
    };
    Ok((scalar, format!("{name}{written}")))
}

/// Whether `text` is a qualified name with perhaps a modifier, and so has not swallowed the next attribute of a list.
fn is_one_name(text: &str) -> bool {
    let (mut quoted, mut depth) = (false, 0_usize);
    for (at, c) in text.char_indices() {
        match c {
            '\0' => return false,
            '"' => quoted = !quoted,
            _ if quoted => {}
            '(' => depth += 1,
            ')' if depth > 0 => depth -= 1,
            _ if depth > 0 => {}
            _ if c.is_whitespace() && !text[at..].trim_start().starts_with('(') => return false,
            _ if c.is_ascii_graphic() && !c.is_ascii_alphanumeric() && !"_$.".contains(c) => return false,
            _ => {}
        }
    }
    !quoted && depth == 0
}

fn canonical_word(words: &str) -> &str {
    match words {
        "bool" => "boolean",
        "int2" | "smallserial" => "smallint",
        "integer" | "int4" | "serial" => "int",
        "int8" | "bigserial" => "bigint",
        "decimal" | "dec" => "numeric",
        "float4" => "real",
        "float8" => "double precision",
        "character varying" | "char varying" => "varchar",
        "character" => "char",
        "time without time zone" => "time",
        "time with time zone" => "timetz",
        "timestamp without time zone" => "timestamp",
        "timestamp with time zone" => "timestamptz",
        "bit varying" => "varbit",
        other => other,
    }
}

fn without_modifier(name: &str) -> Option<Scalar> {
    Some(match name {
        "boolean" => Scalar::Boolean,
        "smallint" => Scalar::SmallInt,
        "int" => Scalar::Int,
        "bigint" => Scalar::BigInt,
        "real" => Scalar::Real,
        "double precision" => Scalar::Double,
        "text" => Scalar::Text,
        "date" => Scalar::Date,
        "uuid" => Scalar::Uuid,
        "bytea" => Scalar::Bytea,
        "json" => Scalar::Json,
        "jsonb" => Scalar::Jsonb,
        _ => return None,
    })
}

fn interval_field(name: &str) -> Option<IntervalField> {
    Some(match name.strip_prefix("interval")?.trim_start() {
        "year" => IntervalField::Year,
        "month" | "year to month" => IntervalField::Month,
        "day" => IntervalField::Day,
        "hour" | "day to hour" => IntervalField::Hour,
        "minute" | "day to minute" | "hour to minute" => IntervalField::Minute,
        "" | "second" | "day to second" | "hour to second" | "minute to second" => IntervalField::Second,
        _ => return None,
    })
}

fn unknown(text: &str, name: &str) -> UnknownType {
    let first_word = name.split(' ').next().unwrap_or(name);
    let meant = match name {
        "string" | "str" => Some("text"),
        "datetime" => Some("timestamp"),
        "double" => Some("double precision"),
        "number" => Some("numeric"),
        "long" => Some("bigint"),
        "blob" | "bytes" => Some("bytea"),
        _ => suggest(name, SUGGESTED.split(',').chain(OTHERS.split_whitespace())),
    };
    let hint = match meant {
        Some(meant) => format!("did you mean {meant}?"),
        None if SUGGESTED.split(',').any(|known| known == first_word) => {
            "an attribute is a name and a type, without constraints; commas separate attributes".into()
        }
        None => "use a PostgreSQL type such as int, text or timestamptz; write one of your own as schema.name".into(),
    };
    UnknownType { message: format!("there is no type {}", quote(text)), hint }
}
