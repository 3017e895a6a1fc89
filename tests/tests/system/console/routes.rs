//! The console's files, its overview, and checking a filter.

use std::{fs, path::Path};

use super::*;

#[test]
fn every_file_is_served_under_a_policy_that_allows_nothing_from_outside() {
    let broker = Broker::start();
    let web = Path::new(env!("CARGO_MANIFEST_DIR")).join("../broker/src/console/web");
    let (mut folders, mut served) = (vec![web.clone()], 0);
    while let Some(folder) = folders.pop() {
        for path in folder.read_dir().unwrap().map(|entry| entry.unwrap().path()) {
            let route = match path.strip_prefix(&web).unwrap().to_str().unwrap() {
                _ if path.is_dir() => {
                    folders.push(path);
                    continue;
                }
                "shapes.d.ts" => continue,
                "index.html" => "/".into(),
                name => format!("/console/{name}"),
            };
            let mut answer = http::get(broker.at(&route)).send().expect_status(200);
            let policy = answer.header("content-security-policy").unwrap();
            assert!(policy.starts_with("default-src 'none'") && !policy.contains("unsafe"), "{policy}");
            assert_eq!(answer.text(), fs::read_to_string(&path).unwrap(), "{route}");
            served += 1;
        }
    }
    assert!(served > 20);
    for name in ["nothing.js", "..%2Fmod.rs"] {
        http::get(broker.at(&format!("/console/{name}"))).send().expect_status(404);
    }
}

#[test]
fn the_overview_says_what_reads_what() {
    let broker = Broker::start();
    furnish(&broker);
    let overview = http::get(broker.at("/v1/console/overview")).send().expect_status(200).json();
    assert_eq!(overview["inputs"], json!({"Case": ["Order"], "Notes": ["Order"]}));
    assert_eq!(overview["subscriptions"][0]["type"], "Order");
    let web = overview["sources"].as_array().unwrap().iter().find(|source| source["name"] == "web").unwrap();
    assert_eq!((&web["last"], &web["types"]), (&json!(1), &json!(["Order"])));
}

#[test]
fn a_filter_is_checked_as_a_subscription_would() {
    let broker = Broker::start();
    furnish(&broker);
    let check = |filter: &str| call(&broker, "POST", "/v1/types/Order/check", json!({"filter": filter}));
    for filter in ["id > 1", " "] {
        assert_eq!(check(filter), json!({"valid": true, "detail": null}));
    }
    for filter in ["nota = 'a'", "id >", "id LIKE 'a'"] {
        let mut refused = http::get(broker.at("/v1/types/Order/events")).query("filter", filter).send();
        assert_eq!(check(filter), json!({"valid": false, "detail": refused.json()["detail"]}));
    }
    http::post(broker.at("/v1/types/Other/check")).json(&json!({})).send().expect_status(404);
}
