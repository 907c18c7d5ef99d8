//! The papers' experiments.

pub mod rates;
