//! Which calls on CUDA tensors a kernel serves. The formulas serve the rest.

use std::sync::LazyLock;

use anyhow::{Result, bail};
use tch::Device;

use super::call::Call;
use super::measure::cuda::tiled::Tiled;
use super::operator::{Backward, Results};
use crate::kernel::cuda::Gpu;
use crate::space::Space;

/// The operators (`"wasserstein"`, `"fused_wasserstein"`) and spaces (`"sphere"`) that have passed `make gpu` on
/// a real GPU. A call uses a kernel by default if its operator and every factor of its space are here.
const PROVEN: &[&str] = &[];

const SWITCH: &str = "PATTN_CUDA_KERNELS";

/// Kernels count the items of a row in 32 bits.
pub const MOST_COUNT: usize = 1 << 30;

/// An operator's CUDA kernels. They may assume that no tensor is empty.
pub trait Kernels {
    /// The call's space, unless the call is beyond the kernels for some other reason.
    fn space(&self, call: &Call) -> Result<Option<Space>>;

    /// [`super::operator::Operator::forward`].
    fn forward(&self, gpu: Gpu, call: &Call) -> Result<Results>;

    /// [`super::operator::Operator::backward`].
    fn backward(&self, gpu: Gpu, call: &Call, back: &mut Backward) -> Result<()>;
}

/// Whether the kernels for `name` are in use. The switch is read once, so both passes of a call agree.
fn enabled(name: &str) -> Result<bool> {
    static SETTING: LazyLock<String> =
        LazyLock::new(|| std::env::var_os(SWITCH).unwrap_or_default().to_string_lossy().into_owned());
    match SETTING.as_str() {
        "" => Ok(PROVEN.contains(&name)),
        "all" => Ok(true),
        "none" => Ok(false),
        other => bail!("{SWITCH} expected `all` or `none`, got `{other}`"),
    }
}

/// What serves a call.
pub enum Route {
    Cpu,
    Cuda(&'static dyn Kernels, Gpu),
    Formula,
    Tiled(Tiled),
}

/// The route of a call whose tensors are on `device`, and which may ask for the `reference`.
pub fn route(call: &Call, device: Device, reference: bool) -> Result<Route> {
    if reference || !Gpu::is(device) {
        return Ok(if reference || device != Device::Cpu { Route::Formula } else { Route::Cpu });
    }
    Ok(match kernels(call)? {
        Some(kernels) => Route::Cuda(kernels, Gpu::new(device)?),
        None => Tiled::new(call)?.map_or(Route::Formula, Route::Tiled),
    })
}

fn kernels(call: &Call) -> Result<Option<&'static dyn Kernels>> {
    let Some(kernels) = call.entry.operator.cuda() else { return Ok(None) };
    if !enabled(&call.entry.name)? || call.shapes.iter().flatten().any(|shape| shape.sizes.contains(&0)) {
        return Ok(None);
    }
    let Some(space) = kernels.space(call)?.filter(Space::has_cuda) else { return Ok(None) };
    for factor in &space.factors {
        if !enabled(factor.manifold.name())? {
            return Ok(None);
        }
    }
    Ok(Some(kernels))
}
