//! Values that cross between Rust and the C++ shim. Each struct mirrors one in `shim.h`.

use std::ffi::c_void;
use std::panic::{AssertUnwindSafe, catch_unwind};

use anyhow::{Result, anyhow};
use tch::Tensor;

/// A borrowed array. Only the shim, which keeps it alive for the call, and [`Slice::of`] make one.
#[repr(C)]
pub struct Slice<'a, T> {
    data: *const T,
    size: usize,
    borrow: std::marker::PhantomData<&'a [T]>,
}

impl<'a, T> Slice<'a, T> {
    pub fn of(items: &'a [T]) -> Self {
        Self { data: items.as_ptr(), size: items.len(), borrow: std::marker::PhantomData }
    }

    pub fn items(&self) -> &'a [T] {
        // SAFETY: whoever made the slice keeps `size` items at `data` alive and unchanged for `'a`.
        if self.size == 0 { &[] } else { unsafe { std::slice::from_raw_parts(self.data, self.size) } }
    }
}

impl<'a> Slice<'a, u8> {
    pub fn text(&self) -> Result<&'a str> {
        Ok(str::from_utf8(self.items())?)
    }
}

/// A pointer from the shim to a live `at::Tensor`.
#[repr(transparent)]
pub struct RawTensor(*mut torch_sys::C_tensor);

impl RawTensor {
    pub fn share(&self) -> Tensor {
        // SAFETY: the shim keeps the tensor alive for the call, and this takes a handle of its own.
        unsafe { Tensor::clone_from_ptr(self.0) }
    }
}

/// A pointer from the shim to a live `std::string`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Text(*mut c_void);

/// A pointer from the shim to a live `std::vector<at::Tensor>`.
#[repr(transparent)]
#[derive(Clone, Copy)]
pub struct Tensors(*mut c_void);

unsafe extern "C" {
    safe fn pattn_set_string(out: Text, text: Slice<u8>);
    fn pattn_push_tensor(out: Tensors, tensor: *const torch_sys::C_tensor);
}

impl Text {
    pub fn set(self, text: &str) {
        pattn_set_string(self, Slice::of(text.as_bytes()));
    }

    /// Runs `work`, and leaves its error or panic here, so that neither unwinds into C++.
    pub fn report(self, prefix: &str, work: impl FnOnce() -> Result<()>) {
        let result = catch_unwind(AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let message = panic.downcast_ref::<String>().map(String::as_str).or(panic.downcast_ref::<&str>().copied());
            Err(anyhow!("{}", message.unwrap_or("internal error")))
        });
        if let Err(error) = result {
            // An argument's name and its fault read as one sentence.
            let message = format!("{error:#}").replace("`: expected", "` expected");
            self.set(&if prefix.is_empty() { message } else { format!("{prefix}: {message}") });
        }
    }
}

impl Tensors {
    pub fn extend(self, tensors: impl IntoIterator<Item = Tensor>) {
        for tensor in tensors {
            // SAFETY: the shim copies the handle while `tensor` is alive.
            unsafe { pattn_push_tensor(self, tensor.as_ptr()) };
        }
    }
}
