//! The CPU kernels' walk over all pairs of two samples.

use std::ops::Range;

use crate::kernel::runtime::{parallel, threads};
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat_mut};
use crate::space::cloud::Cloud;

/// Points that meet each vector of the other sample together, to share its loads.
pub const ROWS: usize = 4;
/// Groups in a tile. Sums move to `f64` after each.
pub const TILE: usize = 64;
/// Points that meet a tile while it is in the cache.
const BAND: usize = 64;

/// One number for each of [`ROWS`] points and each point of a tile.
pub type Tile<T> = [[Block<T>; ROWS]; TILE];

/// `shares` as blocks, with 0 in the lanes past the last.
pub fn weights<T: Real>(shares: &[f64]) -> Vec<Block<T>> {
    // Scaled to a mean of 1, so that equal masses are exact and small terms do not underflow.
    let mut weights = blocks(shares.len());
    flat_mut(&mut weights).iter_mut().zip(shares).for_each(|(out, share)| *out = T::of(share * shares.len() as f64));
    weights
}

/// A piece of work: [`ROWS`] points against some groups of the other sample.
pub struct Meeting<'a, T> {
    /// For each coordinate, that of each of the points.
    pub points: &'a [[T; ROWS]],
    pub groups: Range<usize>,
    /// The numbers that are summed for each of the points.
    pub sums: &'a mut [f64],
    pub scratch: &'a mut [Tile<T>; 3],
}

/// The sums, `outputs` for each point of `x`, that `meet` adds up over `y` with its [`weights`].
///
/// With `half`, `x` is `y` and the terms are symmetric. Each pair is then met once and counted twice, so only
/// the weighted total of the sums is right.
pub fn sweep<T: Real>(
    x: &Cloud<T>,
    y: &Cloud<T>,
    half: bool,
    outputs: usize,
    meet: &(dyn Fn(Meeting<T>) + Sync),
) -> Vec<f64> {
    let mut sums = vec![0.0; x.count.next_multiple_of(ROWS) * outputs];
    let mut jobs: Vec<Vec<_>> = (0..threads(x.count.div_ceil(BAND), BAND * y.count)).map(|_| Vec::new()).collect();
    let count = jobs.len();
    // Dealt in turn, since the bands of a triangle shrink.
    sums.chunks_mut(BAND * outputs).enumerate().for_each(|(band, sums)| jobs[band % count].push((band * BAND, sums)));
    parallel(jobs, |bands| {
        let mut scratch = Box::new([[[Block::ZERO; ROWS]; TILE]; 3]);
        for (start, sums) in bands {
            let quad = |k: usize| std::array::from_fn(|row| x.get(start + k / x.width * ROWS + row, k % x.width));
            let points: Vec<[T; ROWS]> = (0..sums.len() / outputs / ROWS * x.width).map(quad).collect();
            let mut cover = |groups: Range<usize>, sums: &mut [f64]| {
                for first in groups.clone().step_by(TILE) {
                    for (points, sums) in points.chunks(x.width).zip(sums.chunks_mut(ROWS * outputs)) {
                        meet(Meeting {
                            points,
                            groups: first..groups.end.min(first + TILE),
                            sums,
                            scratch: &mut scratch,
                        });
                    }
                }
            };
            if half {
                let own = start / T::LANES..y.groups().min((start + BAND) / T::LANES);
                cover(own.end..y.groups(), sums);
                sums.iter_mut().for_each(|sum| *sum *= 2.0);
                cover(own, sums);
            } else {
                cover(0..y.groups(), sums);
            }
        }
    });
    sums.truncate(x.count * outputs);
    sums.iter_mut().for_each(|sum| *sum /= y.count as f64);
    sums
}

impl<T: Real> Meeting<'_, T> {
    /// Adds `times · Σⱼ tile[j] · (point − yⱼ)` in `coordinates` to each point's sums from `first` on.
    #[inline(always)]
    pub fn pull<V: Lanes<T = T>>(
        &mut self,
        z: V,
        y: &Cloud<T>,
        coordinates: Range<usize>,
        tile: usize,
        first: usize,
        times: f64,
    ) {
        // Three coordinates at a time share the loads of the tile.
        let mut c = coordinates.start;
        while c < coordinates.end {
            let place = first + c - coordinates.start;
            c += match coordinates.end - c {
                1 | 2 => self.pull_some::<V, 1>(z, y, [c, tile, place], times),
                _ => self.pull_some::<V, 3>(z, y, [c, tile, place], times),
            };
        }
    }

    #[inline(always)]
    fn pull_some<V: Lanes<T = T>, const N: usize>(
        &mut self,
        z: V,
        y: &Cloud<T>,
        [c, tile, place]: [usize; 3],
        times: f64,
    ) -> usize {
        let (mut sums, points) = ([[z; N]; ROWS], &self.points[c..c + N]);
        for (others, factors) in y.all().skip(c).each(self.groups.clone(), N).zip(&self.scratch[tile]) {
            for k in 0..N {
                for row in 0..ROWS {
                    sums[row][k] = z.load(&factors[row]).fma(z.fill(points[k][row]) - z.load(&others[k]), sums[row][k]);
                }
            }
        }
        let outputs = self.sums.len() / ROWS;
        for (row, sums) in sums.iter().enumerate() {
            for (k, sum) in sums.iter().enumerate() {
                self.sums[row * outputs + place + k] += times * sum.sum();
            }
        }
        N
    }
}
