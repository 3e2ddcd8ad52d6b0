//! CPU time and memory of processes, from /proc. Where there is none, these figures are left out.

use std::fs;

use testbed::Program;

/// The unit of times in /proc is 1/100 s, whatever the kernel's own tick.
const MILLISECONDS_PER_TICK: f64 = 10.0;

/// Returns the sum of user and system time.
pub fn cpu_millis(programs: &[Program]) -> Option<f64> {
    sum(programs, "stat", ticks).map(|ticks| ticks * MILLISECONDS_PER_TICK)
}

/// Measures the CPU time that some processes use from its start.
pub struct CpuMeter {
    programs: Vec<Program>,
    before: Option<f64>,
}

impl CpuMeter {
    pub fn start(programs: &[Program]) -> Self {
        Self { programs: programs.to_vec(), before: cpu_millis(programs) }
    }

    /// Returns the milliseconds used so far.
    pub fn millis(&self) -> Option<f64> {
        Some(cpu_millis(&self.programs)? - self.before?)
    }

    /// Returns the milliseconds used so far, divided by the number of snapshots.
    pub fn per_snapshot(&self, snapshots: usize) -> Option<f64> {
        Some(self.millis()? / snapshots as f64)
    }
}

pub fn resident_mib(programs: &[Program]) -> Option<f64> {
    sum(programs, "status", |status| mebibytes(status, "VmRSS:"))
}

/// Returns the sum of each process's own peak.
pub fn peak_mib(programs: &[Program]) -> Option<f64> {
    sum(programs, "status", |status| mebibytes(status, "VmHWM:"))
}

fn sum(programs: &[Program], file: &str, read: impl Fn(&str) -> Option<f64>) -> Option<f64> {
    programs.iter().map(|program| read(&fs::read_to_string(format!("/proc/{}/{file}", program.pid())).ok()?)).sum()
}

/// utime and stime are fields 14 and 15. Field 2 is the name, in parentheses, and may hold anything.
fn ticks(stat: &str) -> Option<f64> {
    stat.rsplit_once(')')?.1.split_whitespace().skip(11).take(2).map(|ticks| ticks.parse::<f64>().ok()).sum()
}

pub fn mebibytes(file: &str, key: &str) -> Option<f64> {
    let kibibytes = file.lines().find_map(|line| line.strip_prefix(key))?.split_whitespace().next()?;
    Some(kibibytes.parse::<f64>().ok()? / 1024.0)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn times_and_sizes_are_read_as_the_kernel_writes_them() {
        assert_eq!(ticks("7 (a) b) S 1 7 7 0 -1 4194304 90 0 0 0 120 35 9 9 20 0 1 0 5"), Some(155.0));
        assert_eq!(mebibytes("VmHWM:\t    4096 kB\nVmRSS:\t    1536 kB\n", "VmRSS:"), Some(1.5));
    }
}
