//! A UDP relay on loopback that delays, reorders and drops packets between a client and a server.

use std::{
    net::{SocketAddr, UdpSocket},
    sync::{Arc, OnceLock, Weak},
    thread,
    time::Duration,
};

use rand::{RngExt, SeedableRng};
use rand_chacha::ChaCha8Rng;

/// What happens to the packets of one direction.
#[derive(Clone, Copy, Debug, Default)]
pub struct Path {
    /// The least delay of a packet.
    pub delay: Duration,
    /// The most extra delay, by which some packets overtake others.
    pub jitter: Duration,
    /// The share that is dropped.
    pub loss: f64,
}

/// A relay, which runs until it is dropped.
#[derive(Debug)]
pub struct Relay {
    /// The address that the client uses for the server.
    pub address: SocketAddr,
    _client: Arc<OnceLock<SocketAddr>>,
}

impl Relay {
    /// Starts a relay that sends requests by `out` and replies by `back`.
    pub fn start(server: SocketAddr, [out, back]: [Path; 2]) -> Self {
        let [front, rear] = ["127.0.0.1:0", "0.0.0.0:0"].map(|address| {
            let socket = UdpSocket::bind(address).expect("the network is up");
            let limit = Some(Duration::from_millis(100));
            socket.set_read_timeout(limit).expect("it is a socket");
            Arc::new(socket)
        });
        let client = Arc::new(OnceLock::new());
        let address = front.local_addr().expect("it is bound");
        let sockets = [Arc::clone(&front), Arc::clone(&rear)];
        carry(sockets, Some(server), out, Arc::downgrade(&client));
        carry([rear, front], None, back, Arc::downgrade(&client));
        Self {
            address,
            _client: client,
        }
    }
}

/// Forwards packets to `destination`, or to the client if there is none.
fn carry(
    [from, to]: [Arc<UdpSocket>; 2],
    destination: Option<SocketAddr>,
    path: Path,
    client: Weak<OnceLock<SocketAddr>>,
) {
    thread::spawn(move || {
        let mut random = ChaCha8Rng::seed_from_u64(destination.is_some().into());
        while let Some(client) = client.upgrade() {
            let mut packet = [0; 48];
            let Ok((_, sender)) = from.recv_from(&mut packet) else {
                continue;
            };
            let client = *client.get_or_init(|| sender);
            if random.random_bool(path.loss) {
                continue;
            }
            let delay = path.delay + path.jitter.mul_f64(random.random());
            let to = Arc::clone(&to);
            thread::spawn(move || {
                thread::sleep(delay);
                let _ = to.send_to(&packet, destination.unwrap_or(client));
            });
        }
    });
}
