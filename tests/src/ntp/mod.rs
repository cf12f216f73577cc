//! NTP servers to record against: a real one in a namespace, and one on loopback that misbehaves.

mod lab;
mod mock;
mod relay;

pub use self::{
    lab::Lab,
    mock::{Mock, Response},
    relay::{Path, Relay},
};
