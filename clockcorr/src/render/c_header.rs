//! Writes a C header with one function for each clock, which converts a counter value to that
//! clock. Of the input, only numbers and checked clock names go into it, so no input can inject code.

use std::io::{self, Write};

use crate::{
    base::Clock,
    conversion::{Claim, Converter, CounterRange, Line, Support},
};

pub fn write(converters: &[Converter], sink: &mut dyn Write) -> io::Result<()> {
    let (head, tail) = include_str!("c_header.h")
        .split_once("/* The clocks go here. */\n")
        .unwrap_or_default();
    write!(sink, "{}", head.trim_end())?;
    writeln!(sink)?;
    for converter in converters {
        let clock = match converter.clock() {
            Clock::Server(name) => format!("server_{}", name.as_word()),
            other => other.to_string(),
        };
        writeln!(
            sink,
            "\nstatic inline int clockcorr_{clock}(uint64_t counter, int64_t *ns, double \
             *bound_ns)\n{{"
        )?;
        writeln!(sink, "\tstatic const struct clockcorr_range ranges[] = {{")?;
        for CounterRange {
            first,
            last,
            piece,
            extrapolated,
        } in converter.ranges()
        {
            let Line {
                counter_ref,
                ns_ref,
                mult,
                shift,
            } = piece.line;
            // The most negative value has no literal.
            let ns_ref = ns_ref.0.max(-i64::MAX);
            let is_unrecorded = u8::from(*extrapolated || piece.support == Support::Pause);
            let bound_ns = if converter.claim_on(piece, !extrapolated) == Claim::Bound {
                format!("{:e}", piece.bound_ns)
            } else {
                "DBL_MAX".to_owned()
            };
            writeln!(sink, "\t\t{{ {first}u, {last}u,")?;
            writeln!(
                sink,
                "\t\t  {counter_ref}u, {ns_ref}, {mult}, {shift}, {is_unrecorded}, {bound_ns} }},"
            )?;
        }
        // A clock may have no range at all, and C allows no empty array, so each table ends in a row that
        // matches no value.
        writeln!(sink, "\t\t{{ 1, 0, 0, 0, 0, 1, 0, 0 }}\n\t}};")?;
        writeln!(
            sink,
            "\treturn clockcorr_convert(ranges, sizeof ranges / sizeof *ranges, counter, ns, \
             bound_ns);\n}}"
        )?;
    }
    write!(sink, "{tail}")
}
