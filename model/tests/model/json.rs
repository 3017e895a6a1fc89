//! Events in JSON.

use tidings_model::{
    Numbers,
    input::{Format, InputError, canonicalize, read_events},
};

use crate::{assert_refused, event, event_type, read, utf16};

#[test]
fn objects_arrays_lines_and_cloudevents_give_the_same_events() {
    let t = event_type("id int, name text");
    let (first, second) = (r#"{"name":"a}\"","id":1.0}"#, "{\r\n  \"\\u0069d\": \"2\"\r\n}");
    let wrapped = |data| format!(r#"{{"specversion":"1.0","type":"T","id":"x","source":"y","data":{data}}}"#);
    let lines = format!("{first}\r\n\r\n{{\"notice\":\"ready\",\"cursor\":\"x\"}}\n{second}");
    for input in [
        format!("\u{feff}[{first}, {second}]\n").into_bytes(),
        format!("[{},{}]", wrapped(first), wrapped(second)).into_bytes(),
        utf16(&lines),
        lines.into_bytes(),
    ] {
        assert_eq!(Format::guess(&input), Format::Json);
        assert_eq!(read(&t, Format::Json, input).unwrap(), [r#"{"id":1,"name":"a}\""}"#, r#"{"id":2,"name":null}"#]);
    }
}

#[test]
fn a_written_event_is_read_back_with_its_time() {
    let t = event_type("notice text, specversion text, data bigint");
    let data = r#"{"notice":"ready","specversion":"1.0","data":9007199254740993}"#;
    let mut input = Vec::new();
    event(&t, data).write_json(Numbers::String, &mut input);
    input.extend(data.bytes());
    let mut events = Vec::new();
    read_events(&t, Format::Json, &input[..], |event| {
        events.push((event.data.to_vec(), event.time));
        Ok::<_, InputError>(())
    })
    .unwrap();
    assert_eq!(events, [(data.into(), "2005-01-14T11:48:23.12Z".parse().ok()), (data.into(), None)]);
}

#[test]
fn bad_json_is_refused_with_its_row_and_line() {
    let t = event_type("id int, name text, at timestamp, day date, big numeric[], wide char(1000000)[]");
    for (input, expected) in [
        ("{}\n\n{\"id\":\"x\"}", "row 2 (line 3): attribute \"id\" (int): \"x\" is not a whole number"),
        (r#"{"nmae":"x"}"#, "no attribute \"nmae\"; did you mean name?"),
        (r#"{"id":1,"id":2}"#, "given twice"),
        (r#"{"name":5}"#, "is not a JSON string"),
        (r#"{"name":"\ud800"}"#, "half of a character"),
        (r#"{"at":"2005-01-14T11:48:23+01:00"}"#, "would lose"),
        (r#"{"day":"2005-01-14 11:48"}"#, "would lose"),
        (r#"{"notice":"hello"}"#, "no attribute \"notice\""),
        (r#"{"specversion":"1.0","type":"U","data":{}}"#, "has type \"U\", but is published as T"),
        (r#"{"specversion":"1.0","type":"T","time":"soon","data":{}}"#, "\"soon\" is not a time"),
        ("{\"id\":1\n{\"id\":2}", "row 1 (line 2): the JSON is malformed"),
        ("[{},\n{}", "closing ]"),
        ("[1]", "expected a JSON object"),
        (r#"{"big":[1e100000]}"#, "exponent past the limit"),
        (r#"{"wide":["","","","","","","","","",""]}"#, "8 MiB"),
    ] {
        assert_refused(read(&t, Format::Json, input), expected);
    }
}

#[test]
fn size_and_depth_are_limited() {
    let t = event_type("text text, doc jsonb");
    let nested = |depth| format!("{{\"doc\":{}{}}}", "[".repeat(depth), "]".repeat(depth));
    assert_eq!(read(&t, Format::Json, nested(200)).unwrap().len(), 1);
    assert_refused(read(&t, Format::Json, nested(5000)), "nested more than 200 deep");
    assert_refused(read(&t, Format::Json, format!("{{\"text\":\"{}\"}}", "x".repeat(8 << 20))), "limit of 8 MiB");
}

#[test]
fn a_refused_object_names_its_row_and_leaves_the_output_alone() {
    let mut out = b"before".to_vec();
    let error = canonicalize(&event_type("a int, b int"), 9, br#"{"a":1,"b":true}"#, &mut out).unwrap_err();
    assert_eq!((error.row(), error.attribute(), &out[..]), (Some(9), Some("b"), &b"before"[..]));
}
