mod readers;
mod report;
