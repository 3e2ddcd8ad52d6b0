//! How long calls take, under the name and labels that every CSI sidecar uses.

use std::time::Duration;

use prometheus_client::encoding::EncodeLabelSet;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::histogram::Histogram;
use prometheus_client::registry::Registry;
use tonic::Code;

use super::classify::spelling;

const BUCKETS: [f64; 13] = [0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 25.0, 50.0, 120.0, 300.0, 600.0];

#[derive(Clone, Debug, PartialEq, Eq, Hash, EncodeLabelSet)]
struct CallLabels {
    driver_name: String,
    grpc_status_code: &'static str,
    method_name: &'static str,
}

#[derive(Clone)]
pub struct Metrics {
    seconds: Family<CallLabels, Histogram, fn() -> Histogram>,
}

impl Metrics {
    pub fn register(registry: &mut Registry) -> Metrics {
        let metrics = Metrics { seconds: Family::new_with_constructor(|| Histogram::new(BUCKETS)) };
        registry.register("csi_sidecar_operations_seconds", "How long CSI calls took", metrics.seconds.clone());
        metrics
    }

    pub(super) fn observe(&self, driver: &str, method: &'static str, code: Code, took: Duration) {
        let labels =
            CallLabels { driver_name: driver.to_owned(), grpc_status_code: spelling(code), method_name: method };
        self.seconds.get_or_create(&labels).observe(took.as_secs_f64());
    }
}
