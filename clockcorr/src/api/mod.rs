//! The entry points of the library. The command calls these, and adds only arguments and printing.

pub mod model;
