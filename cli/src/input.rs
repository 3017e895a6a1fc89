//! The file that a command reads, or its standard input.

use std::{
    fs::File,
    io::{self, BufReader, IsTerminal, Read},
    path::Path,
};

use tidings_model::wire::MAX_PAYLOAD_BYTES;

use crate::{Failure, tell};

/// Opens `path`, where `-` is standard input. It gives the size too, if that is known.
pub fn open(path: &Path) -> Result<(Box<dyn Read>, Option<u64>), Failure> {
    if path == "-" {
        if io::stdin().is_terminal() {
            tell("reading from the terminal; end with Ctrl-D");
        }
        return Ok((Box::new(io::stdin()), None));
    }
    let file = File::open(path).map_err(|error| unreadable(path, &error))?;
    let size = file.metadata().ok().filter(|metadata| metadata.is_file()).map(|metadata| metadata.len());
    Ok((Box::new(file), size))
}

/// All of a file that is sent as one request. Of a larger one it gives only enough for the broker to refuse it.
pub fn read_request(path: &Path) -> Result<Vec<u8>, Failure> {
    let mut bytes = Vec::new();
    open(path)?.0.take(MAX_PAYLOAD_BYTES as u64).read_to_end(&mut bytes).map_err(|error| unreadable(path, &error))?;
    Ok(bytes)
}

/// All of a text file, in UTF-8 or UTF-16, without its byte order mark.
pub fn read_text(path: &Path) -> Result<String, Failure> {
    tidings_model::input::read_text(&mut BufReader::new(open(path)?.0))
        .map_err(|error| Failure::bad_input(format_args!("cannot read {}: {error}", path.display())))
}

/// The failure to read `path`.
pub fn unreadable(path: &Path, error: &io::Error) -> Failure {
    Failure::bad_input(format_args!("cannot read {}: {error}", path.display()))
}
