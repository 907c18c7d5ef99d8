//! What operators share: vector instructions, PyTorch's threads, matrix products and the dispatcher.

pub mod archive;
pub mod cuda;
pub mod dispatch;
pub mod elementary;
pub mod gemm;
pub mod least;
pub mod memory;
pub mod recycle;
pub mod runtime;
pub mod simd;
pub mod sums;
