mod bundle;
mod devices;
mod folder;
mod mcap;
pub mod pairs;
mod thinned;
