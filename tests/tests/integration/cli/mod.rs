mod convert;
mod estimates;
mod files;
mod list;
