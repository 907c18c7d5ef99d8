//! Launches CUDA kernels, which NVRTC compiles on first use.

mod compiler;
mod driver;
mod emulator;
pub mod least;
mod teams;

use std::ffi::c_void;
use std::fmt::{Display, Write};
use std::marker::PhantomData;

use anyhow::Result;
use tch::{Device, Kind, Tensor};
pub use teams::{Rows, Teams};

/// The text of some kernels: definitions, and then files.
#[derive(Clone, PartialEq, Eq, Hash)]
pub struct Program {
    definitions: String,
    files: Vec<File>,
}

/// A file of CUDA, known by its name.
#[derive(Clone, Copy, Eq)]
pub struct File {
    pub name: &'static str,
    pub text: &'static str,
}

impl PartialEq for File {
    fn eq(&self, other: &Self) -> bool {
        self.name == other.name
    }
}

impl std::hash::Hash for File {
    fn hash<H: std::hash::Hasher>(&self, state: &mut H) {
        self.name.hash(state);
    }
}

/// The [`File`] at a path from the calling one.
macro_rules! source {
    ($path:literal) => {
        $crate::kernel::cuda::File { name: concat!(file!(), ": ", $path), text: include_str!($path) }
    };
}
pub(crate) use source;

impl Program {
    /// A program whose `Real` is of this `kind`.
    pub fn new(kind: Kind) -> Self {
        Self { definitions: String::new(), files: vec![source!("number.cu"), source!("team.cu")] }.alias("Real", kind)
    }

    /// With a macro.
    pub fn define(mut self, name: &str, value: impl Display) -> Self {
        writeln!(self.definitions, "#define {name} {value}").expect("a string takes any text");
        self
    }

    /// With a `name` for a floating-point type.
    pub fn alias(self, name: &str, kind: Kind) -> Self {
        let known = [(Kind::Half, "Half"), (Kind::BFloat16, "BFloat16"), (Kind::Float, "float")];
        self.define(name, known.iter().find(|known| known.0 == kind).map_or("double", |known| known.1))
    }

    /// With more files at the end, unless it has them.
    pub fn with(mut self, files: &[File]) -> Self {
        for file in files {
            if !self.files.contains(file) {
                self.files.push(*file);
            }
        }
        self
    }

    fn text(&self) -> String {
        let files = self.files.iter().map(|file| format!("#line 1 {:?}\n{}", file.name, file.text));
        files.fold(self.definitions.clone(), |text, file| text + &file)
    }
}

/// A pointer among a kernel's arguments, null by default.
#[repr(transparent)]
#[derive(Clone, Copy, Default)]
pub struct Address<'a>(*mut c_void, PhantomData<&'a Tensor>);

impl<'a> Address<'a> {
    /// That of an element of `tensor`.
    pub fn at(tensor: &'a Tensor, element: i64) -> Self {
        assert!(tensor.is_contiguous(), "kernels take contiguous tensors");
        Self(tensor.data_ptr().wrapping_byte_add(element as usize * tensor.kind().elt_size_in_bytes()), PhantomData)
    }
}

impl<'a> From<&'a Tensor> for Address<'a> {
    fn from(tensor: &'a Tensor) -> Self {
        Self::at(tensor, 0)
    }
}

impl<'a> From<&'a Option<Tensor>> for Address<'a> {
    fn from(tensor: &'a Option<Tensor>) -> Self {
        tensor.as_ref().map(Self::from).unwrap_or_default()
    }
}

/// A device that runs kernels.
#[derive(Clone, Copy)]
pub struct Gpu {
    pub device: Device,
    /// How many multiprocessors it has.
    processors: i64,
}

impl Gpu {
    /// Whether `device` runs kernels.
    pub fn is(device: Device) -> bool {
        device.is_cuda() || (device == Device::Cpu && emulator::installed().is_some())
    }

    /// A `device` that does.
    pub fn new(device: Device) -> Result<Self> {
        let processors = if let Device::Cuda(index) = device { driver::processors(index)? } else { 1 };
        Ok(Self { device, processors })
    }

    /// A tensor for a kernel to fill.
    pub fn empty(self, sizes: &[i64], kind: Kind) -> Result<Tensor> {
        Ok(Tensor::f_empty(sizes, (kind, self.device))?)
    }

    /// Enough threads to keep it busy.
    pub fn threads(self) -> i64 {
        self.processors * 1024
    }

    /// The elements of a temporary matrix that is worth a launch.
    pub fn tile(self) -> i64 {
        self.processors << 17
    }

    /// Queues the kernel `name` on PyTorch's current stream.
    ///
    /// # Safety
    /// `A` has the layout of the kernel's argument, and its addresses are those of tensors on this device with
    /// the types and sizes that the kernel expects. They need not outlive the call, since PyTorch reuses memory
    /// in the order of the stream.
    pub unsafe fn launch<A>(self, program: &Program, name: &'static str, teams: Teams, arguments: &A) -> Result<()> {
        let (grid, address) = (teams.grid()?, std::ptr::from_ref(arguments).cast());
        match self.device {
            // SAFETY: the caller's promise.
            Device::Cuda(index) => unsafe { driver::launch(index, program, name, grid, address) },
            _ => emulator::launch(program, name, grid, address, size_of::<A>()),
        }
    }
}
