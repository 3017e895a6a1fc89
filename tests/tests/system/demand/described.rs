//! Sources that their metadata defines.

use tidings_tests::Rabbit;

use super::*;

const METADATA: &str = "/v1/sources/cam1/metadata";

fn put(broker: &Broker, turtle: &str) -> http::Response {
    http::put(broker.at(METADATA)).body("text/turtle", turtle).send()
}

fn update(broker: &Broker, text: &str) -> http::Response {
    http::post(broker.at("/v1/sparql")).body("application/sparql-update", text).send()
}

/// The manual's example, aimed at `url`.
fn example(url: &str) -> String {
    let page = include_str!("../../../../docs/demand.md");
    let turtle = page.split("```turtle\n").nth(1).unwrap().split("```").next().unwrap();
    turtle.replace("http://cam1.example/frames", url).replace("TOKEN", "swordfish")
}

#[test]
fn a_view_connects_a_described_source_whose_secrets_stay_at_its_home() {
    let (mut network, server, elsewhere) = (Network::start(2, &[]), Server::start(), Server::start());
    advertise(&network[1]);
    put(&network[0], &example(&(server.url() + "?key=hunter2"))).expect_status(201);
    let published = "ASK { ?source t:name 'cam1' ; t:publishes/t:name 'Frame' }";
    assert_eq!(http::get(network[1].at("/v1/sparql")).query("query", published).send().json()["boolean"], true);

    let read = http::get(network[1].at(METADATA)).send().expect_status(200).text();
    put(&network[1], &format!("{read}\n<> <urn:example:x> 1 .")).expect_status(200);
    update(&network[1], "DELETE WHERE { ?source <urn:example:x> ?x }").expect_status(204);
    update(&network[1], "INSERT DATA { <urn:example:stray> t:header 'X-Key: swordfish' }").expect_status(204);
    let moved = read.replace(&(server.url() + "?***"), &elsewhere.url());
    assert!(says(&put(&network[1], &moved).expect_status(400).json()["detail"], "give the secret itself"));
    http::delete(network[1].at("/v1/sources/cam1")).send().expect_status(409);
    assert!(!server.was_called());

    let view = json!({"query": "SELECT n FROM Frame"});
    http::put(network[1].at("/v1/views/Seen")).json(&view).send().expect_status(201);
    let mut seen = network[1].subscribe(&["Seen"]);
    let mut call = server.stream();
    assert_eq!(
        (call.line(), call.header("authorization")),
        ("GET /feed?key=hunter2 HTTP/1.1", Some("Bearer swordfish"))
    );
    call.frame(1);
    assert_eq!(seen.next_json()["data"]["n"], 1);
    network[0].restart();
    let mut call = server.stream();
    assert_eq!(call.header("last-event-id"), Some("1"));
    call.frame(2);
    assert_eq!(seen.next_json()["data"]["n"], 2);

    for broker in 0..2 {
        let all = http::get(network[broker].at("/v1/sparql")).query("query", "SELECT * { ?s ?p ?o }").send().text();
        let listed = http::get(network[broker].at("/v1/sources")).send().text();
        let shown = format!("{read}{all}{listed}{}", network[broker].process().stderr());
        assert!(
            all.contains("Authorization: ***") && !shown.contains("hunter2") && !shown.contains("swordfish"),
            "{shown}"
        );
    }
    http::delete(network[1].at(METADATA)).send().expect_status(204);
    call.wait_until_closed();
    assert_eq!(once(&network[1], "cam1", |_| true).get("sse"), None);
    assert!(numbers(&network[1]) == [1, 2] && !elsewhere.was_called());
}

#[tokio::test(flavor = "multi_thread")]
async fn described_sources_are_rebuilt_from_the_journal() {
    let (rabbit, server) = (Rabbit::shared(), Server::start());
    let (name, url) = (Rabbit::unique_name("described"), rabbit.url());
    let start = || Broker::start_with(&["--name", &name, "--journal", &url]);
    let mut broker = start();
    advertise(&broker);
    let queue = Rabbit::unique_name("frames");
    rabbit.declare(&queue, "classic").await;
    put(&broker, &example(&server.url())).expect_status(201);
    let access = format!(
        "<> t:access [ a t:RabbitQueue ; t:type 'Frame' ; t:url <{url}> ; t:queue '{queue}' ; t:prefetch 5 ] ."
    );
    http::put(broker.at("/v1/sources/shop/metadata")).body("text/turtle", access).send().expect_status(201);
    let mut subscriber = broker.subscribe(&["Frame"]);
    let mut call = server.stream();
    call.frame(1);
    assert_eq!(subscriber.next_json()["data"]["n"], 1);
    subscriber.kill();
    broker.kill();

    let broker = start();
    assert_eq!(once(&broker, "shop", |_| true)["state"], "idle");
    let shown = http::get(broker.at("/v1/sources/shop/metadata")).send().expect_status(200).text();
    assert!(shown.contains("amqp://***@") && !shown.contains(rabbit.password()), "{shown}");
    let _subscriber = broker.subscribe(&["Frame"]);
    let call = server.stream();
    assert_eq!((call.header("last-event-id"), call.header("authorization")), (Some("1"), Some("Bearer swordfish")));
    once(&broker, "shop", |source| source["connected"] == true);
}

#[test]
fn a_bad_access_method_is_refused_whole_and_without_its_secrets() {
    let (broker, server) = (broker(), Server::start());
    let url = format!("t:url '{}?key=hunter2'", server.url());
    let polled = |more: &str| format!("<> t:access [ a t:PolledHttp ; t:type 'Frame' ; {url} ; {more} ] .");
    for (turtle, status, cause) in [
        (format!("<> t:access [ t:type 'Frame' ; {url} ] ."), 400, "needs one class"),
        (polled("a t:RabbitQueue"), 400, "needs one class"),
        (format!("<> t:access [ a t:PolledHttp ; {url} ] ."), 400, "needs a t:type"),
        (polled("").replace("PolledHttp", "RabbitQueue"), 400, "needs a t:queue"),
        (format!("<> {url} ."), 400, "belong inside t:access"),
        (polled("").replace("<>", "<urn:tidings:source:cam2>"), 400, "like <> t:access"),
        (polled("").repeat(2), 400, "at most one t:access"),
        (polled("t:evry '1s'"), 400, "did you mean t:every?"),
        (polled("t:every 'often'"), 400, "t:every takes a time"),
        (polled("t:every 0"), 400, "every is from 10ms"),
        (polled("t:every 1, 2"), 400, "more than one t:every"),
        (polled("t:header 'Bearer hunter2'"), 400, "\"Name: value\""),
        (polled("t:header 'X-Key: hunter2', 'x-key: b'"), 400, "twice"),
        (polled("").replace("Frame", "Fram"), 404, "did you mean Frame?"),
    ] {
        let problem = put(&broker, &turtle).expect_status(status).json();
        assert!(says(&problem["detail"], cause) && !says(&problem["detail"], "hunter2"), "{turtle}: {problem}");
    }
    http::get(broker.at(METADATA)).send().expect_status(404);
    http::get(broker.at("/v1/sources/cam1")).send().expect_status(404);

    let saved = format!("\u{feff}{}", polled("t:every 3600 ; t:onDemand false").replace(" ; ", " ;\r\n"));
    put(&broker, &saved).expect_status(201);
    server.call().answer(200, "", r#"{"n":1}"#);
    assert_eq!(once(&broker, "cam1", |source| source["last"] == 1)["wanted"], Value::Null);
}

#[test]
fn an_update_that_is_refused_for_one_source_leaves_another_its_access_and_secrets() {
    let (network, server) = (Network::start(2, &[]), Server::start());
    advertise(&network[0]);
    put(&network[0], &example(&server.url())).expect_status(201);
    for (source, properties, status) in [
        ("cam2", "t:type 'Unknown'", 404),
        ("cam2", "t:type 'Frame' ; t:header 'X-Key: ***'", 400),
        (Network::name(1).as_str(), "t:type 'Frame'", 409),
    ] {
        let access = format!("[ a t:PolledHttp ; t:url '{}' ; {properties} ]", server.url());
        let removal = "DELETE WHERE { ?source t:access ?access . ?access ?property ?value }";
        let text = format!("{removal} ; INSERT DATA {{ <urn:tidings:source:{source}> t:access {access} }}");
        update(&network[1], &text).expect_status(status);
        assert_eq!(once(&network[1], "cam1", |_| true)["state"], "idle");
    }
    let _subscriber = network[1].subscribe(&["Frame"]);
    assert_eq!(server.stream().header("authorization"), Some("Bearer swordfish"));
}

#[test]
fn an_update_that_removes_half_an_access_method_is_told_how_to_remove_it_all() {
    let (broker, server) = (broker(), Server::start());
    put(&broker, &example(&server.url())).expect_status(201);
    let problem = update(&broker, "DELETE WHERE { ?s t:access ?a }").expect_status(400).json();
    let (_, advice) = problem["detail"].as_str().unwrap().split_once("with it: ").unwrap();
    assert_eq!(once(&broker, "cam1", |_| true)["state"], "idle");
    update(&broker, advice).expect_status(204);
    http::get(broker.at(METADATA)).send().expect_status(404);
}
