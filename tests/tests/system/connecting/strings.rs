//! Connection strings, variables, and the password and service files.

use tidings_pg_scratch::ReservedPort;

use super::site::Site;

/// The password of `ann`, as a password file has it.
const ESCAPED: &str = r"s3cret\:@/ '\\é";

#[test]
fn strings_and_variables_mean_what_they_mean_to_psql() {
    let site = Site::new();
    let down = ReservedPort::new().unwrap();
    let down = down.number();
    site.agree(
        true,
        &[
            "postgres://ann:s3cret%3A%40%2f%20'%5C%C3%A9@127.0.0.1:$PORT/%C3%A9%20b",
            "postgresql://plain@/ann?dbname=shop&application_name=a%3Db&",
            "postgres:///shop?host=$SOCKET&user=socket&sslmode=verify-full",
            r"user = ann password='s3cret:@/ \'\\é'dbname=é\ b",
            r"user=ann password=s3cret:@/\ '\\é",
            r"PGUSER=ann|PGPASSWORD=s3cret:@/ '\é|é b",
            "PGUSER=plain|PGDATABASE=shop|",
            "PGUSER=nobody|PGSSLMODE=require|user=no user=plain dbname=shop sslmode=allow",
            "host=db.test hostaddr=127.0.0.1 user=plain dbname=shop",
            "user=plain dbname=shop connect_timeout=0 keepalives_idle=30 keepalives=1 gssencmode=disable",
            "user=plain dbname=shop options='-c work_mem=5MB' target_session_attrs=read-write client_encoding=LATIN1",
            &format!("postgres://plain@127.0.0.1:{down},127.0.0.1:$PORT/shop"),
            &format!("host=127.0.0.1,$SOCKET port={down},$PORT user=socket dbname=shop"),
        ],
    );
    site.agree(
        false,
        &[
            "postgres://ann:s3cret@127.0.0.1/ann",
            "postgres://ann@127.0.0.1/ann",
            "postgres://plain@127.0.0.1/shop?sslmod=require",
            "postgres://plain@127.0.0.1/shop?ssl=true",
            "postgres://plain@127.0.0.1/shop%00",
            "postgres://plain@127.0.0.1/shop?options=a=b",
            "PGDATABASE=shop|user=plain dbname=''",
            "PGSSLMODE=require|user=plain dbname=shop",
            "PGREQUIRESSL=1|user=plain dbname=shop",
            "PGOPTIONS=-c nonsense=1|user=plain dbname=shop",
            "user=plain dbname='shop",
            "user=plain dbname=shop connect_timeout=soon",
            "user=plain dbname=shop port=$PORT,$PORT",
            "user=plain dbname=shop channel_binding=require",
            "user=plain dbname=shop target_session_attrs=read-write options=-cdefault_transaction_read_only=on",
            "host=127.0.0.1,$SOCKET user=socket dbname=shop",
        ],
    );
}

#[test]
fn the_password_file_is_read_as_psql_reads_it() {
    let site = Site::new();
    for (connects, lines) in [
        (true, "127.0.0.1:$PORT:ann:ann:?\n"),
        (true, "# *:*:*:*:no\r\n\r\n*:1:*:*:no\r\n*:*:*:a\\nn:?\r\n"),
        (true, "*:*:*:*:?:a comment"),
        (true, "Our passwords\n\n*:*:*:*:?\n"),
        (false, "*:*:*:ANN:?\n*;*;*;*;?\n"),
        (false, "*:*:*:*:s3cret\n*:*:*:*:?\n"),
        (false, "\\*:*:*:*:?\n127.0.0.*:*:*:*:?\nlocalhost:*:*:*:?\n"),
        (false, "*:*:*:*:? \n"),
    ] {
        site.write(".pgpass", &lines.replace('?', ESCAPED), 0o600);
        site.agree(connects, &["user=ann"]);
    }
    site.tidings("user=ann").says(".pgpass, where spaces count");
    site.write("good", &format!("*:*:*:*:{ESCAPED}"), 0o400);
    site.write("open", &format!("*:*:*:*:{ESCAPED}"), 0o640);
    site.agree(true, &["user=ann passfile=~/good", "PGPASSFILE=~/good|user=ann password=''"]);
    site.agree(false, &["user=ann passfile=~/open", "PGPASSWORD=s3cret|user=ann passfile=~/good"]);
    site.tidings("user=ann passfile=~/open").says("chmod 600");

    site.write(".pgpass", &format!("\u{feff}*:*:*:*:{ESCAPED}\r\n"), 0o600);
    site.tidings("user=ann").success();
}

#[test]
fn a_service_ranks_between_the_string_and_the_variables() {
    let site = Site::new();
    let services = "# ours\r\n[shop]\r\n user=plain \r\nuser=no\r\ndbname=shop\r\n\r\n[spaced]\r\nuser = plain\r\n";
    site.write(".pg_service.conf", services, 0o644);
    site.write("etc/pg_service.conf", "[shop]\nsslmode=require\n[system]\nuser=plain\ndbname=shop\n", 0o644);
    site.agree(true, &["PGUSER=no|service=shop", "PGSERVICE=shop|", "postgres://?service=system"]);
    site.agree(false, &["service=shop user=no", "service=spaced dbname=shop", "service=none user=plain dbname=shop"]);
    site.agree(false, &["PGSERVICEFILE=~/none|service=system"]);

    site.write("saved", "\u{feff}[shop]\r\nuser=plain\r\ndbname=shop\r\n", 0o644);
    site.tidings("PGSERVICEFILE=~/saved|service=shop").success();
    site.write(
        "titled",
        "Our services\n\n[shop]\nuser=plain\ndbname=shop\n[upper]\nUSER=plain\n[ini]\n; a note\n",
        0o644,
    );
    site.agree(true, &["PGSERVICEFILE=~/titled|service=shop"]);
    site.tidings("PGSERVICEFILE=~/titled|service=upper").says("line 7 is not a known keyword");
    site.tidings("PGSERVICEFILE=~/titled|service=ini").says("line 9 is not a known keyword");
}
