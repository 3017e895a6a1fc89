//! Gathers the files under `src/migrations` and `src/functions`, so that adding one needs no edit to a list.

use std::path::{Path, PathBuf};
use std::{env, fs, io};

fn main() -> io::Result<()> {
    println!("cargo::rerun-if-changed=src/migrations");
    println!("cargo::rerun-if-changed=src/functions");

    let migrations = sql_files(Path::new("src/migrations"))?;
    for (index, path) in migrations.iter().enumerate() {
        let prefix = format!("{:03}_", index + 1);
        if !path.file_name().is_some_and(|name| name.to_string_lossy().starts_with(&prefix)) {
            return Err(io::Error::other(format!("{} should begin with {prefix}", path.display())));
        }
    }
    let functions = sql_files(Path::new("src/functions"))?;

    let code = constant("MIGRATIONS", &migrations)? + &constant("FUNCTIONS", &functions)?;
    let out = env::var_os("OUT_DIR").ok_or_else(|| io::Error::other("OUT_DIR is not set"))?;
    fs::write(Path::new(&out).join("files.rs"), code)
}

/// The `.sql` files at any depth under `folder`, sorted by path.
fn sql_files(folder: &Path) -> io::Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for entry in fs::read_dir(folder)? {
        let path = entry?.path();
        if path.is_dir() {
            files.extend(sql_files(&path)?);
        } else if path.extension().is_some_and(|extension| extension == "sql") {
            files.push(path);
        }
    }
    files.sort();
    Ok(files)
}

/// A Rust constant that holds the text of each file.
fn constant(name: &str, files: &[PathBuf]) -> io::Result<String> {
    let texts = files.iter().map(fs::read_to_string).collect::<io::Result<Vec<_>>>()?;
    Ok(format!("const {name}: &[&str] = &{texts:?};\n"))
}
