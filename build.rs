//! Compiles the C++ shim, and tells the linker where libtorch is.

use std::{env, path::Path};

const SHIM: [&str; 4] =
    ["src/kernel/runtime.cpp", "src/torch/operators.cpp", "src/torch/transforms.cpp", "src/torch/objects.cpp"];

fn main() {
    let lib = env::var("DEP_TCH_LIBTORCH_LIB").expect("torch-sys exports the libtorch folder");
    let include = Path::new(&lib).join("../include");
    cc::Build::new()
        .cpp(true)
        .std("c++20")
        .opt_level(2)
        .debug(false)
        .warnings(false)
        .flag("-fopenmp") // without it `at::parallel_for` compiles to a serial loop
        .include(&include)
        .include(include.join("torch/csrc/api/include"))
        .include("src/torch/include")
        .files(SHIM)
        .link_lib_modifier("+whole-archive") // keeps the static registration
        .compile("shim");
    for file in SHIM.iter().chain(&["src/torch/shim.h"]) {
        println!("cargo:rerun-if-changed={file}");
    }
    // Resolves to the copy that libtorch has loaded, so both share one pool of threads.
    println!("cargo:rustc-link-lib=gomp");
    println!("cargo:rerun-if-env-changed=PATTN_RPATH");
    println!("cargo:rustc-link-arg=-Wl,-rpath,{}", env::var("PATTN_RPATH").as_ref().unwrap_or(&lib));
    // A binary names no CUDA symbol, so the linker would drop the library that registers the device.
    if Path::new(&lib).join("libtorch_cuda.so").exists() {
        println!("cargo:rustc-link-arg-bins=-Wl,--push-state,--no-as-needed,-L{lib},-ltorch_cuda,--pop-state");
    }
}
