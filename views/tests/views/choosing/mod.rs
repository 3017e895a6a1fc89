//! Queries that choose their own sources.

mod seeded;
mod world;

use serde_json::json;
use tidings_model::{Attribute, EventType};
use tidings_views::{Machine, Query, Settings};

use self::world::{Running, World, of};
use crate::run::{Run, at, event};

/// The camera query and the region query.
fn documented(number: usize) -> &'static str {
    include_str!("../../../../docs/choosing.md").split("```sql").nth(number + 1).unwrap().split("```").next().unwrap()
}

fn camera(x: i32, video: &str) -> String {
    format!("<> ns:x {x} ; ns:y 0 ; t:attribute [ t:name \"{video}\" ; a ns:VideoData ] .")
}

/// `cam1` at 0 has frames, and `cam2` at 15 has stills.
fn street() -> World {
    let mut world = World::default();
    for (name, x, type_name, video) in [("cam1", 0, "Frame", "jpeg"), ("cam2", 15, "Still", "png")] {
        world.describe(name, &camera(x, video));
        world.advertise(name, of(type_name));
    }
    world
}

fn start(world: &World, text: &str) -> Running {
    world.start(text, Settings::default()).unwrap_or_else(|error| panic!("{text}: {error}"))
}

fn drive(world: &mut World, van: &str, x: i32) {
    world.publish("gps", &of("Gps"), format!(r#"{{"van":"{van}","x":{x},"y":0}}"#));
}

fn film(world: &mut World, n: i32) {
    world.publish("cam1", &of("Frame"), format!(r#"{{"jpeg":"j{n}","n":{n}}}"#));
    world.publish("cam2", &of("Still"), format!(r#"{{"png":"p{n}","n":{n}}}"#));
}

fn columns(running: &Running) -> String {
    running.machine.output().attributes().iter().map(Attribute::to_string).collect::<Vec<_>>().join(", ")
}

#[test]
fn a_column_variable_reads_each_sources_own_attribute() {
    let mut world = street();
    world.advertise("cam1", of("Beat"));
    let mut running = start(&world, documented(0));
    assert_eq!(columns(&running), "camera text, video text");
    let (first, second) = (|n| json!({"camera": "cam1", "video": n}), |n| json!({"camera": "cam2", "video": n}));
    for (x, expected) in
        [(2, json!([first("j2")])), (8, json!([first("j8"), second("p8")])), (20, json!([second("p20")]))]
    {
        drive(&mut world, "a", x);
        assert_eq!(running.rows(&world), json!([]));
        film(&mut world, x);
        world.publish("cam1", &of("Beat"), r#"{"ok":true}"#.into());
        assert_eq!(running.rows(&world), expected);
    }
    assert_eq!(running.bindings(), json!([second("png")]));
}

#[test]
fn other_spellings_mean_the_same_and_braces_in_text_are_text() {
    let text = "# the van's } cameras\nPREFIX odd: <urn:it's#> -- isn't used
        SELECT ISTREAM ?video FROM ?camera [1 sec] WHERE?video<>'}' METADATA {
          SELECT ?camera , ?video WHERE { # doesn't end here }
            ?camera ns:x ?cx . ?camera ns:y ?cy . FILTER ( DISTANCE(?cx, ?cy, ?tx, ?ty) < 10 ) .
            ?camera t:attribute ?video . ?video rdf:type ns:VideoData .
            VALUES ?word { \"}\" '''a ' {''' } }
          VALUES (?tx, ?ty){ SELECT Gps.x, Gps.y FROM Gps [1 min] WHERE van <> '}' -- }
          } };";
    let mut world = street();
    let mut running = world.start(text, Settings { lateness: Default::default(), ..Settings::default() }).unwrap();
    drive(&mut world, "a", 2);
    running.rows(&world);
    film(&mut world, 1);
    assert_eq!(running.rows(&world), json!([]));
    assert_eq!(running.bindings(), json!([{"camera": "cam1", "video": "jpeg"}]));
    film(&mut world, 2);
    film(&mut world, 3);
    assert_eq!(running.rows(&world)[0], json!({"video": "j2"}));
}

#[test]
fn types_come_from_the_candidates_and_are_jsonb_without_any() {
    let text = "SELECT n, ?video, ?x * 2 AS far, ?camera FROM ?camera
        METADATA { SELECT * { ?camera ns:x ?x ; t:attribute ?video . ?video a ns:VideoData } }";
    let mut world = street();
    let mut typed = start(&world, text);
    assert_eq!(columns(&typed), "n bigint, video text, far numeric, camera text");
    let mut early = start(&World::default(), &text.replace("?x * 2", "?x"));
    assert_eq!(columns(&early), "n jsonb, video jsonb, far jsonb, camera text");
    assert_eq!(early.rows(&world), json!([]));
    film(&mut world, 1);
    assert_eq!(typed.rows(&world)[1], json!({"n": 1, "video": "p1", "far": 30, "camera": "cam2"}));
    assert_eq!(early.rows(&world)[1], json!({"n": 1, "video": "p1", "far": 15, "camera": "cam2"}));

    world.describe("cam2", &camera(15, "n"));
    typed.rows(&world);
    film(&mut world, 2);
    let error = typed.settle(&world).unwrap_err().to_string();
    assert!(error.contains("?video is planned as text") && error.contains("of source cam2"), "{error}");
}

#[test]
fn a_type_that_is_described_late_is_read_from_the_binding_and_a_subtype_only_once() {
    let mut world = street();
    world.describe("cam3", "<> ns:new true .");
    let sharp = of("Frame").subtype("Sharp", Vec::new(), Vec::new()).unwrap();
    let shoot =
        |world: &mut World, own: &EventType, n: i32| world.publish("cam3", own, format!(r#"{{"jpeg":"","n":{n}}}"#));
    shoot(&mut world, &of("Frame"), 0);
    let mut running = start(&world, "SELECT n FROM ?c METADATA { SELECT ?c { ?c ns:new true } }");
    shoot(&mut world, &of("Frame"), 1);
    shoot(&mut world, &sharp, 2);
    assert_eq!(running.rows(&world), json!([]));
    world.advertise("cam3", of("Frame"));
    world.advertise("cam3", sharp);
    assert_eq!(running.rows(&world), json!([{"n": 1}, {"n": 2}]));
}

#[test]
fn every_row_of_values_binds_and_a_source_that_two_bind_is_read_once() {
    let mut world = street();
    let mut running = start(&world, &documented(0).replace("[ROWS 1]", "[LATEST]"));
    for (van, x, cameras) in [("a", 0, 1), ("b", 1, 1), ("b", 20, 2), ("a", 21, 1)] {
        drive(&mut world, van, x);
        running.rows(&world);
        film(&mut world, x);
        assert_eq!(running.rows(&world).as_array().unwrap().len(), cameras, "{van} at {x}");
    }
}

#[test]
fn an_unavailable_source_delays_rebinding_after_a_start_only_for_a_while() {
    let mut world = street();
    let mut running = start(&world, "SELECT n FROM ?c METADATA { SELECT ?c { ?c ns:x 0 } }");
    world.describe("cam1", "");
    running.restart(&world);
    running.step(&world).unwrap();
    assert_eq!((running.bindings(), running.machine.deadline()), (json!([{"c": "cam1"}]), Some(at(5.0))));
    (0..5).for_each(|x| drive(&mut world, "a", x));
    running.step(&world).unwrap();
    assert_eq!(running.bindings(), json!([]));
}

#[test]
fn terms_without_variables_go_to_the_source_and_a_view_is_not_chosen() {
    let mut world = street();
    world.describe("V", "<> a t:DerivedSource ; ns:x 0 .");
    let running = start(
        &world,
        "SELECT n FROM Frame OF ?c METADATA { SELECT * { ?c ns:x ?x FILTER (?x < 1) } } WHERE n>1 AND n>?x",
    );
    let filters: Vec<_> = running.machine.inputs().iter().map(|input| input.filter.as_deref()).collect();
    assert_eq!(filters, [Some(r#""_source" = 'cam1' AND (("n">1))"#)]);
}

#[test]
fn a_named_source_is_the_only_one_read_though_an_attribute_hides_its_name() {
    for attributes in ["n int, other text", "n int, _source text"] {
        let own = EventType::parse("T", attributes, &[]).unwrap();
        let mut run = Run::live("SELECT n FROM T OF 'it''s' of", std::slice::from_ref(&own), Settings::default());
        assert_eq!(run.view.inputs()[0].filter.is_some(), attributes.contains("other"));
        for (source, n) in [("another", 1), ("it's", 2)] {
            let data = format!(r#"{{"n":{n},"{}":"x"}}"#, own.attributes()[1].name());
            run.give(&event(&own, source, at(0.0), &data)).unwrap();
        }
        assert_eq!(run.step(at(1.0)).iter().map(|result| &*result.data).collect::<Vec<_>>(), [r#"{"n":2}"#]);
    }
}

#[test]
fn an_answer_that_is_given_once_needs_no_source() {
    let text = documented(1).replace("status, ", "").replace("GROUP BY status", "");
    assert!(Query::parse(&text).unwrap().answers_once());
    let world = street();
    let mut running = world.start(&text, Settings { follow: false, ..Settings::default() }).unwrap();
    running.step(&world).unwrap();
    assert!(running.machine.is_over());
    assert_eq!(running.finish()[0]["orders"], 0);
}

#[test]
fn each_refusal_names_its_cause() {
    let (all, numbers) =
        ("METADATA { SELECT * { ?c ns:x ?x } ", |count| (0..count).map(|n| format!("{n} ")).collect::<String>());
    let named = "BIND (IRI(CONCAT('urn:tidings:source:', STR(?a), '-', STR(?b))) AS ?c)";
    for (query, cause) in [
        ("SELECT n FROM ?c".into(), "needs a METADATA clause"),
        (format!("SELECT n FROM Frame {all}}}"), "no input takes its sources"),
        (format!("SELECT n FROM ?d {all}}}"), "does not select ?d"),
        (format!("SELECT ?z FROM ?c {all}}}"), "does not select ?z"),
        (format!("SELECT jpg FROM ?c {all}}}"), "did you mean jpeg?"),
        (format!("SELECT n FROM ?c {all}"), "lacks its closing brace"),
        (format!("SELECT 1 FROM ?c [ROWS 1] JOIN Frame OF ?c ON true {all}}}"), "two chosen inputs"),
        (format!("SELECT n FROM ?c [LATEST] {all}}}"), "LATEST needs a type"),
        (format!("SELECT ?x FROM Order OF ?c [LATEST] {all}}}"), "only the variable that chooses"),
        (format!("SELECT n FROM ?c [BETWEEN '2020-01-01' AND '2020-01-02'] {all}}}"), "BETWEEN is not supported"),
        (format!("SELECT n FROM ?c {all} VALUES (?a) {{ SELECT x, y FROM Gps }} }}"), "has 1 for 2"),
        (
            format!("SELECT n FROM ?c {all} VALUES ?a {{ SELECT ISTREAM x FROM Gps [ROWS 1] }} }}"),
            "not supported in VALUES",
        ),
        (format!("SELECT n FROM ?c {all} VALUES ?a {{ SELECT z FROM Gps }} }}"), "Gps has no attribute \"z\""),
        (format!("SELECT n FROM ?c {all} VALUES ?a {{ SELECT n FROM ?c {all}}} }} }}"), "cannot have a METADATA"),
        ("SELECT n FROM ?c\nMETADATA {\n  SELECT ?c { ?c ns:x } }".into(), "line 4"),
        (
            format!(
                "SELECT n FROM ?c METADATA {{ SELECT ?c {{ VALUES ?a {{ {} }} VALUES ?b {{ {} }} {named} }} }}",
                numbers(50),
                numbers(41)
            ),
            "gives 2050 sources",
        ),
    ] {
        let message =
            street().start(&query, Settings::default()).err().unwrap_or_else(|| panic!("{query} was accepted"));
        assert!(message.to_string().contains(cause), "{query}: {message}");
    }
    let whole = documented(0).trim_end().replace("ns:x", "ns:é");
    for (end, _) in whole.char_indices() {
        assert!(!Query::parse(&whole[..end]).is_ok_and(|query| query.chooses()), "{}", &whole[..end]);
    }
}

#[test]
fn bindings_of_a_newer_format_are_refused() {
    let mut running = start(&street(), documented(0));
    assert!(running.machine.restore(&[9]).unwrap_err().to_string().contains("format 9"));
}
