//! When a schedule is due.

use jiff::SignedDuration;

use super::*;

fn runs(schedule: &str, zone: &str, after: &str) -> [String; 3] {
    let spec = parse(json!({"schedule": schedule, "timeZone": zone})).unwrap();
    let mut runs = spec.timetable.runs_after(time(&format!("{after}:00Z")));
    std::array::from_fn(|_| runs.next().unwrap().strftime("%m-%d %H:%M").to_string())
}

#[test]
fn a_schedule_means_what_it_means_to_a_cron_job() {
    // This is a Friday.
    for (schedule, expected) in [
        ("@daily", ["01-02 00:00", "01-03 00:00", "01-04 00:00"]),
        ("@midnight", ["01-02 00:00", "01-03 00:00", "01-04 00:00"]),
        ("@weekly", ["01-03 00:00", "01-10 00:00", "01-17 00:00"]),
        (" 30  2 * * MON-tue\r\n", ["01-04 02:30", "01-05 02:30", "01-11 02:30"]),
        ("0 0 ? * 0", ["01-03 00:00", "01-10 00:00", "01-17 00:00"]),
        ("5/20 * * * *", ["01-01 00:05", "01-01 00:25", "01-01 00:45"]),
        ("0 0 5 * 1", ["01-04 00:00", "01-05 00:00", "01-11 00:00"]),
        ("0 0 */10 * 0", ["01-03 00:00", "01-10 00:00", "01-11 00:00"]),
        ("0 0 */1 * 0", ["01-03 00:00", "01-10 00:00", "01-17 00:00"]),
        ("0 0 31 * *", ["01-31 00:00", "03-31 00:00", "05-31 00:00"]),
        ("0 0 * * Mon/2", ["01-04 00:00", "01-06 00:00", "01-08 00:00"]),
        ("0 0 * * 5/1", ["01-02 00:00", "01-08 00:00", "01-09 00:00"]),
        ("0 0 * * sun/3", ["01-02 00:00", "01-03 00:00", "01-06 00:00"]),
        ("0 0 * * */7", ["01-03 00:00", "01-10 00:00", "01-17 00:00"]),
        ("0 0 1 feb/5 *", ["02-01 00:00", "07-01 00:00", "12-01 00:00"]),
        ("?/15 * * * *", ["01-01 00:15", "01-01 00:30", "01-01 00:45"]),
        ("*/90 ? * * *", ["01-01 01:00", "01-01 02:00", "01-01 03:00"]),
        ("0 0,12, * * *", ["01-01 12:00", "01-02 00:00", "01-02 12:00"]),
        ("0 0 31 4 mon", ["04-05 00:00", "04-12 00:00", "04-19 00:00"]),
        ("0 0 29 2 *", ["02-29 00:00", "02-29 00:00", "02-29 00:00"]),
        ("@every 1h30m", ["01-01 01:30", "01-01 03:00", "01-01 04:30"]),
    ] {
        assert_eq!(runs(schedule, "UTC", "2027-01-01T00:00"), expected, "{schedule}");
    }
    let malformed = ["* * * *", "0 * * * * *", "60 * * * *", "*/0 * * * *", ", * * * *", "TZ=UTC @daily", "@reboot"];
    let never_due =
        ["@every 0s", "@every 999999w", "0 0 31 4 *", "0 0 31 2,4,6,9,11 *", "0 0 30-31 feb ?", "0 0 30W 2 *"];
    for bad in malformed.into_iter().chain(never_due) {
        assert_eq!(parse(json!({"schedule": bad})).err().map(|it| it.reason), Some("InvalidSchedule"), "{bad}");
    }
}

#[test]
fn a_time_that_daylight_saving_skips_or_repeats_runs_once() {
    let berlin = |schedule, after| runs(schedule, "Europe/Berlin", after);
    assert_eq!(berlin("30 2 * * *", "2027-03-27T00:00"), ["03-27 01:30", "03-28 01:00", "03-29 00:30"]);
    assert_eq!(berlin("30 2 * * *", "2027-10-30T00:00"), ["10-30 00:30", "10-31 00:30", "11-01 01:30"]);
    assert_eq!(berlin("30 * * * *", "2027-10-31T00:00"), ["10-31 00:30", "10-31 01:30", "10-31 02:30"]);
}

/// A run starts by `latest`, and the operator sleeps by `next_after`. If they disagreed, a run would be lost or doubled.
#[test]
fn a_daily_time_runs_once_a_day_for_years_whichever_way_it_is_searched() {
    for (zone, schedule) in ZONES.iter().flat_map(|zone| ["@daily", "15 2 * * *", "30 23 * * *"].map(|it| (zone, it))) {
        let timetable = parse(json!({"schedule": schedule, "timeZone": zone})).unwrap().timetable;
        let runs = Vec::from_iter(timetable.runs_after(time("2027-01-01T00:00:00Z")).take(800));
        for (&run, &next) in runs.iter().zip(&runs[1..]) {
            assert!(
                (23 * 60..=25 * 60).contains(&next.duration_since(run).as_mins()),
                "{schedule} in {zone}: {run}, {next}"
            );
            let just_before = next - SignedDuration::from_millis(1);
            for now in
                [0, 20, 45, 70, 130].map(|it| run + SignedDuration::from_mins(it)).into_iter().chain([just_before])
            {
                let found = (timetable.latest(now), timetable.next_after(now));
                assert_eq!(found, (Some(run), Some(next)), "{schedule} in {zone} at {now}");
            }
        }
    }
}
