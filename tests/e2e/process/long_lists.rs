//! A start among lists that take long. A proxy holds back their ends.

use std::net::SocketAddr;

use serde_json::json;
use testbed::{Kind, Method, Role, World, until};
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::runtime::Runtime;
use tokio::sync::watch;

use super::{SNAPWARDEN, ask_for_snapshot, take_snapshot};

/// The proxy lets more objects through than it takes for a list to count as long, and holds back the rest.
const PASSED: usize = 520;
const STORED: usize = 600;

/// Starts `kubectl proxy`, and returns the address of our own proxy in front of it.
fn start_proxy(world: &World, runtime: &Runtime, is_held: watch::Receiver<bool>) -> SocketAddr {
    let mut command = world.cluster.kubectl_command(world.cluster.kubeconfig());
    command.args(["proxy", "--address=127.0.0.1", "--port=0"]);
    let kubectl = world.run(command);
    let server: SocketAddr =
        until("kubectl serves", || kubectl.log().split_once("serve on ")?.1.split_once('\n')?.0.parse().ok());
    let listener = runtime.block_on(TcpListener::bind("127.0.0.1:0")).unwrap();
    let address = listener.local_addr().unwrap();
    runtime.spawn(async move {
        while let Ok((client, _)) = listener.accept().await {
            tokio::spawn(forward(client, server, is_held.clone()));
        }
    });
    address
}

async fn forward(mut client: TcpStream, server: SocketAddr, mut is_held: watch::Receiver<bool>) -> std::io::Result<()> {
    let mut server = TcpStream::connect(server).await?;
    let (mut request, mut response) = ([0; 4096], [0; 4096]);
    // What has been sent of the response, if the last request was for a first list.
    let mut list: Option<String> = None;
    loop {
        tokio::select! {
            length = client.read(&mut request) => {
                let length @ 1.. = length? else { return Ok(()) };
                let text = String::from_utf8_lossy(&request[..length]);
                list = (text.starts_with("GET") && text.contains("resourceVersion=0")).then(String::new);
                server.write_all(&request[..length]).await?;
            }
            length = server.read(&mut response) => {
                let length @ 1.. = length? else { return Ok(()) };
                if let Some(sent) = &mut list {
                    if sent.matches("creationTimestamp").count() > PASSED {
                        _ = is_held.wait_for(|is_held| !is_held).await;
                    }
                    sent.push_str(&String::from_utf8_lossy(&response[..length]));
                }
                client.write_all(&response[..length]).await?;
            }
        }
    }
}

#[test]
fn a_new_snapshot_does_not_wait_for_long_lists_and_a_deletion_does() {
    let world = World::private(testbed::Options::default());
    let first = world.start(SNAPWARDEN, Role::Standalone, &[]);
    take_snapshot(&world, "zz-old");
    first.kill();
    for number in 0..STORED {
        world.import_with(&format!("other-{number}"), "handle", json!({"spec": {"driver": "other.example.com"}}));
    }
    world.delete(Kind::Snapshot, "zz-old");
    // This one is too late in the list to be seen there.
    ask_for_snapshot(&world, "zz-before");

    let (runtime, hold) = (Runtime::new().unwrap(), watch::Sender::new(true));
    let server = format!("http://{}", start_proxy(&world, &runtime, hold.subscribe()));
    let kubeconfig = json!({
        "clusters": [{"name": "proxy", "cluster": {"server": server}}],
        "contexts": [{"name": "proxy", "context": {"cluster": "proxy"}}],
        "current-context": "proxy",
    });
    let path = world.folder().join("proxy.kubeconfig");
    std::fs::write(&path, kubeconfig.to_string()).unwrap();
    let program = world.start(SNAPWARDEN, Role::Standalone, &[&format!("--kubeconfig={}", path.display())]);

    world.ready(Kind::Snapshot, "zz-before");
    take_snapshot(&world, "zz-during");
    assert!(!program.log().contains("caches are filled"));
    assert_eq!((world.driver.count(Method::DeleteSnapshot), world.driver.snapshots().len()), (0, 3));

    hold.send_replace(false);
    world.gone(Kind::Snapshot, "zz-old");
    until("the PVC loses our finalizer", || !crate::common::has_pvc_finalizer(&world, "zz-during"));
    assert_eq!((world.driver.count(Method::CreateSnapshot), world.driver.snapshots().len()), (3, 2));
}
