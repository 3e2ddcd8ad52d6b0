//! Reads a cron line as a CronJob does, which is as robfig/cron does.
//!
//! croner finds the times, but its grammar differs: it has no `?/15` and no empty item in a list, and its week goes on to
//! a second Sunday, so `Mon/2` would include that. So each field is first spelt out.

use croner::Cron;
use croner::parser::{CronParser, FixedTimeRule, Seconds, Year};
use jiff::civil;
use jiff::tz::TimeZone;

struct Field {
    min: usize,
    max: usize,
    /// The names of its values, from `min` on.
    names: &'static [&'static str],
}

const MINUTE: Field = Field { min: 0, max: 59, names: &[] };
const HOUR: Field = Field { min: 0, max: 23, names: &[] };
const DAY: Field = Field { min: 1, max: 31, names: &[] };
const MONTH: Field = Field {
    min: 1,
    max: 12,
    names: &["jan", "feb", "mar", "apr", "may", "jun", "jul", "aug", "sep", "oct", "nov", "dec"],
};
const WEEKDAY: Field = Field { min: 0, max: 6, names: &["sun", "mon", "tue", "wed", "thu", "fri", "sat"] };

const LONGEST_MONTHS: [usize; 12] = [31, 29, 31, 30, 31, 30, 31, 31, 30, 31, 30, 31];
/// The calendar repeats after this many years, except around the turn of a century.
const CALENDAR_CYCLE: i32 = 28;

/// `line` is in lower case. The error says what was expected.
pub(super) fn parse(line: &str) -> Result<Cron, String> {
    let fields: Vec<&str> = line.split_whitespace().collect();
    let spelt_out = match fields[..] {
        [minute, hour, day, month, weekday] => {
            vec![MINUTE.spell(minute), HOUR.spell(hour), DAY.spell(day), MONTH.spell(month), WEEKDAY.spell(weekday)]
        }
        _ => vec![line.to_owned()],
    };
    let parser = CronParser::builder()
        .seconds(Seconds::Disallowed)
        .year(Year::Disallowed)
        .sloppy_ranges(true)
        // When daylight saving skips or repeats a time that is spelt out, it runs once.
        .fixed_time_rule(FixedTimeRule::NoWildcard)
        .build();
    let cron = parser.parse(&spelt_out.join(" "));
    let cron = cron
        .map_err(|error| format!("expected five fields such as \"30 2 * * *\", or a macro such as @daily ({error})"))?;
    let has_a_day = match &spelt_out[..] {
        [_, _, days, months, weekdays] if weekdays == "*" => has_a_date(days, months),
        _ => None,
    };
    if has_a_day.unwrap_or_else(|| runs_within_a_cycle(&cron)) {
        Ok(cron)
    } else {
        Err("no day of the calendar matches it".into())
    }
}

/// Whether one of the months has one of the days. `None` if a field is not in a CronJob's grammar.
fn has_a_date(days: &str, months: &str) -> Option<bool> {
    let first_day = DAY.list(days)?.into_iter().min()?;
    Some(MONTH.list(months)?.into_iter().any(|month| LONGEST_MONTHS.get(month - 1) >= Some(&first_day)))
}

/// croner searches until its last year, which would take thousands of years from today.
fn runs_within_a_cycle(cron: &Cron) -> bool {
    let year = i16::try_from(croner::YEAR_UPPER_LIMIT - CALENDAR_CYCLE - 1).ok();
    let start = year.and_then(|year| civil::Date::new(year, 1, 1).ok()?.to_zoned_datetime(TimeZone::UTC).ok());
    start.is_some_and(|start| cron.find_next_occurrence(&start, true).is_ok())
}

impl Field {
    /// `text` as croner needs it. What a CronJob would refuse, such as `7` for Sunday, is left for croner to judge.
    fn spell(&self, text: &str) -> String {
        // A day must match both day fields if one of them is a wildcard, and otherwise either.
        if items(text).any(|item| matches!(item, "*" | "?" | "*/1" | "?/1")) {
            return "*".into();
        }
        let spell_item = |item: &str| match self.values(item).as_deref() {
            // Minutes and hours keep their wildcard, which decides what daylight saving does to them.
            Some([0, step, ..]) if self.names.is_empty() && item.starts_with(['*', '?']) => format!("*/{step}"),
            Some(values) => Vec::from_iter(values.iter().map(usize::to_string)).join(","),
            None => item.to_owned(),
        };
        Vec::from_iter(items(text).map(spell_item)).join(",")
    }

    fn list(&self, text: &str) -> Option<Vec<usize>> {
        Some(items(text).map(|item| self.values(item)).collect::<Option<Vec<_>>>()?.concat())
    }

    /// The values of one item, such as `5`, `1-5`, `*/15` or `mon/2`.
    fn values(&self, item: &str) -> Option<Vec<usize>> {
        let (range, step) = match item.split_once('/') {
            Some((range, step)) => (range, Some(step.parse().ok().filter(|step| *step > 0)?)),
            None => (item, None),
        };
        let (first, last) = match range.split_once('-') {
            None if matches!(range, "*" | "?") => (self.min, self.max),
            None if step.is_some() => (self.value(range)?, self.max),
            None => (self.value(range)?, self.value(range)?),
            Some((first, last)) => (self.value(first)?, self.value(last)?),
        };
        (first <= last).then(|| (first..=last).step_by(step.unwrap_or(1)).collect())
    }

    fn value(&self, text: &str) -> Option<usize> {
        let named = self.names.iter().position(|name| *name == text).map(|index| self.min + index);
        named.or(text.parse().ok()).filter(|value| (self.min..=self.max).contains(value))
    }
}

fn items(text: &str) -> impl Iterator<Item = &str> {
    text.split(',').filter(|item| !item.is_empty())
}
