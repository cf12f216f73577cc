mod column;
mod perf;
mod perf_files;
mod recipes;
