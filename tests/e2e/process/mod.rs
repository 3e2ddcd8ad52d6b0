//! The programs as a pod runs them.

mod audit;
mod calls;
mod driver;
mod election;
mod long_lists;
mod memory;
mod outages;
mod probes;
mod proxy;
mod reload;
mod startup;

use std::io::{Read, Write};
use std::net::TcpStream;

use testbed::{Kind, PATIENCE, Program, World, until};

const SNAPWARDEN: &str = env!("CARGO_BIN_EXE_snapwarden");
pub const ANY_PORT: &str = "--http-endpoint=127.0.0.1:0";

/// Asks for a snapshot of a new PVC, both with this name.
fn ask_for_snapshot(world: &World, name: &str) {
    world.pvc(name);
    world.snapshot(name, name, Some(&world.class(name)));
}

fn take_snapshot(world: &World, name: &str) {
    ask_for_snapshot(world, name);
    world.ready(Kind::Snapshot, name);
}

/// The status and the whole reply of a program that was started with [`ANY_PORT`].
fn get(program: &Program, path: &str) -> (u16, String) {
    let address =
        until("the program listens", || Some(program.log().split_once("address=\"")?.1.split_once('"')?.0.to_owned()));
    let mut stream = TcpStream::connect(address).unwrap();
    stream.set_read_timeout(Some(PATIENCE)).unwrap();
    write!(stream, "GET {path} HTTP/1.1\r\nHost: localhost\r\n\r\n").unwrap();
    let mut reply = String::new();
    stream.read_to_string(&mut reply).unwrap();
    (reply.split(' ').nth(1).unwrap().parse().unwrap(), reply)
}

#[track_caller]
pub fn answers(program: &Program, path: &str, status: u16, saying: &str) {
    until(&format!("{path} answers {status} {saying:?}"), || {
        let reply = get(program, path);
        reply.0 == status && reply.1.contains(saying)
    });
}
