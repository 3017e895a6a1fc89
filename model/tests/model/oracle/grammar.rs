//! What generated filters are made of. Lists are separated by `¦`, and `«int»` is a hole for an expression of that type.
//!
//! Every signature of the language gets a production by itself. The ones here are for special syntax, and for functions
//! that need particular arguments to do anything but fail.

/// A type: its column, the values in that, and further constants. Each value is also a constant, with a cast.
pub const TYPES: &[(&str, &str, &str, &str)] = &[
    ("boolean", "b", "t¦f", "true¦FALSE"),
    ("smallint", "s", "0¦1¦-1¦3¦32767¦-32768", "2::int2"),
    ("int", "i", "0¦1¦-1¦2¦7¦16777217¦2147483647¦-2147483648", "0¦1¦2¦3¦-1¦-2¦+2¦10¦-2147483648"),
    (
        "bigint",
        "big",
        "0¦1¦-5¦9007199254740992¦9007199254740993¦-9223372036854775808",
        "9007199254740993¦CAST('1' AS bigint)",
    ),
    (
        "numeric",
        "n",
        "0¦0.00¦0.1¦1.0¦-1.5¦2.5¦10¦0.00001234¦9999.9995¦9007199254740993¦NaN¦Infinity¦-Infinity¦123456789012345678901234567890.5",
        "0.1¦0.10¦1.0¦-1.5¦1e1¦.1¦3.¦1¦numeric 'NaN'",
    ),
    ("real", "r", "0¦-0¦0.1¦1¦2.5¦16777216¦3e38¦1e-40¦NaN¦Infinity¦-Infinity", "0.1::real"),
    (
        "double precision",
        "f",
        "0¦0.1¦-1.5¦2¦0.5¦9007199254740992¦1e300¦1e-300¦NaN¦Infinity¦-Infinity",
        "'0.1'::float8¦2¦0.5",
    ),
    (
        "text",
        "t",
        "¦a¦a ¦ a¦A¦ab¦abab¦a%b¦a_b¦b¦é¦É¦😀¦it's¦a\nb¦12¦-1.5",
        "''¦'a'¦'a '¦'b'¦'é'¦'it''s'¦E'a\\nb'¦E'\\x61\\142\\u00e9'¦$$ab$$¦v¦c",
    ),
    ("varchar", "v", "¦a¦a ¦ab¦b¦é", "'abc'::varchar(2)"),
    ("char(3)", "c", "¦a¦ab¦abc¦é", "char 'a '"),
    (
        "date",
        "d",
        "2005-01-14¦2005-01-15¦2004-02-29¦0044-03-15 BC¦12000-01-01¦5874897-12-31¦infinity¦-infinity",
        "DATE '2005-01-15'",
    ),
    ("time", "time", "00:00¦11:48:23.5¦24:00", "TIME '24:00'"),
    (
        "timestamp",
        "ts",
        "2005-01-14¦2005-01-14 11:48:23.12¦2005-10-30 01:30¦0044-03-15 BC",
        "TIMESTAMP '2005-01-31 11:48:23.12'",
    ),
    (
        "timestamptz",
        "tz",
        "2005-01-14¦2005-01-14 11:48:23.12+01¦2005-03-27 01:00Z",
        "TIMESTAMP WITH TIME ZONE '2005-01-14 01:00+01'",
    ),
    (
        "interval",
        "span",
        "1 mon¦30 days¦24:00¦1 day¦-1 day +02:00¦1 year¦1.5 s",
        "INTERVAL '-22 hours'¦'P1M'::interval",
    ),
    (
        "uuid",
        "u",
        "a0eebc99-9c0b-4ef8-bb6d-6bb9bd380a11¦00000000-0000-0000-0000-000000000001",
        "uuid 'A0EEBC999C0B4EF8BB6D6BB9BD380A11'",
    ),
    ("bytea", "bytes", "¦\\x00¦\\x61¦\\xff00", "'a'::bytea"),
    ("json", "js", r#"{"a": 1, "b":[1, "x"]}¦[1,[2], {"a":"b"}]¦"a"¦1.50¦true"#, "json '{}'"),
    (
        "jsonb",
        "j",
        r#"{"a": 1, "b":[1, "x"]}¦{"a": {"b": null}}¦{}¦[1,[2], {"a":"b"}]¦["a","b"]¦"a"¦1.50¦true"#,
        r#"jsonb '{"a":1}'"#,
    ),
    ("int[]", "ints", "{}¦{1}¦{1,2,3}¦{2,NULL}¦{{1,2},{3,7}}", "ARRAY[1, 2]¦ARRAY[]::int[]¦ARRAY[[1, 2], [3, 7]]"),
    ("text[]", "texts", r#"{}¦{a}¦{a,b}¦{b,0}¦{"a b",NULL,""}¦{a%,_b}"#, "ARRAY['a', 'b']"),
    ("numeric[]", "ns", "{}¦{1.0,NaN}¦{0.1,NULL,2.5}", "ARRAY[1, 2.5]"),
];

/// Holes for one of a few texts.
pub const WORDS: &[(&str, &str)] = &[
    ("compare", "=¦<>¦!=¦<¦<=¦>¦>="),
    ("not", "¦NOT "),
    ("quantifier", "ANY¦SOME¦ALL"),
    ("small", "-1¦0¦1¦2¦3¦s % 4¦NULL"),
    (
        "like",
        "'%'¦''¦'a%'¦'%b'¦'a_'¦'_'¦'%a%b%'¦'%a_a%'¦'ab%ab'¦'a\\%b'¦'a\\_b'¦'%é%'¦'a#%%' ESCAPE '#'¦'a\\b' ESCAPE ''¦NULL",
    ),
    ("regex", "'a'¦'^a'¦'b$'¦'^(ab)+$'¦'a.b'¦'[[:upper:]]'¦'^\\d+$'¦'é|b'¦'^$'"),
    ("field", "year¦month¦day¦hour¦minute¦second¦epoch¦dow¦doy¦century¦milliseconds"),
    ("unit", "'year'¦'month'¦'day'¦'hour'¦'second'"),
    ("zone", "'UTC'¦'Europe/London'¦'Asia/Kolkata'"),
    ("key", "'a'¦'b'¦0¦1¦-1"),
    ("sized", "numeric(5,2)¦numeric(3)¦decimal(20, 10)"),
];

/// The type that each production gives. `T` is any one type, and `~T` any type that can be compared with it.
pub const PRODUCTIONS: &[(&str, &str)] = &[
    (
        "boolean",
        "«boolean» AND «boolean»¦«boolean» OR «boolean»¦NOT «boolean»¦«boolean» AND «boolean»¦«boolean» OR «boolean»",
    ),
    ("boolean", "«T» «compare» «~T»¦«T» «compare» «~T»¦«T»«compare»«T»¦«T» IS «not»NULL¦«T» ISNULL¦«T» NOTNULL"),
    ("boolean", "«T» BETWEEN «~T» AND «~T»¦«T» NOT BETWEEN «~T» AND «~T»¦«T» «not»BETWEEN SYMMETRIC «T» AND «~T»"),
    ("boolean", "«T» «not»IN («~T»)¦«T» «not»IN («~T», «~T», «~T»)¦«T» IS «not»DISTINCT FROM «~T»"),
    ("boolean", "«boolean» IS «not»TRUE¦«boolean» IS «not»FALSE¦«boolean» IS «not»UNKNOWN"),
    ("boolean", "«text» «not»LIKE «like»¦«text» «not»ILIKE «like»¦«text» «not»LIKE «text»¦«char(3)» LIKE «like»"),
    ("boolean", "«text» ~ «regex»¦«text» ~* «regex»¦«text» !~ «regex»¦«text» !~* «regex»"),
    (
        "boolean",
        "«int» «compare» «quantifier» («int[]»)¦«text» «compare» «quantifier» («text[]»)¦«real» = ANY («numeric[]»)",
    ),
    (
        "boolean",
        "«numeric» = ANY ('{1,2.5,NULL}')¦«char(3)» <> ALL ('{a,ab}')¦«T» «compare» «quantifier» (ARRAY[«T», «~T»])",
    ),
    ("boolean", "«text» «not»LIKE «quantifier» («text[]»)¦«text» ~ «quantifier» (ARRAY['^a', 'b$'])"),
    ("boolean", "«text[]» @> '{a}'¦«text[]» && «text[]»¦«jsonb» @> '{\"a\":1}'¦«jsonb» ? 'a'¦qty «compare» «numeric»"),
    (
        "boolean",
        "I>=-1¦i*-1<+2¦i/* a /* b */ */=1¦i%-2 = 1¦i < s < big¦«T» = «int»¦mood «not»IN ('ok', 'sad')¦mood::text = «text»",
    ),
    ("T", "CASE WHEN «boolean» THEN «T» END¦CASE WHEN «boolean» THEN «T» WHEN «boolean» THEN «~T» ELSE «~T» END"),
    (
        "T",
        "CASE «int» WHEN «int» THEN «T» WHEN «numeric» THEN «T» ELSE «~T» END¦COALESCE(«T», «~T», «T»)¦NULLIF(«T», «~T»)",
    ),
    ("T", "GREATEST(«T», «~T»)¦LEAST(«T», «~T», «~T»)¦CAST(«T»::text AS «=T»)¦«~T»::«=T»"),
    (
        "numeric",
        "«numeric» + «~numeric»¦«numeric» * «~numeric»¦«~numeric» / «~numeric»¦«~numeric» - «~numeric»¦«int» % «numeric»",
    ),
    ("numeric", "«~numeric»::«sized»¦round(«numeric», «small»)¦trunc(«numeric», «small»)¦«text»::numeric"),
    ("numeric", "EXTRACT(«field» FROM «timestamptz»)¦EXTRACT(«field» FROM «date»)¦EXTRACT(«field» FROM «interval»)"),
    ("double precision", "«int» ^ «small»¦round(«int»)¦date_part(«unit», «timestamp»)"),
    ("int", "«int[]»[«small»]¦ints[«small»][«small»]¦POSITION(«text» IN «text»)¦«text»::int"),
    ("text", "«T»::text¦«T»::varchar(4)¦«T»::char(5)¦«text» || «T»¦concat(«T», «int», «boolean»)¦texts[«small»]"),
    ("text", "SUBSTRING(«text» FROM «small» FOR «small»)¦SUBSTRING(«text» FROM s)¦SUBSTRING(«text» FOR «small»)"),
    ("text", "TRIM(«text»)¦TRIM(LEADING «text» FROM «text»)¦TRIM(TRAILING FROM «text»)¦TRIM(BOTH 'a' FROM «text»)"),
    ("text", "«jsonb» ->> «key»¦«json» ->> «key»¦«jsonb» #>> '{b,1}'"),
    ("jsonb", "«jsonb» -> «key»¦j[«key»]¦j['b'][«small»]"),
    (
        "timestamp",
        "«timestamptz» AT TIME ZONE «zone»¦date_trunc(«unit», «timestamp»)¦«timestamp»::timestamp(0)¦«date» + «interval»",
    ),
    ("timestamptz", "«timestamp» AT TIME ZONE «zone»¦date_trunc(«unit», «timestamptz»)"),
    ("interval", "«interval»::interval(0)¦«interval»::interval day¦date_trunc(«unit», «interval»)¦«interval» * 1.5"),
    ("date", "date(«timestamptz»)"),
    ("int[]", "ARRAY[«int», «int»]¦ARRAY[«int[]», «int[]»]¦«numeric[]»::int[]¦ARRAY[«numeric», '2']::int[]"),
    ("text[]", "ARRAY[«text», «text»]¦«int[]»::text[]¦«text[]»::varchar(1)[]"),
];

/// Types that can be compared with each other.
pub const FAMILIES: [&[&str]; 3] = [
    &["smallint", "int", "bigint", "numeric", "real", "double precision"],
    &["text", "varchar", "char(3)"],
    &["date", "timestamp", "timestamptz"],
];
