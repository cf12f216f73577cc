//! Sends requests to one NTP server, matches the replies to them, and records each exchange.
//!
//! It uses interleaved mode (RFC 9769) where the server does: each request asks when the previous
//! reply really left, which is more exact than the time in that reply itself.

use std::{
    collections::VecDeque,
    io,
    net::SocketAddr,
    time::{Duration, Instant},
};

use super::{
    moments::{LocalClocks, Moments},
    packet::{Packet, ServerStatus, Time},
    schedule::Schedule,
    socket::{Socket, Stamps},
};
use crate::{
    base::{Clock, Nanos, Span},
    capture::SystemClocks,
    recording::observation::{Answer, Exchange, Observation, Reply},
};

/// A reply that takes longer is of no use, and counts as lost.
const TIMEOUT: Span = Span::from_millis(1900);
/// A flood of packets must not keep the thread from its other work.
const MOST_PACKETS_AT_ONCE: usize = 64;

struct Request {
    packet: Packet,
    asked: Nanos,
    /// Whether it asks when the previous reply left.
    asks_for_earlier: bool,
    before: LocalClocks,
    stamps: Stamps,
}

pub struct Client {
    clock: Clock,
    clocks: SystemClocks,
    /// The host's addresses, with the one in use first. Once that has answered it is kept, since
    /// the others may be other machines.
    addresses: VecDeque<SocketAddr>,
    socket: Socket,
    pub schedule: Schedule,
    pending: VecDeque<Request>,
    /// When the server received the latest request that it answered.
    latest_receive: Option<Time>,
    has_answered: bool,
    /// How many replies have had a usable time.
    pub times: u64,
    pub is_denied: bool,
    /// Packets since the last recorded exchange that matched no request.
    strays: u32,
    error: Option<io::Error>,
    pub observations: Vec<Observation>,
}

impl Client {
    /// Takes the first of the addresses to which there is a route.
    pub fn new(
        clock: Clock,
        clocks: SystemClocks,
        mut addresses: VecDeque<SocketAddr>,
        schedule: Schedule,
    ) -> io::Result<Self> {
        Ok(Self {
            clock,
            clocks,
            socket: connect(&mut addresses)?,
            addresses,
            schedule,
            pending: VecDeque::new(),
            latest_receive: None,
            has_answered: false,
            times: 0,
            is_denied: false,
            strays: 0,
            error: None,
            observations: Vec::new(),
        })
    }

    pub fn is_waiting(&self) -> bool {
        !self.pending.is_empty()
    }

    /// How long it is until the next request is due.
    pub fn wait(&self) -> Duration {
        self.schedule.wait(Instant::now(), !self.is_waiting())
    }

    /// Sends a request in basic mode, since no later request will ask when the reply left.
    pub fn ask_last(&mut self) {
        self.latest_receive = None;
        self.ask();
    }

    pub fn ask(&mut self) {
        self.schedule.note_request(Instant::now());
        if let Err(error) = self.send() {
            self.error = Some(error);
            self.note_missing(self.clocks.now());
        }
    }

    fn send(&mut self) -> io::Result<()> {
        let origin = self.latest_receive.map_or_else(Time::first_origin, Ok)?;
        let packet = Packet::request(self.schedule.poll(), origin)?;
        let asked = self.clocks.now();
        let before = LocalClocks::before(self.clocks, self.socket.card.as_ref());
        self.socket.send(packet.bytes())?;
        self.pending.push_back(Request {
            packet,
            asked,
            asks_for_earlier: self.latest_receive.is_some(),
            before,
            stamps: Stamps::default(),
        });
        Ok(())
    }

    /// Waits for up to `limit`, and handles the packets that have come. A reply is dropped unless
    /// `is_on_cpu`, because another CPU's counter may differ.
    pub fn listen(&mut self, limit: Duration, is_on_cpu: impl Fn() -> bool) {
        self.socket.wait(limit);
        for _ in 0..MOST_PACKETS_AT_ONCE {
            match self.socket.receive() {
                Ok(Some((bytes, stamps))) => {
                    let after = LocalClocks::after(self.clocks, self.socket.card.as_ref());
                    self.take_departures();
                    if is_on_cpu() {
                        self.take_reply(&bytes, stamps, &after);
                    }
                }
                Ok(None) => break,
                Err(error) => self.error = Some(error),
            }
        }
        self.take_departures();
        let now = self.clocks.now();
        let is_overdue = |request: &mut Request| now.since(request.asked) > TIMEOUT;
        while let Some(request) = self.pending.pop_front_if(is_overdue) {
            self.note_missing(request.asked);
        }
    }

    /// Counts the requests that are still open as lost.
    pub fn give_up(&mut self) {
        while let Some(request) = self.pending.pop_front() {
            self.note_missing(request.asked);
        }
    }

    /// Gives the pending requests their transmit timestamps.
    fn take_departures(&mut self) {
        while let Some((bytes, stamps)) = self.socket.departure() {
            self.note_stamps(stamps);
            let has_packet = |request: &&mut Request| {
                memchr::memmem::find(&bytes, request.packet.bytes()).is_some()
            };
            if let Some(request) = self.pending.iter_mut().rfind(has_packet) {
                // A packet may be stamped by each device that it passes, and the last is the best.
                request.stamps.kernel = stamps.kernel.or(request.stamps.kernel);
                request.stamps.hardware = stamps.hardware.or(request.stamps.hardware);
            }
        }
    }

    fn note_stamps(&mut self, stamps: Stamps) {
        if let Some(card) = &mut self.socket.card {
            card.is_stamping |= stamps.hardware.is_some();
        }
    }

    fn take_reply(&mut self, bytes: &[u8], stamps: Stamps, after: &LocalClocks) {
        self.note_stamps(stamps);
        let Some((reply, request)) = self.matched(bytes) else {
            self.strays = self.strays.saturating_add(1);
            return;
        };
        self.has_answered = true;
        self.error = None;
        let answer = match reply.status() {
            ServerStatus::Synchronised => {
                self.latest_receive = Some(reply.receive);
                self.schedule.note_time();
                let moments = Moments::of(&request.before, request.stamps, stamps, after);
                times(&request, &reply, moments).map_or(Answer::Blank, Answer::Time)
            }
            ServerStatus::Unsynchronised => Answer::Unsynchronised,
            ServerStatus::SlowDown => {
                self.schedule.slow_down(reply.poll);
                Answer::SlowDown
            }
            ServerStatus::Denied => {
                self.is_denied = true;
                self.pending.clear();
                Answer::Denied
            }
        };
        self.times += u64::from(matches!(answer, Answer::Time(_)));
        self.note(answer);
    }

    /// Parses a reply, and removes the request that it answers. So a duplicate matches nothing.
    fn matched(&mut self, bytes: &[u8]) -> Option<(Packet, Request)> {
        let reply = Packet::reply(bytes)?;
        let is_answered = |Request { packet, .. }: &Request| {
            [packet.receive, packet.transmit].contains(&reply.origin)
        };
        let index = self.pending.iter().position(is_answered)?;
        Some((reply, self.pending.remove(index)?))
    }

    fn note_missing(&mut self, asked: Nanos) {
        let error = self.error.as_ref().map(ToString::to_string);
        self.note(Answer::Missing { asked, error });
        if !self.has_answered && self.addresses.len() > 1 {
            self.addresses.rotate_left(1);
            if let Ok(socket) = connect(&mut self.addresses) {
                self.socket = socket;
                self.pending.clear();
            }
        }
    }

    fn note(&mut self, answer: Answer) {
        let exchange = Exchange {
            clock: self.clock,
            at: self.clocks.now(),
            answer,
            strays: std::mem::take(&mut self.strays),
        };
        self.observations
            .push(Observation::Exchange(Box::new(exchange)));
    }
}

/// Connects to the first address that has a route, and rotates that address to the front.
fn connect(addresses: &mut VecDeque<SocketAddr>) -> io::Result<Socket> {
    let mut failure = io::Error::other("it has no address");
    for _ in 0..addresses.len() {
        match Socket::connect(addresses[0]) {
            Ok(socket) => return Ok(socket),
            Err(error) => failure = error,
        }
        addresses.rotate_left(1);
    }
    Err(failure)
}

fn times(request: &Request, reply: &Packet, moments: Moments) -> Option<Reply> {
    let transmitted = reply.transmit.nanos()?;
    let (server_sent, earlier) = if reply.origin == request.packet.receive {
        (None, Some([request.packet.origin.nanos()?, transmitted]))
    } else {
        (Some(transmitted), None)
    };
    Some(Reply {
        sent: moments.sent,
        received: moments.received,
        wall: moments.wall,
        stampers: moments.stampers,
        server_received: reply.receive.nanos()?,
        server_sent,
        earlier,
        asked_for_earlier: request.asks_for_earlier,
        state: reply.state(),
    })
}
