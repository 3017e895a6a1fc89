//! How a command fails: with a message, and an exit status that tells bad input from everything else.

use std::{fmt, io, process::ExitCode};

use tidings_client::{Error, RefusalCode};

/// Why a command did not finish. `?` makes any error a [`Failure::Failed`].
#[derive(Debug)]
pub enum Failure {
    /// The work could not be done: exit status 1.
    Failed(anyhow::Error),
    /// The arguments or the input are wrong, so trying again will not help: exit status 2.
    BadInput(anyhow::Error),
    /// Whoever read standard output has gone, as `head` does. Nothing is printed, and the status is 0.
    OutputClosed,
}

impl Failure {
    /// A failure that the user's arguments or input caused.
    pub fn bad_input(message: impl fmt::Display) -> Self {
        Self::BadInput(anyhow::anyhow!("{message:#}"))
    }

    /// A failure of the client. What a broker refuses for its content is bad input.
    pub fn client(error: Error) -> Self {
        use RefusalCode::{Conflict, Invalid, NotFound, TooLarge};
        if matches!(error, Error::Url(_) | Error::Setting(_))
            || matches!(error.code(), Some(Invalid | NotFound | Conflict | TooLarge))
        {
            return Self::BadInput(error.into());
        }
        Self::Failed(error.into())
    }

    /// A failure to write to standard output.
    pub fn output(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::BrokenPipe => Self::OutputClosed,
            _ => Self::Failed(anyhow::Error::new(error).context("cannot write to standard output")),
        }
    }

    /// Tells the user, and gives the exit status.
    pub fn report(self) -> ExitCode {
        let (error, status) = match self {
            Self::Failed(error) => (error, 1),
            Self::BadInput(error) => (error, 2),
            Self::OutputClosed => return ExitCode::SUCCESS,
        };
        // Some errors repeat their cause in their own message.
        let mut message = error.to_string();
        for cause in error.chain().skip(1).map(ToString::to_string) {
            if !message.contains(&cause) {
                message = format!("{message}: {cause}");
            }
        }
        crate::logging::tell_error(message);
        ExitCode::from(status)
    }
}

impl<E: Into<anyhow::Error>> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Failed(error.into())
    }
}
