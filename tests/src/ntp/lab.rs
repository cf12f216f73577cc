//! Two network namespaces on a veth pair, with a real chronyd in one. It serves this machine's wall
//! clock, so the true offset is zero. It takes root.

use std::{
    fs::{self, File},
    net::{Ipv4Addr, SocketAddr, SocketAddrV4, UdpSocket},
    os::fd::AsFd,
    thread,
    time::Duration,
};

use rustix::thread::{LinkNameSpaceType, move_into_link_name_space};

use crate::run::{Daemon, Ran, Scratch, wait_until};

/// Every process started here ends after this many seconds, even if its test is killed.
const LIFETIME_S: &str = "900";

/// A network namespace, which lasts as long as the process that holds it.
#[derive(Debug)]
struct Namespace {
    holder: Daemon,
    file: File,
}

impl Namespace {
    fn new(scratch: &Scratch) -> Self {
        let mut holder =
            Daemon::start(scratch.program("unshare").args(["-n", "sleep", LIFETIME_S]));
        let path = format!("/proc/{}/ns/net", holder.id());
        let own = fs::read_link("/proc/thread-self/ns/net").expect("/proc is there");
        wait_until("the namespace is made", || {
            fs::read_link(&path).expect("making a namespace takes root") != own
        });
        let file = File::open(path).expect("it is there");
        Self { holder, file }
    }

    /// Runs `work` so that its sockets, threads and processes are inside the namespace.
    fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        let inside = || {
            move_into_link_name_space(self.file.as_fd(), Some(LinkNameSpaceType::Network))
                .expect("entering a namespace takes root");
            work()
        };
        let result = thread::scope(|scope| scope.spawn(inside).join());
        result.unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    }
}

/// The two namespaces and the server, which ends when this is dropped.
#[derive(Debug)]
pub struct Lab {
    _server: Daemon,
    _servers_side: Namespace,
    clients_side: Namespace,
    /// The folder of the daemons' files.
    pub scratch: Scratch,
}

impl Lab {
    /// The server's address in the clients' namespace.
    pub const SERVER: SocketAddr =
        SocketAddr::V4(SocketAddrV4::new(Ipv4Addr::new(192, 0, 2, 2), 123));

    /// Starts the server, and waits until it answers.
    pub fn start() -> Self {
        let scratch = Scratch::default();
        let (clients_side, mut servers_side) = (Namespace::new(&scratch), Namespace::new(&scratch));
        let ip = |script: &str| {
            Ran::of(scratch.program("sh").args(["-ec", script])).exits(0);
        };
        let peer = servers_side.holder.id();
        clients_side.enter(|| {
            ip(&format!(
                "ip link add name near type veth peer name far netns {peer}
                ip address add 192.0.2.1/24 dev near; ip link set near up; ip link set lo up"
            ));
        });
        let server = servers_side.enter(|| {
            ip("ip address add 192.0.2.2/24 dev far; ip link set far up");
            let settings = "local stratum 1\nbindaddress 192.0.2.2\nport 123\nallow";
            chronyd(&scratch, "server", settings)
        });
        clients_side.enter(|| wait_until("chronyd answers", is_answering));
        Self {
            _server: server,
            _servers_side: servers_side,
            clients_side,
            scratch,
        }
    }

    /// Runs `work` on the clients' side, which reaches the server and nothing else.
    pub fn enter<T: Send>(&self, work: impl FnOnce() -> T + Send) -> T {
        self.clients_side.enter(work)
    }

    /// A chronyd that follows the server as closely as it can, and writes `tracking.log`.
    pub fn start_client(&self) -> Daemon {
        let settings = format!(
            "server 192.0.2.2 minpoll -7 maxpoll -7 xleave\nport 0\nlog tracking\nlogdir {}",
            self.scratch.path("").display()
        );
        self.enter(|| chronyd(&self.scratch, "client", &settings))
    }
}

/// Starts a chronyd that is told to leave the clock alone, and lacks the privilege to set it.
fn chronyd(scratch: &Scratch, name: &str, settings: &str) -> Daemon {
    let program = std::env::var_os("CLOCKCORR_CHRONYD").expect("run this with `cargo xtask`");
    let pid_file = scratch.path(&format!("{name}.pid"));
    let common = "cmdport 0\nbindcmdaddress /\nuser root";
    scratch.write(
        name,
        format!("{settings}\n{common}\npidfile {}\n", pid_file.display()),
    );
    let mut command = scratch.program("setpriv");
    command
        .args(["--bounding-set", "-sys_time", "--inh-caps", "-sys_time"])
        .arg(program)
        .args(["-x", "-d", "-t", LIFETIME_S, "-f"])
        .arg(scratch.path(name));
    Daemon::start(&mut command)
}

fn is_answering() -> bool {
    let socket = UdpSocket::bind("0.0.0.0:0").expect("the network is up");
    let limit = Some(Duration::from_millis(100));
    socket.set_read_timeout(limit).expect("it is a socket");
    let mut packet = [0; 48];
    (packet[0], packet[47]) = (0x23, 1);
    socket.send_to(&packet, Lab::SERVER).is_ok()
        && socket.recv(&mut packet).is_ok()
        && packet[1] == 1
}
