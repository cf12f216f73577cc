//! The end-to-end tests, in one program so that they are linked once. The modules mirror the
//! folders of `clockcorr/src`; `documented`, `fuzz`, `guests` and `machines` cut across them.

mod alignment;
mod capture;
mod cli;
mod common;
mod conversion;
mod diagnosis;
mod documented;
mod evidence;
mod fuzz;
mod guests;
mod live_model;
mod machines;
mod recorder;
mod recording;
mod render;
mod trace;
