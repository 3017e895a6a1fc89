//! Splits a connection string into keywords and values, by libpq's grammar. No error quotes the string, since any
//! part of it may be a piece of a password that was not escaped.

use percent_encoding::percent_decode_str;

type Pairs = Vec<(String, String)>;

const NEITHER: &str = "it is not a postgres:// URL, keyword=value pairs or a database's name";

/// The pairs in the order written. Of two with one keyword, the later counts.
pub(crate) fn parse(text: &str) -> Result<Pairs, String> {
    if let Some(rest) = ["postgresql://", "postgres://"].iter().find_map(|scheme| text.strip_prefix(scheme)) {
        url(rest)
    } else if text.contains('=') {
        keywords(text)
    } else if text.contains(':') && text.contains(['@', '/']) {
        Err(NEITHER.into())
    } else {
        Ok(if text.is_empty() { Vec::new() } else { vec![("dbname".into(), text.into())] })
    }
}

fn keywords(mut text: &str) -> Result<Pairs, String> {
    let mut pairs = Vec::new();
    while !text.trim_ascii().is_empty() {
        let (keyword, rest) = text.split_once('=').ok_or("a word has no = after it; quote a value that has spaces")?;
        let rest = rest.trim_ascii_start();
        let quoted = rest.starts_with('\'');
        let mut characters = rest[usize::from(quoted)..].chars();
        let mut value = String::new();
        loop {
            match characters.next() {
                None if quoted => return Err("a quoted value has no closing quote".into()),
                None => break,
                Some('\\') => value.extend(characters.next()),
                Some('\'') if quoted => break,
                Some(space) if !quoted && space.is_ascii_whitespace() => break,
                Some(other) => value.push(other),
            }
        }
        pairs.push((keyword.trim_ascii().into(), value));
        text = characters.as_str();
    }
    Ok(pairs)
}

fn url(text: &str) -> Result<Pairs, String> {
    let (credentials, rest) = text.split_once('@').filter(|(before, _)| !before.contains('/')).unwrap_or(("", text));
    let (user, password) = credentials.split_once(':').unwrap_or((credentials, ""));
    let (rest, query) = rest.split_once('?').unwrap_or((rest, ""));
    if rest.contains('@') {
        return Err("an @ or / in its password or names must be written %40 or %2F".into());
    }
    let (authority, dbname) = rest.split_once('/').unwrap_or((rest, ""));
    let (hosts, ports): (Vec<_>, Vec<_>) = authority.split(',').map(host_and_port).collect::<Result<_, _>>()?;
    let (host, port) = (hosts.join(","), ports.join(","));

    let mut pairs = Vec::new();
    for (keyword, value) in
        [("user", user), ("password", password), ("host", &host), ("port", &port), ("dbname", dbname)]
    {
        if !value.is_empty() {
            pairs.push((keyword.into(), decode(value)?));
        }
    }
    for parameter in query.split_terminator('&') {
        let pair = parameter.split_once('=').filter(|(_, value)| !value.contains('='));
        let (keyword, value) = pair.ok_or("each parameter after the ? needs exactly one =; write any other as %3D")?;
        pairs.push(match (decode(keyword)?, decode(value)?) {
            // JDBC's spelling.
            (keyword, value) if keyword == "ssl" && value == "true" => ("sslmode".into(), "require".into()),
            pair => pair,
        });
    }
    Ok(pairs)
}

fn host_and_port(text: &str) -> Result<(&str, &str), &'static str> {
    let Some(bracketed) = text.strip_prefix('[') else { return Ok(text.split_once(':').unwrap_or((text, ""))) };
    match bracketed.split_once(']') {
        Some((host, "")) if !host.is_empty() => Ok((host, "")),
        Some((host, port)) if !host.is_empty() && port.starts_with(':') => Ok((host, &port[1..])),
        _ => Err("an IPv6 address must be written [ADDRESS] or [ADDRESS]:PORT"),
    }
}

fn decode(text: &str) -> Result<String, &'static str> {
    let is_escape =
        |after: &str| after.get(..2).is_some_and(|hex| hex != "00" && hex.bytes().all(|b| b.is_ascii_hexdigit()));
    if !text.split('%').skip(1).all(is_escape) {
        return Err("a % must come before two hexadecimal digits, other than 00; write % itself as %25");
    }
    Ok(percent_decode_str(text).decode_utf8().map_err(|_| "its % escapes are not UTF-8")?.into())
}
