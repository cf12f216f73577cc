mod record;
mod watch;
