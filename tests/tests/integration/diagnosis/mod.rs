mod checks;
mod diff;
mod identify;
mod watch;
