//! The one signal that every command handles.

/// Makes a file size limit fail the write, like a full disk, and not kill the process. Unlike an
/// ignored signal, a handled one is not passed on to a child.
pub fn survive_file_size_limit() {
    extern "C" fn do_nothing(_: libc::c_int) {}
    // SAFETY: the handler touches nothing.
    unsafe { libc::signal(libc::SIGXFSZ, do_nothing as *const () as libc::sighandler_t) };
}
