mod bundle;
mod mcap;
mod pairs;
