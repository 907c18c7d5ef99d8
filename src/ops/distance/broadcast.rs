//! Which point of a broadcast array each element of the result uses.

use std::ops::Range;

/// Elements `to..to + length` use the points from `from` on, or with `repeat` that one point.
pub struct Segment {
    pub to: usize,
    pub from: usize,
    pub length: usize,
    pub repeat: bool,
}

/// The size and the array's stride in each dimension of the result, innermost first, merged where they can be.
pub struct Broadcast(Vec<(usize, usize)>);

impl Broadcast {
    pub fn new(own: &[i64], result: &[i64]) -> Self {
        let (mut dimensions, mut step) = (Vec::<(usize, usize)>::new(), 1);
        for (&size, &own) in result.iter().rev().zip(own.iter().rev().chain(std::iter::repeat(&1))) {
            let (size, stride) = (size as usize, if own == 1 { 0 } else { step });
            step *= own as usize;
            match dimensions.last_mut() {
                _ if size == 1 => {}
                Some(inner) if stride == inner.0 * inner.1 => inner.0 *= size,
                _ => dimensions.push((size, stride)),
            }
        }
        dimensions.push((1, 0));
        Self(dimensions)
    }

    /// Visits `elements` in segments, counting `to` from their start. None crosses a multiple of `lanes` on either side.
    #[inline(always)]
    pub fn segments(&self, elements: Range<usize>, lanes: usize, mut visit: impl FnMut(Segment)) {
        let (run, repeat, mut to) = (self.0[0].0, self.0[0].1 == 0, 0);
        while to < elements.len() {
            let (mut rest, mut from) = (elements.start + to, 0);
            let end = elements.len().min(to + run - rest % run);
            for &(size, stride) in &self.0 {
                (from, rest) = (from + rest % size * stride, rest / size);
            }
            while to < end {
                let length = (end - to).min(lanes - to % lanes).min(if repeat { lanes } else { lanes - from % lanes });
                visit(Segment { to, from, length, repeat });
                (to, from) = (to + length, from + if repeat { 0 } else { length });
            }
        }
    }
}
