//! Adds to the `rate` check how each NTP server behaved. A server's fault is not this machine's, so
//! these findings warn at most.

use super::{Advice, Outcome};
use crate::{
    base::{Clock, units},
    diagnosis::report::{Code, Severity},
    evidence::{Evidence, ServerFault, ServerLog},
    recording::observation::Stamper,
};

/// Packet loss is reported from one request in this many.
const REQUESTS_PER_LOSS: u64 = 20;
/// A server has stopped answering if at least this many of the last requests went unanswered, and
/// the earlier rate of loss makes that no likelier than [`LEAST_CHANCE`].
const REQUESTS_OF_SILENCE: u64 = 3;
const LEAST_CHANCE: f64 = 1e-4;

struct Server<'a> {
    clock: Clock,
    log: &'a ServerLog,
    evidence: &'a Evidence,
}

pub fn describe(evidence: &Evidence, outcome: &mut Outcome) {
    for (&clock, log) in &evidence.servers {
        let server = Server {
            clock,
            log,
            evidence,
        };
        server.method(outcome);
        server.silence(outcome);
        server.refusals(outcome);
        server.false_times(outcome);
        server.too_few_times(outcome);
        server.oddities(outcome);
    }
}

fn warn(outcome: &mut Outcome, code: Code, summary: String, advice: Advice) {
    outcome.find(Severity::Warn, code, summary, advice);
}

impl Server<'_> {
    /// A count beside the number of requests, such as "3 of 40 requests".
    fn share(&self, count: u64) -> String {
        let requests = units::plural(self.log.counts.requests, "request");
        format!("{} of {requests}", units::count(count))
    }

    /// Reports how the server was measured, and what made its error bound wider.
    fn method(&self, outcome: &mut Outcome) {
        let (clock, counts) = (self.clock, self.log.counts);
        let (Some(state), Some(stampers)) = (self.log.state, self.log.stampers) else {
            return;
        };
        outcome.detail(format!(
            "{clock} answered {}, at stratum {} and by its own account within {} of its source; it is \
             independent only if it does not run on this machine's counter",
            self.share(counts.times),
            state.stratum,
            units::ns(state.root_distance_ns)
        ));
        // Some servers begin to keep the times of their replies only once they are asked for one.
        if counts.interleaved == 0
            && counts.asked_to_interleave > 1
            && self.log.server_fault.is_none()
        {
            outcome.inform(Code::ServerNotInterleaved, Advice {
                evidence: format!("{clock} has no interleaved mode, so its bound is wider."),
                cause: "It stamps a reply before it sends it, and the time to send counts as delay.",
                next_step: "For the narrowest bound, use a server that has it, such as chronyd.",
            });
        }
        if stampers.contains(&Stamper::User) {
            outcome.inform(Code::ServerUnstamped, Advice {
                evidence: format!("The kernel did not stamp {clock}'s packets, so its bound is wider."),
                cause: "The interface's driver takes no stamps, or net.core.tstamp_allow_data is 0.",
                next_step: "`ethtool -T` shows what an interface can stamp.",
            });
        }
    }

    fn silence(&self, outcome: &mut Outcome) {
        let (clock, counts) = (self.clock, self.log.counts);
        let error = self.log.error.as_ref();
        let error = error.map_or(String::new(), |error| format!(": {error}"));
        let loss = counts.lost as f64 / (counts.requests - counts.unanswered).max(1) as f64;
        let is_by_chance = counts.unanswered < REQUESTS_OF_SILENCE
            || loss.powf(counts.unanswered as f64) > LEAST_CHANCE;
        let (summary, evidence) = match self.log.answered {
            None => (
                format!("{clock} did not answer"),
                format!(
                    "{clock} did not answer {}{error}.",
                    units::plural(counts.requests, "request")
                ),
            ),
            Some(_) if is_by_chance => return self.losses(outcome),
            Some(answered) => (
                format!("{clock} stopped answering"),
                format!(
                    "{clock} stopped answering {} into the run{error}.",
                    units::ns(self.evidence.elapsed(answered.max))
                ),
            ),
        };
        let advice = Advice {
            evidence,
            cause: "Unknown. The server may be down, may limit or refuse this client, or a firewall \
                    may drop the packets. The rest of the recording stands.",
            next_step: "Check the address, and that the server allows this machine.",
        };
        warn(outcome, Code::ServerSilent, summary, advice);
    }

    fn losses(&self, outcome: &mut Outcome) {
        let counts = self.log.counts;
        let lost = counts.lost + counts.unanswered;
        if lost > 0 && lost * REQUESTS_PER_LOSS >= counts.requests {
            outcome.inform(
                Code::ServerLoss,
                Advice {
                    evidence: format!("{} lost {}.", self.clock, self.share(lost)),
                    cause: "Unknown. The network drops packets, or the server limits this client's \
                        rate. The bounds allow for the gaps.",
                    next_step: "If the server is not yours, ask it less often.",
                },
            );
        }
    }

    fn refusals(&self, outcome: &mut Outcome) {
        let (clock, counts) = (self.clock, self.log.counts);
        if self.log.denied_at.is_some() {
            let advice = Advice {
                evidence: format!("{clock} denied this machine access, and was asked no more."),
                cause: "It sent a kiss-o'-death, DENY or RSTR.",
                next_step: "Ask its operator, or use another server.",
            };
            warn(
                outcome,
                Code::ServerDenied,
                format!("{clock} denied access"),
                advice,
            );
        }
        if counts.slow_downs > 0 {
            let advice = Advice {
                evidence: format!("{clock} asked for a lower rate of requests, and got it."),
                cause: "It sent the kiss-o'-death RATE, so there are few samples from then on.",
                next_step: "Ask it less often, or raise its limit if it is yours.",
            };
            warn(
                outcome,
                Code::ServerRateLimit,
                format!("{clock} limits the rate"),
                advice,
            );
        }
        if counts.unsynchronised > 0 {
            let advice = Advice {
                evidence: format!(
                    "{clock} said that it is unsynchronised, in answer to {}. Those are left out.",
                    self.share(counts.unsynchronised)
                ),
                cause: "It has just started, or has lost its own source.",
                next_step: "Wait until it has one. On a network with none, give chronyd `local`.",
            };
            warn(
                outcome,
                Code::ServerUnsynchronised,
                format!("{clock} is unsynchronised"),
                advice,
            );
        }
    }

    fn false_times(&self, outcome: &mut Outcome) {
        let (clock, counts) = (self.clock, self.log.counts);
        let replies = units::plural(counts.times, "time");
        let (evidence, cause) = match self.log.server_fault {
            Some(ServerFault::Impossible(count)) => (
                format!("{count} of {clock}'s {replies} cannot be true, so none is used."),
                "By them a reply left before its request came, or after it had arrived here. The \
                 server, or something on the way, writes false times.",
            ),
            Some(ServerFault::Erratic) => (
                format!("{clock}'s times contradict each other, so none is used."),
                "Unknown. Its clock keeps jumping, it is coarser than it says, or several servers \
                 answer at its address.",
            ),
            None if counts.blank > 0 => (
                format!(
                    "{clock} left out a time in answer to {}.",
                    self.share(counts.blank)
                ),
                "It does not keep to the protocol. Those replies are left out.",
            ),
            None => return,
        };
        let advice = Advice {
            evidence,
            cause,
            next_step: "Use another server.",
        };
        warn(
            outcome,
            Code::ServerFalseTimes,
            format!("{clock} gives false times"),
            advice,
        );
    }

    fn too_few_times(&self, outcome: &mut Outcome) {
        let has_times = self.log.counts.times > 0 && self.log.server_fault.is_none();
        if has_times && self.evidence.model(self.clock).is_none() {
            outcome.inform(
                Code::ServerFewTimes,
                Advice {
                    evidence: format!("{} gave too few times for a model.", self.clock),
                    cause: "With so few that are well apart, a step would pass for a rate.",
                    next_step: "Record for longer.",
                },
            );
        }
    }

    fn oddities(&self, outcome: &mut Outcome) {
        let clock = self.clock;
        let sampled = self.evidence.sampled(clock);
        let odd = self.log.impossible() + sampled.map_or(0, |sampled| sampled.fitted.glitches);
        if odd > 0 && self.log.server_fault.is_none() {
            outcome.inform(Code::ServerOddTimes, Advice {
                evidence: format!(
                    "{clock} gave a time that cannot be true in answer to {}.",
                    self.share(odd)
                ),
                cause: "Unknown. The other replies agree with each other, and only they are used.",
                next_step: "If it happens often, use another server.",
            });
        }
        if self.log.counts.strays > 0 {
            outcome.inform(
                Code::ServerStrayPackets,
                Advice {
                    evidence: format!(
                        "Dropped {} from {clock} that matched no request.",
                        units::plural(self.log.counts.strays, "packet")
                    ),
                    cause: "They were late, copies, malformed or forged.",
                    next_step: "Nothing: they were not used.",
                },
            );
        }
        if self.log.has_announced_leap {
            outcome.inform(
                Code::ServerLeapSecond,
                Advice {
                    evidence: format!("{clock} announces a leap second."),
                    cause: "Its clock will repeat or skip a second at midnight UTC.",
                    next_step: "Expect times in that second to be refused.",
                },
            );
        }
    }
}
