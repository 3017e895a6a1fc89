//! Finds a service's options: in the user's service file, or else in the system's.

use std::path::{Path, PathBuf};

use super::{
    files,
    options::{self, Environment},
};

type Pairs = Vec<(&'static str, String)>;

/// The pairs in the order written. Of two with one keyword, the earlier counts.
pub(crate) fn find(name: &str, home: Option<&Path>, environment: Environment) -> Result<Pairs, String> {
    let chosen = environment("PGSERVICEFILE").map(PathBuf::from);
    let default = home.map(|home| home.join(".pg_service.conf")).filter(|path| path.exists());
    let folder = environment("PGSYSCONFDIR").unwrap_or_else(|| "/etc/postgresql-common".into());
    let system = Some(Path::new(&folder).join("pg_service.conf")).filter(|path| path.exists());
    for path in chosen.or(default).into_iter().chain(system) {
        let bytes = files::read(&path)?.ok_or_else(|| format!("there is no service file {}", path.display()))?;
        if let Some(pairs) = section(&bytes, name).map_err(|fault| format!("in {}, {fault}", path.display()))? {
            return Ok(pairs);
        }
    }
    Err(format!("no service file has a section [{}]; set PGSERVICEFILE to the one that does", name.escape_debug()))
}

fn section(bytes: &[u8], name: &str) -> Result<Option<Pairs>, String> {
    let header = format!("[{name}]");
    let lines = files::lines(bytes).map(<[u8]>::trim_ascii).zip(1..);
    let mut lines = lines.filter(|(line, _)| !line.is_empty() && !line.starts_with(b"#"));
    if !lines.any(|(line, _)| line.starts_with(header.as_bytes())) {
        return Ok(None);
    }
    let pair = |(line, number): (&[u8], u32)| {
        let line = str::from_utf8(line).map_err(|_| format!("line {number} is not UTF-8"))?;
        match line.split_once('=').and_then(|(keyword, value)| Some((options::known(keyword)?, value))) {
            Some(("service", _)) => Err(format!("line {number} names a service within a service")),
            Some((keyword, value)) => Ok((keyword, value.into())),
            None => Err(format!("line {number} is not a known keyword=value, with no spaces around the =")),
        }
    };
    lines.take_while(|(line, _)| !line.starts_with(b"[")).map(pair).collect::<Result<_, _>>().map(Some)
}
