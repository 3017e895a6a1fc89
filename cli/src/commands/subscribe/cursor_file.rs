//! The file in which a subscriber keeps its place. It is replaced whole, so a crash leaves the old cursor or the new.

use std::{
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use anyhow::Context;
use tempfile::NamedTempFile;
use tidings_model::Cursor;

use crate::{
    Failure,
    input::{read_text, unreadable},
};

pub struct CursorFile {
    path: PathBuf,
    saved: Option<Cursor>,
}

impl CursorFile {
    /// Reads the file. One that is missing or empty has no cursor yet; one that holds anything else is left alone.
    pub fn open(given: &Path) -> Result<Self, Failure> {
        // Following links now means that it is their target that is replaced.
        let path = match fs::canonicalize(given) {
            Ok(path) if path.is_file() => path,
            Ok(_) => return Err(Failure::bad_input(format_args!("{} is not a regular file", given.display()))),
            Err(error) if error.kind() == io::ErrorKind::NotFound => {
                return Ok(Self { path: std::path::absolute(given)?, saved: None });
            }
            Err(error) => return Err(unreadable(given, &error)),
        };
        let text = read_text(&path)?;
        let saved = (!text.trim().is_empty()).then(|| text.parse()).transpose().map_err(|error| {
            Failure::bad_input(format_args!(
                "{}: {error}; to start again from --from, remove the file",
                given.display()
            ))
        })?;
        Ok(Self { path, saved })
    }

    /// The cursor that the file holds.
    pub fn saved(&self) -> Option<&Cursor> {
        self.saved.as_ref()
    }

    pub fn save(&mut self, cursor: &Cursor) -> anyhow::Result<()> {
        if self.saved() == Some(cursor) {
            return Ok(());
        }
        let replace = || -> io::Result<()> {
            let mut file = NamedTempFile::new_in(self.path.parent().unwrap_or(Path::new(".")))?;
            file.write_all(format!("{cursor}\n").as_bytes())?;
            file.as_file().sync_data()?;
            file.persist(&self.path)?;
            Ok(())
        };
        replace().with_context(|| format!("cannot save the cursor in {}", self.path.display()))?;
        self.saved = Some(cursor.clone());
        Ok(())
    }
}
