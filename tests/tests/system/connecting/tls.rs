//! Each `sslmode`, against the kinds of certificate that people make with OpenSSL.

use std::fs;

use tidings_tests::Run;

use super::site::Site;

/// `root` signs `middle`, which signs `chained`. Without extensions, OpenSSL before 3.2 makes version 1.
const CERTIFICATES: &str = r#"
    cd "$0"
    key='-nodes -newkey ec -pkeyopt ec_paramgen_curve:P-256'
    own() { openssl req -x509 -days 2 ${3:-$key} -subj "/CN=$2" -keyout $1.key -out $1.crt; }
    sign() {
        printf '%s\n' "$4" >extensions
        openssl req -new $key -subj "/CN=$2" -keyout $1.key |
            openssl x509 -req -days ${5:-2} -CA $3.crt -CAkey $3.key -CAcreateserial ${4:+-extfile extensions} -out $1.crt
        [ $3 = root ] || cat $3.crt >>$1.crt
    }
    own root root; own stranger root; own own db.test '-nodes -newkey rsa:2048'
    sign named common.test root 'subjectAltName=DNS:db.test,DNS:*.wild.test,IP:127.0.0.1'
    sign client certified root
    sign middle middle root basicConstraints=critical,CA:true
    sign chained db.test middle
    sign forged db.test client
    sign expired db.test root '' -1
    sign limited limited root "$(printf 'basicConstraints=critical,CA:true\nnameConstraints=permitted;DNS:other.test')"
    sign outside db.test limited basicConstraints=CA:false
    chmod 600 ./*.key
"#;

const FULL: &str = "user=encrypted dbname=shop hostaddr=127.0.0.1 sslmode=verify-full";

fn site(certificate: &str) -> Site {
    let mut site = Site::new();
    Run::program("sh").args(&["-ec", CERTIFICATES]).arg(site.path("")).run().success();
    site.serve(certificate);
    site
}

#[test]
fn each_sslmode_encrypts_verifies_and_falls_back_as_in_psql() {
    let site = site("named");
    // For each mode in turn, whether it connects.
    for (options, expected) in [
        ("user=encrypted", "-+++--"),
        ("user=plain", "+++---"),
        ("user=encrypted sslrootcert=~/root.crt", "-+++++"),
        ("user=encrypted sslrootcert=~/stranger.crt", "------"),
        ("user=any sslrootcert=~/stranger.crt", "+++---"),
        ("user=encrypted sslrootcert=~/root.crt host=other.test hostaddr=127.0.0.1", "-++++-"),
    ] {
        let modes = ["disable", "allow", "prefer", "require", "verify-ca", "verify-full"];
        for (mode, sign) in modes.iter().zip(expected.chars()) {
            site.agree(sign == '+', &[&format!("dbname=shop {options} sslmode={mode}")]);
        }
    }
    site.agree(true, &["dbname=shop user=scram password=s3cret channel_binding=require"]);
    site.agree(false, &["dbname=shop user=encrypted channel_binding=require"]);

    site.tidings("SSL_CERT_FILE=~/root.crt|dbname=shop user=encrypted sslrootcert=system").success();
    site.tidings("SSL_CERT_FILE=~/stranger.crt|dbname=shop user=any sslrootcert=system").exits_with(1);
    site.tidings("dbname=shop user=any sslrootcert=system sslmode=require").exits_with(2).says("verify-full");

    site.write(".postgresql/root.crt", &fs::read_to_string(site.path("root.crt")).unwrap(), 0o644);
    for (connects, host) in [(true, "DB.test"), (true, "a.wild.test"), (false, "a.b.wild.test"), (false, "common.test")]
    {
        site.agree(connects, &[&format!("{FULL} host={host}")]);
    }
    let client = "dbname=shop user=certified sslcert=~/client.crt";
    site.write("open.key", &fs::read_to_string(site.path("client.key")).unwrap(), 0o644);
    site.agree(true, &[&format!("{client} sslkey=~/client.key")]);
    site.agree(false, &[client, &format!("{client} sslkey=~/open.key"), &format!("{client} sslkey=~/named.key")]);
}

#[test]
fn the_certificates_of_postgresqls_manual_are_judged_as_in_psql() {
    let mut site = site("own");
    for (certificate, root, connects) in [
        ("own", "own", true),
        ("chained", "root", true),
        ("forged", "root", false),
        ("expired", "root", false),
        ("outside", "root", false),
    ] {
        site.serve(certificate);
        let case = |host, root, more| format!("{FULL} host={host} sslrootcert=~/{root}.crt {more}");
        site.agree(connects, &[&case("db.test", root, ""), &case("db.test", root, "ssl_max_protocol_version=TLSv1.2")]);
        site.agree(false, &[&case("other.test", root, ""), &case("db.test", "stranger", "")]);
    }
}
