//! A control plane and a CSI driver on loopback.
