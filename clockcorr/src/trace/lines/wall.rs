//! The text of strace and of tcpdump. Each begins a line with the wall time, in seconds since 1970
//! or as a time of day, and strace may put a PID before that.

use std::ops::Range;

use super::{
    Dialect, Role, after_spaces,
    calendar::Calendar,
    inconsistent_time, run_of,
    written::{Form, stamp_length},
};
use crate::{
    base::{Result, TimeUnit},
    trace::format::FormatInfo,
};

#[derive(Clone, Copy, Eq, PartialEq)]
enum Tool {
    Strace,
    Tcpdump,
}

#[derive(Clone)]
pub struct WallText {
    tool: Tool,
    calendar: Calendar,
    /// The form of the first event's time. The tools write every time in the same form.
    form: Form,
    /// The decimal places of the first event's time.
    decimals: usize,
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

/// Finds the byte range of the time in a line.
fn place(line: &[u8]) -> Option<Range<usize>> {
    let at = after_number(line);
    let end = at + stamp_length(&line[at..]);
    (line.get(at)?.is_ascii_digit() && line.get(end) == Some(&b' ')).then_some(at..end)
}

fn decimals(stamp: &[u8]) -> usize {
    memchr::memchr(b'.', stamp).map_or(0, |point| run_of(&stamp[point + 1..], u8::is_ascii_digit))
}

/// Tells the tool from the text after the time.
fn tool_of(body: &[u8]) -> Option<Tool> {
    const PROTOCOLS: [&[u8]; 4] = [b"IP", b"IP6", b"ARP,", b"ethertype"];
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
    pub fn recognise(line: &[u8], calendar: &Calendar) -> Option<Self> {
        let place = place(line).filter(|place| place.len() >= "00:00:00".len())?;
        let tool = tool_of(line[place.end..].trim_ascii())?;
        Some(Self {
            tool,
            calendar: calendar.clone(),
            form: Form::of(&line[place.clone()]),
            decimals: decimals(&line[place]),
        })
    }

    /// Classifies a line that begins with a time. Returns `None` for any other line.
    fn timed(&mut self, line: &[u8]) -> Result<Option<Role>> {
        let Some(place) = place(line) else {
            return Ok(None);
        };
        let text = &line[place.clone()];
        // tcpdump's closing lines begin with counts.
        if text.len() < 9 && text.iter().all(u8::is_ascii_digit) {
            return Ok(None);
        }
        // strace's summary, a packet's payload and a program's own output may begin with a number.
        if !Form::of(text).is_like(self.form) || decimals(text) != self.decimals {
            return match tool_of(line[place.end..].trim_ascii()) {
                Some(_) => Err(inconsistent_time(line)),
                None => Ok(Some(Role::Other)),
            };
        }
        let Some(mut stamp) = self.calendar.read(text)? else {
            return Ok(None);
        };
        // Asked for nanoseconds, tcpdump adds zeros to the microseconds of a file.
        if self.tool == Tool::Tcpdump
            && stamp.number.decimals == 9
            && stamp.number.digits % 1000 == 0
        {
            stamp.coarseness = 1000;
        }
        Ok(Some(Role::Event(place, stamp)))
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

    fn role(&mut self, line: &[u8]) -> Result<Role> {
        const REMARKS: [&str; 7] = [
            "strace: ",
            "tcpdump: ",
            "listening on ",
            "reading from file ",
            " captured",
            " by filter",
            " by kernel",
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
        Ok(if REMARKS.iter().any(is_remark) {
            Role::Remark
        } else {
            Role::Unknown
        })
    }
}
