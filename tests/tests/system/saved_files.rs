//! Each format as people save it. A form that has one meaning reads like the clean file, and any other is refused by
//! name. CSV has its own tests in the model, and the files of libpq in `connecting`.

use std::fs;

use serde_json::{Value, json};
use tempfile::TempDir;
use tidings_tests::{Broker, Outcome, http};

/// The text with a byte order mark, with CRLF, and with empty rows.
fn in_utf8(clean: &str) -> [String; 3] {
    [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("\n \n{}\n", clean.replace('\n', "\n\n"))]
}

/// Those, and as PowerShell writes it.
fn saved(clean: &str) -> impl Iterator<Item = Vec<u8>> + use<> {
    let utf16 = format!("\u{feff}{}", clean.replace('\n', "\r\n")).encode_utf16().flat_map(u16::to_le_bytes).collect();
    in_utf8(clean).map(Vec::from).into_iter().chain([utf16])
}

fn piped(broker: &Broker, args: &[&str], file: impl Into<Vec<u8>>) -> Outcome {
    broker.tidings(args).stdin(file).run()
}

fn data(outcome: Outcome) -> Vec<Value> {
    outcome.success().json_lines().iter().map(|event| event["data"].clone()).collect()
}

/// A broker with two events of `T`.
fn stocked() -> Broker {
    let broker = Broker::start();
    broker.tidings(&["advertise", "T", "id int, name text", "--key", "id"]).run().success();
    piped(&broker, &["publish", "T"], "id,name\n1,é\n2,b\n").success();
    broker
}

#[test]
fn events_in_json_and_xml() {
    let broker = stocked();
    let xml = "<!-- Stock -->\n<hermes>\n<notify>\n<id>1</id>\n<name>é</name>\n</notify>\n</hermes>\n";
    for file in ["[{\n\"id\": 1,\n\"name\": \"é\"}]", "{\"id\":1,\"name\":\"é\"}\n", xml].into_iter().flat_map(saved)
    {
        piped(&broker, &["publish", "T"], file).success();
    }
    for (format, file, cause) in [
        ("json", "{\"ID\":1}", "did you mean id?"),
        ("json", "{\"id\":1};{\"id\":1}", "expected a JSON object, found \";"),
        ("json", "Stock\n{\"id\":1}", "expected a JSON object, found \"Stock\""),
        ("xml", "<hermes><notify><ID>1</ID></notify></hermes>", "did you mean id?"),
        ("xml", "Stock\n<hermes/>", "expected an XML element, found \"Stock\""),
    ] {
        piped(&broker, &["publish", "T", "--format", format], file).says("nothing was published").says(cause);
    }
    let all = data(broker.tidings(&["subscribe", "T", "--from", "start", "--until", "now"]).run());
    assert_eq!(all[2..], vec![json!({"id": 1, "name": "é"}); 12]);
}

#[test]
fn definitions_of_types() {
    let broker = Broker::start();
    let list = |text: &str| broker.tidings(&["advertise", "T", text]).run();
    let from_xml = |file: Vec<u8>| piped(&broker, &["advertise", "--xml", "-"], file);
    let clean = list("id int, größe text").success().stderr;
    for text in in_utf8("id INT,\ngröße Text\n") {
        assert_eq!(list(&text).success().stderr, clean);
    }
    let xml = "<hermes>\n<advertise type='T'>\n<att name='id' type='INT'/>\n<att name='größe' type='text'/></advertise></hermes>";
    for file in saved(xml) {
        assert_eq!(from_xml(file).success().stderr, clean);
    }
    let shown = || http::get(broker.at("/v1/types/T")).send().expect_status(200).json()["version"].clone();
    let version = shown();
    assert!(clean.contains(version.as_str().unwrap()));
    for file in
        in_utf8("{\"attributes\": [\n{\"name\":\"id\",\"type\":\"INT\"},\n{\"name\":\"größe\",\"type\":\"text\"}]}")
    {
        http::put(broker.at("/v1/types/T")).body("application/json", file).send().expect_status(200);
        assert_eq!(shown(), version);
    }
    list("id int; größe text").exits_with(2).says("separate attributes with commas");
    from_xml(format!("Our types\n{xml}").into()).exits_with(2).says("found \"Our types\"");
    from_xml(xml.to_uppercase().into()).exits_with(2).says("expected <hermes>");
}

#[test]
fn filters_and_queries() {
    let broker = stocked();
    let history = ["subscribe", "T", "--from", "start", "--until", "now"];
    let (filter, expected) = ("-- Accents\nID > 0\nand Name = 'é'\n", [json!({"id": 1, "name": "é"})]);
    let from_file = |file: Vec<u8>| broker.tidings(&history).args(&["--filter-file", "-"]).stdin(file).run();
    for file in saved(filter) {
        assert_eq!(data(from_file(file)), expected);
    }
    for text in in_utf8(filter) {
        assert_eq!(data(broker.tidings(&history).args(&["--filter", &text]).run()), expected);
    }
    from_file("id = 1; id = 2".into()).exits_with(2).says("expected AND, OR or the end");
    for text in in_utf8("-- Accents\nselect *\nfrom T [latest]\nwhere NAME = 'é';\n") {
        assert_eq!(broker.tidings(&["query", &text]).run().success().json_lines(), expected);
    }
}

#[test]
fn turtle_and_sparql() {
    let broker = Broker::start();
    let turtle = "# Cameras\nprefix x: <urn:x:>\n<> x:a \"é\" ;\n x:b 1 ;\n.\n";
    let sparql = "# Cameras\nprefix x: <urn:x:>\nselect ?a\nwhere { ?s x:a ?a ; x:b 1 ; }\n";
    for (turtle, sparql) in saved(turtle).zip(saved(sparql)) {
        piped(&broker, &["metadata", "put", "s"], turtle).success();
        assert_eq!(piped(&broker, &["sparql"], sparql).success().stdout, "?a\n\"é\"\n");
        broker.tidings(&["metadata", "delete", "s"]).run().success();
    }
    piped(&broker, &["metadata", "put", "s"], &turtle[2..]).exits_with(2).says("line 1");
    piped(&broker, &["sparql"], format!("{sparql};")).exits_with(2).says("cannot go on with ;");
}

#[test]
fn templates_of_documents() {
    let broker = stocked();
    let template = "<!-- Stock -->\n<a>\n<t:stream type='T'\nfilter=\"NAME = 'é'\"/>\n</a>\n";
    let create = |name: &str, file: Vec<u8>| {
        piped(&broker, &["documents", "create", name, "-", "--from", "start", "--select", "/a/T/name"], file)
    };
    for (number, file) in saved(template).enumerate() {
        let name = format!("D{number}");
        create(&name, file).success();
        let matches = data(
            broker
                .tidings(&["subscribe", &name, "--from", "start", "--filter", "match IS NOT NULL", "--count", "1"])
                .run(),
        );
        assert_eq!(matches[0]["match"], "é");
    }
    create("D", format!("Stock\n{template}").into()).says("text outside");
    create("D", template.replace("type", "TYPE").into()).says("did you mean type?");
}

#[test]
fn files_of_cursors() {
    let (broker, folder) = (stocked(), TempDir::new().unwrap());
    let path = folder.path().join("cursor");
    let next =
        || broker.tidings(&["subscribe", "T", "--from", "start", "--count", "1"]).arg("--cursor-file").arg(&path).run();
    assert_eq!(data(next())[0]["id"], 1);
    let clean = fs::read_to_string(&path).unwrap();
    for file in saved(&clean) {
        fs::write(&path, file).unwrap();
        assert_eq!(data(next())[0]["id"], 2);
    }
    for file in [clean.to_lowercase(), format!("My place\n{clean}"), clean.replace('\n', ";")] {
        fs::write(&path, file).unwrap();
        next().exits_with(2).says("not a cursor");
    }
}
