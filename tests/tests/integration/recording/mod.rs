mod bundle;
mod mcap;
pub mod pairs;
