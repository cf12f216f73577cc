mod bundle;
mod devices;
mod mcap;
pub mod pairs;
