//! The `process_*` series that Prometheus clients export, and our version.

use std::{fmt, fs};

use prometheus_client::collector::Collector;
use prometheus_client::encoding::{DescriptorEncoder, EncodeMetric};
use prometheus_client::metrics::counter::ConstCounter;
use prometheus_client::metrics::gauge::ConstGauge;
use prometheus_client::metrics::info::Info;
use prometheus_client::registry::Registry;
use snapwarden_model::Time;

/// The unit of times in /proc, on every architecture that Kubernetes runs on.
const TICKS_PER_SECOND: f64 = 100.0;

pub fn register(registry: &mut Registry) {
    let started = ConstGauge::new(Time::now().as_millisecond() as f64 / 1e3);
    registry.register("process_start_time_seconds", "When the process started, in Unix time", started);
    registry.register("snapwarden_build", "The running version", Info::new([("version", env!("CARGO_PKG_VERSION"))]));
    registry.register_collector(Box::new(Usage));
}

/// What the process uses, read at each scrape. Where there is no /proc, the series are left out.
#[derive(Debug)]
struct Usage;

impl Collector for Usage {
    fn encode(&self, mut encoder: DescriptorEncoder<'_>) -> fmt::Result {
        if let Some(seconds) = cpu_seconds() {
            encode(&mut encoder, "process_cpu_seconds", "User and system CPU time", ConstCounter::new(seconds))?;
        }
        let status = fs::read_to_string("/proc/self/status").unwrap_or_default();
        let limits = fs::read_to_string("/proc/self/limits").unwrap_or_default();
        let bytes = |label| number_after(&status, label).map(|kibibytes| kibibytes * 1024);
        let open = fs::read_dir("/proc/self/fd").ok().and_then(|entries| entries.count().try_into().ok());
        for (name, help, value) in [
            ("process_resident_memory_bytes", "Resident memory", bytes("VmRSS:")),
            ("process_virtual_memory_bytes", "Virtual memory", bytes("VmSize:")),
            ("process_open_fds", "Open file descriptors", open),
            ("process_max_fds", "The limit on open file descriptors", number_after(&limits, "Max open files")),
        ] {
            value.map_or(Ok(()), |value| encode(&mut encoder, name, help, ConstGauge::new(value)))?;
        }
        Ok(())
    }
}

fn encode(encoder: &mut DescriptorEncoder<'_>, name: &str, help: &str, metric: impl EncodeMetric) -> fmt::Result {
    metric.encode(encoder.encode_descriptor(name, help, None, metric.metric_type())?)
}

fn cpu_seconds() -> Option<f64> {
    let stat = fs::read_to_string("/proc/self/stat").ok()?;
    // The command's name, in brackets, may hold spaces. `utime` and `stime` are the 12th and 13th fields after it.
    let times = stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2);
    Some(times.map(|ticks| ticks.parse::<f64>().ok()).sum::<Option<f64>>()? / TICKS_PER_SECOND)
}

fn number_after(text: &str, label: &str) -> Option<i64> {
    text.lines().find_map(|line| line.strip_prefix(label))?.split_whitespace().next()?.parse().ok()
}
