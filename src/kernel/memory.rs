//! CPU tensors as slices.

use tch::kind::Element;
use tch::{Device, Tensor};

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
        let shape: Vec<i64> = shape.iter().map(|&size| size as i64).collect();
        let tensor = Tensor::empty(shape, (T::KIND, Device::Cpu));
        use_huge_pages(tensor.data_ptr().addr(), tensor.numel() * size_of::<T>());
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

/// Faulting in a large output by 4 kB pages takes longer than computing it.
fn use_huge_pages(address: usize, bytes: usize) {
    const HUGE: usize = 2 << 20;
    if bytes >= 2 * HUGE {
        let start = address.next_multiple_of(HUGE);
        // SAFETY: the range lies inside one allocation, and this advice does not change its contents.
        unsafe { libc::madvise(start as *mut _, (address + bytes - start) / HUGE * HUGE, libc::MADV_HUGEPAGE) };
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
