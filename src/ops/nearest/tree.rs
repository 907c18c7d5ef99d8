//! A k-d tree whose nodes have one child per lane, so that one vector prices all of a node's boxes.

use crate::kernel::elementary::wrap;
use crate::kernel::least::Least;
use crate::kernel::runtime::{parallel, parallel_rows, threads};
use crate::kernel::simd::{Block, Lanes, Real, simd};
use crate::kernel::sums::first;
use crate::space::Manifold;
use crate::space::cloud::{Cloud, broadcast};

/// A particle's index, and its position along the axis being split.
type Item = (f32, u32);

/// Boxes by their centres and half sides. Each holds one group of the level below.
struct Level<T> {
    centres: Cloud<T>,
    halves: Cloud<T>,
}

pub struct Tree<T> {
    manifold: Manifold,
    /// The particles in the tree's order, and their indices before.
    leaves: Cloud<T>,
    order: Vec<Item>,
    /// From the lowest up to the root, which is one group.
    levels: Vec<Level<T>>,
}

/// Splits along the longest side, at a power of two, so that aligned runs of items are cells.
fn split<'a, T: Real>(
    cloud: &Cloud<T>,
    items: &'a mut [Item],
    sides: &mut [(f32, f32)],
    shift: &[T],
) -> (usize, f32, [&'a mut [Item]; 2]) {
    let longest = |a: &usize, b: &usize| (sides[*a].1 - sides[*a].0).total_cmp(&(sides[*b].1 - sides[*b].0));
    let (axis, half) = ((0..sides.len()).max_by(longest).unwrap_or(0), items.len().next_power_of_two() / 2);
    items.iter_mut().for_each(|item| item.0 = (cloud.get(item.1 as usize, axis) - shift[axis]).wide() as f32);
    let middle = items.select_nth_unstable_by(half, |a, b| a.0.total_cmp(&b.0)).1.0;
    (axis, middle, items.split_at_mut(half).into())
}

fn arrange<T: Real>(cloud: &Cloud<T>, items: &mut [Item], sides: &mut [(f32, f32)], shift: &[T]) {
    if items.len() <= T::LANES {
        return;
    }
    let (axis, middle, [low, high]) = split(cloud, items, sides, shift);
    let side = sides[axis];
    for (items, part) in [(low, (side.0, middle)), (high, (middle, side.1))] {
        sides[axis] = part;
        arrange(cloud, items, sides, shift);
    }
    sides[axis] = side;
}

impl<T: Real> Level<T> {
    /// The boxes around each group of boxes, or of points if there are no `halves`.
    fn around(centres: &Cloud<T>, halves: Option<&Cloud<T>>) -> Self {
        let (mut middles, mut sides) = (Vec::new(), Vec::new());
        simd!(T, |z| for (i, centre) in centres.blocks.iter().enumerate() {
            let half = if let Some(halves) = halves { z.load(&halves.blocks[i]) } else { z };
            let (low, high) = ((z.load(centre) - half).smallest().wide(), (z.load(centre) + half).largest().wide());
            middles.push(T::of(low / 2.0 + high / 2.0));
            // A little more, so that rounding never puts a point outside.
            sides.push(T::of((high - low) / 2.0 + 2.0 * T::EPS * low.abs().max(high.abs())));
        });
        Self { centres: Cloud::from_rows(&middles, centres.width), halves: Cloud::from_rows(&sides, centres.width) }
    }
}

impl<T: Real> Tree<T> {
    pub fn new(particles: &Cloud<T>, manifold: Manifold) -> Self {
        let (count, width) = (particles.count, particles.width);
        let shift: Vec<T> = (0..width).map(|c| particles.get(0, c)).collect();
        let extent = |c: usize| {
            let sample =
                (0..count).step_by(count.div_ceil(256)).map(|i| (particles.get(i, c) - shift[c]).wide() as f32);
            sample.fold((0.0, 0.0), |(low, high): (f32, f32), x| (low.min(x), high.max(x)))
        };
        let mut order: Vec<Item> = (0..count as u32).map(|index| (0.0, index)).collect();
        let mut cells = vec![(&mut order[..], (0..width).map(extent).collect::<Vec<_>>())];
        while cells.len() < 2 * threads(count, 32) - 1 {
            cells.sort_by_key(|cell| cell.0.len());
            let (items, mut sides) = cells.pop().expect("there is a cell");
            let (axis, middle, [low, high]) = split(particles, items, &mut sides, &shift);
            let mut upper = sides.clone();
            (sides[axis].1, upper[axis].0) = (middle, middle);
            cells.extend([(low, sides), (high, upper)]);
        }
        parallel(cells, |(items, mut sides)| arrange(particles, items, &mut sides, &shift));
        let rows: Vec<T> =
            order.iter().flat_map(|item| (0..width).map(|c| particles.get(item.1 as usize, c))).collect();
        let leaves = Cloud::from_rows(&rows, width);
        let mut levels = vec![Level::around(&leaves, None)];
        while let Some(top) = levels.last().filter(|top| top.centres.groups() > 1) {
            levels.push(Level::around(&top.centres, Some(&top.halves)));
        }
        Self { manifold, leaves, order, levels }
    }

    /// The squared distances from `x` to one group of boxes or points; infinite past the last.
    #[inline(always)]
    fn squared<V: Lanes<T = T>>(
        &self,
        z: V,
        x: &[Block<T>],
        centres: &Cloud<T>,
        halves: Option<&Cloud<T>>,
        group: usize,
    ) -> V {
        let (start, mut sums) = (group * x.len(), [z; 2]);
        // A rotation is as near as the nearer of its two quaternions.
        for (sum, sign) in sums.iter_mut().zip([1.0, -1.0]).take(1 + usize::from(self.manifold == Manifold::Rotation)) {
            for (c, (x, centre)) in x.iter().zip(&centres.blocks[start..]).enumerate() {
                let mut gap = z.load(centre) - z.load(x) * sign;
                if self.manifold == Manifold::Angles {
                    gap = wrap(gap);
                }
                if let Some(halves) = halves {
                    gap = (gap.abs() - z.load(&halves.blocks[start + c])).max(z);
                }
                *sum = gap.fma(gap, *sum);
            }
        }
        let sum = if self.manifold == Manifold::Rotation { sums[0].min(sums[1]) } else { sums[0] };
        sum.or_else(z.lane_numbers().lt(z.splat((centres.count - group * T::LANES) as f64)), z.splat(f64::INFINITY))
    }

    /// Writes the indices of the `k` particles nearest to each of `points`.
    pub fn search(&self, points: &Cloud<T>, k: usize, out: &mut [i64]) {
        parallel_rows(out, k, 1024, |rows, out| {
            let (mut least, mut x, root) = (Least::new(k), vec![Block::ZERO; points.width], self.levels.len() - 1);
            // For each level on the path from the root: its group, and how far the boxes not yet opened are.
            let (mut groups, mut prices) = (vec![0; root + 1], vec![Block::ZERO; root + 1]);
            for (row, out) in rows.zip(out.chunks_mut(k)) {
                broadcast((0..points.width).map(|c| points.get(row, c).wide()), &mut x);
                simd!(T, |z| {
                    let mut depth = root;
                    self.squared(z, &x, &self.levels[root].centres, Some(&self.levels[root].halves), 0)
                        .store(&mut prices[root]);
                    while depth <= root {
                        let price = z.load(&prices[depth]);
                        if first(z, price.lt(z.fill(least.bound))).is_none() {
                            depth += 1;
                            continue;
                        }
                        let lane = first(z, price.le(z.fill(price.smallest()))).unwrap_or(0);
                        let others = (z.lane_numbers() - lane as f64).abs().positive();
                        price.or_else(others, z.splat(f64::INFINITY)).store(&mut prices[depth]);
                        let child = groups[depth] * T::LANES + lane;
                        if depth == 0 {
                            least.offer_lanes(z, self.squared(z, &x, &self.leaves, None, child), child * T::LANES);
                        } else {
                            depth -= 1;
                            let level = &self.levels[depth];
                            self.squared(z, &x, &level.centres, Some(&level.halves), child).store(&mut prices[depth]);
                            groups[depth] = child;
                        }
                    }
                });
                least.finish(out);
                out.iter_mut().for_each(|index| *index = i64::from(self.order[*index as usize].1));
            }
        });
    }
}
