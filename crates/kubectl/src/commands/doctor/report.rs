//! The findings of `doctor`, as text and as a document.

use std::fmt;

use console::style;
use serde::Serialize;
use snapwarden_diagnose::doctor::{Finding, Severity};

use super::read::Section;
use crate::cluster::connection::Connection;
use crate::commands::why::Fix;
use crate::output::terminal::{clean, shorten};

/// `-o json` has the rest.
const MAX_MESSAGE_CHARS: usize = 600;

#[derive(Serialize)]
pub struct DoctorReport {
    findings: Vec<Row>,
}

#[derive(Serialize)]
struct Row {
    check: &'static str,
    severity: Severity,
    reason: &'static str,
    message: String,
    fix: Option<Fix>,
}

impl DoctorReport {
    pub fn new<'a>(sections: impl IntoIterator<Item = Section<'a>>, connection: &Connection) -> DoctorReport {
        let mut findings = Vec::new();
        for section in sections {
            for Finding { severity, reason, message, mut remedy } in section.findings {
                remedy.iter_mut().flat_map(|it| &mut it.commands).for_each(|it| it.words.extend(connection.flags()));
                findings.push(Row {
                    check: section.name,
                    severity,
                    reason,
                    message,
                    fix: remedy.as_ref().map(Fix::of),
                });
            }
        }
        DoctorReport { findings }
    }

    pub fn count(&self, severity: Severity) -> usize {
        self.findings.iter().filter(|row| row.severity == severity).count()
    }
}

impl fmt::Display for DoctorReport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        for section in self.findings.chunk_by(|one, next| one.check == next.check) {
            writeln!(f, "{}", style(section[0].check).bold())?;
            section.iter().try_for_each(|row| write!(f, "{row}"))?;
        }
        let [errors, warnings, skipped] =
            [Severity::Error, Severity::Warning, Severity::Skipped].map(|it| self.count(it));
        write!(f, "\nErrors: {errors}. Warnings: {warnings}. Skipped: {skipped}.")?;
        match self.findings.iter().find(|row| row.severity == Severity::Skipped).and_then(|row| row.fix.as_ref()) {
            Some(fix) => write!(f, " {}", fix.advice),
            None => Ok(()),
        }
    }
}

impl fmt::Display for Row {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let label = style(format!("{:<7}", self.severity));
        let label = match self.severity {
            Severity::Ok => label.green(),
            Severity::Note | Severity::Skipped => label,
            Severity::Warning => label.yellow(),
            Severity::Error => label.red(),
        };
        writeln!(f, "  {label}  {}", clean(shorten(&self.message, MAX_MESSAGE_CHARS)))?;
        // All that were skipped have the same fix, which the last line gives.
        let Some(fix) = self.fix.as_ref().filter(|_| self.severity != Severity::Skipped) else { return Ok(()) };
        writeln!(f, "           Fix: {}", fix.advice)?;
        fix.commands.iter().try_for_each(|command| writeln!(f, "             {}", style(command).cyan()))
    }
}
