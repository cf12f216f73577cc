mod convert;
mod files;
