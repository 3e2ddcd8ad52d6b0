//! All printing. Names and drivers' messages are untrusted, so their control characters are escaped.

use std::fmt::Display;
use std::io::{self, Write};
use std::sync::atomic::{AtomicBool, Ordering};

use console::{StyledObject, style};
pub use snapwarden_model::text::clean;

static READER_HAS_GONE: AtomicBool = AtomicBool::new(false);

/// The first `most` characters.
pub fn shorten(text: &str, most: usize) -> String {
    match text.char_indices().nth(most) {
        Some((end, _)) => format!("{}...", text.split_at(end).0),
        None => text.into(),
    }
}

/// A word, or several, that a shell takes literally.
pub fn quote(words: impl IntoIterator<Item = impl Display>) -> String {
    let quoted = words.into_iter().map(clean).map(|word| {
        // `=` means nothing to a shell after a command's first word, and kubectl's flags are full of it.
        let is_plain = !word.is_empty() && word.chars().all(|c| c.is_ascii_alphanumeric() || "-_./=".contains(c));
        if is_plain && !word.starts_with('=') { word } else { format!("'{}'", word.replace('\'', r"'\''")) }
    });
    quoted.collect::<Vec<_>>().join(" ")
}

pub fn state(state: &str) -> StyledObject<&str> {
    match state {
        "ready" | "passed" | "scheduled" | "succeeded" => style(state).green(),
        "failed" | "unprotected" => style(state).red(),
        _ => style(state).yellow(),
    }
}

/// Writes text that is already clean to standard output. A reader that has gone, such as `head`, is no failure.
pub fn print(text: impl Display) -> io::Result<()> {
    match writeln!(io::stdout().lock(), "{text}") {
        Err(error) if error.kind() == io::ErrorKind::BrokenPipe => {
            READER_HAS_GONE.store(true, Ordering::Relaxed);
            Ok(())
        }
        written => written,
    }
}

/// Whether standard output has been closed, so that a command without an end should stop.
pub fn reader_has_gone() -> bool {
    READER_HAS_GONE.load(Ordering::Relaxed)
}

pub fn note(text: impl Display) {
    aside(clean(text));
}

pub fn warn(text: impl Display) {
    aside(format_args!("{} {}", style("Warning:").yellow().for_stderr(), clean(text)));
}

pub fn error(text: impl Display) {
    aside(format_args!("{} {}", style("error:").red().for_stderr(), clean(text)));
}

fn aside(line: impl Display) {
    // There is nowhere left to report that standard error is closed.
    writeln!(io::stderr().lock(), "{line}").ok();
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn control_characters_are_spelled_out() {
        assert_eq!(clean("a\x1b[2J\r\n\u{9b}\u{202e}\u{200f}é"), r"a\u{1b}[2J\r\n\u{9b}\u{202e}\u{200f}é");
    }

    #[test]
    fn a_shell_reads_quoted_words_back_unchanged() {
        let words = ["a=b", "", "it's", "$(id)", "`id`", "a b;c", "*", "~", "\\", "\"", "!x"];
        let script = format!("printf '%s\\n' {}", quote(words));
        let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
        assert_eq!(String::from_utf8(output.stdout).unwrap().lines().collect::<Vec<_>>(), words);
    }
}
