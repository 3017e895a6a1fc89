//! The native protocol, byte by byte.

use std::{
    io::{Read, Write},
    net::TcpStream,
};

use tidings_model::wire::Frame;
use tidings_tests::PATIENCE;

use super::*;

fn frame(message: Value, payload: &'static [u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    Frame { id: 1, message, payload: payload.into() }.encode_head(&mut bytes);
    [&bytes, payload].concat()
}

/// Sends `bytes` on a connection of their own, and reads until the broker has said `until` or closed it.
fn answer(broker: &Broker, bytes: &[u8], until: Option<&str>) -> String {
    let mut socket = TcpStream::connect(broker.address()).unwrap();
    socket.set_read_timeout(Some(PATIENCE)).unwrap();
    socket
        .write_all(b"GET /v1/native HTTP/1.1\r\nHost: x\r\nConnection: upgrade\r\nUpgrade: tidings/1\r\n\r\n")
        .unwrap();
    socket.write_all(bytes).unwrap();
    let (mut said, mut buffer) = (String::new(), [0; 4096]);
    while until.is_none_or(|until| !said.contains(until))
        && let length @ 1.. = socket.read(&mut buffer).unwrap()
    {
        said += &String::from_utf8_lossy(&buffer[..length]);
    }
    said
}

#[test]
fn a_malformed_frame_closes_that_connection_only() {
    let broker = broker();
    let mut bystander = broker.subscribe(&["T"]);
    let mut flipped = frame(json!("types"), b"");
    flipped[10] ^= 1;
    for (bytes, cause) in [
        (flipped, "checksum"),
        (vec![0xff; 8], "past the limit"),
        (vec![0; 8], "shorter than its parts"),
        (frame(json!({"no_such_request": 1}), b""), "malformed"),
    ] {
        let said = answer(&broker, &bytes, None);
        assert!(said.contains(cause), "{said:?}");
    }
    publish(&broker, [1]);
    assert_eq!(bystander.next_json()["data"]["n"], 1);
    assert!(!bystander.stderr().contains("lost"));
}

#[test]
fn a_request_that_makes_no_sense_is_refused_and_the_connection_goes_on() {
    let broker = broker();
    let requests = [
        frame(json!({"publish": {"type_name": "T", "key": {"named": "k"}}}), b"not records"),
        frame(json!({"append": {"previous": "0", "mark": "1"}}), b""),
        frame(json!({"credit": u32::MAX}), b""),
        frame(json!("types"), b""),
    ];
    let said = answer(&broker, &requests.concat(), Some("advertisements"));
    assert!(said.contains("record is malformed") && said.contains("claimed no source"), "{said:?}");
    assert!(said.contains("advertisements"));
}
