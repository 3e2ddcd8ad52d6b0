//! Reads and writes the sizes of PVCs.

use std::fmt;

use snapwarden_model::quantity;

/// A quantity as the API server writes it, which turns `1.1Gi` into thousandths of a byte.
pub fn bytes(quantity: &str) -> Option<i64> {
    match quantity.strip_suffix('m') {
        Some(thousandths) => quantity::parse(&format!("{thousandths}e-3")).ok(),
        None => quantity::parse(quantity).ok(),
    }
}

/// A size that can be compared at a glance with one in another unit.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bytes(pub i64);

impl Bytes {
    /// The quantity for a PVC's request. `2GB` is written as a plain number, which the API server turns into `2G`,
    /// because nobody would recognise it as `1953125Ki`.
    pub fn quantity(self) -> String {
        let binary = quantity::format(self.0);
        if binary.ends_with("Ki") && self.0 % 1000 == 0 { self.0.to_string() } else { binary }
    }
}

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.quantity() {
            short if short.ends_with('i') => write!(f, "{short} ({} bytes)", self.0),
            plain => write!(f, "{plain} bytes"),
        }
    }
}
