//! Who leads: the controller, the sidecar of each driver, and the operator.

use std::collections::{BTreeMap, BTreeSet};

use jiff::SignedDuration;
use k8s_openapi::api::coordination::v1 as coordination;
use snapwarden_model::{Str, Time, lease};
use snapwarden_plan::Role;

use super::sidecars::Container;
use super::{Command, Finding, Severity};
use crate::remedy::pods;

/// A Lease's times come from its holder's clock, which may be this far behind the user's.
const CLOCK_SKEW: SignedDuration = SignedDuration::from_secs(30);

#[derive(Clone, Debug)]
pub struct Lease {
    pub namespace: String,
    pub name: String,
    /// `None` if it has been released, or has expired.
    pub holder: Option<String>,
}

impl Lease {
    /// `None` for the Lease of any other program.
    pub fn of(object: coordination::Lease, now: Time) -> Option<Lease> {
        let (namespace, name, spec) = (object.metadata.namespace?, object.metadata.name?, object.spec?);
        let is_ours = name == lease::CONTROLLER || name == lease::OPERATOR || name.starts_with(lease::DRIVER_PREFIX);
        let renewed = spec.renew_time.and_then(|time| Time::from_second(time.0.as_second()).ok());
        let duration = SignedDuration::from_secs(spec.lease_duration_seconds.unwrap_or(0).into());
        let is_fresh = renewed.is_some_and(|renewed| now.duration_since(renewed) <= duration + CLOCK_SKEW);
        let holder = spec.holder_identity.filter(|holder| is_fresh && !holder.is_empty());
        is_ours.then_some(Lease { namespace, name, holder })
    }

    fn describe(&self) -> Command {
        Command::of(["describe", &format!("lease/{}", self.name), "-n", &self.namespace])
    }

    fn holding(&self) -> Option<String> {
        let holder = self.holder.as_ref()?;
        let program = if lease::is_our_identity(holder) { "snapwarden" } else { "not snapwarden" };
        Some(format!("{holder} ({program}) holds {}/{}", self.namespace, self.name))
    }
}

/// What tells which programs should be running.
pub struct Expected<'a> {
    /// The drivers that have a class.
    pub drivers: BTreeSet<&'a Str>,
    pub has_operator_crds: bool,
    /// `None` if the user may not list pods.
    pub containers: Option<&'a [Container]>,
}

impl Expected<'_> {
    /// Whether a program in one of these roles may be at work without a Lease.
    fn may_run_unelected(&self, roles: &[Role]) -> bool {
        self.containers.is_none_or(|all| all.iter().any(|it| roles.contains(&it.role) && !it.is_elected))
    }

    fn runs(&self, role: Role) -> bool {
        self.containers.is_some_and(|all| all.iter().any(|it| it.role == role))
    }
}

pub fn check(leases: &[Lease], expected: &Expected) -> Vec<Finding> {
    let named = |name: &str| leases.iter().filter(|lease| lease.name == name).collect::<Vec<_>>();
    let of_drivers = leases.iter().filter(|lease| lease.name.starts_with(lease::DRIVER_PREFIX));
    let mut findings = Vec::new();

    // `standalone` holds a sidecar's Lease and needs no controller. Upstream's sidecar always needs one.
    let is_upstream = |lease: &Lease| lease.holder.as_deref().is_some_and(|holder| !lease::is_our_identity(holder));
    let is_needed = of_drivers.clone().any(is_upstream) || expected.runs(Role::Sidecar);
    let controllers = named(lease::CONTROLLER);
    findings.push(leaders("the snapshot controller", &controllers).unwrap_or_else(|| {
        // A managed control plane may run it out of sight, so it is certain to be down only if it has had a Lease.
        let severity = match is_needed {
            true if !controllers.is_empty() && !expected.may_run_unelected(&[Role::Controller]) => Severity::Error,
            true => Severity::Warning,
            false => Severity::Note,
        };
        let advice = "Check that one runs, with --leader-election. None is needed if every driver runs standalone.";
        no_leader(severity, "the snapshot controller", &controllers, advice)
    }));

    let mut drivers: BTreeMap<String, Option<&Str>> = of_drivers.map(|lease| (lease.name.clone(), None)).collect();
    drivers.extend(expected.drivers.iter().map(|driver| (lease::of_driver(driver), Some(*driver))));
    for (name, driver) in drivers {
        let leases = named(&name);
        let spelling = driver.map_or_else(|| name.trim_start_matches(lease::DRIVER_PREFIX), |driver| &**driver);
        let program = format!("the sidecar of {spelling}");
        findings.push(leaders(&program, &leases).unwrap_or_else(|| {
            let is_down = !leases.is_empty() && !expected.may_run_unelected(&[Role::Sidecar, Role::Standalone]);
            let severity = match driver {
                Some(_) if is_down => Severity::Error,
                Some(_) => Severity::Warning,
                None => Severity::Note,
            };
            let advice = "Check that the driver's pod has a sidecar, and read its log. A sidecar has no Lease if it \
                          lacks --leader-election or cannot reach its driver.";
            no_leader(severity, &program, &leases, advice)
        }));
    }

    let operators = named(lease::OPERATOR);
    findings.extend(leaders("the operator", &operators).or_else(|| {
        let advice = "Check that `snapwarden operator` runs, with --leader-election. Schedules and rollbacks need it.";
        expected.has_operator_crds.then(|| no_leader(Severity::Warning, "the operator", &operators, advice))
    }));
    findings
}

/// The finding for the Leases of one name, unless none is held.
fn leaders(program: &str, leases: &[&Lease]) -> Option<Finding> {
    let holdings: Vec<String> = leases.iter().filter_map(|lease| lease.holding()).collect();
    match holdings.as_slice() {
        [] => None,
        [holding] => Some(Finding::ok("Leader", format!("{program}: {holding}"))),
        several => {
            let message = format!("{program} has {} leaders at once: {}", several.len(), several.join(", and "));
            let advice = "Remove all but one, or give them the same --leader-election-namespace.";
            let held = leases.iter().filter(|lease| lease.holder.is_some());
            Some(Finding::new(Severity::Error, "ManyLeaders", message, advice, held.map(|lease| lease.describe())))
        }
    }
}

fn no_leader(severity: Severity, program: &str, leases: &[&Lease], advice: &'static str) -> Finding {
    let Some(lease) = leases.first() else {
        return Finding::new(severity, "NoLease", format!("{program} has no Lease"), advice, [pods()]);
    };
    let message = format!("{program} has no leader: nobody renews {}/{}", lease.namespace, lease.name);
    let commands = [lease.describe(), Command::of(["get", "pods", "-n", &lease.namespace])];
    Finding::new(severity, "NoLeader", message, advice, commands)
}
