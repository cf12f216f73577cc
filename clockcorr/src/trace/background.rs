//! Makes a trace's copy on a thread of its own, so that reading and converting go on while the result is written.

use std::{
    io::{self, ErrorKind, Write},
    mem,
    sync::mpsc::{Receiver, SyncSender, sync_channel},
    thread,
};

use crate::base::Result;

/// The copy is passed on in pieces of about this size, of which a few may wait.
const PIECE_BYTES: usize = 256 << 10;
const PIECES_AHEAD: usize = 4;

/// Writes and empties `copy`, once it holds enough to be worth a call.
#[inline]
pub fn pass_on(copy: &mut Vec<u8>, sink: &mut dyn Write) -> Result<()> {
    const ENOUGH_BYTES: usize = 64 << 10;
    if copy.len() >= ENOUGH_BYTES {
        sink.write_all(copy)?;
        copy.clear();
    }
    Ok(())
}

struct Pieces {
    piece: Vec<u8>,
    sender: SyncSender<Vec<u8>>,
    /// The pieces that have been written come back, which saves mapping new memory.
    spare: Receiver<Vec<u8>>,
}

impl Write for Pieces {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        self.write_all(bytes).map(|()| bytes.len())
    }

    fn write_all(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.piece.extend_from_slice(bytes);
        if self.piece.len() >= PIECE_BYTES {
            self.flush()?;
        }
        Ok(())
    }

    fn flush(&mut self) -> io::Result<()> {
        let full = mem::replace(&mut self.piece, self.spare.try_recv().unwrap_or_default());
        self.sender
            .send(full)
            .map_err(|_| ErrorKind::BrokenPipe.into())
    }
}

/// Runs `fill` on another thread, and copies what it writes to `sink`.
pub fn write(
    sink: &mut dyn Write,
    fill: impl FnOnce(&mut dyn Write) -> Result<()> + Send,
) -> Result<()> {
    thread::scope(|scope| {
        let ((sender, receiver), (emptied, spare)) =
            (sync_channel(PIECES_AHEAD), sync_channel(PIECES_AHEAD));
        let worker = thread::Builder::new().spawn_scoped(scope, move || {
            let piece = Vec::new();
            let mut pieces = Pieces {
                piece,
                sender,
                spare,
            };
            fill(&mut pieces)?;
            Ok(pieces.flush()?)
        })?;
        for mut piece in receiver {
            sink.write_all(&piece)?;
            piece.clear();
            // If enough are spare, this one is dropped.
            let _ = emptied.try_send(piece);
        }
        worker
            .join()
            .unwrap_or_else(|panic| std::panic::resume_unwind(panic))
    })
}
