mod causes;
mod checks;
mod daemons;
mod diff;
mod identify;
mod references;
mod watch;
