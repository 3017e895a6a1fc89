//! Who can reach a broker that has no secret.

use super::*;

#[track_caller]
fn status(url: &str, path: &str, headers: &[(&str, &str)]) -> u16 {
    let request = http::get(format!("{url}{path}"));
    headers.iter().fold(request, |request, (name, value)| request.header(name, value)).send().status
}

#[test]
fn it_listens_beyond_loopback_only_with_a_secret_or_when_told() {
    let files = Files::new();
    for flags in ["--listen 0.0.0.0:0".into(), format!("--listen [::]:0 {}", serving("broker"))] {
        files.refused_broker(&flags).says("--secret-file").says("--insecure");
    }
    assert!(!fs::exists(files.path("data")).unwrap());

    let listen = |flag: &str| files.tidings(&format!("broker --listen 0.0.0.0:0 --data ~/data {flag}")).spawn();
    assert!(listen("--secret-file ~/secret").wait_for_stderr("unencrypted").contains("--tls-cert"));
    let open = listen("--insecure");
    open.wait_for_stderr("can read and change everything");
    let url = format!("http://127.0.0.1:{}", open.wait_for_stderr("listening on").rsplit(':').next().unwrap());
    assert_eq!(status(&url, "/v1/types", &[("host", "container:8433")]), 200);
    assert_eq!(status(&url, "/v1/types", &[("host", "rebound.example:8433")]), 403);
}

#[test]
fn a_page_cannot_pass_for_the_brokers_own_by_its_name() {
    let files = Files::new();
    let broker = files.broker("--allow-host Events.example --allow-origin https://app.example --public-url b.example");
    let from =
        |host: &str| status(&broker.url(), "/v1/types", &[("host", host), ("origin", &format!("http://{host}"))]);
    for own in
        ["localhost:1", "LOCALHOST.", "a.localhost", "[::1]:8433", "events.example:80", "app.example", "b.example"]
    {
        assert_eq!(from(own), 200, "{own}");
    }
    for foreign in ["rebound.example:8433", "localhost.example", "127.0.0.1.example", "notlocalhost", "a b"] {
        assert_eq!(from(foreign), 403, "{foreign}");
        assert_eq!(status(&broker.url(), "/v1/types", &[("host", foreign)]), 403, "{foreign}");
    }
    assert_eq!(http::get(broker.at("/")).header("host", "rebound.example").send().json()["code"], "forbidden");
    assert_eq!(status(&broker.url(), "/healthz", &[("host", "balancer.example")]), 200);
    for (destination, expected) in [("image", 403), ("iframe", 403), ("document", 200)] {
        let headers = [("sec-fetch-site", "cross-site"), ("sec-fetch-dest", destination)];
        assert_eq!(status(&broker.url(), "/v1/types", &headers), expected);
    }
    files.refused_broker("--allow-host https://events.example").says("--allow-host takes a name alone");
}

#[test]
fn an_allowed_page_may_send_a_token_under_any_name() {
    let files = Files::new();
    let broker = files.broker("--secret-file ~/secret --allow-origin https://app.example");
    let page = |method| {
        let request = http::request(method, broker.at("/v1/types"));
        request.header("host", "events.example").header("origin", "https://app.example")
    };
    let asking = page("OPTIONS").header("access-control-request-method", "GET");
    let granted = asking.header("access-control-request-headers", "authorization").send().expect_status(204);
    assert_eq!(granted.header("access-control-allow-headers"), Some("authorization"));
    let bearer = format!("Bearer {}", files.token("token", "1h"));
    page("GET").header("authorization", &bearer).send().expect_status(200);
    let refused = page("GET").send().expect_status(401);
    assert_eq!(refused.header("access-control-allow-origin"), Some("https://app.example"));
}
