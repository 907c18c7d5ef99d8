//! CPU tensors as slices.

use tch::kind::Element;
use tch::{Device, Tensor};

use super::recycle::SMALL;
use super::simd::{Block, Real};

unsafe extern "C" {
    fn pattn_recycled(tensor: *mut torch_sys::C_tensor, count: i64) -> bool;
}

/// A contiguous CPU tensor of `T`, to read.
pub struct Dense<T>(Tensor, std::marker::PhantomData<T>);

// SAFETY: a shared `Dense` only reads its tensor's address, length and elements.
unsafe impl<T: Sync> Sync for Dense<T> {}

impl<T: Element> Dense<T> {
    /// Converts and copies only if `tensor` is not already laid out so.
    pub fn new(tensor: &Tensor) -> Self {
        let ready = tensor.kind() == T::KIND && tensor.device() == Device::Cpu && tensor.is_contiguous();
        let tensor =
            if ready { tensor.shallow_clone() } else { tensor.to_device(Device::Cpu).to_kind(T::KIND).contiguous() };
        Self(tensor, std::marker::PhantomData)
    }
}

impl<T: Element> std::ops::Deref for Dense<T> {
    type Target = [T];
    fn deref(&self) -> &[T] {
        match self.0.numel() {
            0 => &[],
            // SAFETY: `new` made the tensor contiguous, on the CPU and of type `T`. The slice borrows
            // it, and as for any operator, the caller does not write to an input during the call.
            count => unsafe { std::slice::from_raw_parts(self.0.data_ptr().cast(), count) },
        }
    }
}

/// A new CPU tensor of `T` that nothing else can see yet, to write.
pub struct Fresh<T>(Tensor, std::marker::PhantomData<T>);

impl<T: Element> Fresh<T> {
    /// The contents are arbitrary: the caller writes every element.
    pub fn empty(shape: &[usize]) -> Self {
        let count = shape.iter().fold(1, |count: usize, &size| count.saturating_mul(size));
        let (shape, large) = (shape.iter().map(|&size| size as i64), count >= SMALL / size_of::<T>());
        let mut tensor = Tensor::empty(if large { vec![0] } else { shape.clone().collect() }, (T::KIND, Device::Cpu));
        if large {
            // SAFETY: the handle is live, and the shim catches all exceptions.
            let found = unsafe { pattn_recycled(tensor.as_mut_ptr(), count as i64) };
            assert!(found, "not enough memory for {count} numbers");
            tensor = tensor.resize_(shape.collect::<Vec<_>>());
        }
        Self(tensor, std::marker::PhantomData)
    }

    /// Filled with zeros.
    pub fn zeros(shape: &[usize]) -> Self {
        let mut fresh = Self::empty(shape);
        fresh.numbers().fill(T::ZERO);
        fresh
    }

    /// The elements, in row-major order.
    pub fn numbers(&mut self) -> &mut [T] {
        match self.0.numel() {
            0 => &mut [],
            // SAFETY: `empty` allocated this many elements of `T`, for which any bytes are valid, and
            // `self` is the only handle to them.
            count => unsafe { std::slice::from_raw_parts_mut(self.0.data_ptr().cast(), count) },
        }
    }

    /// Hands the tensor over.
    pub fn tensor(self) -> Tensor {
        self.0
    }
}

/// Rows of blocks for a kernel's own use. Their contents are arbitrary, but for a zero block at the end of each.
pub struct Scratch<T>(#[expect(dead_code, reason = "owns the memory")] Option<Fresh<T>>, *mut [Block<T>]);

// SAFETY: the pointer is to memory that the value owns, and is reached only through `&self` and `&mut self`.
unsafe impl<T: Sync> Sync for Scratch<T> {}

impl<T: Real> Scratch<T> {
    /// `rows` rows of `groups` blocks.
    pub fn new(rows: usize, groups: usize) -> Self {
        let mut memory = (rows * groups > 0).then(|| Fresh::empty(&[rows * groups * T::LANES]));
        // PyTorch aligns its memory to 64 bytes, as blocks need.
        let blocks = memory.as_mut().map_or(&mut [][..], |memory| bytemuck::cast_slice_mut(memory.numbers()));
        blocks.chunks_mut(groups.max(1)).for_each(|row| row[groups - 1] = Block::ZERO);
        let blocks = std::ptr::from_mut(blocks);
        Self(memory, blocks)
    }
}

impl<T> std::ops::Deref for Scratch<T> {
    type Target = [Block<T>];
    fn deref(&self) -> &[Block<T>] {
        // SAFETY: the blocks live in the tensor that `self` owns.
        unsafe { &*self.1 }
    }
}

impl<T> std::ops::DerefMut for Scratch<T> {
    fn deref_mut(&mut self) -> &mut [Block<T>] {
        // SAFETY: as above, and `self` is borrowed uniquely.
        unsafe { &mut *self.1 }
    }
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
