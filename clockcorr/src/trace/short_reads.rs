//! Lets the project's own tests cut every read of a trace short, to show that no result depends on
//! where a read ends. It is built only with the feature `internals`.

use std::{
    hash::{DefaultHasher, Hash, Hasher},
    sync::LazyLock,
};

static SEED: LazyLock<Option<String>> = LazyLock::new(|| std::env::var("CLOCKCORR_READ_SEED").ok());

/// Returns the part of `buffer` that a read at `position` may fill. That is all of it, unless the
/// environment has a seed. It is then a random 1 to 256 bytes, and most often only a few.
pub fn limit(buffer: &mut [u8], position: u64) -> &mut [u8] {
    let Some(seed) = &*SEED else {
        return buffer;
    };
    let mut hasher = DefaultHasher::new();
    (seed, position).hash(&mut hasher);
    let [size, shift, ..] = hasher.finish().to_le_bytes();
    let length = buffer.len().min(1 + usize::from(size >> (shift % 8)));
    &mut buffer[..length]
}
