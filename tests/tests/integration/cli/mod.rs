mod convert;
mod files;
mod list;
