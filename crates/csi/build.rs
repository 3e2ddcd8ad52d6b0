//! Compiles the CSI messages from `proto/`, in Rust alone, so that a build needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=../../proto/csi.proto");
    tonic_prost_build::configure()
        .build_client(false)
        .build_server(false)
        .btree_map(".")
        // Requests hold secrets and mount flags. What has no `Debug` cannot be printed by mistake.
        .skip_debug(["."])
        .compile_fds(protox::compile(["csi.proto"], ["../../proto"])?)?;
    Ok(())
}
