//! Probabilistic attention: predictions that always lie in a given set.
//!
//! A network scores particles that lie in the set. The softmax of the scores is a measure on the set,
//! a loss compares it with a target, and a read-out turns it into a point. Every operator here is the
//! one that PyTorch loads as `torch.ops.pattn.NAME`, with autograd.
//!
//! ```
//! use tch::Tensor;
//!
//! let particles = Tensor::from_slice2(&[[350f64.to_radians()], [10f64.to_radians()]]);
//! let logits = Tensor::from_slice(&[0f64, 0.0]);
//! let mean = pattn::frechet_mean(&logits, &particles, None, "angles")?;
//! assert!(mean.double_value(&[0]).abs() < 1e-12);
//! # anyhow::Ok(())
//! ```

mod kernel;
pub mod model;
mod ops;
pub mod paper;
pub mod policy;
pub mod set;
mod space;
pub mod table;
mod torch;
pub mod transport;

/// A call makes dozens of small aligned allocations, which the system's allocator is slow at.
#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

pub use kernel::recycle::empty_cache;
pub use ops::*;
pub use space::{Factor, Manifold, Space};
