//! Taking a backup, and refusing one that is not whole.

use std::{
    io::{Read, Write},
    net::TcpStream,
    os::unix::fs::PermissionsExt,
    path::Path,
    process::{Command, Stdio},
    sync::atomic::{AtomicBool, AtomicI64, Ordering::Relaxed},
};

use tidings_tests::{binary, seeded_rng};

use super::*;

fn is_empty(folder: &Path) -> bool {
    folder.read_dir().map_or(true, |mut entries| entries.next().is_none())
}

/// The running counts that the view `counted` has given, once the last is `count`.
fn counts(broker: &Broker, count: usize) -> Vec<u64> {
    let mut counts = Vec::new();
    eventually_blocking("the view has caught up", || {
        counts = read(broker, "counted", "start").iter().map(|event| event["data"]["n"].as_u64().unwrap()).collect();
        counts.last() >= Some(&(count as u64))
    });
    counts
}

#[test]
fn backups_under_load_have_all_that_was_acknowledged_and_views_go_on_exactly() {
    let mut broker = broker_with(&[]);
    create(&broker, "/v1/views/counted", json!({"query": "SELECT count(*) AS n FROM T", "from": "start"}));
    create(&broker, "/v1/views/copied", json!({"query": "SELECT n FROM T", "from": "start"}));
    let (url, published, acknowledged) = (broker.url(), AtomicI64::new(0), AtomicI64::new(0));
    let is_over = AtomicBool::new(false);
    let backups = std::thread::scope(|scope| {
        scope.spawn(|| {
            eventually_blocking("the load ends", || {
                for _ in 0..20 {
                    publishing(&url, published.load(Relaxed) + 1, "").send().expect_status(200);
                    published.fetch_add(1, Relaxed);
                }
                is_over.load(Relaxed)
            });
        });
        scope.spawn(|| {
            eventually_blocking("the load ends", || {
                let (numbers, acks) = pull(&url).unwrap();
                http::post(format!("{url}/v1/subscriptions/jobs/ack")).json(&acks).send().expect_status(200);
                acknowledged.fetch_max(numbers.into_iter().max().unwrap_or(0), Relaxed);
                is_over.load(Relaxed)
            });
        });
        let backups = [10, 20, 30].map(|least| {
            eventually_blocking("the worker gets further", || acknowledged.load(Relaxed) >= least);
            (published.load(Relaxed), acknowledged.load(Relaxed), Backup::of(&broker))
        });
        is_over.store(true, Relaxed);
        backups
    });

    for (published, acknowledged, backup) in backups {
        backup.restore(&mut broker);
        let last = kept(&broker).len() as i64;
        assert!(last >= published);
        publish(&broker, last + 1..=last + 1);
        let all: Vec<_> = (1..=last + 1).collect();
        assert_eq!(kept(&broker), all);
        assert!(work(&broker, "ack") > acknowledged, "an acknowledged event came again");

        let counts = counts(&broker, all.len());
        assert!(counts.is_sorted_by(|a, b| a < b) && counts.last() == Some(&(all.len() as u64)), "{counts:?}");
        let copied = || read(&broker, "copied", "start").into_iter().map(|event| event["data"]["n"].as_i64().unwrap());
        eventually_blocking("the view has caught up", || copied().any(|n| n == last + 1));
        assert_eq!(copied().collect::<Vec<_>>(), all);
    }
}

#[test]
fn a_slow_backup_keeps_its_instant_though_its_events_pass_the_retention() {
    let mut broker = broker_with(&["--retain-size", "24MiB"]);
    let (url, note) = (broker.url(), "x".repeat(500_000));
    let fill = |numbers: std::ops::Range<i64>| {
        numbers.for_each(|n| drop(publishing(&url, n, &note).send().expect_status(200)));
    };
    http::delete(broker.at("/v1/subscriptions/jobs")).send().expect_status(204);
    fill(0..44);
    // Its buffers hold far less than the log. HTTP/1.0 has no chunks.
    let mut slow = TcpStream::connect(broker.address()).unwrap();
    write!(slow, "GET /v1/backup HTTP/1.0\r\nhost: {}\r\n\r\n", broker.address()).unwrap();
    slow.peek(&mut [0]).unwrap();
    let second = TempDir::new().unwrap();
    broker.tidings(&["backup"]).arg(second.path().join("b")).run().exits_with(1).says("another backup");
    assert!(is_empty(second.path()));

    fill(44..60);
    // Summaries are written after retention has had its turn.
    let source = broker.data_folder().join("logs").read_dir().unwrap().next().unwrap().unwrap().path();
    eventually_blocking("a round of housekeeping has passed", || {
        let mut names: Vec<_> = source.read_dir().unwrap().map(|file| file.unwrap().file_name()).collect();
        names.retain(|name| name.to_str().unwrap().ends_with(".summaries"));
        names.iter().any(|name| name.to_str().unwrap() >= "00000000000000000055")
    });
    let first = |broker: &Broker| get(broker, "/v1/sources")["sources"][0]["first"].as_u64().unwrap();
    assert_eq!(first(&broker), 1);

    let (mut answer, backup) = (Vec::new(), Backup { folder: second });
    slow.read_to_end(&mut answer).unwrap();
    let body = answer.windows(4).position(|bytes| bytes == b"\r\n\r\n").unwrap() + 4;
    fs::write(backup.path(), &answer[body..]).unwrap();
    eventually_blocking("retention goes on", || first(&broker) > 1);
    backup.replace_folder(&mut broker).says("with 44 events");
    assert!(source.read_dir().unwrap().count() > 4, "the restored log is not in segments");
}

#[test]
fn a_backup_that_is_cut_damaged_newer_or_none_is_refused_and_leaves_nothing() {
    let broker = broker_with(&[]);
    publish(&broker, 1..=3);
    let backup = Backup::of(&broker);
    assert_eq!(backup.path().metadata().unwrap().permissions().mode() & 0o777, 0o600);
    let (sound, data) = (fs::read(backup.path()).unwrap(), backup.folder.path().join("data"));
    let restore = |bytes: &[u8]| tidings(&["restore", "-", "--data"]).arg(&data).stdin(bytes).run();
    let refused = |bytes: &[u8], why: &str| {
        restore(bytes).exits_with(2).says("cannot use standard input").says(why);
        assert!(is_empty(&data));
    };
    let changed = |place: usize, bits: u8| {
        let mut bytes = sound.clone();
        bytes[place] ^= bits;
        bytes
    };
    let end_of_frame = |at: usize| at + 17 + u64::from_le_bytes(sound[at + 1..at + 9].try_into().unwrap()) as usize;
    let (second, third) = (end_of_frame(20), end_of_frame(end_of_frame(20)));

    refused(b"", "it is empty");
    refused(b"n,note\n1,a\n", "not a backup");
    refused(&changed(16, 3), "format 2, from a newer Tidings");
    refused(&[&sound[..], b"\n"].concat(), "other data follows");
    refused(
        &[&sound[..second], &sound[third..]].concat(),
        &format!("damaged, in the part that begins at byte {second}"),
    );
    let mut rng = seeded_rng();
    for length in [7, third, sound.len() - 1, rng.usize(1..sound.len())] {
        refused(&sound[..length], &format!("cut short, after {length} bytes"));
    }
    for _ in 0..8 {
        refused(&changed(rng.usize(20..sound.len()), rng.u8(1..)), "it is damaged");
    }
    tidings(&["restore", "--check", "-"]).stdin(changed(third, 1)).run().exits_with(2).says("it is damaged");
    tidings(&["restore", "--check"]).arg(backup.path()).run().success().says("sound backup").says("with 3 events");

    restore(&sound).success();
    restore(&sound).exits_with(2).says("is not empty");
    tidings(&["restore", "-", "--data"]).arg(broker.data_folder()).stdin(sound).run().exits_with(2).says("not empty");
    assert_eq!(kept(&broker), [1, 2, 3]);
}

#[test]
fn no_broker_starts_on_what_a_killed_restore_left() {
    let broker = broker_with(&[]);
    let (folder, data) = (TempDir::new().unwrap(), TempDir::new().unwrap());
    let file = folder.path().join("piped");
    broker.tidings(&["backup", "-"]).stdout_to(fs::File::create(&file).unwrap()).run().success();
    let mut command = Command::new(binary());
    let mut restore = command.args(["restore", "-", "--data"]).arg(data.path()).stdin(Stdio::piped()).spawn().unwrap();
    restore.stdin.as_mut().unwrap().write_all(fs::read(file).unwrap().split_last().unwrap().1).unwrap();
    eventually_blocking("it has begun", || !is_empty(data.path()));
    restore.kill().unwrap();
    restore.wait().unwrap();
    let starting = tidings(&["broker", "--listen", "127.0.0.1:0", "--data"]).arg(data.path());
    starting.run().exits_with(1).says("a restore into it has not finished");
}

#[test]
fn damage_in_the_broker_is_reported_and_a_failed_backup_spares_the_last_one() {
    let mut broker = broker_with(&[]);
    publish(&broker, 1..=1);
    publishing(&broker.url(), 2, "spoilt").send().expect_status(200);
    publish(&broker, 3..=3);
    damage(&broker, "spoilt");
    let backup = Backup::of(&broker);
    broker.kill();
    broker.tidings(&["backup"]).arg(backup.path()).run().exits_with(1).says("no backup was made");
    assert_eq!(backup.folder.path().read_dir().unwrap().count(), 1);

    backup.replace_folder(&mut broker).says("with 2 events").says("lack 1 event");
    broker.restart();
    let events = read(&broker, "T", "start");
    assert_eq!(json!([events[0]["data"]["n"], events[1]["notice"], events[2]["data"]["n"]]), json!([1, "gap", 3]));
}
