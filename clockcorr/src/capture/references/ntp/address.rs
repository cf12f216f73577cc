//! The address of an NTP server, as the user gives it.

use std::{net::Ipv6Addr, str::FromStr};

use crate::base::{Error, ServerName, error::CaptureError};

const NTP_PORT: u16 = 123;

/// An NTP server to measure against. It is parsed from `[NAME=]HOST[:PORT]`, where an IPv6 address
/// needs brackets if a port follows it. The host is not looked up until the recording begins.
///
/// ```
/// let server: clockcorr::ServerAddress = "lab=[::1]:1123".parse()?;
/// assert_eq!((server.host.as_str(), server.port), ("::1", 1123));
/// # Ok::<(), clockcorr::Error>(())
/// ```
#[derive(Clone, Debug, Eq, PartialEq)]
#[non_exhaustive]
pub struct ServerAddress {
    /// The name of the server's clock in the recording. Recordings that give a server the same name
    /// can be converted into each other. Servers without a name become `ntp0`, `ntp1` and so on.
    pub name: Option<ServerName>,
    /// A host name or an IP address, without brackets.
    pub host: String,
    /// The UDP port, which is 123 unless another is given.
    pub port: u16,
}

impl FromStr for ServerAddress {
    type Err = Error;

    fn from_str(text: &str) -> Result<Self, Error> {
        let (name, endpoint) = match text.split_once('=') {
            Some((name, endpoint)) => (Some(ServerName::new(name)?), endpoint.trim()),
            None => (None, text.trim()),
        };
        let without_zone = endpoint.split('%').next().unwrap_or(endpoint);
        let is_bare_v6 = without_zone.parse::<Ipv6Addr>().is_ok() || endpoint.ends_with(']');
        let (host, port) = match endpoint.rsplit_once(':').filter(|_| !is_bare_v6) {
            Some((host, port)) => (host, port.parse().ok().filter(|&port| port > 0)),
            None => (endpoint, Some(NTP_PORT)),
        };
        let host = host
            .trim_start_matches('[')
            .trim_end_matches(']')
            .to_owned();
        if host.is_empty() || endpoint.contains('/') {
            return Err(CaptureError::ServerHost { text: text.into() }.into());
        }
        let port = port.ok_or_else(|| CaptureError::ServerPort { text: text.into() })?;
        Ok(Self { name, host, port })
    }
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
            let read = text.parse::<ServerAddress>().unwrap();
            let read_name = read.name.map(|name| name.to_string());
            assert_eq!(
                (read_name.as_deref(), read.host.as_str(), read.port),
                (name, host, port)
            );
        }
        for text in ["", "a=", "=h", "h:", "h:0", "h:65536", "ntp://h", "mono=h"] {
            assert!(text.parse::<ServerAddress>().is_err(), "{text}");
        }
    }
}
