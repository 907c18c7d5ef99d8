mod kernel;
pub mod set;
pub mod space;
pub use space::Space;
