//! The text of strace and of tcpdump. Each begins a line with the wall time, in seconds since 1970
//! or as a time of day, and strace may put a PID before that.

use super::{
    Dialect, Role, after_spaces,
    dates::{Dates, Spot},
    inconsistent_time,
    log::{MAX_GROWTH, whole_digits},
    recognise::Sample,
    run_of,
    times::{Times, number_length},
};
use crate::{
    base::{Result, TimeUnit, error::TraceError},
    trace::{
        format::{Event, FormatInfo},
        mark::{Lasting, Mark},
        options::Options,
        stamp::Number,
    },
};

#[derive(Clone, Copy, Eq, PartialEq)]
enum Tool {
    Strace,
    Tcpdump,
}

#[derive(Clone)]
pub struct WallText {
    tool: Tool,
    times: Times,
    /// The characters before the point, and the decimal places, of the first event's time. The tools write every
    /// time in the same form.
    digits: (usize, usize),
    /// The tool was asked for intervals: the first time is zero, or tcpdump has left room for its sign.
    has_intervals: bool,
}

/// Returns the offset after any leading number: strace's `[pid 123]` or `123`, or the packet number
/// of `tcpdump -#`.
fn after_number(line: &[u8]) -> usize {
    if line.starts_with(b"[pid ") {
        return memchr::memchr(b']', line).map_or(0, |close| after_spaces(line, close + 1));
    }
    let start = after_spaces(line, 0);
    let mut end = start + run_of(&line[start..], u8::is_ascii_digit);
    // `strace -Y` adds the command's name.
    if end > start && line.get(end) == Some(&b'<') {
        end = memchr::memchr(b'>', line).map_or(end, |close| end.max(close + 1));
    }
    let next = after_spaces(line, end);
    let is_time_next = next > end && line.get(next).is_some_and(u8::is_ascii_digit);
    // Nine digits or more are the ticks of a retimed copy, and then the next number is an address.
    let is_short = run_of(&line[start..], u8::is_ascii_digit) < 9;
    if end > start && is_time_next && is_short {
        next
    } else {
        start
    }
}

/// Returns the word that may be a line's time, with the date before it if there is one, and what follows it.
fn split(line: &[u8]) -> Option<(&[u8], &[u8])> {
    let text = &line[after_number(line)..];
    let mut length = number_length(text);
    if matches!(text, [_, _, _, _, b'-', _, _, b'-', _, _, b' ', ..]) {
        length += 1 + number_length(&text[length + 1..]);
    }
    (text.first()?.is_ascii_digit() && text.get(length) == Some(&b' '))
        .then(|| text.split_at(length))
}

/// Passes over what strace's `-r`, `-n` and `-i` put before a call: `(+ 0.000123) [ 59] [00007f12]`.
fn after_fields(mut body: &[u8]) -> &[u8] {
    loop {
        body = body.trim_ascii();
        let close = match body {
            [b'(', b'+', ..] => b')',
            [b'[', ..] => b']',
            _ => return body,
        };
        match memchr::memchr(close, body) {
            Some(end)
                if body[1..end]
                    .iter()
                    .all(|byte| byte.is_ascii_hexdigit() || b" +.?".contains(byte)) =>
            {
                body = &body[end + 1..];
            }
            _ => return body,
        }
    }
}

fn decimals(stamp: &[u8]) -> usize {
    memchr::memchr(b'.', stamp).map_or(0, |point| run_of(&stamp[point + 1..], u8::is_ascii_digit))
}

/// Tells the tool from the text after the time.
fn tool_of(body: &[u8]) -> Option<Tool> {
    const PROTOCOLS: [&[u8]; 4] = [b"IP", b"IP6", b"ARP,", b"ethertype"];
    let body = after_fields(body);
    let name = run_of(body, |byte| {
        byte.is_ascii_lowercase() || byte.is_ascii_digit() || *byte == b'_'
    });
    let is_call = name > 0
        && body.get(name) == Some(&b'(')
        && (body.contains(&b'=') || body.ends_with(b"...>"));
    if is_call
        || [&b"--- SIG"[..], b"+++ ", b"<... "]
            .iter()
            .any(|start| body.starts_with(start))
    {
        return Some(Tool::Strace);
    }
    let words = body
        .split(|&byte| byte == b' ')
        .filter(|word| !word.is_empty());
    let has_protocol = words.take(5).any(|word| PROTOCOLS.contains(&word));
    let has_packet = [&b" > "[..], b"length ", b"length: "]
        .iter()
        .any(|sign| memchr::memmem::find(body, sign).is_some());
    (has_protocol && has_packet).then_some(Tool::Tcpdump)
}

impl WallText {
    pub fn recognise(sample: &Sample, options: &Options) -> Option<Self> {
        let mut timed = sample.lines.iter().filter_map(|line| {
            let (time, body) = split(line).filter(|(time, _)| time.len() >= "00:00:00".len())?;
            Some((line, time, tool_of(body)?))
        });
        let (line, first, tool) = timed.next()?;
        let is_zero = decimals(first) > 0 && first.iter().all(|byte| b"0:.".contains(byte));
        let has_sign = line.starts_with(b" 00:");
        let spots: [Spot; 1] = [(first, 0)];
        Some(Self {
            tool,
            times: Times::decide(&spots, std::iter::empty(), options),
            digits: (whole_digits(first), decimals(first)),
            has_intervals: is_zero || (tool == Tool::Tcpdump && has_sign),
        })
    }

    /// Classifies a line that begins with a time. Returns `None` for any other line.
    fn timed(&mut self, line: &[u8]) -> Result<Option<Role>> {
        let Some((text, body)) = split(line) else {
            return Ok(None);
        };
        // tcpdump's closing lines begin with counts.
        if text.len() < 9 && text.iter().all(u8::is_ascii_digit) {
            return Ok(None);
        }
        if self.has_intervals {
            return Err(TraceError::Intervals.into());
        }
        let is_alike = whole_digits(text).abs_diff(self.digits.0) <= MAX_GROWTH
            && decimals(text) == self.digits.1;
        let stamp = if is_alike {
            self.times.read_whole(text)?
        } else {
            None
        };
        // strace's summary, a packet's payload and a program's own output may begin with a number.
        let Some(mut stamp) = stamp else {
            return match tool_of(body) {
                Some(_) => Err(inconsistent_time(line)),
                None => Ok(Some(self.untimed())),
            };
        };
        let start = line.len() - body.len() - text.len();
        let place = start..start + text.len();
        // Asked for nanoseconds, tcpdump adds zeros to the microseconds of a file.
        if self.tool == Tool::Tcpdump
            && stamp.number.decimals == 9
            && stamp.number.digits % 1000 == 0
        {
            stamp.coarseness = 1000;
        }
        Ok(Some(Role::Event(place, stamp)))
    }

    /// What tcpdump prints between two packets is the payload of the first.
    fn untimed(&self) -> Role {
        match self.tool {
            Tool::Strace => Role::Other,
            Tool::Tcpdump => Role::Untimed,
        }
    }
}

impl Dialect for WallText {
    fn info(&self) -> FormatInfo {
        let name = match self.tool {
            Tool::Strace => "strace text",
            Tool::Tcpdump => "tcpdump text",
        };
        FormatInfo::of_wall_clock(name, TimeUnit::Seconds)
    }

    fn dates(&self) -> Option<&Dates> {
        self.times.dates()
    }

    fn is_stateful(&self) -> bool {
        self.times.is_stateful()
    }

    fn has_packets(&self) -> bool {
        self.tool == Tool::Tcpdump
    }

    /// `strace -T` ends a call's line with the time that it took.
    fn mark(&self, event: &Event, _unit: TimeUnit) -> Mark {
        let line = event.text.split(|&byte| byte == b'\n').next();
        let took =
            line.and_then(|line| line.strip_suffix(b">")?.rsplit(|&byte| byte == b'<').next());
        let took = took
            .and_then(Number::parse)
            .filter(|took| took.decimals > 0);
        let ns = took.and_then(|took| took.billionths().try_into().ok());
        let body = after_fields(event.body());
        // A call that another thread interrupted is finished on a line of its own, which has the time of its end.
        let lasting = if body.starts_with(b"<... ") {
            Lasting::Until
        } else {
            Lasting::From
        };
        Mark::of_tracer(&Event::described(event.stamp, body), ns.map(lasting))
    }

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        const REMARKS: [&str; 6] = [
            "strace: ",
            "tcpdump: ",
            "listening on ",
            "reading from file ",
            " captured",
            " by filter",
        ];
        // tcpdump prints details under a packet, and strace under a call with -k or -e write.
        let is_indented = line[0] == b'\t' || line.starts_with(b" > ") || line.starts_with(b" | ");
        let is_detail = self.tool == Tool::Tcpdump
            && line.starts_with(b"    ")
            && after_number(line) == after_spaces(line, 0);
        if is_indented || is_detail {
            return Ok(Role::Continuation);
        }
        if let Some(role) = self.timed(line)? {
            return Ok(role);
        }
        let is_remark = |remark: &&str| {
            line.starts_with(remark.as_bytes()) || line.ends_with(remark.as_bytes())
        };
        Ok(if line.ends_with(b" dropped by kernel") {
            Role::Lost(Number::leading(line).and_then(|(count, _)| count.digits.try_into().ok()))
        } else if REMARKS.iter().any(is_remark) {
            Role::Remark
        } else if self.tool == Tool::Tcpdump {
            Role::Untimed
        } else {
            Role::Unknown
        })
    }
}
