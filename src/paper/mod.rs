//! The papers' experiments.

pub mod constrained;
pub mod rates;
