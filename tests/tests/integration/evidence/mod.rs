#![expect(
    clippy::cast_possible_truncation,
    clippy::cast_sign_loss,
    reason = "numbers of rows are worked out from real-valued times"
)]

mod audit;
mod logs;
pub mod machines;
mod mixed;
mod shapes;
mod stopped;
mod witness;
mod worst;
