mod arrays;
mod convert;
mod estimates;
mod files;
mod list;
mod outputs;
mod rows;
