//! CPU tensors as slices.

use std::ffi::c_void;

use tch::kind::Element;
use tch::{Device, Kind, Tensor};
use torch_sys::C_tensor;

use super::recycle::{Recycled, SMALL};
use super::runtime::parallel_rows;
use super::simd::{Block, Real};
use super::transpose::from_columns;

unsafe extern "C" {
    fn pattn_empty(tensor: *mut C_tensor, kind: i32, sizes: *const i64, rank: usize, recycled: bool) -> *mut c_void;
    fn pattn_resize(tensor: *mut C_tensor, sizes: *const i64, rank: usize) -> bool;
}

/// The types that kernels take or return, with their codes in `c10::ScalarType`.
pub const KINDS: [(Kind, i32); 5] =
    [(Kind::Half, 5), (Kind::Float, 6), (Kind::Double, 7), (Kind::BFloat16, 15), (Kind::Int64, 4)];

/// The code of one of [`KINDS`].
pub fn code(kind: Kind) -> i32 {
    KINDS.iter().find(|known| known.0 == kind).expect("kernels use only these types").1
}

/// `tensor`, contiguous and with these sizes. One that nothing else can see changes in place, which is faster than a view.
pub fn reshaped(mut tensor: Tensor, sizes: &[i64]) -> Tensor {
    // SAFETY: the handle is live, and the shim changes nothing unless the number of elements stays.
    if unsafe { pattn_resize(tensor.as_mut_ptr(), sizes.as_ptr(), sizes.len()) } {
        tensor
    } else {
        tensor.reshape(sizes).contiguous()
    }
}

/// The elements of a contiguous CPU tensor of `T`. Asking libtorch for them is too slow to do for each row.
fn elements<T>(tensor: &Tensor) -> *mut [T] {
    let count = tensor.numel();
    std::ptr::slice_from_raw_parts_mut(
        if count == 0 { std::ptr::dangling_mut() } else { tensor.data_ptr().cast() },
        count,
    )
}

/// A contiguous CPU tensor of `T`, to read.
pub struct Dense<T>(#[expect(dead_code, reason = "owns the memory")] Tensor, *const [T]);

// SAFETY: a `Dense` only reads its elements, and a tensor may be dropped on any thread.
unsafe impl<T: Sync> Sync for Dense<T> {}
// SAFETY: as above.
unsafe impl<T: Sync> Send for Dense<T> {}

/// A contiguous copy of a matrix whose transpose is contiguous. libtorch makes one on a single thread.
fn transposed<T: Real>(matrix: &Tensor) -> Tensor {
    let (columns, rows) = (&Dense::<T>::new(&matrix.tr())[..], matrix.size()[0] as usize);
    let width = columns.len() / rows;
    let mut copy = Fresh::<T>::empty(&[rows, width]);
    parallel_rows(copy.numbers(), width, width, |share, out| from_columns(&columns[share.start..], rows, width, out));
    copy.tensor()
}

impl<T: Element + Copy + Send + Sync> Dense<T> {
    /// Converts and copies only if `tensor` is not already laid out so.
    pub fn new(tensor: &Tensor) -> Self {
        let is_here = tensor.kind() == T::KIND && tensor.device() == Device::Cpu;
        let is_real = matches!(T::KIND, Kind::Float | Kind::Double);
        let tensor = if is_here && tensor.is_contiguous() {
            tensor.shallow_clone()
        } else if is_here && is_real && tensor.dim() == 2 && tensor.tr().is_contiguous() {
            with_real!(T::KIND, |R| transposed::<R>(tensor))
        } else {
            let copy = Fresh::<T>::empty(&[tensor.numel()]).tensor();
            copy.view(&tensor.size()[..]).copy_(&tensor.detach());
            copy
        };
        let elements = elements(&tensor);
        Self(tensor, elements)
    }
}

impl<T> std::ops::Deref for Dense<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        // SAFETY: `new` made the tensor contiguous, on the CPU and of type `T`. The slice borrows
        // it, and as for any operator, the caller does not write to an input during the call.
        unsafe { &*self.1 }
    }
}

/// A new CPU tensor of `T` that nothing else can see yet, to write.
pub struct Fresh<T>(Tensor, *mut [T]);

// SAFETY: a shared `Fresh` gives access to nothing.
unsafe impl<T: Sync> Sync for Fresh<T> {}
// SAFETY: it is the only handle to its elements.
unsafe impl<T: Send> Send for Fresh<T> {}

impl<T: Element> Fresh<T> {
    /// The contents are arbitrary: the caller writes every element.
    pub fn empty(shape: &[usize]) -> Self {
        let count = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
        let (mut tensor, large) = (Tensor::new(), count >= SMALL / size_of::<T>());
        // SAFETY: the handle is live, `shape` has that many sizes of 64 bits, and the shim catches all exceptions.
        let found =
            unsafe { pattn_empty(tensor.as_mut_ptr(), code(T::KIND), shape.as_ptr().cast(), shape.len(), large) };
        assert!(!found.is_null() || count == 0, "not enough memory for {count} numbers");
        let start = if count == 0 { std::ptr::dangling_mut() } else { found.cast() };
        Self(tensor, std::ptr::slice_from_raw_parts_mut(start, count))
    }

    /// Filled with zeros.
    pub fn zeros(shape: &[usize]) -> Self {
        let mut fresh = Self::empty(shape);
        fresh.numbers().fill(T::ZERO);
        fresh
    }

    /// The elements, in row-major order.
    pub fn numbers(&mut self) -> &mut [T] {
        // SAFETY: `empty` allocated these elements of `T`, for which any bytes are valid, and `self` is
        // the only handle to them.
        unsafe { &mut *self.1 }
    }

    /// Hands the tensor over.
    pub fn tensor(self) -> Tensor {
        self.0
    }
}

/// Rows of blocks for a kernel's own use. Their contents are arbitrary, but for a zero block at the end of each.
pub enum Scratch<T> {
    Small(Vec<Block<T>>),
    Large(Recycled),
}

impl<T: Real> Scratch<T> {
    /// `rows` rows of `groups` blocks.
    pub fn new(rows: usize, groups: usize) -> Self {
        let bytes = rows * groups * size_of::<Block<T>>();
        if bytes < SMALL {
            return Self::Small(vec![Block::ZERO; rows * groups]);
        }
        let mut scratch = Self::Large(Recycled::new(bytes));
        scratch.chunks_mut(groups).for_each(|row| row[groups - 1] = Block::ZERO);
        scratch
    }
}

impl<T: Real> std::ops::Deref for Scratch<T> {
    type Target = [Block<T>];
    #[inline(always)]
    fn deref(&self) -> &[Block<T>] {
        match self {
            Self::Small(blocks) => blocks,
            Self::Large(memory) => bytemuck::cast_slice(memory.bytes()),
        }
    }
}

impl<T: Real> std::ops::DerefMut for Scratch<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [Block<T>] {
        match self {
            Self::Small(blocks) => blocks,
            Self::Large(memory) => bytemuck::cast_slice_mut(memory.bytes_mut()),
        }
    }
}

/// Asks for the cache line at `address`, which need not be valid.
#[inline(always)]
pub fn prefetch<T>(address: *const T) {
    #[cfg(target_arch = "x86_64")]
    // SAFETY: a prefetch never faults, and every x86-64 processor has it.
    unsafe {
        std::arch::x86_64::_mm_prefetch::<{ std::arch::x86_64::_MM_HINT_T1 }>(address.cast());
    }
    let _ = address;
}

/// Evaluates `body` with `T` as `f64` if `kind` is `Double`, and as `f32` otherwise.
macro_rules! with_real {
    ($kind:expr, |$type:ident| $body:expr) => {
        if $kind == tch::Kind::Double {
            type $type = f64;
            $body
        } else {
            type $type = f32;
            $body
        }
    };
}
pub(crate) use with_real;
