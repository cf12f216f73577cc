//! Copies from the kernel's pages in this process, without touching them.
//!
//! Some of `[vvar]`'s pages raise SIGBUS when touched (`vvar_fault`). Written to a pipe, the same
//! address gives EFAULT instead.

use std::{
    io::{self, PipeReader, PipeWriter, Read},
    os::fd::AsRawFd,
};

use super::check;

#[derive(Debug)]
pub struct Copier {
    reader: PipeReader,
    writer: PipeWriter,
}

impl Copier {
    pub fn new() -> io::Result<Self> {
        io::pipe().map(|(reader, writer)| Self { reader, writer })
    }

    /// `N` must be small enough to stay inside one page and one pipe buffer.
    pub fn copy<const N: usize>(&self, address: usize) -> io::Result<[u8; N]> {
        // SAFETY: only the kernel reads the address, and it checks it.
        let written = check(unsafe {
            libc::write(
                self.writer.as_raw_fd(),
                std::ptr::without_provenance(address),
                N,
            )
        })?;
        let mut bytes = [0; N];
        (&self.reader).read_exact(&mut bytes[..written.cast_unsigned()])?;
        if written.cast_unsigned() == N {
            Ok(bytes)
        } else {
            Err(io::ErrorKind::UnexpectedEof.into())
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unmapped_address_is_an_error_and_not_a_signal() {
        let (copier, bytes) = (Copier::new().unwrap(), *b"vvar");
        assert_eq!(
            copier.copy::<4>(8).unwrap_err().raw_os_error(),
            Some(libc::EFAULT)
        );
        assert_eq!(
            copier.copy(bytes.as_ptr().expose_provenance()).ok(),
            Some(bytes)
        );
    }
}
