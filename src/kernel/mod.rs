//! What all the rest builds on: vector instructions, threads, products, memory, CUDA, the dispatcher and files.

pub mod archive;
pub mod cuda;
pub mod dispatch;
pub mod elementary;
pub mod gemm;
pub mod least;
pub mod memory;
pub mod random;
pub mod recycle;
pub mod runtime;
pub mod simd;
pub mod sums;
pub mod team;
pub mod transpose;
pub mod valley;
