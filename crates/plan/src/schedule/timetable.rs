//! When a schedule is due: a CronJob's `schedule` and `timeZone`.

use croner::Cron;
use jiff::SignedDuration;
use jiff::tz::TimeZone;
use snapwarden_model::Time;

use super::cron;
use super::duration::{self, from_zoned, to_zoned};

#[derive(Clone, Debug)]
pub struct Timetable {
    times: Times,
    pub zone: TimeZone,
}

#[derive(Clone, Debug)]
enum Times {
    Cron(Box<Cron>),
    /// `@every`: each multiple of this many seconds since 1970, so that the runs do not drift.
    Every(i64),
}

/// An IANA time zone. The database is compiled in, because the image has no files.
pub fn time_zone(name: Option<&str>) -> Result<TimeZone, String> {
    match name.map(str::trim) {
        None | Some("") => Ok(TimeZone::UTC),
        Some(name) => (TimeZone::get(name).ok().filter(|zone| !zone.is_unknown()))
            .ok_or("expected the name of an IANA time zone, such as Europe/Berlin".into()),
    }
}

impl Timetable {
    /// The error says what was expected.
    pub fn parse(schedule: &str, zone: TimeZone) -> Result<Timetable, String> {
        let schedule = schedule.trim().to_ascii_lowercase();
        let times = match schedule.strip_prefix("@every").map(duration::fixed).transpose()? {
            Some(interval) if interval < SignedDuration::from_secs(1) => {
                return Err("expected at least one second".into());
            }
            Some(interval) if Time::UNIX_EPOCH.checked_add(interval).is_err() => {
                return Err("no day of the calendar matches it".into());
            }
            Some(interval) => Times::Every(interval.as_secs()),
            None if schedule.contains("tz=") => return Err("the time zone belongs in timeZone".into()),
            None => Times::Cron(Box::new(cron::parse(&schedule)?)),
        };
        Ok(Timetable { times, zone })
    }

    /// The runs after `time`, in order.
    pub fn runs_after(&self, time: Time) -> impl Iterator<Item = Time> {
        std::iter::successors(self.next_after(time), |time| self.next_after(*time))
    }

    pub fn next_after(&self, time: Time) -> Option<Time> {
        match &self.times {
            Times::Cron(cron) => from_zoned(&cron.find_next_occurrence(&to_zoned(time, &self.zone)?, false).ok()?),
            Times::Every(seconds) => self.latest(time)?.checked_add(SignedDuration::from_secs(*seconds)).ok(),
        }
    }

    /// The latest run at or before `time`. It searches backwards, so years of missed runs cost nothing.
    pub fn latest(&self, time: Time) -> Option<Time> {
        match &self.times {
            Times::Cron(cron) => from_zoned(&cron.find_previous_occurrence(&to_zoned(time, &self.zone)?, true).ok()?),
            Times::Every(seconds) => Time::from_second(time.as_second() - time.as_second().rem_euclid(*seconds)).ok(),
        }
    }
}
