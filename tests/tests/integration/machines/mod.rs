//! NTP servers, and conversion from one machine to another.

mod client;
mod clones;
mod links;
mod models;
mod readers;
mod steps;
