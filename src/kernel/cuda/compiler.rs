//! NVRTC, which comes with PyTorch's wheel and needs no GPU.

use std::ffi::{CStr, CString, OsStr};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use cudarc::nvrtc::{result, sys};
use libloading::Library;

/// `number.cu` relies on products that are not fused. Roots and quotients in float32 are good to 2 ulp.
const OPTIONS: [&str; 6] =
    ["--std=c++17", "-default-device", "--fmad=false", "--ftz=true", "--prec-sqrt=false", "--prec-div=false"];

/// The folder that the loaded libtorch is in.
fn libtorch_folder() -> Option<PathBuf> {
    // SAFETY: the library is already loaded, and `dladdr` fills `info` with a name that lives as long.
    unsafe {
        let library = Library::new("libtorch_cpu.so").ok()?;
        let symbol = library.get::<*const libc::c_void>("aoti_torch_device_type_cpu").ok()?;
        let mut info: libc::Dl_info = std::mem::zeroed();
        let file = (libc::dladdr(*symbol, &mut info) != 0).then(|| CStr::from_ptr(info.dli_fname))?;
        Path::new(OsStr::from_bytes(file.to_bytes())).parent().map(Path::to_owned)
    }
}

/// The wheel's copy is on no search path. Once it is loaded, cudarc finds it by name.
static WHEEL: LazyLock<Vec<Library>> = LazyLock::new(|| {
    let entries = |folder: PathBuf| folder.read_dir().into_iter().flatten().flatten().map(|entry| entry.path());
    let packages = libtorch_folder().into_iter().flat_map(|folder| entries(folder.join("../../nvidia")));
    let files = packages.flat_map(|package| entries(package.join("lib"))).filter(|file| {
        let name = file.file_name().unwrap_or_default().as_bytes();
        name.starts_with(b"libnvrtc.so.") || name.starts_with(b"libnvrtc-builtins.so.")
    });
    // SAFETY: these are the libraries that PyTorch itself loads.
    files.filter_map(|file| unsafe { Library::new(file) }.ok()).collect()
});

/// Machine code for GPUs of an `architecture` such as 90.
pub fn compile(text: &str, architecture: i32) -> Result<Vec<u8>> {
    LazyLock::force(&WHEEL);
    // SAFETY: as above.
    ensure!(unsafe { sys::is_culib_present() }, "found no NVRTC; install a PyTorch wheel with CUDA");
    let (text, target) = (CString::new(text)?, format!("--gpu-architecture=sm_{architecture}"));
    let program = result::create_program(&text, None)?;
    // SAFETY: `program` lives until it is destroyed below, and `code` has the size that NVRTC gave.
    let code = (|| unsafe {
        if result::compile_program(program, &[&OPTIONS[..], &[&target]].concat()).is_err() {
            bail!("{}", CStr::from_ptr(result::get_program_log(program)?.as_ptr()).to_string_lossy());
        }
        let mut size = 0;
        sys::nvrtcGetCUBINSize(program, &mut size).result()?;
        let mut code = vec![0u8; size];
        sys::nvrtcGetCUBIN(program, code.as_mut_ptr().cast()).result()?;
        Ok(code)
    })();
    // SAFETY: this is its last use.
    unsafe { result::destroy_program(program)? };
    code.with_context(|| format!("NVRTC could not compile a kernel for sm_{architecture}"))
}
