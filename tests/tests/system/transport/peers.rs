//! Brokers prove to each other that they have the secret.

use std::sync::{Arc, Mutex};

use rustls::pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject};
use serde_json::json;
use tidings_client::transport::{Endpoint, Trust, provider};
use tidings_model::wire::Frame;
use tidings_pg_scratch::ReservedPort;
use tidings_tests::{binary, in_time};
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWrite, AsyncWriteExt},
    net::{TcpListener, TcpStream},
};

use super::*;

const SECRET: &str = "--secret-file ~/secret";

/// What each connection carried from its dialler, and to it.
type Recordings = Arc<Mutex<Vec<[Vec<u8>; 2]>>>;

async fn listener() -> (TcpListener, String) {
    let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
    let address = listener.local_addr().unwrap().to_string();
    (listener, address)
}

/// The URL of a proxy that ends TLS with the certificate `name`, and connects to `target` anew.
pub(super) async fn tls_relay(files: &Files, name: &str, target: String) -> String {
    let chain = vec![CertificateDer::from_pem_file(files.path(&format!("{name}.crt"))).unwrap()];
    let key = PrivateKeyDer::from_pem_file(files.path(&format!("{name}.key"))).unwrap();
    let config = rustls::ServerConfig::builder_with_provider(provider()).with_safe_default_protocol_versions();
    let config = config.unwrap().with_no_client_auth().with_single_cert(chain, key).unwrap();
    let acceptor = tokio_rustls::TlsAcceptor::from(Arc::new(config));
    let (trust, (listener, address)) = (Trust::file(files.path("root.crt").as_ref()).unwrap(), listener().await);
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let Ok(mut near) = acceptor.accept(socket).await else { continue };
            let Ok((mut far, _)) = Endpoint::parse(&target).unwrap().open(&trust).await else { continue };
            tokio::spawn(async move { tokio::io::copy_bidirectional(&mut near, &mut far).await });
        }
    });
    format!("https://{address}")
}

fn record(listener: TcpListener, target: String) -> Recordings {
    async fn pump(mut from: impl AsyncRead + Unpin, mut to: impl AsyncWrite + Unpin, note: impl Fn(&[u8])) {
        let mut bytes = Vec::new();
        while from.read_buf(&mut bytes).await.is_ok_and(|count| count > 0) {
            note(&bytes);
            let _ = to.write_all(&std::mem::take(&mut bytes)).await;
        }
    }
    let recordings = Recordings::default();
    let shared = recordings.clone();
    tokio::spawn(async move {
        while let Ok((near, _)) = listener.accept().await {
            let Ok(far) = TcpStream::connect(&target).await else { continue };
            let number = shared.lock().unwrap().len();
            shared.lock().unwrap().push(Default::default());
            let note = |way: usize| {
                let shared = shared.clone();
                move |bytes: &[u8]| shared.lock().unwrap()[number][way].extend_from_slice(bytes)
            };
            let (near, far) = (near.into_split(), far.into_split());
            tokio::spawn(pump(near.0, far.1, note(0)));
            tokio::spawn(pump(far.0, near.1, note(1)));
        }
    });
    recordings
}

async fn read_head(socket: &mut TcpStream) -> String {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") {
        head.push(in_time("a head arrives", socket.read_u8()).await.unwrap().into());
    }
    head
}

/// The next frame's message, or null at the end.
async fn hear(socket: &mut TcpStream) -> Value {
    let mut input = Default::default();
    loop {
        if let Some(frame) = Frame::decode(&mut input).unwrap() {
            return frame.message;
        }
        let Ok(byte) = in_time("a frame arrives", socket.read_u8()).await else { return Value::Null };
        input.extend_from_slice(&[byte]);
    }
}

async fn say(socket: &mut TcpStream, message: Value) {
    let mut bytes = Vec::new();
    Frame::new(0, message).encode_head(&mut bytes);
    socket.write_all(&bytes).await.unwrap();
}

#[test]
fn three_brokers_with_tls_and_a_secret_deliver() {
    let files = Files::new();
    let flags = format!("{} {SECRET} --ca ~/root.crt", serving("broker"));
    let a = files.broker(&format!("--name a {flags}"));
    let [b, c] = ["b", "c"].map(|name| files.broker(&format!("--name {name} {flags} --join {}", https(&a))));
    files.token("token", "1h");
    let at = |broker| format!("--broker {} --ca ~/root.crt --token-file ~/token", https(broker));
    eventually_blocking("all have met", || [&a, &b, &c].iter().all(|&broker| alive(&files, &at(broker)).len() == 3));

    files.tidings(&format!("advertise T {}", at(&b))).arg("n int").run().success();
    let publish = |n: i32| files.tidings(&format!("publish T {}", at(&b))).stdin(json!({"n": n}).to_string()).run();
    publish(1).success();
    let mut subscribers = [&a, &c].map(|to| files.tidings(&format!("subscribe T --from start {}", at(to))).spawn());
    subscribers.iter_mut().for_each(|subscriber| assert_eq!(subscriber.next_json()["data"]["n"], 1));
    publish(2).success();
    subscribers.iter_mut().for_each(|subscriber| assert_eq!(subscriber.next_json()["data"]["n"], 2));
}

#[tokio::test(flavor = "multi_thread")]
async fn what_a_proxy_sees_holds_no_secret_and_is_of_no_use_again() {
    let (files, (proxy, address)) = (Files::new(), listener().await);
    let mut first = files.broker(&format!("--name first {SECRET} --public-url {address}"));
    let recordings = record(proxy, first.address());
    let _second = files.broker(&format!("--name second {SECRET} --join {address}"));
    first.process().wait_for_stderr("broker second is in the network");

    let (recordings, secret) = (recordings.lock().unwrap().clone(), files.read("secret"));
    let as_numbers = json!(secret.as_bytes()[..16]).to_string();
    let texts: Vec<_> = recordings.iter().flatten().map(|bytes| String::from_utf8_lossy(bytes).into_owned()).collect();
    for text in &texts {
        assert!(!text.contains(&secret[..16]) && !text.contains(as_numbers.trim_matches(['[', ']'])));
        let before_the_proof = text.split(r#"{"proof""#).next().unwrap();
        assert!(!before_the_proof.contains("first") && !before_the_proof.contains("second"), "{before_the_proof}");
    }

    let welcomed = texts.chunks(2).position(|both| both.iter().all(|text| text.contains("welcome"))).unwrap();
    let sent = &recordings[welcomed][0];
    let (head, frames) = sent.split_at(texts[2 * welcomed].find("\r\n\r\n").unwrap() + 4);
    let proof = Frame::<Value>::decode(&mut frames.into()).unwrap().unwrap().message;
    let mut again = TcpStream::connect(first.address()).await.unwrap();
    again.write_all(head).await.unwrap();
    assert!(read_head(&mut again).await.starts_with("HTTP/1.1 101"));
    assert!(hear(&mut again).await["challenge"].is_object() && proof["proof"].is_object());
    say(&mut again, proof).await;
    assert_eq!([hear(&mut again).await, hear(&mut again).await], [json!({"denied": "wrong_proof"}), Value::Null]);
}

#[tokio::test(flavor = "multi_thread")]
async fn a_dialler_does_not_take_its_own_proof_for_an_answer() {
    let (files, (mirror, address)) = (Files::new(), listener().await);
    let broker = files.tidings(&format!("broker --listen 127.0.0.1:0 --data ~/data {SECRET} --join {address}")).spawn();
    let (mut socket, _) = in_time("the broker dials", mirror.accept()).await.unwrap();
    read_head(&mut socket).await;
    let switch = "HTTP/1.1 101 Switching Protocols\r\nconnection: upgrade\r\nupgrade: tidings-peer/1\r\n\r\n";
    socket.write_all(switch.as_bytes()).await.unwrap();
    say(&mut socket, json!({"challenge": {"nonce": vec![7; 32], "bound": false}})).await;
    let proof = hear(&mut socket).await;
    say(&mut socket, proof).await;
    assert_eq!([hear(&mut socket).await, hear(&mut socket).await], [json!({"denied": "wrong_proof"}), Value::Null]);
    broker.wait_for_stderr("it does not prove that it has this broker's secret");
}

#[test]
fn brokers_that_do_not_share_a_secret_stay_apart_and_both_say_why() {
    let files = Files::new();
    let token = files.token("token", "1h");
    let (has, lacks) = ("it has a secret and this broker has none", "it has no secret and this broker has one");
    for (dialled, dialler, dialled_says, dialler_says) in [
        (SECRET, "--secret-file ~/other-secret", "it does not prove that it has", "it has another secret"),
        (SECRET, "", lacks, has),
        ("", SECRET, has, lacks),
    ] {
        let mut member = files.broker(&format!("--name member {dialled}"));
        // Were it believed, one of the two would give up the name and exit.
        let line = format!("broker --name member --listen 127.0.0.1:0 --data ~/data {dialler} --join {}", member.url());
        let mut impostor = files.tidings(&line).spawn();
        member.process().wait_for_stderr(&format!("refusing a broker's link from 127.0.0.1: {dialled_says}"));
        impostor.wait_for_stderr(&format!("will keep trying: {dialler_says}"));
        assert_eq!(alive(&files, &format!("--broker {} --token {token}", member.url())), ["member"]);
        assert!(impostor.is_running());
    }
}

#[test]
fn a_broker_with_only_a_providers_keys_links_with_no_other() {
    let (files, silent) = (Files::new(), ReservedPort::new().unwrap());
    let jwks = format!("--jwks http://127.0.0.1:{}/keys", silent.number());
    let mut closed = files.broker(&jwks);
    files.refused_broker(&format!("{jwks} --join {}", closed.url())).says("--join with --jwks needs --secret-file");
    for (name, flags) in [("a", ""), ("b", SECRET)] {
        let line = format!("broker --listen 127.0.0.1:0 --data ~/{name} {flags} --join {}", closed.url());
        files.tidings(&line).spawn().wait_for_stderr("it has --jwks and no --secret-file");
    }
    closed.process().wait_for_stderr("refusing a broker's link from 127.0.0.1: this broker has --jwks");
}

#[tokio::test(flavor = "multi_thread")]
async fn a_proxy_may_end_tls_for_a_broker_but_not_come_between_two_that_have_it() {
    let files = Files::new();
    let joiner = |url: &str| {
        let line =
            format!("broker --name joiner --listen 127.0.0.1:0 --data ~/data {SECRET} --ca ~/root.crt --join {url}");
        files.tidings(&line).spawn()
    };
    let mut secure = files.broker(&format!("{SECRET} {}", serving("broker")));
    joiner(&tls_relay(&files, "broker", https(&secure)).await)
        .wait_for_stderr("a proxy between the two ends and renews");
    secure.process().wait_for_stderr("it does not prove");
    joiner(&tls_relay(&files, "own", https(&secure)).await).wait_for_stderr("not signed by an authority in");

    let plain = files.broker(&format!("{SECRET} --name plain"));
    joiner(&tls_relay(&files, "broker", plain.url()).await).wait_for_stderr("broker plain is in the network");
}

#[test]
fn the_example_in_the_manual_runs() {
    let (folder, ports) = (TempDir::new().unwrap(), [(); 2].map(|()| ReservedPort::new().unwrap()));
    let page = include_str!("../../../../docs/tls.md");
    let page = page.replace(":8433", &format!(":{}", ports[0].number()));
    let page = page.replace(":8434", &format!(":{}", ports[1].number()));
    let blocks: Vec<_> = page.split("```sh\n").skip(1).map(|rest| rest.split("```").next().unwrap().trim()).collect();
    let [start, list] = blocks[..] else { panic!("the page has two examples") };
    let script = format!(
        r#"cd "$0"; PATH="${{1%/*}}:$PATH"; trap 'kill $(jobs -p); wait' EXIT
           {start}
           for try in $(seq 600); do [ "$({list} | grep -c alive)" = 2 ] && exit; sleep 0.1; done; exit 1"#
    );
    Run::program("bash").args(&["-ec", &script]).arg(folder.path()).arg(binary()).run().success();
}
