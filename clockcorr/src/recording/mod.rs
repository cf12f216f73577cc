//! Observations, and the files that they are kept in. Nothing here is a conclusion.

pub mod bundle;
pub mod damage;
pub mod delimited;
pub mod excerpt;
pub mod file;
pub mod folder;
pub mod input;
pub mod logs;
pub mod mcap;
pub mod observation;
pub mod open;
pub mod overlap;
pub mod pairs;
pub mod trail;
