//! The `--keep-*` flags, which stand for the fields of `spec.retention`.

use clap::builder::RangedI64ValueParser;
use snapwarden_model::wire::schedule::Retention;
use snapwarden_plan::schedule::Period;

/// The schema's limit.
const MAX_COUNT: i64 = 100_000;
/// The value that takes a rule with a duration away.
const OFF: &str = "0";

#[derive(Debug, Default, PartialEq, clap::Args)]
pub struct Keep {
    /// Keep the N newest snapshots
    #[arg(long, value_name = "N", value_parser = count())]
    keep_last: Option<u32>,
    /// Keep the newest snapshot of each of N hours
    #[arg(long, value_name = "N", value_parser = count())]
    keep_hourly: Option<u32>,
    /// Keep the newest snapshot of each of N days
    #[arg(long, value_name = "N", value_parser = count())]
    keep_daily: Option<u32>,
    /// Keep the newest snapshot of each of N weeks
    #[arg(long, value_name = "N", value_parser = count())]
    keep_weekly: Option<u32>,
    /// Keep the newest snapshot of each of N months
    #[arg(long, value_name = "N", value_parser = count())]
    keep_monthly: Option<u32>,
    /// Keep the newest snapshot of each of N years
    #[arg(long, value_name = "N", value_parser = count())]
    keep_yearly: Option<u32>,
    /// Keep all snapshots within this long of the newest, as in 36h, 2d or 6mo
    #[arg(long, value_name = "DURATION", value_parser = period)]
    keep_within: Option<String>,
    /// Delete the snapshots of a PVC that no longer exists, this long after it went
    #[arg(long, alias = "after-claim-gone", value_name = "DURATION", value_parser = period)]
    keep_after_claim_gone: Option<String>,
}

impl Keep {
    /// `rules` with each rule replaced that a flag names. Zero turns a rule off.
    pub fn over(&self, rules: Retention) -> Retention {
        let count = |flag: Option<u32>, rule| flag.or(rule).filter(|count| *count > 0);
        let period = |flag: &Option<String>, rule| flag.clone().map_or(rule, |text| (text != OFF).then_some(text));
        Retention {
            last: count(self.keep_last, rules.last),
            hourly: count(self.keep_hourly, rules.hourly),
            daily: count(self.keep_daily, rules.daily),
            weekly: count(self.keep_weekly, rules.weekly),
            monthly: count(self.keep_monthly, rules.monthly),
            yearly: count(self.keep_yearly, rules.yearly),
            within: period(&self.keep_within, rules.within),
            after_claim_gone: period(&self.keep_after_claim_gone, rules.after_claim_gone),
        }
    }
}

fn count() -> RangedI64ValueParser<u32> {
    clap::value_parser!(u32).range(0..=MAX_COUNT)
}

fn period(text: &str) -> Result<String, String> {
    match text.trim() {
        OFF => Ok(OFF.into()),
        text => Period::parse(text).map(|_| text.into()),
    }
}
