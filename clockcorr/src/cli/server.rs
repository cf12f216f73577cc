//! Parses the values of `--ntp` and `--ntp-rate`.

use std::{net::Ipv6Addr, time::Duration};

use anyhow::{Context, Result, ensure};

use super::values;
use crate::{base::ServerName, capture::ServerAddress};

const NTP_PORT: u16 = 123;
const RATES_HZ: std::ops::RangeInclusive<f64> = 0.001..=1000.0;

/// `[NAME=]HOST[:PORT]`. An IPv6 address needs brackets if a port follows it.
pub fn address(text: &str) -> Result<ServerAddress> {
    let (name, place) = match text.split_once('=') {
        Some((name, place)) => (Some(ServerName::new(name)?), place.trim()),
        None => (None, text.trim()),
    };
    let without_zone = place.split('%').next().unwrap_or(place);
    let is_bare_v6 = without_zone.parse::<Ipv6Addr>().is_ok() || place.ends_with(']');
    let (host, port) = match place.rsplit_once(':').filter(|_| !is_bare_v6) {
        Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)),
        None => (place, Some(NTP_PORT)),
    };
    let host = host.trim_start_matches('[').trim_end_matches(']');
    ensure!(
        !host.is_empty() && !place.contains('/'),
        "a server is a host's name or address, such as lab=192.0.2.1 or lab=[2001:db8::1]:123"
    );
    Ok(ServerAddress {
        name,
        host: host.to_owned(),
        port: port.context("a port is a number from 1 to 65535")?,
    })
}

/// Parses a rate in Hz, such as `100` or `0.25`, and returns the time between two requests.
pub fn period(text: &str) -> Result<Duration> {
    let hz = values::quantity(text, "hz", 1e3).filter(|hz| RATES_HZ.contains(hz));
    let (least, most) = RATES_HZ.into_inner();
    hz.map(|hz| Duration::from_secs_f64(1.0 / hz))
        .with_context(|| format!("the rate must be from {least} to {most} Hz"))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_server_is_read_in_each_usual_form() {
        for (text, name, host, port) in [
            ("time.example", None, "time.example", 123),
            ("Lab = 192.0.2.1:1123", Some("lab"), "192.0.2.1", 1123),
            ("::1", None, "::1", 123),
            ("fe80::1%eth0", None, "fe80::1%eth0", 123),
            ("[::1]", None, "::1", 123),
            ("a=[::1]:5", Some("a"), "::1", 5),
        ] {
            let read = address(text).unwrap();
            let read_name = read.name.map(|name| name.to_string());
            assert_eq!(
                (read_name.as_deref(), read.host.as_str(), read.port),
                (name, host, port)
            );
        }
        for text in ["", "a=", "=h", "h:", "h:0", "h:65536", "ntp://h", "mono=h"] {
            assert!(address(text).is_err(), "{text}");
        }
    }
}
