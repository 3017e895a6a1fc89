//! Names, messages and limits of filters. What they select is compared with PostgreSQL in `oracle`.

use serde_json::json;
use tidings_model::{
    EventType,
    filter::{Filter, FilterError, Row, attr},
};

use crate::{assert_refused, event, event_type, mangle};

const DATA: &str = r#"{"productId":"NES206","unitsInStock":342,"a b":"it's \\","mood":"ok","tags":["x"],"doc":null}"#;

fn stock() -> EventType {
    serde_json::from_value(json!({"name": "Stock", "attributes": [
        {"name": "productId", "type": "text"}, {"name": "unitsInStock", "type": "int"}, {"name": "a b", "type": "text"},
        {"name": "mood", "type": "mood", "base": "enum"}, {"name": "tags", "type": "text[]"}, {"name": "doc", "type": "jsonb"},
    ]}))
    .unwrap()
}

fn test(text: &str) -> Result<bool, FilterError> {
    let (filter, stock) = (Filter::parse(text)?, stock());
    filter.check(&stock)?;
    Ok(filter.bind(&stock)?.matches(&Row::new(event(&stock, DATA))).unwrap())
}

#[test]
fn a_misspelt_attribute_gets_a_caret_and_a_suggestion() {
    let expected = "type Stock has no attribute \"unitsInStok\"\n  'é' = 'é' AND unitsInStok > 200\n                \
                    ^^^^^^^^^^^ did you mean unitsInStock?";
    assert_eq!(test("'é' = 'é'\nAND unitsInStok > 200").unwrap_err().to_string(), expected);
}

#[test]
fn what_is_not_supported_is_refused_by_name_with_a_caret_under_it() {
    for (text, name, marked) in [
        ("unitsInStock << 1 > 2", "the operator <<", "<<"),
        ("lowr(productId) = 'a'", "did you mean lower?", "lowr"),
        ("productId NOT SIMILAR TO 'a'", "SIMILAR TO", "SIMILAR"),
        ("_time > now() - INTERVAL '1 day'", "does not follow from the event", "now"),
        ("_time > current_date", "does not follow from the event", "current_date"),
        ("tags[1:2] = tags", "a slice", ":"),
        ("1.5 ^ unitsInStock > 1", "numeric ^ int is not supported", "^"),
        ("unitsInStock > 1 + 1 / 0", "division by zero", "1 / 0"),
        ("doc ->> 'a' > 1", "cannot compare text with int", "doc ->> 'a' > 1"),
        ("unitsInStock IN (SELECT 1)", "a subquery", "SELECT"),
        ("productId::inet IS NULL", "a cast", "inet"),
        ("unitsInStock = $1", "a parameter", "$1"),
        ("mood > 'ok'", "order of the enum", "mood > 'ok'"),
        ("unitsInStock LIKE 'a'", "int LIKE unknown", "LIKE"),
        ("productId = 5", "cannot compare text with int", "productId = 5"),
        ("unitsInStock = 'x'", "not a whole number", "'x'"),
        ("_time > 'yesterday'", "not a timestamp", "'yesterday'"),
        ("unitsInStock", "true or false", "unitsInStock"),
        ("unitsInStock > 1 productId", "expected AND, OR or the end", "productId"),
        ("unitsInStock > )", "expected an expression", ")"),
        ("productId = 'a", "unterminated", "'"),
    ] {
        let message = test(text).unwrap_err().to_string();
        let lines: Vec<&str> = message.lines().collect();
        let under: String =
            lines[1].chars().zip(lines[2].chars()).filter(|&(_, mark)| mark == '^').map(|(c, _)| c).collect();
        assert!(message.contains(name) && under == marked, "{message}");
    }
}

#[test]
fn the_envelope_enums_and_other_types_can_be_tested() {
    for text in [
        "_source = 'shop' AND _TYPE LIKE 'St%' AND _id = '00000000-0000-0000-0000-000000000001'",
        "_time = '2005-01-14 12:48:23.12+01' AND _time > DATE '2005-01-14'",
        "mood = 'ok' AND mood NOT IN ('sad', 'glad') AND tags IS NOT NULL AND doc IS NULL",
    ] {
        assert!(test(text).unwrap() && !test(&format!("NOT ({text})")).unwrap(), "{text}");
    }
}

#[test]
fn an_unquoted_name_matches_exactly_or_else_in_its_only_letter_case() {
    let t = event_type("ab int, AB int, Cd int, _id int");
    let row = Row::new(event(&t, r#"{"ab":1,"AB":2,"Cd":3,"_id":4}"#));
    assert!(
        Filter::parse("ab = 1 AND AB = 2 AND cD = 3 AND _id = 4").unwrap().bind(&t).unwrap().matches(&row).unwrap()
    );
    assert_refused(Filter::parse("Ab = 1").unwrap().check(&t), "more than one attribute");
    assert_refused(Filter::parse("\"cd\" = 3").unwrap().check(&t), "did you mean Cd?");
}

#[test]
fn an_attribute_that_a_version_lacks_is_null() {
    let t = event_type("a int");
    let matches =
        |text| Filter::parse(text).unwrap().bind(&t).unwrap().matches(&Row::new(event(&t, r#"{"a":1}"#))).unwrap();
    assert!(matches("later IS NULL AND (later > 5 OR a = 1)"));
    assert!(!matches("later OR NOT later OR later <> 'x' OR later NOT IN (1, 2) OR later NOT LIKE 'x' OR a <> later"));
    assert!(!matches("x + y > 1 OR j->>'x' = 'y' OR lower(x) = 'x' OR x[1] = 2 OR 'a' = ANY (x) OR x || y ~ 'a'"));
    assert!(!matches("-x::int > 1 OR x @> ARRAY[y] OR extract(year FROM x) = 1 OR j->'a' ? 'b' OR x LIKE ANY (y)"));
    assert!(matches("coalesce(x, '5') + 1 = 6 AND CASE WHEN a = 2 THEN x ELSE '5' END > 3 AND concat(x, 'a') = 'a'"));
    assert!(matches("a = 1 OR 1 / coalesce(x, 0) > 1"));
}

#[test]
fn constants_are_folded_so_that_equal_filters_are_equal() {
    let t = event_type("a int, ts timestamp");
    let bound = |text| Filter::parse(text).unwrap().bind(&t).unwrap();
    assert_eq!(bound("a > 10 * 100 AND 1 < 2"), bound("a > 1000"));
    assert_eq!(bound("ts > DATE '2020-01-01' + 1"), bound("ts > DATE '2020-01-02'"));
    assert_eq!(bound("a = ANY ('{2,1}')"), bound("a IN (1, 2)"));
    assert_eq!(bound("a <> ALL (ARRAY[1, 1 + 1])"), bound("a NOT IN (1, 2)"));
    assert_ne!(bound("(a * 1.0)::text = '1.0'"), bound("(a * 1.00)::text = '1.0'"));
}

#[test]
fn an_error_counts_only_if_it_could_change_the_selection() {
    let t = event_type("a int, n int");
    let matches = |text: &str| {
        Filter::parse(text).unwrap().bind(&t).unwrap().matches(&Row::new(event(&t, r#"{"a":0,"n":null}"#)))
    };
    for (joint, other, expected) in [
        ("AND", "a = 1", Some(false)),
        ("AND", "n = 1", Some(false)),
        ("AND", "a = 0", None),
        ("OR", "a = 0", Some(true)),
        ("OR", "n = 1", None),
    ] {
        assert_eq!(matches(&format!("1 / a > 1 {joint} {other}")).ok(), expected);
        assert_eq!(matches(&format!("{other} {joint} 1 / a > 1")).ok(), expected);
    }
    assert!(!matches("NOT (1 / a > 1 OR n = 1)").unwrap() && matches("(1 / a > 1 AND a = 1) IS FALSE").unwrap());
    assert!(matches("CASE WHEN a = 0 THEN true ELSE 1 / a > 1 END AND coalesce(a, 1 / a) = 0").unwrap());
    assert_refused(matches("(1 / a > 1 AND n = 1) IS NULL"), "division by zero");
    assert_refused(matches(&format!("concat({}'') = ''", "repeat('x', a + 4000000), ".repeat(20))), "more than 64 MiB");
}

#[test]
fn the_deepest_filters_fit_the_stack_of_a_thread() {
    let nests = [
        ("abs(", ")"),
        ("CAST(", " AS int)"),
        ("CASE WHEN mood = 'ok' THEN ", " END"),
        ("coalesce(", ", 1)"),
        ("", " + 0"),
    ];
    let check = move || {
        for (before, after) in nests {
            let text = |depth| format!("{}unitsInStock{} = 342", before.repeat(depth), after.repeat(depth));
            assert!(test(&text(97)).unwrap());
            assert_refused(test(&text(5000)), "nested more than");
        }
    };
    std::thread::Builder::new().stack_size(2 << 20).spawn(check).unwrap().join().unwrap();
}

#[test]
fn every_attribute_of_a_wide_type_can_be_read_and_damaged_data_is_an_error() {
    let t = event_type(&(0..40).map(|n| format!("a{n} int")).collect::<Vec<_>>().join(","));
    let data = format!("{{{}}}", (0..40).map(|n| format!("\"a{n}\":{n}")).collect::<Vec<_>>().join(","));
    let filter = Filter::parse("a0 = 0 AND a15 = 15 AND a16 = 16 AND a39 = 39").unwrap().bind(&t).unwrap();
    assert!(filter.matches(&Row::new(event(&t, &data))).unwrap());
    assert_refused(filter.matches(&Row::new(event(&t, r#"{"a0":0}"#))), "lacks the attribute \"a15\"");
    assert_refused(filter.matches(&Row::new(event(&t, r#"{"a0":"x"}"#))), "not a whole number");
}

#[test]
fn built_filters_keep_text_as_text_and_their_grouping() {
    let units = || attr("unitsInStock");
    for (condition, expected) in [
        (attr("a b").eq("it's \\"), true),
        (attr("productId").eq("x' OR 'a' = 'a"), false),
        (attr("productId").eq("x\\' OR true --"), false),
        (units().gt(-1).or(units().is_null()).and(units().lt(1.5)), false),
        (!units().between(1, 2).or(units().is_in([3, 4])), true),
        (units().is_in(Vec::<i32>::new()), false),
        (units().le(units()).and(attr("productId").like("NES%")), true),
    ] {
        assert_eq!(test(&String::from(condition.clone())).unwrap(), expected, "{condition}");
    }
}

#[test]
fn long_lists_and_chains_work() {
    let list: Vec<String> = (0..10_000).map(|n| format!("'{n:036}'")).collect();
    assert!(test(&format!("productId IN ({}, 'NES206')", list.join(", "))).unwrap());
    let terms: Vec<String> = (0..5000).rev().map(|n| format!("unitsInStock = {n}")).collect();
    assert!(test(&terms.join(" OR ")).unwrap());
    assert!(test(&format!("{}true{}", "(NOT ".repeat(48), ")".repeat(48))).unwrap());
}

#[test]
fn filters_past_a_limit_are_refused_without_overflowing_the_stack() {
    let nested_between = format!("{}true{}", "(".repeat(40), " BETWEEN false AND true)".repeat(40));
    for (text, expected) in [
        ("(".repeat(1 << 20), "longer than"),
        ("(".repeat(50_000), "nested more than"),
        ("NOT ".repeat(50_000) + "true", "nested more than"),
        ("- ".repeat(50_000) + "1", "nested more than"),
        ("a OR ".repeat(60_000) + "a", "words and symbols"),
        ("a OR ".repeat(49_000), "expected an expression"),
        ("1+".repeat(49_000) + "1", "nested more than"),
        ("a".to_owned() + &" NOTNULL".repeat(60_000), "nested more than"),
        ("a".to_owned() + &"::text".repeat(49_000), "nested more than"),
        ("a".to_owned() + &"->1||a".repeat(24_000), "nested more than"),
        ("ARRAY[".repeat(40_000), "nested more than"),
        ("+".repeat(500_000), "too long"),
        (nested_between, "too complex"),
        (format!("'{}' IN ({}'a')", "x".repeat(100_000), "productId,".repeat(10_000)), "too complex"),
        (format!("productId LIKE '%{}%'", "_".repeat(129)), "at most 128"),
        (" -- nothing".into(), "empty"),
    ] {
        assert_refused(test(&text), expected);
    }
}

#[test]
fn like_does_not_backtrack() {
    let t = event_type("a text");
    let data = format!("{{\"a\":\"{}\"}}", "a".repeat(100_000));
    let filter = Filter::parse(&format!("a LIKE '{}b%'", "%a_".repeat(1000))).unwrap().bind(&t).unwrap();
    assert!(!filter.matches(&Row::new(event(&t, &data))).unwrap());
}

#[test]
fn a_filter_that_is_too_much_work_fails_for_that_event() {
    let t = event_type("body text, patterns text[], doc jsonb");
    let data = json!({"body": "a".repeat(1 << 20), "patterns": vec!["b"; 20_000], "doc": vec![0; 20_000]}).to_string();
    let row = Row::new(event(&t, &data));
    let matches = |text: &str| Filter::parse(text).unwrap().bind(&t).unwrap().matches(&row);
    let chain = |term: &str, count| vec![term; count].join(" OR ");
    assert!(!matches(&chain("body ^@ 'b' OR 'c' = ANY (patterns) OR doc @> '[1]'", 10)).unwrap());
    assert!(matches(&(chain("'a' ~ (left(body, 1) || '(')", 3) + " OR body ^@ 'a'")).unwrap());
    for text in [
        "body ^@ ANY (patterns)".into(),
        chain("body LIKE 'b%'", 1000),
        chain("cardinality(patterns) = 0", 1000),
        chain("doc @> '[1]'", 1000),
    ] {
        assert_refused(matches(&text), "too much work");
    }
    assert_refused(test("repeat('a', 1000000) ^@ ANY (string_to_array(repeat('b', 9000), NULL))"), "too much work");
    assert_refused(
        test(&chain("repeat('a', 100000) ^@ ANY (string_to_array(repeat('b', 99), NULL))", 9)),
        "too complex",
    );
}

#[test]
fn a_key_of_a_jsonb_attribute_gives_what_the_parsed_document_gives() {
    let t = event_type("doc jsonb");
    let object =
        r#"{"a": 1, "\u0061": {"b": 1e2, "a": null}, "b": "x\ny", "c": [{"bb":1,"c":2}], "d": null, "e": "null"}"#;
    for doc in [object, r#"["a", "b"]"#, r#""a""#, "{}", "null"] {
        let data = format!(r#"{{"doc":{doc}}}"#);
        for path in ["@'a'", "@'b'", "@'c'", "@'d'", "@'e'", "@'f'", "->'a'@'b'", "->'a'@'a'", "->'c'@'c'", "->'f'@'a'"]
        {
            for path in ["->", "->>"].map(|operator| path.replace('@', operator)) {
                let text = format!("(doc{path})::text IS NOT DISTINCT FROM (coalesce(doc, doc){path})::text");
                let filter = Filter::parse(&text).unwrap().bind(&t).unwrap();
                assert!(filter.matches(&Row::new(event(&t, &data))).unwrap(), "{text} on {doc}");
            }
        }
    }
}

#[test]
fn a_key_of_a_jsonb_attribute_is_read_without_parsing_the_rest() {
    let t = event_type("doc jsonb");
    let data = format!(r#"{{"doc":{{"deep":{}{},"k":"x"}}}}"#, "[".repeat(300), "]".repeat(300));
    let matches = |text| Filter::parse(text).unwrap().bind(&t).unwrap().matches(&Row::new(event(&t, &data)));
    assert!(matches("doc ->> 'k' = 'x'").unwrap());
    assert_refused(matches("doc ? 'k'"), "nested more than");
}

#[test]
fn damaged_filters_are_refused_or_evaluated() {
    let sample = "NOT (productId LIKE 'N%_6' ESCAPE '#' OR unitsInStock IN (1, -2.5e1, '3'::numeric(4,1))) \
                  AND _time BETWEEN DATE '2005-01-14' AND '2006-01-01' AND INTERVAL '1 day' > '2 h' AND \"a b\" IS NULL";
    let mut rng = fastrand::Rng::with_seed(1);
    let accepted = (0..1000).filter(|_| test(&mangle(&mut rng, sample)).is_ok()).count();
    assert!((10..990).contains(&accepted), "{accepted}");
}
