//! An NTP server on loopback, written from RFC 5905 alone. It serves the wall clock plus an offset.

use std::{
    net::{SocketAddr, UdpSocket},
    sync::{Arc, Mutex},
    thread,
    time::{Duration, Instant, SystemTime},
};

use crate::SECOND;

/// A reply, before it is sent.
#[derive(Clone, Debug)]
pub struct Response {
    /// How many requests came before this one.
    pub index: usize,
    /// Its first 32 bytes, up to the origin.
    pub header: [u8; 32],
    /// What is added to the time of receipt, and to that of sending.
    pub leads_ns: [i64; 2],
    /// How often it is sent.
    pub copies: usize,
}

impl Response {
    /// Makes it a kiss-o'-death.
    pub fn kiss(&mut self, code: [u8; 4]) {
        self.header[0] |= 0xc0;
        self.header[1] = 0;
        self.header[12..16].copy_from_slice(&code);
    }
}

/// A server, which runs until it is dropped.
#[derive(Debug)]
pub struct Mock {
    /// Where it listens.
    pub address: SocketAddr,
    requests: Arc<Mutex<Vec<Instant>>>,
}

fn now_ns() -> i64 {
    let since = SystemTime::now().duration_since(SystemTime::UNIX_EPOCH);
    since.expect("it is after 1970").as_nanos() as i64
}

/// Encodes an NTP timestamp, whose seconds wrap at 32 bits.
fn timestamp(unix_ns: i64) -> [u8; 8] {
    let since_1900 = i128::from(unix_ns) + 2_208_988_800 * i128::from(SECOND);
    (((since_1900 << 32) / i128::from(SECOND)) as u64).to_be_bytes()
}

impl Mock {
    /// Starts a healthy server of stratum 2. `change` may alter each reply.
    pub fn start(change: impl Fn(&mut Response) + Send + 'static) -> Self {
        let socket = UdpSocket::bind("127.0.0.1:0").expect("loopback is up");
        let limit = Some(Duration::from_millis(100));
        socket.set_read_timeout(limit).expect("it is a socket");
        let mock = Self {
            address: socket.local_addr().expect("it is bound"),
            requests: Arc::default(),
        };
        let requests = Arc::downgrade(&mock.requests);
        thread::spawn(move || {
            while let Some(requests) = requests.upgrade() {
                let mut request = [0; 48];
                let Ok((48, client)) = socket.recv_from(&mut request) else {
                    continue;
                };
                let received = now_ns();
                let mut requests = requests.lock().expect("nothing has panicked");
                let mut response = sound_response(requests.len(), &request);
                requests.push(Instant::now());
                change(&mut response);
                let times = [received, now_ns()];
                let times = [0, 1].map(|end| timestamp(times[end] + response.leads_ns[end]));
                let reply = [&response.header[..], times.as_flattened()].concat();
                for _ in 0..response.copies {
                    let _ = socket.send_to(&reply, client);
                }
            }
        });
        mock
    }

    /// When each request came.
    pub fn requests(&self) -> Vec<Instant> {
        self.requests.lock().expect("nothing has panicked").clone()
    }
}

fn sound_response(index: usize, request: &[u8; 48]) -> Response {
    const VERSION_4_SERVER: u8 = 0x24;
    let mut header = [0; 32];
    header[..4].copy_from_slice(&[VERSION_4_SERVER, 2, request[2], (-20_i8).cast_unsigned()]);
    header[12..16].copy_from_slice(&[192, 0, 2, 77]);
    header[24..].copy_from_slice(&request[40..]);
    Response {
        index,
        header,
        leads_ns: [0; 2],
        copies: 1,
    }
}
