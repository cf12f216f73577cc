//! Observations, and the files that they are kept in. Nothing here is a conclusion.

#[cfg(feature = "cli")]
pub mod bundle;
pub mod damage;
pub mod delimited;
mod error;
pub mod folder;
pub mod input;
pub mod logs;
pub mod mcap;
pub mod observation;
pub mod pairs;
pub mod trail;

pub use self::error::ReadError;
