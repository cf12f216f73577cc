//! Asks NTP servers for their time, each from a thread of its own. It serves and steers nothing.

mod address;
mod card;
mod client;
mod moments;
mod packet;
mod schedule;
mod socket;

use std::{
    io,
    net::ToSocketAddrs,
    thread,
    time::{Duration, Instant},
};

pub use self::address::ServerAddress;
use self::{
    client::Client,
    schedule::{BURST_PERIOD, Schedule},
};
use super::DeviceSampler;
use crate::{
    base::{Clock, ServerName, Span, error::CaptureError},
    capture::{
        SystemClocks,
        sys::affinity,
        threads::{
            pinned::Context,
            worker::{Collected, Outbox},
        },
    },
    recording::observation::{Answer, Exchange, Observation, Server},
};

/// How long the end of a recording waits for a reply.
const LAST_WAIT: Duration = Duration::from_millis(500);
/// The longest that a server's thread takes to end, if it gets to run. It may need two more
/// exchanges.
pub const LONGEST_CLOSING: Duration = BURST_PERIOD.saturating_add(LAST_WAIT).saturating_mul(2);
/// How often a thread that waits for a reply checks whether it is to stop.
const LISTENING: Duration = Duration::from_millis(20);
/// The longest wait between two attempts to look a server up. The first is a second, and each doubles.
const LONGEST_RETRY: Duration = Duration::from_secs(64);

pub struct OpenServer {
    pub description: Server,
    address: ServerAddress,
    clocks: SystemClocks,
    schedule: Schedule,
    /// The client is `None` until the host has been looked up.
    client: Option<Client>,
}

/// Prepares a client for each server, and sends the servers nothing yet. Without a `period`,
/// requests come as often as public pools allow. A host that cannot be looked up or has no route is
/// an error, unless `wait_for` is set: its thread then keeps trying.
pub fn open_all(
    addresses: &[ServerAddress],
    period: Option<Duration>,
    wait_for: bool,
    clocks: SystemClocks,
    ns_per_tick: f64,
) -> Result<Vec<OpenServer>, CaptureError> {
    let schedule = Schedule::new(period);
    let mut servers = Vec::new();
    for (name, address) in names(addresses)?.into_iter().zip(addresses) {
        let mut server = OpenServer {
            description: Server {
                clock: Clock::Server(name),
                period_ns: Span::rounded(schedule.pause().as_secs_f64() * 1e9),
                ns_per_tick,
            },
            address: address.clone(),
            clocks,
            schedule,
            client: None,
        };
        if !wait_for {
            let client = server.connect().map_err(|error| CaptureError::Server {
                host: address.host.clone(),
                cause: error.to_string(),
            })?;
            server.client = Some(client);
        }
        servers.push(server);
    }
    Ok(servers)
}

/// The name of each server's clock. Servers without a name are numbered.
fn names(addresses: &[ServerAddress]) -> Result<Vec<ServerName>, CaptureError> {
    if addresses.len() > Server::MOST {
        return Err(CaptureError::TooManyServers { most: Server::MOST });
    }
    let mut names: Vec<ServerName> = Vec::new();
    let mut unnamed = 0;
    for address in addresses {
        let name = address.name.unwrap_or(ServerName::numbered(unnamed));
        unnamed += u16::from(address.name.is_none());
        if names.iter().any(|other| other.as_word() == name.as_word()) {
            return Err(CaptureError::RepeatedName { name });
        }
        names.push(name);
    }
    Ok(names)
}

impl OpenServer {
    pub fn start(mut self, cpu: u16) -> DeviceSampler {
        DeviceSampler::spawn(cpu, move |context, outbox| {
            let client = self.client.take();
            let Some(client) = client.or_else(|| self.keep_connecting(context, outbox)) else {
                return;
            };
            let mut pacer = Pacer { client };
            while !context.is_stopped() && !pacer.client.is_denied {
                pacer.take_turn(context);
                pacer.deliver(outbox);
            }
            pacer.close(cpu);
            pacer.deliver(outbox);
        })
    }

    fn connect(&self) -> io::Result<Client> {
        let found = (self.address.host.as_str(), self.address.port).to_socket_addrs()?;
        let clock = self.description.clock;
        Client::new(clock, self.clocks, found.collect(), self.schedule)
    }

    /// Tries to connect until that works or the recording ends. Each failure is recorded as a
    /// request that got no answer.
    fn keep_connecting(&self, context: &Context, outbox: &Outbox) -> Option<Client> {
        let mut wait = Duration::from_secs(1);
        while !context.is_stopped() {
            let asked = self.clocks.now();
            let error = match self.connect() {
                Ok(client) => return Some(client),
                Err(error) => Some(error.to_string()),
            };
            let exchange = Exchange {
                clock: self.description.clock,
                at: self.clocks.now(),
                answer: Answer::Missing { asked, error },
                strays: 0,
            };
            outbox.deliver(&mut Collected {
                observations: vec![Observation::Exchange(Box::new(exchange))],
                ..Collected::default()
            });
            thread::park_timeout(wait);
            wait = LONGEST_RETRY.min(2 * wait);
        }
        None
    }
}

/// Paces one server's requests, from the first to the last.
struct Pacer {
    client: Client,
}

impl Pacer {
    fn take_turn(&mut self, context: &Context) {
        let client = &mut self.client;
        let wait = client.wait();
        if wait.is_zero() && context.arrive() {
            // A kiss-o'-death, which tells a client to slow down or stop, may be waiting.
            client.listen(Duration::ZERO, || affinity::is_on(context.cpu));
            if client.wait().is_zero() && !client.is_denied {
                client.ask();
            }
        } else if wait.is_zero() {
            thread::park_timeout(LISTENING);
        } else if client.is_waiting() {
            client.listen(wait.min(LISTENING), || affinity::is_on(context.cpu));
        } else {
            thread::park_timeout(wait);
        }
    }

    /// Makes one more exchange, so that the whole recording lies between two exchanges. A short
    /// recording gets as many more as a model needs.
    fn close(&mut self, cpu: u16) {
        self.await_replies(cpu);
        loop {
            let times = self.client.times;
            if times == 0 || !self.await_closing_turn(cpu) {
                break;
            }
            self.client.ask_last();
            self.await_replies(cpu);
            if self.client.times == times || self.client.times >= Server::FEWEST_TIMES {
                break;
            }
        }
        self.client.give_up();
    }

    /// Waits until a closing request may be sent. Returns false if the server wants no more, or the
    /// thread is off its CPU.
    fn await_closing_turn(&mut self, cpu: u16) -> bool {
        let client = &mut self.client;
        while let Some(turn) = client.schedule.closing_turn().filter(|_| !client.is_denied) {
            let Some(wait) = turn.checked_duration_since(Instant::now()) else {
                return affinity::is_on(cpu);
            };
            client.listen(wait.min(LISTENING), || affinity::is_on(cpu));
        }
        false
    }

    fn await_replies(&mut self, cpu: u16) {
        let since = Instant::now();
        while self.client.is_waiting() && since.elapsed() < LAST_WAIT {
            self.client.listen(LISTENING, || affinity::is_on(cpu));
        }
    }

    fn deliver(&mut self, outbox: &Outbox) {
        outbox.deliver(&mut Collected {
            observations: std::mem::take(&mut self.client.observations),
            ..Collected::default()
        });
    }
}
