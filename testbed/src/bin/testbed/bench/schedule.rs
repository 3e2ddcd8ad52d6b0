//! What one schedule costs the operator. It runs twice and keeps one snapshot of each PVC, so the second run prunes
//! the first. `standalone` takes the snapshots, and is not measured.

use std::process::Command;
use std::thread::sleep;
use std::time::Duration;

use anyhow::{Result, ensure};
use indicatif::MultiProgress;
use serde_json::json;
use testbed::{Cluster, Crds, Driver, Kind, Program, Request, Role, built, until_within};

use super::objects::{BUSY_NAMESPACE, CLASS, DRIVER, pv_name};
use super::seed::Seeds;
use super::usage::{self, CpuMeter};

const NAME: &str = "nightly";
const DEADLINE: Duration = Duration::from_secs(1800);
/// How long the operator gets to record the end of a run and to send its events.
const SETTLING_TIME: Duration = Duration::from_secs(2);

#[derive(clap::Args)]
pub struct Options {
    /// The numbers of PVCs that the schedule selects, one trial for each
    #[arg(long, value_delimiter = ',', default_value = "300,3000", value_parser = clap::value_parser!(u16).range(1..))]
    pvcs: Vec<u16>,
    /// For how many seconds requests are counted between the runs. The operator looks at the clock once a minute
    #[arg(long, default_value_t = 70)]
    pause: u64,
}

pub fn run(options: &Options) -> Result<()> {
    let trial = |pvcs: &u16| trial(usize::from(*pvcs), Duration::from_secs(options.pause));
    let trials = options.pvcs.iter().map(trial).collect::<Result<Vec<_>>>()?;
    for (row, (label, _)) in trials.first().into_iter().flatten().enumerate() {
        let cell =
            |figures: &Figures| figures[row].1.map_or(" |".into(), |it| format!(" {} |", (it * 100.0).round() / 100.0));
        println!("| {label} |{}", String::from_iter(trials.iter().map(cell)));
        if row == 0 {
            println!("|---|{}", "---:|".repeat(trials.len()));
        }
    }
    Ok(())
}

type Figures = Vec<(&'static str, Option<f64>)>;

fn trial(pvcs: usize, pause: Duration) -> Result<Figures> {
    let seeds = Seeds::prepare(&built().with_file_name("bench").join("seeds"), pvcs, 0, &MultiProgress::new())?;
    let saved = Some(seeds.pvcs_only.clone());
    let cluster = Cluster::start(testbed::Options { saved, realistic: true, ..Default::default() });
    cluster.install_crds(Crds::Operator);
    let driver = Driver::in_memory(DRIVER, cluster.folder());
    seeds.one_request_per_pvc().for_each(|request| driver.add_volume(&pv_name(&request.pvc)));
    let [_standalone, operator] = start_programs(&cluster, &driver);
    let (operator, api) = ([operator], cluster.api.within(BUSY_NAMESPACE));
    let spec =
        json!({"schedule": "0 0 29 2 *", "selector": {}, "template": {"className": CLASS}, "retention": {"last": 1}});
    api.create(Kind::Schedule, NAME, json!({"spec": spec}));
    api.wait(Kind::Schedule, NAME, "is Ready", |schedule| schedule["status"].is_object());

    let run = |request: &str| {
        eprintln!("Run {request} of 2, with {pvcs} PVCs");
        let cpu = CpuMeter::start(&operator);
        api.patch(Kind::Schedule, NAME, json!({"metadata": {"annotations": {"snapwarden.io/run": request}}}));
        until_within(DEADLINE, "the run has succeeded, and the earlier one is pruned", || {
            let status = api.get(Kind::Schedule, NAME)["status"].take();
            let has_succeeded = status["lastSuccessfulTime"] == status["lastScheduleTime"];
            status["lastRunRequest"] == request && has_succeeded && driver.snapshots().len() == pvcs
        });
        sleep(SETTLING_TIME);
        cpu.per_snapshot(pvcs)
    };
    let requests = || Vec::from_iter(cluster.audit().into_iter().filter(|request| request.verb != "watch"));
    let making = run("1");
    let (before, resting) = (requests().len(), CpuMeter::start(&operator));
    sleep(pause);
    let (between, resting) = (requests().len() - before, resting.per_snapshot(1));
    let pruning = run("2");
    ensure!(operator[0].is_running(), "the operator has exited\n{}", operator[0].tail());

    let requests = requests();
    let count = |test: fn(&Request) -> bool, per: usize| {
        Some(requests.iter().filter(|it| test(it)).count() as f64 / per as f64)
    };
    Ok(vec![
        ("PVCs on one schedule", Some(pvcs as f64)),
        ("Writes per snapshot made or pruned", count(|it| it.is_write() && it.resource == "volumesnapshots", 3 * pvcs)),
        ("Other writes per run: status and events", count(|it| it.is_write() && it.resource != "volumesnapshots", 2)),
        ("Reads per snapshot pruned", count(|it| it.verb == "get", pvcs)),
        ("Requests that failed", count(|it| it.code >= 400, 1)),
        ("Requests between runs", Some(between as f64)),
        ("CPU between runs (ms)", resting),
        ("CPU per PVC, for a run that makes snapshots (ms)", making),
        ("CPU per PVC, for a run that also prunes (ms)", pruning),
        ("Peak memory (MiB)", usage::peak_mib(&operator)),
    ])
}

/// `standalone` runs as the administrator, so the audit log has only the operator's requests.
fn start_programs(cluster: &Cluster, driver: &Driver) -> [Program; 2] {
    let user = cluster.service_account("default", "operator");
    cluster.grant(&user, &Role::Operator.rules());
    [(Role::Standalone, cluster.kubeconfig().to_owned()), (Role::Operator, user.kubeconfig)].map(
        |(role, kubeconfig)| {
            let mut command = Command::new(built().join("snapwarden"));
            command.arg(role.name()).arg("--kubeconfig").arg(kubeconfig);
            command.args((role == Role::Standalone).then(|| format!("--csi-address={}", driver.socket().display())));
            let program = Program::start(command, &cluster.folder().join(format!("{}.log", role.name())));
            program.logs("caches are filled");
            program
        },
    )
}
