//! The two output streams. Whatever people read goes through [`escape`], since it may quote a source's text.

use std::fmt::Display;
use std::io::{self, BufWriter, ErrorKind, IsTerminal, Write};

use crate::Result;
use crate::output::escape;
use chrono::{DateTime, SecondsFormat, Utc};
use serde::Serialize;

/// Standard output. When its reader leaves, as `head` does, the process ends quietly.
pub struct Stdout(io::Stdout);

impl Write for Stdout {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.0.write(bytes).inspect_err(end_if_unread)
    }

    fn flush(&mut self) -> io::Result<()> {
        self.0.flush().inspect_err(end_if_unread)
    }
}

fn end_if_unread(error: &io::Error) {
    if error.kind() == ErrorKind::BrokenPipe {
        std::process::exit(0);
    }
}

/// For a result that is all that a command has left to do.
pub fn stdout() -> BufWriter<Stdout> {
    BufWriter::with_capacity(1 << 16, Stdout(io::stdout()))
}

/// The terminal's width, if standard output is one.
pub fn width() -> Option<usize> {
    let terminal = io::stdout().is_terminal().then(console::Term::stdout)?;
    terminal.size_checked().map(|(_, columns)| columns.into())
}

/// A summary that nobody reads must not stop the work, or change its exit status.
pub fn say(line: &str) {
    writeln!(io::stdout(), "{}", escape(line)).ok();
}

pub fn tell(message: &str) {
    for line in message.lines() {
        writeln!(io::stderr(), "{}", escape(line)).ok();
    }
}

pub fn fail(error: &impl Display) {
    tell(&format!("error: {error}"));
}

/// On one line unless a person reads it, so that a log of many runs is JSON Lines.
pub fn json(value: &impl Serialize) -> Result<()> {
    let text =
        if io::stdout().is_terminal() { serde_json::to_string_pretty(value) } else { serde_json::to_string(value) };
    let text = text.map_err(io::Error::from)?;
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => Err(error.into()),
        _ => Ok(()),
    }
}

/// A time as queries show it.
pub fn time(time: DateTime<Utc>) -> String {
    time.to_rfc3339_opts(SecondsFormat::Secs, true)
}
