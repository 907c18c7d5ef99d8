mod kernel;
pub mod space;
pub use space::Space;
