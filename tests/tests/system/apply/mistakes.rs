//! Files that are wrong, and files as editors save them.

use super::*;

/// It would be made first, if anything were.
const SOUND: &str = "[views.A]\nquery = 'SELECT id FROM Order'\n";

#[test]
fn a_mistake_anywhere_names_its_line_and_changes_nothing() {
    let (broker, endpoint) = (shop(), Endpoint::start());
    let subscription = |rest: &str| format!("[subscriptions.q]\ntype = 'Order'\n{rest}");
    let amqp = format!("sink.amqp = {{ url = 'amqp://127.0.0.1:{}', routing_key = '{{custmer}}' }}", endpoint.port);
    let cases = [
        ("[subscription.q]".into(), 3, "did you mean subscriptions?"),
        ("[[subscriptions]]".into(), 3, "a table with a key for each name"),
        ("[subscriptions.q]".into(), 3, "subscriptions.q needs type"),
        ("[subscriptions.'']\ntype = 'Order'".into(), 3, "1 to 255 bytes"),
        ("[subscriptions.'..']\ntype = 'Order'".into(), 3, "cannot be named"),
        ("[views.A]".into(), 3, "this is not TOML"),
        (format!("x = {}", "[".repeat(100_000)), 3, "this is not TOML"),
        (subscription("where = 'id = 1'"), 5, "it may have type, filter"),
        (subscription("ack_wait = 'soon'"), 5, "a length of time"),
        (subscription("max_attempts = -1"), 5, "a whole number"),
        (subscription("max_attempts = 0"), 3, "at least 1"),
        (subscription("ordered = 'keys'"), 5, "one of key, source, none"),
        (subscription("sink = {}"), 5, "needs either webhook or amqp"),
        (subscription("sink.webhook.url = { env = 'NOT_SET' }"), 5, "the variable NOT_SET is not set"),
        (subscription("sink.webhook.url = 'nowhere'"), 5, "url"),
        (subscription(&amqp), 5, "did you mean customer?"),
        (subscription("filter = 'totl > 1'"), 5, "did you mean total?"),
        (subscription("from = 2999-01-01"), 5, "in the future"),
        ("[subscriptions.q]\ntype = 'Ordr'".into(), 4, "did you mean Order?"),
        ("[subscriptions.q]\ntype = 'A'\nfilter = 'total > 1'".into(), 5, "no attribute \"total\""),
        ("[subscriptions.q]\ntype = 'A'\nfrom = 'latest'".into(), 5, "has no key"),
        ("[views.B]\nquery = 'SELECT total FROM A'".into(), 4, "total"),
        (
            "[views.B]\nquery = 'SELECT id FROM C'\n[views.C]\nquery = 'SELECT id FROM B'".into(),
            4,
            "a cycle among B, C",
        ),
        ("[views.Order]\nquery = 'SELECT 1 AS n FROM Nothing'".into(), 3, "already a type"),
    ];
    for (wrong, line, cause) in cases {
        apply(&broker, format!("{SOUND}{wrong}")).run().exits_with(2).says(&format!("\nline {line}: ")).says(cause);
    }
    apply(&broker, subscription("wait = 1\nfiltr = ''")).run().exits_with(2).says("2 mistakes").says("\nline 4: ");
    broker.tidings(&["apply", "no such file"]).run().exits_with(2).says("cannot read no such file");
    assert_eq!(names(&broker), json!([]));
}

#[test]
fn a_file_reads_the_same_however_it_is_saved() {
    let broker = shop();
    let clean = "# Café\n[views.A]\nquery = '''\nSELECT id\nFROM Order\nWHERE customer = 'Zoë' '''\n";
    assert_eq!(steps(apply(&broker, clean)), "create A");
    let windows = format!("\u{feff}{}", clean.replace('\n', "\r\n"));
    let wide = |bytes: fn(u16) -> [u8; 2]| Vec::from_iter(windows.encode_utf16().flat_map(bytes));
    for saved in
        [windows.clone().into(), clean.replace('\n', "\r").into(), wide(u16::to_le_bytes), wide(u16::to_be_bytes)]
    {
        assert_eq!(steps(apply(&broker, saved)), "unchanged A");
    }
    let latin = Vec::from_iter(clean.chars().map(|c| c as u8));
    apply(&broker, latin).run().exits_with(2).says("line 1").says("save the file with the encoding UTF-8");
}
