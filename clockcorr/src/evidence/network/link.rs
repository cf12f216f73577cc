//! Decides what relates the clocks of two recordings: a common boot, or a clock that both measured.
//! It also checks that a shared clock really is one clock.

use crate::{
    base::{Clock, Interval, Nanos, Span, arithmetic::saturate, error::LinkError, units},
    conversion::Route,
    evidence::{Evidence, servers::ServerMatch},
};

/// Recordings that are farther apart than this on a shared clock are not linked by it.
const FARTHEST: Span = Span::from_secs(60);
/// Two wall clocks that daemons keep on time differ by less than this.
const SYNCHRONISED_WITHIN: Span = Span::SECOND;

/// One of the recordings that are to be related.
#[derive(Clone, Copy, Debug)]
pub struct Machine<'a> {
    /// The name that messages give it.
    pub name: &'a str,
    pub evidence: &'a Evidence,
}

impl Machine<'_> {
    /// Whether it has a recording or a log. If not, only its wall clock is known, from its traces.
    fn is_recorded(self) -> bool {
        self.evidence.main().is_some() || self.evidence.is_log()
    }

    pub(super) fn main_clock(self) -> Clock {
        if self.is_recorded() {
            self.evidence.main_clock()
        } else {
            Clock::Realtime
        }
    }

    pub(super) fn has(self, clock: Clock) -> bool {
        self.evidence.model(clock).is_some() || self.evidence.servers.contains_key(&clock)
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum MachineLink {
    /// The recordings are of one boot, and so share the counter.
    Boot,
    /// Both recordings measured one NTP server or PTP clock.
    Shared {
        /// The clock's name in each recording.
        clocks: [Clock; 2],
        /// The most that its times in the two can differ, in case it is two clocks after all.
        apart: Span,
    },
}

/// What the user has stated about the clocks that the machines share.
#[derive(Clone, Copy, Debug, Default)]
pub struct SharedClockOptions<'a> {
    /// Different names for one clock.
    pub same_clock: &'a [Clock],
    /// Whether to use a shared clock even if the checks speak against it.
    pub force: bool,
}

pub struct Pair<'a>(pub [Machine<'a>; 2]);

impl Pair<'_> {
    fn names(&self) -> [String; 2] {
        self.0.map(|machine| machine.name.to_owned())
    }

    fn evidence(&self) -> [&Evidence; 2] {
        self.0.map(|machine| machine.evidence)
    }

    /// Whether the two recordings share a counter. One from before a VM snapshot shares it with
    /// each copy of the guest, but the copies do not share it with each other. So the answer is no
    /// if a machine in `all` has diverged from just one of the two.
    fn is_one_boot(&self, all: &[Machine]) -> bool {
        let [one, other] = self.evidence().map(|evidence| &evidence.boot);
        let separates_them = |third: &Machine| {
            let third = &third.evidence.boot;
            third.is_clone_of(one) != third.is_clone_of(other)
        };
        one.is(other) && !all.iter().any(separates_them)
    }

    /// Whether both recordings measured the clock at the same MONOTONIC times, and it showed other
    /// times in one than in the other. Clones that were started at different moments may differ in
    /// nothing else. Three moments must show it, since a step could deceive at one.
    fn disagree_on(&self, clocks: [Clock; 2]) -> bool {
        let both = self.evidence();
        let Some(common) = both[0].during.intersect(both[1].during) else {
            return false;
        };
        let [Ok(one), Ok(other)] = [0, 1]
            .map(|side| both[side].route(Clock::Monotonic, clocks[side], both[side].first_cpu()))
        else {
            return false;
        };
        let middle = common.middle();
        let moments = [
            common.min.midpoint(middle),
            middle,
            middle.midpoint(common.max),
        ];
        moments.into_iter().all(|at| {
            let times = measured_time(&one, at).zip(measured_time(&other, at));
            times.is_some_and(|(one, other)| !one.widen(self.apart(clocks)).overlaps(other))
        })
    }

    fn server_match(&self, clocks: [Clock; 2]) -> ServerMatch {
        let [one, other] = self.evidence();
        match one
            .servers
            .get(&clocks[0])
            .zip(other.servers.get(&clocks[1]))
        {
            Some((one, other)) => one.fingerprint.compare(&other.fingerprint),
            None => ServerMatch::Unknown,
        }
    }

    /// The most that the two servers' times can differ: the sum of their root distances. It is zero
    /// if they are shown to be one server, and for PTP clocks, which state no such distance.
    fn apart(&self, clocks: [Clock; 2]) -> Span {
        if self.server_match(clocks) == ServerMatch::Same {
            return Span::ZERO;
        }
        let [one, other] = [0, 1].map(|side| {
            let server = self.evidence()[side].servers.get(&clocks[side]);
            server.map_or(Span::ZERO, |server| server.largest_root_distance)
        });
        one + other
    }

    /// The servers and PTP clocks that have a model in both, under one name.
    fn namesakes(&self) -> Vec<Clock> {
        let [one, other] = self.evidence();
        let mut clocks = one.modelled_clocks();
        clocks.retain(|&clock| clock.can_be_shared() && other.model(clock).is_some());
        clocks
    }

    /// Finds every link between the two. `all` are the machines of the network, these two among
    /// them.
    pub fn links(
        &self,
        all: &[Machine],
        assurances: SharedClockOptions,
    ) -> Result<Vec<MachineLink>, LinkError> {
        if !self.0.into_iter().all(Machine::is_recorded) {
            return Ok(Vec::new());
        }
        let mut shared = Vec::new();
        for clock in self.namesakes() {
            // A name such as ntp0 gives only a position in a list, so the replies must show that
            // the server is the same.
            if let Clock::Server(name) = clock
                && (!name.is_numbered() || self.server_match([clock; 2]) == ServerMatch::Same)
            {
                shared.push([clock; 2]);
            }
        }
        let [one, other] = self.0.map(|own| declared(own, assurances.same_clock));
        if let Some(clocks) = one?.zip(other?).map(<[Clock; 2]>::from)
            && !shared.contains(&clocks)
        {
            shared.push(clocks);
        }

        let mut is_one_boot = self.is_one_boot(all);
        if is_one_boot && let Some(&clocks) = shared.iter().find(|&&own| self.disagree_on(own)) {
            // These are two boots or two clocks. Conclude two boots only if the clock is shown to
            // be one.
            if self.server_match(clocks) != ServerMatch::Same && !assurances.force {
                return Err(LinkError::TwoClocks {
                    names: self.names().into(),
                    clock: clocks[0],
                    sign: "it showed different times at the same time of one boot, unless the \
                           recordings are of two copies of one guest"
                        .to_owned(),
                });
            }
            is_one_boot = false;
        }
        let mut links = Vec::new();
        if is_one_boot {
            links.push(MachineLink::Boot);
        }
        for clocks in shared {
            match self.check(clocks) {
                Err(LinkError::Apart { .. }) if is_one_boot => {}
                Err(error) if !assurances.force => return Err(error),
                _ => links.push(MachineLink::Shared {
                    clocks,
                    apart: self.apart(clocks),
                }),
            }
        }
        Ok(links)
    }

    /// Fails if the clock seems to be two different ones, or if the recordings are far apart on it.
    fn check(&self, clocks: [Clock; 2]) -> Result<(), LinkError> {
        let two_clocks = |sign: String| LinkError::TwoClocks {
            names: self.names().into(),
            clock: clocks[0],
            sign,
        };
        if let ServerMatch::Different(what) = self.server_match(clocks) {
            return Err(two_clocks(format!(
                "at the same time, the servers gave different {what}"
            )));
        }
        let both = self.evidence();
        let [one, other] = [0, 1].map(|side| synchronised_offset(both[side], clocks[side]));
        if let Some((one, other)) = one.zip(other) {
            let distance = one.minus(other).miss(Span::ZERO).abs();
            if distance > SYNCHRONISED_WITHIN {
                return Err(two_clocks(format!(
                    "daemons keep both wall clocks on time, and by it they are {} apart",
                    units::ns(distance)
                )));
            }
        }
        let [one, other] = [0, 1].map(|side| covered(both[side], clocks[side]));
        let distance = one.minus(other).miss(Span::ZERO).abs();
        if distance > FARTHEST {
            return Err(LinkError::Apart {
                names: self.names().into(),
                clock: clocks[0],
                distance,
            });
        }
        Ok(())
    }

    /// Fails if two machines with no link cannot be merged by their wall clocks, or have recordings that were meant to
    /// link them.
    pub fn ensure_may_be_assumed(&self) -> Result<(), LinkError> {
        let has_wall_clock =
            |own: Machine| !own.is_recorded() || own.evidence.is_log() || own.has(Clock::Realtime);
        match self.lack() {
            LinkError::Unlinked { namesake: None, .. }
                if self.0.into_iter().all(has_wall_clock) =>
            {
                Ok(())
            }
            error => Err(error),
        }
    }

    /// The error that explains why the two have no link.
    pub fn lack(&self) -> LinkError {
        for [own, other] in [self.0, [self.0[1], self.0[0]]] {
            let is_unusable = |&&clock: &&Clock| {
                own.evidence.model(clock).is_none() && other.evidence.servers.contains_key(&clock)
            };
            if let Some(&clock) = own.evidence.servers.keys().find(is_unusable) {
                let name = own.name.to_owned();
                return LinkError::Unusable { name, clock };
            }
        }
        LinkError::Unlinked {
            names: self.names().into(),
            namesake: self.namesakes().first().copied(),
        }
    }
}

/// Which of `names` the machine has a model of. It is an error to have two.
fn declared(machine: Machine, names: &[Clock]) -> Result<Option<Clock>, LinkError> {
    let mut own = machine.evidence.modelled_clocks();
    own.retain(|clock| names.contains(clock));
    match own[..] {
        [first, second, ..] => Err(LinkError::Twice {
            name: machine.name.to_owned(),
            clocks: [first, second],
        }),
        _ => Ok(own.pop()),
    }
}

/// The range of times that `route` gives for a MONOTONIC time, or `None` outside the recording.
fn measured_time(route: &Route, at: Nanos) -> Option<Interval<Nanos>> {
    let routed = route
        .convert(at.into())
        .ok()
        .filter(|own| !own.extrapolated)?;
    let bound = Span(saturate(routed.bound_ns?.into()));
    Some(Interval::exactly(Nanos(saturate(routed.value.0))).widen(bound))
}

/// The wall clock minus a server's, if a daemon keeps the former on time.
fn synchronised_offset(evidence: &Evidence, clock: Clock) -> Option<Interval<Span>> {
    let timex = evidence.state.steering.timex?;
    let found = evidence.servers.get(&clock)?.wall_offset?;
    timex.is_synchronised().then_some(found.offset)
}

/// The least and the greatest time that a clock was seen to show.
fn covered(evidence: &Evidence, clock: Clock) -> Interval<Nanos> {
    let mut covered = Interval {
        min: Nanos::MAX,
        max: Nanos::MIN,
    };
    for segment in evidence.model(clock).iter().flat_map(|own| &own.segments) {
        for counter in segment.ends() {
            let time = Nanos(saturate(segment.line.time(counter)));
            covered.min = covered.min.min(time);
            covered.max = covered.max.max(time);
        }
    }
    covered
}
