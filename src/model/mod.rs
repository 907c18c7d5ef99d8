//! The default model: it scores particles of a set from a row's features.

mod api;
mod data;
mod settings;
mod target;

pub use api::*;
pub use data::{Categories, Column, Data, Values};
pub use settings::{Readout, Settings, device};
pub use target::*;
