//! Connection strings, password files and service files. Nothing here connects.

#[path = "../../../pg-adapter/src/database/files.rs"]
mod files;
#[allow(dead_code)]
#[path = "../../../pg-adapter/src/database/options.rs"]
mod options;
#[path = "../../../pg-adapter/src/database/passfile.rs"]
mod passfile;
#[path = "../../../pg-adapter/src/database/service.rs"]
mod service;
#[path = "../../../pg-adapter/src/database/syntax.rs"]
mod syntax;

use self::options::Options;
use crate::input::{file, from_windows};

/// What is read can be written as quoted pairs, and no error shows the password.
pub fn connection_string(text: &str) {
    // A fuzzer could copy a fixed one into the text.
    let secret = format!("secret{:08x}", crc32fast::hash(text.as_bytes()));
    let environment = |name: &str| ["HOME", "PGSYSCONFDIR"].contains(&name).then(|| "/nonexistent".to_owned());
    for whole in [format!("password={secret} {text}"), format!("postgres://app:{secret}@{text}")] {
        let error = Options::gather(&whole, &environment).err().unwrap_or_default();
        assert!(!error.contains(&secret), "{error}");
    }
    let Ok(mut pairs) = syntax::parse(text) else { return };
    pairs.retain(|(keyword, _)| options::known(keyword).is_some());
    let quoted = |value: &str| value.replace('\\', "\\\\").replace('\'', "\\'");
    let written: String = pairs.iter().map(|(keyword, value)| format!("{keyword} = '{}' ", quoted(value))).collect();
    assert_eq!(syntax::parse(&written), Ok(pairs));
}

pub fn password_file(text: &str) {
    let find = |text: &str| passfile::find(file(text.as_bytes()).path(), ["db", "5432", "shop", "app"]).ok();
    let found = find(text);
    assert!(from_windows(text).is_none_or(|saved| find(&saved) == found));
}

pub fn service_file(text: &str) {
    let find = |text: &str| {
        let file = file(text.as_bytes());
        let environment = |name: &str| match name {
            "PGSERVICEFILE" => file.path().to_str().map(String::from),
            _ => Some("/nonexistent".into()),
        };
        service::find("shop", None, &environment).ok()
    };
    let found = find(text);
    assert!(from_windows(text).is_none_or(|saved| find(&saved) == found));
}
