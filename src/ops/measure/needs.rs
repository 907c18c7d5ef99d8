//! What an operator's fold asks of a walk.

use crate::kernel::simd::Real;
use crate::space::Space;
use crate::space::reader::{Reader, View};

/// Rows of up to this many particles are faster with one row in each lane.
pub const SHORT: usize = 128;

/// A fold that sums only through its [`Bundle`](super::bundle::Bundle) works with any use of lanes and threads,
/// which is the default.
#[derive(Clone, Copy)]
pub struct Needs {
    /// Where particles are measured, unless they are only checked.
    pub(super) view: Option<View>,
    /// Whether the points matter at all.
    pub(super) points: bool,
    pub(super) mass: bool,
    pub(super) scores: bool,
    pub(super) squared: bool,
    /// The most particles for which lanes may run across rows.
    pub(super) across: usize,
    pub(super) whole: bool,
}

impl Needs {
    /// The masses.
    pub const MASS: Self = Self {
        view: Some(View::Intrinsic),
        points: true,
        mass: true,
        scores: false,
        squared: true,
        across: SHORT,
        whole: false,
    };
    /// Only the scores. The fold can make the softmax's terms in the same loop that uses them.
    pub const SCORES: Self = Self { mass: false, scores: true, ..Self::MASS };
    pub const BOTH: Self = Self { scores: true, ..Self::MASS };
    /// Only the points, for a walk without logits.
    pub const POINTS: Self = Self { mass: false, ..Self::MASS };

    pub(super) fn reader<T: Real>(self, space: &Space) -> Reader<'_, T> {
        Reader::new(space, self.view.unwrap_or(View::Intrinsic))
    }

    /// With the points in the space's embedding.
    pub const fn embedded(self) -> Self {
        Self { view: Some(View::Embedded), ..self }
    }

    /// Without the particles.
    pub const fn unread(self) -> Self {
        Self { view: None, ..self }
    }

    /// Without any points, which an earlier pass has checked. Their gradients are zero.
    pub const fn only_logits(self) -> Self {
        Self { points: false, ..self.unread() }
    }

    /// Without the distances from the target.
    pub const fn unmeasured(self) -> Self {
        Self { squared: false, ..self }
    }

    /// With each row on one thread, and lanes across rows only up to `across` particles. A stage needs 0.
    pub const fn whole(self, across: usize) -> Self {
        Self { whole: true, across, ..self }
    }
}
