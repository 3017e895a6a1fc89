//! `/openapi.json`, against itself and against real answers.

use std::collections::BTreeSet;

use super::*;

/// Calls routes, and holds what is sent and answered to their descriptions.
struct Described<'a> {
    broker: &'a Broker,
    document: Value,
}

impl Described<'_> {
    /// `route` is as the document has it; each of its variables is `name`.
    #[track_caller]
    fn call(&self, route: &str, name: &str, body: Option<Value>) -> Value {
        let (method, path) = route.split_once(' ').unwrap();
        let operation = &self.document["paths"][path][method.to_lowercase()];
        let mut request = http::request(method, self.broker.at(&path.replace("{type}", name).replace("{name}", name)));
        if let Some(body) = body {
            self.assert_fits(route, &body, &operation["requestBody"]["content"]["application/json"]["schema"]);
            request = request.json(&body);
        }
        let mut response = request.send();
        assert_eq!(response.status < 400, name != "missing", "{route}: {}", response.text());
        let status = if response.status < 400 { response.status.to_string() } else { "default".into() };
        let content = &self.resolve(&operation["responses"][status])["content"];
        let (schema, answer) = (&content[response.header("content-type").unwrap()]["schema"], response.json());
        self.assert_fits(route, &answer, schema);
        answer
    }

    #[track_caller]
    fn assert_fits(&self, route: &str, value: &Value, schema: &Value) {
        assert!(schema.is_object(), "{route} has no schema for {value}");
        assert_eq!(self.misfit(value, schema), None, "{route}: {value}");
    }

    fn resolve<'a>(&'a self, value: &'a Value) -> &'a Value {
        let target = |reference: &str| self.document.pointer(&reference[1..]).unwrap_or_else(|| panic!("{reference}"));
        value["$ref"].as_str().map_or(value, target)
    }

    /// Stricter than JSON Schema: an object whose members are described may have no others.
    fn misfit(&self, value: &Value, schema: &Value) -> Option<String> {
        let schema = self.resolve(schema);
        if let Some(choices) = schema["anyOf"].as_array() {
            return choices.iter().map(|choice| self.misfit(value, choice)).collect();
        }
        let is_listed = schema["enum"].as_array().is_none_or(|words| words.contains(value));
        match (schema["type"].as_str()?, value) {
            ("null", Value::Null) | ("boolean", Value::Bool(_)) | ("number", Value::Number(_)) => None,
            ("integer", _) if value.is_u64() => None,
            ("string", Value::String(_)) if is_listed => None,
            ("array", Value::Array(items)) => items.iter().find_map(|item| self.misfit(item, &schema["items"])),
            ("object", Value::Object(members)) => {
                let mut required = schema["required"].as_array().into_iter().flatten();
                let missing = required.find(|name| !members.contains_key(name.as_str().unwrap()));
                missing.map(|name| format!("{name} is missing")).or_else(|| {
                    members.iter().find_map(|(name, member)| match schema.get("properties").map(|all| all.get(name)) {
                        None => self.misfit(member, &schema["additionalProperties"]),
                        Some(None) => Some(format!("{name} is not described")),
                        Some(Some(schema)) => self.misfit(member, schema).map(|why| format!("{name}: {why}")),
                    })
                })
            }
            _ => Some(format!("{value} is not {schema}")),
        }
    }

    fn follow_references(&self, value: &Value) {
        self.resolve(value);
        let (items, members) = (value.as_array().into_iter().flatten(), value.as_object().into_iter().flatten());
        items.chain(members.map(|(_, member)| member)).for_each(|inner| self.follow_references(inner));
    }
}

#[test]
fn every_route_is_described() {
    let broker = Broker::start();
    let api = Described { broker: &broker, document: get(&broker, "/openapi.json") };
    api.follow_references(&api.document);
    let (paths, mut ids) = (&api.document["paths"], BTreeSet::new());
    for (path, methods) in paths.as_object().unwrap() {
        for (method, operation) in methods.as_object().unwrap() {
            let id = operation["operationId"].as_str();
            assert!(id.is_some_and(|id| ids.insert(id)), "{method} {path} needs a line in openapi/operations.rs");
        }
    }
    assert_eq!(paths["/healthz"]["get"]["security"], json!([]));
    assert_eq!(paths["/v1/types"]["get"]["security"], json!([{"token": []}]));
    assert_eq!(paths["/v1/backup"]["get"]["security"], json!([{"token": ["admin"]}]));
}

#[test]
fn real_requests_and_answers_fit_their_schemas() {
    let broker = Broker::start();
    let api = Described { broker: &broker, document: get(&broker, "/openapi.json") };
    let attributes = json!([{"name": "n", "type": "int"}]);
    api.call("PUT /v1/types/{type}", "T", Some(json!({"attributes": attributes, "key": ["n"]})));
    api.call("PUT /v1/types/{type}", "U", Some(json!({"extends": "T"})));
    api.call("PUT /v1/subscriptions/{name}", "q", Some(json!({"type": "T", "max_attempts": 1, "backoff": ["1s"]})));
    api.call("POST /v1/types/{type}/events", "T", Some(json!([{"n": 1}])));
    let pulled = api.call("POST /v1/subscriptions/{name}/pull", "q", Some(json!({"wait": "60s"})));
    let acks = json!({"acks": [pulled["messages"][0]["ack"]]});
    for answer in ["extend", "nack", "release"] {
        api.call(&format!("POST /v1/subscriptions/{{name}}/{answer}"), "q", Some(acks.clone()));
    }
    assert_eq!(api.call("GET /v1/subscriptions/{name}/dead-letters", "q", None)["dead_letters"][0]["attempts"], 1);
    assert_eq!(api.call("GET /v1/types/{type}/trace", "T", None)["events"][0]["subscriptions"][0]["verdict"], "dead");
    for (type_name, member) in [("T", "steps"), ("Nothing", "mistakes")] {
        let wanted = json!({"subscriptions": {"new": {"type": type_name}}, "roles": {}, "views": {}, "prune": true});
        assert_ne!(api.call("POST /v1/plan", "", Some(wanted))[member], json!([]));
    }
    api.call("POST /v1/subscriptions/{name}/redrive", "q", Some(json!({"all": true})));
    api.call("POST /v1/subscriptions/{name}/seek", "q", Some(json!({"to": "start"})));

    let url = broker.at("/nothing");
    let xml = r#"<d><t:stream id="t" type="T"/></d>"#;
    for (kind, definition) in [
        ("subscriptions", json!({"type": "U", "sink": {"webhook": {"url": url, "headers": {"a": "b"}}}})),
        ("sources", json!({"type": "T", "http": {"url": url, "every": "1h"}})),
        ("views", json!({"query": "SELECT count(*) FROM T"})),
        ("documents", json!({"xml": xml, "pattern": "/d/T"})),
        ("republishers", json!({"type": "T"})),
        ("roles", json!({"publish": [{"type": "T"}], "subscribe": [{"type": "T", "where": "n > 1"}], "monitor": true})),
    ] {
        api.call(&format!("PUT /v1/{kind}/{{name}}"), kind, Some(definition));
        api.call(&format!("GET /v1/{kind}/{{name}}"), kind, None);
        api.call(&format!("GET /v1/{kind}/{{name}}"), "missing", None);
        assert_ne!(api.call(&format!("GET /v1/{kind}"), "", None)[kind], json!([]));
    }
    for route in [
        "GET /v1/types",
        "GET /v1/types/{type}/explain",
        "GET /v1/network",
        "GET /v1/whoami",
        "GET /v1/console/overview",
    ] {
        api.call(route, "T", None);
    }
    let stream = &api.document["paths"]["/v1/types/{type}/events"]["get"]["responses"]["200"]["content"];
    let request =
        http::get(broker.at("/v1/types/T/events?from=start&until=now")).header("accept", "application/x-ndjson");
    for line in request.send().expect_status(200).text().lines() {
        api.assert_fits("a stream", &serde_json::from_str(line).unwrap(), &stream["application/x-ndjson"]["schema"]);
    }
}
