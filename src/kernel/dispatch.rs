//! Calls into PyTorch's dispatcher, so that Rust callers get the same autograd node as Python's.

use std::ffi::{CStr, CString, c_char, c_void};

use anyhow::{Result, bail};
use tch::Tensor;

/// One argument of an operator.
#[derive(Clone, Copy)]
pub enum Value<'a> {
    /// A tensor, or `None`.
    Tensor(Option<&'a Tensor>),
    /// A string.
    Word(&'a str),
    /// A float, an integer or a truth value, as the schema says, or `None`.
    Number(Option<f64>),
}

macro_rules! values {
    ($($type:ty, |$x:ident| $value:expr;)*) => {$(
        impl<'a> From<$type> for Value<'a> {
            fn from($x: $type) -> Self {
                $value
            }
        }
    )*};
}
values! {
    &'a Tensor, |x| Self::Tensor(Some(x));
    Option<&'a Tensor>, |x| Self::Tensor(x);
    &'a str, |x| Self::Word(x);
    f64, |x| Self::Number(Some(x));
    Option<f64>, |x| Self::Number(x);
    i64, |x| Self::Number(Some(x as f64));
    Option<i64>, |x| Self::Number(x.map(|x| x as f64));
    bool, |x| Self::Number(Some(f64::from(x)));
}

/// What an operator returns: one tensor or two.
pub trait Results: Sized {
    /// Calls `torch.ops.pattn.NAME`.
    fn of(name: &str, values: &[Value]) -> Result<Self>;
}

impl Results for Tensor {
    fn of(name: &str, values: &[Value]) -> Result<Self> {
        call(name, values).map(|[out]| out)
    }
}

impl Results for (Tensor, Tensor) {
    fn of(name: &str, values: &[Value]) -> Result<Self> {
        call::<2>(name, values).map(Into::into)
    }
}

/// Mirrors `Value` in `shim.h`; with nothing set it is `None`.
#[repr(C)]
struct RawValue {
    tensor: *const c_void,
    word: *const c_char,
    number: *const f64,
}

unsafe extern "C" {
    fn pattn_dispatch(
        name: *const c_char,
        values: *const RawValue,
        count: usize,
        out: *mut *mut c_void,
    ) -> *const c_char;
}

fn call<const N: usize>(name: &str, values: &[Value]) -> Result<[Tensor; N]> {
    let word = |value: &Value| if let Value::Word(word) = value { CString::new(*word) } else { Ok(CString::default()) };
    let words = values.iter().map(word).collect::<Result<Vec<_>, _>>()?;
    let none = || RawValue { tensor: std::ptr::null(), word: std::ptr::null(), number: std::ptr::null() };
    let raw = values.iter().zip(&words).map(|(value, word)| match value {
        Value::Tensor(Some(tensor)) => RawValue { tensor: tensor.as_ptr().cast(), ..none() },
        Value::Word(_) => RawValue { word: word.as_ptr(), ..none() },
        Value::Number(Some(number)) => RawValue { number, ..none() },
        Value::Tensor(None) | Value::Number(None) => none(),
    });
    let (raw, name) = (raw.collect::<Vec<_>>(), CString::new(format!("pattn::{name}"))?);
    let mut results: [Tensor; N] = std::array::from_fn(|_| Tensor::new());
    let mut out = [std::ptr::null_mut(); 2];
    out.iter_mut().zip(&mut results).for_each(|(out, result)| *out = result.as_mut_ptr().cast());
    // SAFETY: every pointer borrows a value that outlives the call. The shim catches all exceptions,
    // writes only to the non-null entries of `out`, and keeps its message until this thread's next call.
    unsafe {
        let error = pattn_dispatch(name.as_ptr(), raw.as_ptr(), raw.len(), out.as_mut_ptr());
        if !error.is_null() {
            bail!("{}", CStr::from_ptr(error).to_string_lossy());
        }
    }
    Ok(results)
}
