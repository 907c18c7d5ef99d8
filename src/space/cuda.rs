//! Spaces in CUDA programs, and points in the coordinates that those work in.

use anyhow::Result;
use tch::{Kind, Tensor};

use super::reader::View;
use super::{Manifold, ROUNDING, Space};
use crate::kernel::cuda::{Address, File, Gpu, Program, Teams, source};

/// A point's coordinates stay in registers.
const MOST_WIDTH: usize = 32;

impl Manifold {
    /// The name of its CUDA template, and the files that it needs after `euclidean.cu`.
    fn cuda(self) -> Option<(&'static str, &'static [File])> {
        const MATRICES: &[File] = &[source!("linalg.cu"), source!("spd.cu"), source!("spd_log.cu")];
        #[allow(unreachable_patterns, reason = "a new space needs no CUDA")]
        match self {
            Self::Euclidean => Some(("Euclidean", &[])),
            Self::Simplex => Some(("Simplex", &[source!("simplex.cu")])),
            Self::Sphere => Some(("Sphere", &[source!("sphere.cu")])),
            Self::Angles => Some(("Angles", &[source!("angles.cu")])),
            Self::Rotation => Some(("Rotation", &[source!("sphere.cu"), source!("rotation.cu")])),
            Self::Hyperbolic => Some(("Hyperbolic", &[source!("hyperbolic.cu")])),
            Self::Spd => Some(("Spd", MATRICES)),
            Self::SpdLog => Some(("SpdLog", MATRICES)),
            _ => None,
        }
    }
}

impl Space {
    /// Whether CUDA programs can have this space and its embedding.
    pub(crate) fn has_cuda(&self) -> bool {
        self.factors.iter().all(|factor| factor.manifold.cuda().is_some()) && self.embedding().width() <= MOST_WIDTH
    }

    /// A program with what `product.cu` defines for this space.
    pub(crate) fn program(&self, kind: Kind) -> Program {
        let (mut program, mut factors, mut embedded) = (Program::new(kind).with(&[source!("euclidean.cu")]), vec![], 0);
        for (factor, own) in self.parts() {
            let (name, files) = factor.manifold.cuda().expect("only spaces with CUDA get here");
            let (scale, radius) = (factor.scale(), factor.manifold.convexity_radius().unwrap_or(0.0));
            factors.push(format!(
                "visit(Factor<{name}<{}>, {}, {embedded}>({scale:?}, {radius:?}));",
                factor.size, own.start
            ));
            (program, embedded) = (program.with(files), embedded + factor.embedded_width());
        }
        program
            .define("FACTORS", factors.join(" "))
            .define("WIDTH", self.width())
            .define("EMBEDDED_WIDTH", embedded)
            .define("ROUNDING", format_args!("Real({ROUNDING})"))
            .with(&[source!("product.cu")])
    }
}

/// The numbers in a `Vector` of `width`.
pub fn padded(width: usize) -> i64 {
    (if width > 2 { width.next_multiple_of(4) } else { width }) as i64
}

#[repr(C)]
struct Arguments<'a> {
    count: i64,
    given: Address<'a>,
    working: Address<'a>,
    gradient: Address<'a>,
}

/// Points `[count, padded]` as kernels read them. One that was not in the space is NaN.
pub struct Points {
    pub working: Tensor,
    given: Tensor,
    gpu: Gpu,
    program: Program,
}

impl Points {
    /// Reads `given [..., *point]`, which has the type to compute in.
    pub fn read(gpu: Gpu, space: &Space, view: View, given: &Tensor) -> Result<Self> {
        let (count, embed) = ((given.numel() / space.width()) as i64, matches!(view, View::Embedded));
        let width = if embed { space.embedding().width() } else { space.width() };
        let points = Self {
            working: gpu.empty(&[count, padded(width)], given.kind())?,
            given: given.contiguous(),
            gpu,
            program: space.program(given.kind()).define("EMBED", embed).with(&[source!("points.cu")]),
        };
        points.launch("read_points", &points.working, Address::default())?;
        Ok(points)
    }

    /// The gradient for the given points, from the `slope` for the working ones.
    pub fn read_back(&self, slope: &Tensor) -> Result<Tensor> {
        let gradient = self.given.f_empty_like()?;
        self.launch("read_back", &slope.contiguous(), (&gradient).into())?;
        Ok(gradient)
    }

    fn launch(&self, name: &'static str, working: &Tensor, gradient: Address) -> Result<()> {
        assert!(working.numel() == self.working.numel() && working.kind() == self.given.kind());
        let count = self.working.size()[0];
        let arguments = Arguments { count, given: (&self.given).into(), working: working.into(), gradient };
        // SAFETY: each tensor has `count` points of its sort.
        unsafe { self.gpu.launch(&self.program, name, Teams::each(count), &arguments) }
    }
}
