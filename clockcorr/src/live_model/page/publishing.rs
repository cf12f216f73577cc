//! What a publisher does to the file of a live model's page (its shared memory): it creates the file,
//! checks that readers can still use it, and closes the one that an earlier publisher left.

use std::{
    fs::File,
    io,
    os::{fd::AsFd, unix::fs::FileExt},
};

use rustix::fs::FallocateFlags;

use super::{
    MAGIC, MAGIC_AT, Page, SEQUENCE_AT,
    file::{PAGE_BYTES, WORD_BYTES, check, own_identity},
};

/// Makes an empty file a page without entries.
pub fn create(file: &File) -> io::Result<Page> {
    // A full disk is then an error here, and not a SIGBUS later.
    rustix::fs::fallocate(file, FallocateFlags::empty(), 0, PAGE_BYTES).or_else(
        |error| match error {
            rustix::io::Errno::OPNOTSUPP => rustix::fs::ftruncate(file, PAGE_BYTES),
            _ => Err(error),
        },
    )?;
    file.write_all_at(bytemuck::cast_slice(&own_identity()?), 0)?;
    Page::of_file(file.as_fd(), true)
}

/// Whether readers can open the file that is mapped as `page`, and see what is written there.
pub fn is_intact(file: &File, page: &Page) -> bool {
    page.load(MAGIC_AT) == MAGIC && own_identity().is_ok_and(|own| check(file, &own).is_ok())
}

/// Whether a file is a page, or what damage may have left of one.
pub fn resembles_page(file: &File) -> io::Result<bool> {
    let mut first = [0; WORD_BYTES];
    let read = file.read_at(&mut first, 0)?;
    Ok(read == 0 || first == MAGIC.to_ne_bytes() || file.metadata()?.len() == PAGE_BYTES)
}

/// Makes the page of a publisher that has died stale at once, so that its readers look for the next.
pub fn close(file: &File) -> io::Result<()> {
    if check(file, &own_identity()?).is_ok() {
        file.write_all_at(&[0; WORD_BYTES], (SEQUENCE_AT * WORD_BYTES) as u64)?;
    }
    Ok(())
}
