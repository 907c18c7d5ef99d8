//! Two entry points by which `tests/gpu` checks the kernels where there is no GPU.

use std::ffi::{CStr, CString, c_char, c_void};
use std::sync::{PoisonError, RwLock};

use anyhow::{Result, ensure};

use super::Program;

/// Runs a kernel on the host, given the program's text, the kernel's name, the grid, and the arguments with their size.
type Emulator = extern "C" fn(*const c_char, *const c_char, &[u32; 3], *const c_void, usize) -> bool;

static EMULATOR: RwLock<Option<Emulator>> = RwLock::new(None);

pub fn installed() -> Option<Emulator> {
    *EMULATOR.read().unwrap_or_else(PoisonError::into_inner)
}

pub fn launch(program: &Program, name: &str, grid: [u32; 3], arguments: *const c_void, size: usize) -> Result<()> {
    let (text, kernel) = (CString::new(program.text())?, CString::new(name)?);
    let ran = installed().is_some_and(|run| run(text.as_ptr(), kernel.as_ptr(), &grid, arguments, size));
    ensure!(ran, "the emulator could not run the kernel `{name}`");
    Ok(())
}

/// While an emulator is installed, CPU tensors take the path of CUDA ones.
#[unsafe(no_mangle)]
extern "C" fn pattn_emulate_cuda(emulator: Option<Emulator>) {
    *EMULATOR.write().unwrap_or_else(PoisonError::into_inner) = emulator;
}

/// Compiles `text` as a GPU of this `architecture` would have it, and hands over the code or the error.
#[unsafe(no_mangle)]
unsafe extern "C" fn pattn_compile_cuda(text: *const c_char, architecture: i32, take: extern "C" fn(*const u8, usize)) {
    // SAFETY: the caller passes a C string.
    let code = super::compiler::compile(&unsafe { CStr::from_ptr(text) }.to_string_lossy(), architecture);
    let bytes = code.unwrap_or_else(|error| format!("{error:#}").into_bytes());
    take(bytes.as_ptr(), bytes.len());
}
