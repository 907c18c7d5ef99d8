//! The CUDA driver, in the context and on the stream that PyTorch uses.

use std::collections::HashMap;
use std::collections::btree_map::{BTreeMap, Entry};
use std::ffi::{CString, c_void};
use std::ptr::null_mut;
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, ensure};
use cudarc::driver::sys::CUdevice_attribute::{
    CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR, CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR,
    CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
};
use cudarc::driver::{result, sys};
use libloading::Library;

use super::Program;
use super::compiler::compile;

/// `aoti_torch_get_current_cuda_stream`, of PyTorch's stable C interface. It returns 0 on success.
type CurrentStream = unsafe extern "C" fn(i32, *mut sys::CUstream) -> i32;

/// A device, and the programs that have been loaded on it. All last as long as the process.
struct Card {
    context: sys::CUcontext,
    architecture: i32,
    processors: i64,
    current_stream: CurrentStream,
    modules: HashMap<Program, sys::CUmodule>,
}

// SAFETY: the driver's handles may be used from any thread.
unsafe impl Send for Card {}

impl Card {
    fn new(index: usize) -> Result<Self> {
        result::init()?;
        let device = result::device::get(index as i32)?;
        // SAFETY: `device` came from the driver. libtorch_cuda holds the call's tensors, so it stays loaded.
        unsafe {
            let attribute = |attribute| result::device::get_attribute(device, attribute);
            Ok(Self {
                context: result::primary_ctx::retain(device)?,
                architecture: 10 * attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MAJOR)?
                    + attribute(CU_DEVICE_ATTRIBUTE_COMPUTE_CAPABILITY_MINOR)?,
                processors: attribute(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT)?.into(),
                current_stream: *Library::new("libtorch_cuda.so")?.get("aoti_torch_get_current_cuda_stream")?,
                modules: HashMap::new(),
            })
        }
    }

    /// The kernel `name`. The card's context must be current.
    fn function(&mut self, program: &Program, name: &str) -> Result<sys::CUfunction> {
        let module = match self.modules.get(program) {
            Some(&module) => module,
            None => {
                let code = compile(&program.text(), self.architecture)?;
                // SAFETY: `code` is a whole image from NVRTC.
                let module = unsafe { result::module::load_data(code.as_ptr().cast())? };
                *self.modules.entry(program.clone()).or_insert(module)
            }
        };
        // SAFETY: modules are never unloaded.
        Ok(unsafe { result::module::get_function(module, CString::new(name)?)? })
    }
}

fn with_card<R>(index: usize, work: impl FnOnce(&mut Card) -> Result<R>) -> Result<R> {
    static CARDS: Mutex<BTreeMap<usize, Card>> = Mutex::new(BTreeMap::new());
    match CARDS.lock().unwrap_or_else(PoisonError::into_inner).entry(index) {
        Entry::Occupied(known) => work(known.into_mut()),
        Entry::Vacant(new) => {
            work(new.insert(Card::new(index).with_context(|| format!("could not open cuda:{index}"))?))
        }
    }
}

/// Makes a context current until it is dropped. The thread's own may be another device's, or none.
struct Current;

impl Current {
    fn new(context: sys::CUcontext) -> Result<Self> {
        // SAFETY: contexts are never released.
        unsafe { sys::cuCtxPushCurrent_v2(context) }.result()?;
        Ok(Self)
    }
}

impl Drop for Current {
    fn drop(&mut self) {
        // SAFETY: this undoes the push in `new`.
        unsafe { sys::cuCtxPopCurrent_v2(&mut null_mut()) };
    }
}

/// How many multiprocessors the device `index` has.
pub fn processors(index: usize) -> Result<i64> {
    with_card(index, |card| Ok(card.processors))
}

/// [`super::Gpu::launch`], with its conditions.
pub unsafe fn launch(
    index: usize,
    program: &Program,
    name: &str,
    [blocks, lanes, teams]: [u32; 3],
    arguments: *const c_void,
) -> Result<()> {
    let (_current, function, current_stream) =
        with_card(index, |card| Ok((Current::new(card.context)?, card.function(program, name)?, card.current_stream)))?;
    let mut stream = null_mut();
    // SAFETY: PyTorch has this device. The driver copies the arguments, for which the caller vouches.
    unsafe {
        ensure!(current_stream(index as i32, &mut stream) == 0, "PyTorch gave no stream for cuda:{index}");
        result::launch_kernel(function, (blocks, 1, 1), (lanes, teams, 1), 0, stream, &mut [arguments.cast_mut()])
    }
    .with_context(|| format!("could not launch the kernel `{name}`"))
}
