//! What a fleet costs the operator and `status -A`: PVCs in many namespaces, with the snapshots that one
//! ClusterSnapshotSchedule keeps of each. Each size has one control plane.

mod seed;

use std::collections::BTreeSet;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::slice;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::{Result, ensure};
use testbed::{Cluster, Crds, Driver, Kind, Method, Program, Request, Role, User, built, free_port, http_get};

use self::seed::{Fleet, KEPT};
use super::figures::{median, round};
use super::objects::DRIVER;
use super::usage::{self, CpuMeter};

const DEADLINE: Duration = Duration::from_secs(3600);
/// Each look at the operator's metrics costs it some CPU, whereas one at /proc costs the plugin none.
const METRICS_POLL: Duration = Duration::from_millis(50);
const RUN_POLL: Duration = Duration::from_secs(1);
const PROC_POLL: Duration = Duration::from_millis(5);
const MEMORY_GOAL_MIB: f64 = 200.0;
/// A figure counts as linear if it grows by at most this much more than the fleet, which allows for noise and sorting.
const LINEAR_MARGIN: f64 = 1.25;

#[derive(clap::Args)]
pub struct Options {
    /// The numbers of PVCs. The growth is that from the first to the last
    #[arg(long, value_delimiter = ',', default_value = "500,5000", value_parser = clap::value_parser!(u16).range(1..))]
    pvcs: Vec<u16>,
    /// How many PVCs each namespace has
    #[arg(long, default_value_t = 10, value_parser = clap::value_parser!(u16).range(1..))]
    per_namespace: u16,
    /// The figures of a start and of `status -A` are the medians of this many runs
    #[arg(long, default_value_t = 5, value_parser = clap::value_parser!(u8).range(1..))]
    runs: u8,
    /// For at least how many seconds the idle operator is measured. It looks at the clock once a minute
    #[arg(long, default_value_t = 65)]
    idle: u64,
    /// Also measure one run of the schedule, which takes a snapshot of each PVC and prunes the oldest
    #[arg(long)]
    schedule_run: bool,
    /// The program to measure, in place of the one beside this
    #[arg(long, value_name = "PATH")]
    snapwarden: Option<PathBuf>,
    /// Likewise for kubectl-volumesnapshot
    #[arg(long, value_name = "PATH")]
    plugin: Option<PathBuf>,
}

struct Figure {
    label: &'static str,
    goal: Goal,
    /// `None` if this system cannot measure it.
    value: Option<f64>,
}

#[derive(Clone, Copy)]
enum Goal {
    Linear,
    /// A figure for each PVC, which stays the same while the whole is linear.
    Flat,
    Memory,
}

/// What one process has taken for its work.
struct Cost {
    seconds: f64,
    cpu_millis: Option<f64>,
    peak_mib: Option<f64>,
}

pub fn run(options: &Options) -> Result<()> {
    let snapwarden: PathBuf = options.snapwarden.clone().unwrap_or_else(|| built().join("snapwarden"));
    let plugin: PathBuf = options.plugin.clone().unwrap_or_else(|| built().join("kubectl-volumesnapshot"));
    for program in [&snapwarden, &plugin] {
        ensure!(program.is_file(), "{} does not exist", program.display());
    }
    let mut columns: Vec<Vec<Figure>> = Vec::new();
    for &pvcs in &options.pvcs {
        let fleet: Fleet = Fleet { pvcs: pvcs.into(), per_namespace: options.per_namespace.into() };
        columns.push(Trial::start(fleet, &snapwarden, &plugin)?.measure(options)?);
    }
    print(&options.pvcs, &columns);
    Ok(())
}

fn print(sizes: &[u16], columns: &[Vec<Figure>]) {
    let Some((smallest, largest)) = columns.first().zip(columns.last()) else { return };
    let scale: f64 = f64::from(sizes[sizes.len() - 1]) / f64::from(sizes[0]);
    let headings: String = sizes.iter().map(|size| format!(" {size} |")).collect();
    println!("| PVCs, with {KEPT} snapshots each |{headings} Growth | Goal | |");
    println!("|---|{}---:|---|---|", "---:|".repeat(sizes.len()));
    let text = |value: Option<f64>| value.map(round).unwrap_or_default();
    for (row, (small, large)) in smallest.iter().zip(largest).enumerate() {
        let cells: String = columns.iter().map(|column| format!(" {} |", text(column[row].value))).collect();
        let growth: Option<f64> = large.value.zip(small.value).map(|(to, from)| to / from).filter(|it| it.is_finite());
        let grows_up_to = |limit: f64| (format!("growth up to {}", round(limit)), growth.map(|it| it <= limit));
        let (goal, is_met): (String, Option<bool>) = match large.goal {
            Goal::Linear => grows_up_to(scale * LINEAR_MARGIN),
            Goal::Flat => grows_up_to(LINEAR_MARGIN),
            Goal::Memory => (format!("under {MEMORY_GOAL_MIB}"), large.value.map(|it| it < MEMORY_GOAL_MIB)),
        };
        let verdict: &str = is_met.map_or("", |is_met| if is_met { "met" } else { "missed" });
        println!("| {} |{cells} {} | {goal} | {verdict} |", large.label, text(growth));
    }
}

struct Trial<'a> {
    fleet: Fleet,
    cluster: Cluster,
    /// The operator's. Every other program is the administrator, so the audit log has only the operator's requests.
    user: User,
    snapwarden: &'a Path,
    plugin: &'a Path,
}

impl<'a> Trial<'a> {
    fn start(fleet: Fleet, snapwarden: &'a Path, plugin: &'a Path) -> Result<Trial<'a>> {
        let saved: Option<PathBuf> = Some(fleet.seed(&built().with_file_name("bench").join("seeds"), snapwarden)?);
        eprintln!("Starting a control plane with {} PVCs", fleet.pvcs);
        // The seed has the CRDs, and their watch caches may take longer to fill than a test would wait.
        let options = testbed::Options { saved, crds: Crds::None, realistic: true, ..Default::default() };
        let cluster: Cluster = Cluster::start(options);
        cluster.wait_until_served(&Crds::All.read(), DEADLINE);
        seed::create_schedule(&cluster);
        let user: User = cluster.service_account("default", "operator");
        cluster.grant(&user, &Role::Operator.rules());
        Ok(Trial { fleet, cluster, user, snapwarden, plugin })
    }

    fn measure(&self, options: &Options) -> Result<Vec<Figure>> {
        let (mut operator, first) = self.start_operator()?;
        let mut starts: Vec<Cost> = vec![first];
        for _ in 1..options.runs {
            operator.program.kill();
            let (next, cost) = self.start_operator()?;
            operator = next;
            starts.push(cost);
        }

        // The plugin only reads, so the operator is idle meanwhile.
        let (idle_since, idle_cpu) = (Instant::now(), CpuMeter::start(operator.programs()));
        let statuses: Vec<Cost> = (0..options.runs).map(|run| self.run_status(run)).collect::<Result<_>>()?;
        sleep(Duration::from_secs(options.idle).saturating_sub(idle_since.elapsed()));
        let idle_minutes: f64 = (idle_since.elapsed().as_secs_f64() / 60.0).floor().max(1.0);
        let idle_cpu: Option<f64> = idle_cpu.millis().map(|millis| millis / idle_minutes);
        ensure!(operator.program.is_running(), "the operator has exited\n{}", operator.program.tail());

        let of =
            |costs: &[Cost], part: fn(&Cost) -> Option<f64>| median(&Vec::from_iter(costs.iter().filter_map(part)));
        let mut figures = vec![
            ("Operator: start, until it has caught up (s)", Goal::Linear, of(&starts, |it| Some(it.seconds))),
            ("Operator: CPU for that (ms)", Goal::Linear, of(&starts, |it| it.cpu_millis)),
            ("Operator: peak memory by then (MiB)", Goal::Memory, of(&starts, |it| it.peak_mib)),
            ("Operator: CPU per idle minute (ms)", Goal::Linear, idle_cpu),
            ("Operator: peak memory after that (MiB)", Goal::Memory, usage::peak_mib(operator.programs())),
            ("`status -A` (s)", Goal::Linear, of(&statuses, |it| Some(it.seconds))),
            ("`status -A`: CPU (ms)", Goal::Linear, of(&statuses, |it| it.cpu_millis)),
            ("`status -A`: peak memory (MiB)", Goal::Memory, of(&statuses, |it| it.peak_mib)),
        ];
        if options.schedule_run {
            let (cost, requests) = self.run_schedule(&operator)?;
            let per_pvc = |value: f64| value / self.fleet.pvcs as f64;
            let writes: usize = requests.iter().filter(|request| request.is_write()).count();
            figures.extend([
                ("A run that also prunes (s)", Goal::Linear, Some(cost.seconds)),
                ("A run: operator's CPU per PVC (ms)", Goal::Flat, cost.cpu_millis.map(per_pvc)),
                ("A run: writes per PVC", Goal::Flat, Some(per_pvc(writes as f64))),
                ("A run: reads per PVC", Goal::Flat, Some(per_pvc((requests.len() - writes) as f64))),
                ("A run: operator's peak memory (MiB)", Goal::Memory, cost.peak_mib),
            ]);
        }
        Ok(figures.into_iter().map(|(label, goal, value)| Figure { label, goal, value }).collect())
    }

    /// The operator has caught up once its metrics count every snapshot, which takes the lists and a plan of the schedule.
    fn start_operator(&self) -> Result<(Operator, Cost)> {
        let (started, port): (Instant, u16) = (Instant::now(), free_port());
        let flags: [String; 1] = [format!("--http-endpoint=127.0.0.1:{port}")];
        let program: Program = start(&self.cluster, self.snapwarden, Role::Operator, &self.user.kubeconfig, &flags);
        let operator: Operator = Operator { program, port };
        operator.wait_until(METRICS_POLL, "it has caught up", || operator.keeps_all_of(self.fleet))?;
        let cost: Cost = Cost::of(&operator.program, started);
        cost.log("The operator's start");
        Ok((operator, cost))
    }

    fn run_status(&self, run: u8) -> Result<Cost> {
        let mut command: Command = Command::new(self.plugin);
        command.args(["status", "-A", "--no-headers", "--kubeconfig"]).arg(self.cluster.kubeconfig());
        let started: Instant = Instant::now();
        let program: Program = Program::start(command, &self.cluster.folder().join(format!("status-{run}.log")));
        let mut cost: Cost = Cost::of(&program, started);
        while program.is_running() {
            ensure!(started.elapsed() < DEADLINE, "`status -A` has not ended within {DEADLINE:?}");
            sleep(PROC_POLL);
            // Until a process that has ended is waited for, /proc has its times, but not its memory.
            let latest: Cost = Cost::of(&program, started);
            cost = Cost { peak_mib: latest.peak_mib.or(cost.peak_mib), ..latest };
        }
        ensure!(program.exited().success(), "`status -A` has failed\n{}", program.tail());

        let (table, fleet): (String, Fleet) = (program.log(), self.fleet);
        let rows: BTreeSet<String> =
            table.lines().map(|line| Vec::from_iter(line.split_whitespace().take(4)).join(" ")).collect();
        for pvc in 0..fleet.pvcs {
            let newest: String = fleet.snapshot_name(pvc, KEPT - 1);
            let row: String = format!("{} {} scheduled {newest}", fleet.namespace(pvc), fleet.pvc_name(pvc));
            ensure!(rows.contains(&row), "`status -A` lacks the row {row:?}\n{}", program.tail());
        }
        cost.log("`status -A`");
        Ok(cost)
    }

    /// `standalone` takes and deletes the snapshots, and is not measured.
    fn run_schedule(&self, operator: &Operator) -> Result<(Cost, Vec<Request>)> {
        let driver: Driver = Driver::in_memory(DRIVER, self.cluster.folder());
        self.fleet.volume_handles().for_each(|handle| driver.add_volume(&handle));
        let standalone: Program = start_standalone(&self.cluster, &driver, self.snapwarden);
        operator.wait_until(RUN_POLL, "`standalone` has started", || standalone.log().contains("caches are filled"))?;

        let audited: usize = self.cluster.audit().len();
        let (started, cpu) = (Instant::now(), CpuMeter::start(operator.programs()));
        seed::request_run(&self.cluster);
        operator.wait_until(RUN_POLL, "the run has succeeded, and the oldest snapshots are pruned", || {
            let status = self.cluster.api.get(Kind::ClusterSchedule, seed::SCHEDULE)["status"].take();
            driver.count(Method::DeleteSnapshot) >= self.fleet.pvcs
                && status["lastSuccessfulTime"] == status["lastScheduleTime"]
                && operator.keeps_all_of(self.fleet)
        })?;
        let cost: Cost = Cost { cpu_millis: cpu.millis(), ..Cost::of(&operator.program, started) };
        cost.log("The schedule's run");
        let made: usize = driver.snapshots().len();
        ensure!(made == self.fleet.pvcs, "the run has left {made} new snapshots of {} PVCs", self.fleet.pvcs);
        Ok((cost, self.cluster.audit().into_iter().skip(audited).filter(|request| request.verb != "watch").collect()))
    }
}

struct Operator {
    program: Program,
    /// Where it serves its metrics.
    port: u16,
}

impl Operator {
    fn programs(&self) -> &[Program] {
        slice::from_ref(&self.program)
    }

    /// Whether the schedule has as many ready snapshots as it is meant to keep.
    fn keeps_all_of(&self, fleet: Fleet) -> bool {
        let metrics: String = http_get(self.port, "/metrics").unwrap_or_default();
        let line: Option<&str> = metrics.lines().find(|line| line.starts_with("snapwarden_schedule_snapshots{"));
        line.and_then(|line| line.rsplit(' ').next()?.parse::<f64>().ok()) == Some((fleet.pvcs * KEPT) as f64)
    }

    fn wait_until(&self, poll: Duration, what: &str, condition: impl Fn() -> bool) -> Result<()> {
        let started: Instant = Instant::now();
        while !condition() {
            ensure!(self.program.is_running(), "the operator has exited before {what}\n{}", self.program.tail());
            ensure!(started.elapsed() < DEADLINE, "not within {DEADLINE:?}: {what}\n{}", self.program.tail());
            sleep(poll);
        }
        Ok(())
    }
}

impl Cost {
    fn of(program: &Program, started: Instant) -> Cost {
        let programs: &[Program] = slice::from_ref(program);
        let seconds: f64 = started.elapsed().as_secs_f64();
        Cost { seconds, cpu_millis: usage::cpu_millis(programs), peak_mib: usage::peak_mib(programs) }
    }

    fn log(&self, what: &str) {
        let [cpu, peak]: [String; 2] = [self.cpu_millis, self.peak_mib].map(|it| it.map_or("?".into(), round));
        eprintln!("{what}: {} s, {cpu} ms of CPU, {peak} MiB", round(self.seconds));
    }
}

fn start_standalone(cluster: &Cluster, driver: &Driver, snapwarden: &Path) -> Program {
    let flags: [String; 1] = [format!("--csi-address={}", driver.socket().display())];
    start(cluster, snapwarden, Role::Standalone, cluster.kubeconfig(), &flags)
}

fn start(cluster: &Cluster, snapwarden: &Path, role: Role, kubeconfig: &Path, flags: &[String]) -> Program {
    let mut command: Command = Command::new(snapwarden);
    command.arg(role.name()).arg("--kubeconfig").arg(kubeconfig).args(flags);
    Program::start(command, &cluster.folder().join(format!("{}.log", role.name())))
}
