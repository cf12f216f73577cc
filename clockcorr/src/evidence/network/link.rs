//! What relates the clocks of two recordings, and whether it can be believed.

use crate::{
    base::{Clock, Interval, Nanos, Span, arithmetic::saturate, error::LinkError, units},
    conversion::Route,
    evidence::{Evidence, servers::Likeness},
};

/// Recordings that are farther apart on a clock have no time in common.
const FARTHEST: Span = Span::from_secs(60);
/// Two wall clocks that daemons keep on time are nearer than this.
const SYNCHRONISED_WITHIN: Span = Span::SECOND;

#[derive(Clone, Copy, Debug)]
pub struct Machine<'a> {
    /// For messages.
    pub name: &'a str,
    pub evidence: &'a Evidence,
}

impl Machine<'_> {
    pub(super) fn has(self, clock: Clock) -> bool {
        self.evidence.model(clock).is_some() || self.evidence.servers.contains_key(&clock)
    }
}

#[derive(Clone, Copy, Debug, Eq, PartialEq)]
pub enum Link {
    /// They are of one boot, and so have one counter.
    Boot,
    /// A clock that both measured.
    Shared {
        /// Its name in each.
        clocks: [Clock; 2],
        /// The most that its times in the two can differ, in case it is two clocks after all.
        apart: Span,
    },
}

/// What the user has said.
#[derive(Clone, Copy, Debug, Default)]
pub struct Assurances<'a> {
    /// These are names of one clock.
    pub same_clock: &'a [Clock],
    /// A shared clock is to be used, whatever speaks against it.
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

    /// A recording from before a snapshot is of one boot with each of its clones. Where `all` has two
    /// of those, the counter must not lead from one clone through that recording to the other.
    fn is_one_boot(&self, all: &[Machine]) -> bool {
        let [one, other] = self.evidence().map(|evidence| &evidence.boot);
        let parts_them = |third: &Machine| {
            let third = &third.evidence.boot;
            third.is_clone_of(one) != third.is_clone_of(other)
        };
        one.is(other) && !all.iter().any(parts_them)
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

    fn likeness(&self, clocks: [Clock; 2]) -> Likeness {
        let [one, other] = self.evidence();
        match one
            .servers
            .get(&clocks[0])
            .zip(other.servers.get(&clocks[1]))
        {
            Some((one, other)) => one.marks.likeness(&other.marks),
            None => Likeness::Unknown,
        }
    }

    /// The most that two servers can differ: each is within its root distance of true time. Zero if
    /// they are shown to be one. A PTP clock states no such distance.
    fn apart(&self, clocks: [Clock; 2]) -> Span {
        if self.likeness(clocks) == Likeness::Same {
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

    /// `all` are the machines of the network, these two among them.
    pub fn links(&self, all: &[Machine], assurances: Assurances) -> Result<Vec<Link>, LinkError> {
        let mut shared = Vec::new();
        for clock in self.namesakes() {
            // A number is only a place on a command line, so the server must show that it is the same.
            if let Clock::Server(name) = clock
                && (!name.is_numbered() || self.likeness([clock; 2]) == Likeness::Same)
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
            // Either the boot or the clock is two, and only a clock that is shown to be one decides.
            if self.likeness(clocks) != Likeness::Same && !assurances.force {
                return Err(LinkError::TwoClocks {
                    names: self.names(),
                    clock: clocks[0],
                    sign: "it showed different times at the same time of one boot, unless the \
                           recordings are of two copies of one guest"
                        .to_owned(),
                });
            }
            is_one_boot = false;
        }
        let mut links = Vec::from_iter(is_one_boot.then_some(Link::Boot));
        for clocks in shared {
            match self.check(clocks) {
                Err(LinkError::Apart { .. }) if is_one_boot => {}
                Err(error) if !assurances.force => return Err(error),
                _ => links.push(Link::Shared {
                    clocks,
                    apart: self.apart(clocks),
                }),
            }
        }
        Ok(links)
    }

    fn check(&self, clocks: [Clock; 2]) -> Result<(), LinkError> {
        let two_clocks = |sign: String| LinkError::TwoClocks {
            names: self.names(),
            clock: clocks[0],
            sign,
        };
        if let Likeness::Different(what) = self.likeness(clocks) {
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
                names: self.names(),
                clock: clocks[0],
                distance,
            });
        }
        Ok(())
    }

    /// Why there is no link.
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
            names: self.names(),
            namesake: self.namesakes().first().copied(),
        }
    }
}

/// The one of `names` that a machine has.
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

/// Where a route leads at a MONOTONIC time, unless that is outside what was recorded.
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
