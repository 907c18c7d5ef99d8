//! Kernels that depend only on distance: `k = height · g(t)`, where `t = d² / bandwidth²`.

use anyhow::{Result, bail, ensure};
use tch::Tensor;

use crate::kernel::elementary::exp;
use crate::kernel::simd::Lanes;
use crate::ops::call::Call;
use crate::space::formula::root;

#[derive(Clone, Copy, PartialEq)]
pub enum Radial {
    /// `exp(−d² / 2 bandwidth²)`
    Gaussian,
    /// `(bandwidth² + d²)^(−½)`
    Imq,
    /// `exp(−d / bandwidth)`
    Laplace,
    /// `−d`
    Energy,
}

impl Radial {
    /// Every kernel, with its name. The first two are smooth.
    pub const ALL: [(&str, Self); 4] =
        [("gaussian", Self::Gaussian), ("imq", Self::Imq), ("laplace", Self::Laplace), ("energy", Self::Energy)];

    /// The `kernel` argument, which must be one of `allowed`. Checks the bandwidth too.
    pub fn of(call: &Call, allowed: &[(&str, Self)]) -> Result<Self> {
        if let Some(bandwidth) = call.optional("bandwidth") {
            ensure!(
                bandwidth > 0.0 && bandwidth.is_finite(),
                "`bandwidth` expected a positive number, got {bandwidth}"
            );
        }
        Self::named(call.word("kernel"), allowed)
    }

    pub fn named(word: &str, allowed: &[(&str, Self)]) -> Result<Self> {
        let Some(&(_, kernel)) = allowed.iter().find(|(name, _)| *name == word) else {
            let names: Vec<_> = allowed.iter().map(|(name, _)| *name).collect();
            bail!("`kernel` expected one of {}, got `{word}`", names.join(", "));
        };
        Ok(kernel)
    }

    /// The height is this power of the bandwidth.
    pub fn degree(self) -> i32 {
        match self {
            Self::Imq => -1,
            Self::Energy => 1,
            Self::Gaussian | Self::Laplace => 0,
        }
    }

    /// `g(0)`.
    pub fn peak(self) -> f64 {
        if self == Self::Energy { 0.0 } else { 1.0 }
    }

    /// `g(t)` and its derivatives: three for a smooth kernel, and otherwise one, taken as 0 at 0.
    #[inline(always)]
    pub fn derivatives<V: Lanes>(self, z: V, t: V) -> [V; 4] {
        match self {
            Self::Gaussian => {
                let g = exp(t * -0.5);
                [g, g * -0.5, g * 0.25, g * -0.125]
            }
            Self::Imq => {
                let g = z.splat(1.0) / (t + 1.0).sqrt();
                let (square, cube) = (g * g, g * g * g);
                [g, cube * -0.5, cube * square * 0.75, cube * square * square * -1.875]
            }
            Self::Laplace => {
                let g = exp(-t.sqrt());
                [g, g * t.sqrt().inverse_or_zero() * -0.5, z, z]
            }
            Self::Energy => [-t.sqrt(), t.sqrt().inverse_or_zero() * -0.5, z, z],
        }
    }

    /// `g(t)` in libtorch operations.
    pub fn formula(self, t: &Tensor) -> Tensor {
        match self {
            Self::Gaussian => (t * -0.5).exp(),
            Self::Imq => (t + 1.0).rsqrt(),
            Self::Laplace => (-root(t)).exp(),
            Self::Energy => -root(t),
        }
    }
}
