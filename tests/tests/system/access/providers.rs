//! The tokens of an identity provider. OpenSSL makes its keys and signatures.

use std::{
    fs,
    net::TcpListener,
    process::{Command, Stdio},
    sync::{Arc, Mutex},
    thread,
    time::SystemTime,
};

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD as BASE64};
use tempfile::TempDir;
use tidings_tests::eventually_blocking;

use super::*;

/// A folder of private keys, each under its id.
struct Provider(TempDir);

impl Provider {
    fn new() -> Self {
        Self(TempDir::new().unwrap())
    }

    fn openssl(&self, line: &str) -> Vec<u8> {
        let mut command = Command::new("openssl");
        let output = command.args(line.split(' ')).current_dir(self.0.path()).stdin(Stdio::null()).output().unwrap();
        assert!(output.status.success(), "{line}: {}", String::from_utf8_lossy(&output.stderr));
        output.stdout
    }

    /// Makes a key, and gives its public half.
    fn key(&self, id: &str, kind: &str) -> Value {
        let options = if kind == "EC" { " -pkeyopt ec_paramgen_curve:P-256" } else { "" };
        self.openssl(&format!("genpkey -algorithm {kind} -out {id}{options}"));
        let der = self.openssl(&format!("pkey -in {id} -pubout -outform DER"));
        let part = |from_end: usize, length: usize| BASE64.encode(&der[der.len() - from_end..][..length]);
        match kind {
            "RSA" => json!({"kid": id, "kty": "RSA", "n": part(261, 256), "e": part(3, 3), "use": "sig"}),
            "EC" => json!({"kid": id, "kty": "EC", "crv": "P-256", "x": part(64, 32), "y": part(32, 32)}),
            _ => json!({"kid": id, "kty": "OKP", "crv": "Ed25519", "x": part(32, 32), "alg": "EdDSA"}),
        }
    }

    /// The key that signs is `id` unless that is `NAMED:USED`. For HS256 it is the text of the shared key.
    fn sign(&self, algorithm: &str, id: &str, claims: &Value) -> String {
        let (named, key) = id.split_once(':').unwrap_or((id, id));
        let parts = [json!({"alg": algorithm, "kid": named}), claims.clone()];
        let message = parts.map(|part| BASE64.encode(part.to_string())).join(".");
        fs::write(self.0.path().join("message"), &message).unwrap();
        let mut signature = self.openssl(&match algorithm {
            "EdDSA" => format!("pkeyutl -sign -rawin -inkey {key} -in message"),
            "HS256" => format!("dgst -sha256 -binary -hmac {key} message"),
            "PS256" => {
                format!("dgst -sha256 -sign {key} -sigopt rsa_padding_mode:pss -sigopt rsa_pss_saltlen:32 message")
            }
            _ => format!("dgst -sha256 -sign {key} message"),
        });
        if algorithm == "ES256" {
            // From a sequence of two integers to 32 bytes of each.
            let (r, s) = signature[4..].split_at(signature[3].into());
            let padded = |number: &[u8]| [&[0; 32], number].concat()[number.len()..].to_vec();
            signature = [padded(r), padded(&s[2..])].concat();
        }
        format!("{message}.{}", BASE64.encode(signature))
    }
}

/// Claims that last an hour, unless `claims` says otherwise. A null takes one out.
fn lasting(claims: Value) -> Value {
    let mut all = json!({"exp": now() + 3600}).as_object().unwrap().clone();
    all.extend(claims.as_object().unwrap().clone());
    all.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn now() -> u64 {
    SystemTime::UNIX_EPOCH.elapsed().unwrap().as_secs()
}

#[test]
fn a_providers_tokens_are_checked_against_a_file_of_keys() {
    let provider = Provider::new();
    let keys = [provider.key("rsa", "RSA"), provider.key("ec", "EC"), provider.key("ed", "ED25519")];
    let (modulus, file) = (keys[0]["n"].as_str().unwrap(), provider.0.path().join("jwks.json"));
    let shared = json!({"kid": "shared", "kty": "oct", "k": BASE64.encode("known")});
    let set = json!({"keys": [keys[0], keys[1], keys[2], shared, {"kty": "future"}]});
    fs::write(&file, format!("\u{feff}{set:#}\r\n")).unwrap();
    provider.key("stranger", "ED25519");
    let flags = "--jwks-issuer idp --jwks-audience shop --jwks-roles-claim realm.roles --jwks";
    let shop = Shop::empty(&flags.split(' ').chain(file.to_str()).collect::<Vec<_>>()).stocked();
    let claims = |changes: Value| {
        let mut claims = json!({"iss": "idp", "aud": ["shop"], "sub": "ann", "realm": {"roles": ["customer"]}});
        claims.as_object_mut().unwrap().extend(changes.as_object().unwrap().clone());
        lasting(claims)
    };

    for (algorithm, key) in [("RS256", "rsa"), ("PS256", "rsa"), ("ES256", "ec"), ("EdDSA", "ed")] {
        let token = provider.sign(algorithm, key, &claims(json!({})));
        assert_eq!(
            each(&lines(shop.replay(&token, "Order")), "data"),
            json!([seen(1, 10), seen(3, 30)]),
            "{algorithm}"
        );
    }
    let whoami = |changes: Value, status| {
        body(shop.ask(&provider.sign("EdDSA", "ed", &claims(changes)), "GET", "/v1/whoami"), status)
    };
    assert_eq!(whoami(json!({"admin": true, "roles": ["tidings-admin"]}), 200)["admin"], false);
    let admin = whoami(json!({"realm": {"roles": "a tidings-admin"}}), 200);
    assert_eq!([&admin["admin"], &admin["secured"], &admin["subject"]], [&json!(true), &json!(true), &json!("ann")]);
    for (changes, why) in [
        (json!({"iss": "other"}), "issuer"),
        (json!({"iss": null}), "iss"),
        (json!({"aud": "other"}), "audience"),
        (json!({"aud": null}), "aud"),
        (json!({"exp": null}), "exp"),
        (json!({"exp": now() - 1}), "expired"),
        (json!({"nbf": now() + 600}), "not valid yet"),
    ] {
        assert_says(&whoami(changes, 401)["detail"], why);
    }
    let secret = fs::read_to_string(shop.secret.path()).unwrap();
    for (algorithm, key) in [
        ("EdDSA", "ed:stranger"),
        ("RS256", "ec:rsa"),
        ("HS256", "shared:known"),
        ("HS256", &format!("rsa:{modulus}")),
        ("HS256", &format!("own:{}", secret.trim())),
    ] {
        body(shop.ask(&provider.sign(algorithm, key, &claims(json!({}))), "GET", "/v1/whoami"), 401);
    }
}

#[test]
fn keys_at_a_url_are_fetched_again_for_an_unknown_id_but_not_for_each() {
    let provider = Provider::new();
    let (old, new) = (provider.key("old", "ED25519"), provider.key("new", "ED25519"));
    let (listener, served) = (TcpListener::bind("127.0.0.1:0").unwrap(), Arc::new(Mutex::new((old, 0))));
    let (url, serving) = (format!("http://{}/keys", listener.local_addr().unwrap()), served.clone());
    thread::spawn(move || {
        for mut socket in listener.incoming().flatten() {
            BufReader::new(&socket).lines().map_while(Result::ok).find(String::is_empty);
            let mut serving = serving.lock().unwrap();
            let set = json!({"keys": [serving.0]}).to_string();
            serving.1 += 1;
            let _ = write!(socket, "HTTP/1.1 200 OK\r\nContent-Length: {}\r\n\r\n{set}", set.len());
        }
    });
    let broker = Broker::start_with(&["--jwks", &url]);
    let status = |token: &str| ask(&broker, token, "GET", "/v1/whoami").send().status;
    let [old_token, new_token] = ["old", "new"].map(|key| provider.sign("EdDSA", key, &lasting(json!({}))));
    assert_eq!([status(""), status(&old_token)], [401, 200]);
    // With no --jwks-audience, a token that is meant for some service is not meant for this one.
    assert_eq!(status(&provider.sign("EdDSA", "old", &lasting(json!({"aud": "other"})))), 401);

    served.lock().unwrap().0 = new;
    eventually_blocking("the new key is fetched", || status(&new_token) == 200);
    assert!((0..20).all(|_| status(&old_token) == 401));
    assert!(served.lock().unwrap().1 < 10);
}

#[test]
fn keys_that_cannot_be_used_stop_the_start() {
    let (secret, data) = (Secret::new(), TempDir::new().unwrap());
    let start =
        |keys: &str| tidings(&["broker", "--listen", "127.0.0.1:0", "--jwks", keys, "--data"]).arg(data.path()).run();
    let refused = start(secret.path()).exits_with(2).says("not a key set");
    assert!(!refused.stderr.contains(fs::read_to_string(secret.path()).unwrap().trim()));
    start("ftp://127.0.0.1/keys").exits_with(2).says("https://");
}
