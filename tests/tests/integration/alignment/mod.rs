mod captures;
mod machines;
mod namespaces;
mod ranks;
