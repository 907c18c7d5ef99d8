//! Registration with PyTorch's dispatcher. The C++ files here call the Rust ones.

mod ffi;
mod model;
mod objects;
mod operators;
mod policy;
mod read_out;
mod set;
mod sharded;
mod transport;
