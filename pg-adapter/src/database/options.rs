//! Gathers libpq's options. The string wins over its service, and the service over the environment. Every keyword is
//! known, so a misspelt one cannot weaken a connection unnoticed.

use std::{
    collections::BTreeMap,
    path::{Path, PathBuf},
};

use nix::unistd::{Uid, User};

use super::{service, syntax};

/// Gives the value of an environment variable.
pub(crate) type Environment<'a> = &'a dyn Fn(&str) -> Option<String>;

/// Each keyword of libpq 18, and its variable if it has one.
const KEYWORDS: &[(&str, &str)] = &[
    ("application_name", "PGAPPNAME"),
    ("channel_binding", "PGCHANNELBINDING"),
    ("client_encoding", ""),
    ("connect_timeout", "PGCONNECT_TIMEOUT"),
    ("dbname", "PGDATABASE"),
    ("fallback_application_name", ""),
    ("gssdelegation", ""),
    ("gssencmode", "PGGSSENCMODE"),
    ("gsslib", ""),
    ("host", "PGHOST"),
    ("hostaddr", "PGHOSTADDR"),
    ("keepalives", ""),
    ("keepalives_count", ""),
    ("keepalives_idle", ""),
    ("keepalives_interval", ""),
    ("krbsrvname", ""),
    ("load_balance_hosts", "PGLOADBALANCEHOSTS"),
    ("max_protocol_version", ""),
    ("min_protocol_version", "PGMINPROTOCOLVERSION"),
    ("oauth_client_id", ""),
    ("oauth_client_secret", ""),
    ("oauth_issuer", ""),
    ("oauth_scope", ""),
    ("options", "PGOPTIONS"),
    ("passfile", "PGPASSFILE"),
    ("password", "PGPASSWORD"),
    ("port", "PGPORT"),
    ("replication", ""),
    ("require_auth", "PGREQUIREAUTH"),
    ("requirepeer", "PGREQUIREPEER"),
    ("scram_client_key", ""),
    ("scram_server_key", ""),
    ("service", "PGSERVICE"),
    ("ssl_max_protocol_version", "PGSSLMAXPROTOCOLVERSION"),
    ("ssl_min_protocol_version", "PGSSLMINPROTOCOLVERSION"),
    ("sslcert", "PGSSLCERT"),
    ("sslcertmode", "PGSSLCERTMODE"),
    ("sslcompression", ""),
    ("sslcrl", "PGSSLCRL"),
    ("sslcrldir", "PGSSLCRLDIR"),
    ("sslkey", "PGSSLKEY"),
    ("sslkeylogfile", ""),
    ("sslmode", "PGSSLMODE"),
    ("sslnegotiation", "PGSSLNEGOTIATION"),
    ("sslpassword", ""),
    ("sslrootcert", "PGSSLROOTCERT"),
    ("sslsni", "PGSSLSNI"),
    ("target_session_attrs", "PGTARGETSESSIONATTRS"),
    ("tcp_user_timeout", ""),
    ("user", "PGUSER"),
];

/// The options that were given anywhere, as text.
pub(crate) struct Options {
    values: BTreeMap<&'static str, String>,
    home: Option<PathBuf>,
}

impl Options {
    pub(crate) fn gather(text: &str, environment: Environment) -> Result<Self, String> {
        let home = environment("HOME").filter(|home| !home.is_empty()).map(PathBuf::from);
        let home = home.or_else(|| Some(account()?.dir));
        let mut values = BTreeMap::new();
        for (keyword, value) in syntax::parse(text)? {
            if keyword == "requiressl" {
                values.insert("sslmode", if value.starts_with('1') { "require" } else { "prefer" }.into());
                continue;
            }
            let is_word = keyword.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            let keyword = known(&keyword).ok_or_else(|| match values.contains_key("password") || !is_word {
                true => "it has an unknown option, which is not shown because it may be part of a password".into(),
                false => format!("it has the unknown option {keyword:?}"),
            })?;
            values.insert(keyword, value);
        }
        if let Some(name) = values.get("service").cloned().or_else(|| environment("PGSERVICE")) {
            check_shown("service", &name)?;
            for (keyword, value) in service::find(&name, home.as_deref(), environment)? {
                values.entry(keyword).or_insert(value);
            }
        }
        for (keyword, variable) in KEYWORDS.iter().filter(|(_, variable)| !variable.is_empty()) {
            if let Some(value) = environment(variable) {
                values.entry(keyword).or_insert(value);
            }
        }
        if environment("PGREQUIRESSL").is_some_and(|value| value.starts_with('1')) {
            values.entry("sslmode").or_insert("require".into());
        }
        for (keyword, value) in values.iter().filter(|(keyword, _)| **keyword != "password") {
            check_shown(keyword, value)?;
        }
        Ok(Self { values, home })
    }

    /// These values alone, with no home folder to find files in.
    pub(crate) fn only<'a>(pairs: impl IntoIterator<Item = (&'static str, &'a str)>) -> Result<Self, String> {
        let values: BTreeMap<_, String> = pairs.into_iter().map(|(keyword, value)| (keyword, value.into())).collect();
        for (keyword, value) in values.iter().filter(|(keyword, _)| **keyword != "password") {
            check_shown(keyword, value)?;
        }
        Ok(Self { values, home: None })
    }

    /// An empty value hides the variable, and then counts as none.
    pub(crate) fn text(&self, keyword: &str) -> Option<&str> {
        self.values.get(keyword).map(String::as_str).filter(|value| !value.is_empty())
    }

    pub(crate) fn number(&self, keyword: &str) -> Result<Option<i32>, String> {
        let parse = |text: &str| text.trim().parse().map_err(|_| format!("{keyword} must be a whole number"));
        self.text(keyword).map(parse).transpose()
    }

    /// What the option's word stands for.
    pub(crate) fn choice<T: Copy>(&self, keyword: &str, choices: &[(&str, T)]) -> Result<Option<T>, String> {
        let Some(value) = self.values.get(keyword) else { return Ok(None) };
        let found = choices.iter().find(|(word, _)| word == value).ok_or_else(|| {
            let words: Vec<_> = choices.iter().map(|(word, _)| *word).collect();
            format!("Tidings supports {} only as {}", describe(keyword), words.join(", "))
        })?;
        Ok(Some(found.1))
    }

    /// The option's file, or else the default in the home folder.
    pub(crate) fn file(&self, keyword: &str, default: impl AsRef<Path>) -> Option<PathBuf> {
        self.text(keyword).map(PathBuf::from).or_else(|| Some(self.home.as_ref()?.join(default)))
    }
}

pub(crate) fn known(keyword: &str) -> Option<&'static str> {
    KEYWORDS.iter().map(|(known, _)| *known).find(|known| *known == keyword)
}

/// A keyword with its variable, since the user may have forgotten that the variable is set.
pub(crate) fn describe(keyword: &str) -> String {
    match KEYWORDS.iter().find(|(known, variable)| *known == keyword && !variable.is_empty()) {
        Some((_, variable)) => format!("{keyword} (or {variable})"),
        None => keyword.into(),
    }
}

/// The system's account of this process.
pub(crate) fn account() -> Option<User> {
    User::from_uid(Uid::effective()).ok()?
}

/// Messages quote names and paths, so a password that has slipped into one must go no further.
fn check_shown(keyword: &str, value: &str) -> Result<(), String> {
    if value.starts_with("password=") || value.contains(" password=") || (value.contains("://") && value.contains('@'))
    {
        return Err(format!("{} holds a URL or a password; an empty value is written ''", describe(keyword)));
    }
    Ok(())
}
