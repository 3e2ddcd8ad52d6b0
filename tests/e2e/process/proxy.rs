//! Reaching the API server through a proxy, and losing it there.

use std::net::SocketAddr;
use std::time::{Duration, Instant};

use serde_json::Value;
use testbed::{Kind, Program, Role, World};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader, copy_bidirectional};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;

use super::{SNAPWARDEN, ask_for_snapshot};

/// `user:p@ss`
const CREDENTIALS: &str = "Basic dXNlcjpwQHNz";

/// Tunnels to one server for one user, until the runtime is dropped. The client knows the server by the proxy's own
/// address, so it gets nowhere without a tunnel.
fn start_proxy(server: String) -> (Runtime, SocketAddr) {
    let runtime = Runtime::new().unwrap();
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(tunnel(BufReader::new(client), server.clone()));
        }
    });
    (runtime, address)
}

async fn tunnel(mut client: BufReader<TcpStream>, server: String) -> std::io::Result<()> {
    let mut head = String::new();
    while !head.ends_with("\r\n\r\n") && client.read_line(&mut head).await? > 0 {}
    if head.starts_with(&format!("CONNECT {} ", client.get_ref().local_addr()?)) && head.contains(CREDENTIALS) {
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await?;
        copy_bidirectional(&mut client, &mut TcpStream::connect(server).await?).await?;
    }
    Ok(())
}

fn start_behind_proxy(world: &World, flags: &[&str]) -> (Runtime, Program) {
    let path = world.user(&Role::Standalone.rules()).kubeconfig;
    let mut kubeconfig: Value = serde_saphyr::from_slice(&std::fs::read(&path).unwrap()).unwrap();
    let cluster = &mut kubeconfig["clusters"][0]["cluster"];
    let (proxy, address) = start_proxy(cluster["server"].as_str().unwrap().replace("https://", ""));
    cluster["server"] = format!("https://{address}").into();
    cluster["proxy-url"] = format!("http://user:p%40ss@{address}").into();
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    let flag = format!("--kubeconfig={}", path.display());
    (proxy, world.start(SNAPWARDEN, Role::Standalone, &[flags, &[&flag]].concat()))
}

#[test]
fn snapshots_are_taken_through_a_proxy_and_within_a_rate_limit() {
    let world = World::new();
    let (_proxy, program) = start_behind_proxy(&world, &["--kube-api-qps=5", "--kube-api-burst=1"]);
    program.logs("caches are filled");
    let (started, names) = (Instant::now(), ["a", "b", "c", "d"]);
    names.iter().for_each(|name| ask_for_snapshot(&world, name));
    names.iter().for_each(|name| _ = world.ready(Kind::Snapshot, name));
    // Each snapshot takes four writes to the snapshot kinds to turn ready, and only the very first may go at once.
    assert!(started.elapsed() >= Duration::from_millis(200) * (4 * 4 - 1), "{:?}", started.elapsed());
}

#[test]
fn a_leader_that_is_cut_off_exits() {
    let world = World::new();
    let timings = ["--leader-election-renew-deadline=4s", "--leader-election-retry-period=1s"];
    let (proxy, program) = start_behind_proxy(&world, &[&timings[..], &["--leader-election"]].concat());
    program.logs("became the leader");
    drop(proxy);
    assert_eq!(program.exited().code(), Some(1));
    program.logs("lost the Lease");
}
