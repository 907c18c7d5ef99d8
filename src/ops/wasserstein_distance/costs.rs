//! Costs between two clouds, computed when needed and never stored.

use crate::kernel::elementary::{exp, ln};
use crate::kernel::runtime::{parallel, ranges};
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat_mut, simd};
use crate::kernel::sums::lanes;
use crate::space::Space;
use crate::space::cloud::Cloud;
use crate::space::metric::{Metric, Strided};

/// Numbers in the part of a cloud that a band of rows is measured against, so that it stays in the cache.
const TILE: usize = 4096;
const BAND: usize = 64;

/// A point of one cloud, a point of another, and the cost between them.
#[derive(Clone, Copy)]
pub struct Arc {
    pub ends: [u32; 2],
    pub cost: f64,
}

impl Arc {
    pub fn reversed(self) -> Self {
        Self { ends: [self.ends[1], self.ends[0]], ..self }
    }

    /// The cost less the dual of each end.
    pub fn reduced(&self, duals: &[Vec<f64>; 2]) -> f64 {
        self.cost - duals[0][self.ends[0] as usize] - duals[1][self.ends[1] as usize]
    }
}

/// The cost `(distance / unit)ᵖ`.
pub struct Costs<'a> {
    pub space: &'a Space,
    pub p: f64,
    pub unit: f64,
}

/// The points of `cloud` at `indices`.
pub fn pick(cloud: &Cloud<f64>, indices: &[usize]) -> Cloud<f64> {
    let rows = indices.iter().flat_map(|&i| (0..cloud.width).map(move |c| cloud.get(i, c)));
    Cloud::from_rows(&rows.collect::<Vec<_>>(), cloud.width)
}

/// The best arcs found so far for one point, with their values, and the value that another must beat.
struct Shortlist {
    arcs: Vec<(f64, Arc)>,
    ceiling: f64,
}

impl Shortlist {
    fn offer(&mut self, value: f64, arc: Arc, most: usize) {
        if value < self.ceiling {
            self.arcs.insert(self.arcs.partition_point(|(other, _)| *other <= value), (value, arc));
            self.arcs.truncate(most);
            self.ceiling = self.arcs.get(most - 1).map_or(self.ceiling, |(worst, _)| *worst);
        }
    }
}

impl<'a> Costs<'a> {
    /// With a unit near the greatest distance, so that no power overflows.
    pub fn new(space: &'a Space, p: f64, clouds: &[Cloud<f64>; 2]) -> Self {
        let (plain, first) = (Self { space, p: 1.0, unit: 1.0 }, pick(&clouds[0], &[0]));
        let arcs = clouds.iter().flat_map(|cloud| plain.transform(cloud, &first, &[0.0], 1).0);
        let reach = arcs.fold(0.0, f64::max);
        Self { space, p, unit: if reach > 0.0 { reach } else { 1.0 } }
    }

    /// The greatest duals for `from` that `duals` for `to` allow, and each point's `count` tightest arcs.
    pub fn transform(&self, from: &Cloud<f64>, to: &Cloud<f64>, duals: &[f64], count: usize) -> (Vec<f64>, Vec<Arc>) {
        let mut own = vec![f64::INFINITY; from.count];
        let arcs = self.cheapest([from, to], [&own, duals], count);
        for Arc { ends: [i, j], cost } in &arcs {
            own[*i as usize] = own[*i as usize].min(cost - duals[*j as usize]);
        }
        (own, arcs)
    }

    /// For each point of the first cloud, its arcs of most negative reduced cost, up to `count`.
    pub fn cheapest(&self, [from, to]: [&Cloud<f64>; 2], [own, duals]: [&[f64]; 2], count: usize) -> Vec<Arc> {
        let mut padded = blocks::<f64>(to.count);
        flat_mut(&mut padded).fill(f64::NEG_INFINITY);
        flat_mut(&mut padded)[..to.count].copy_from_slice(duals);
        let tile = (TILE / f64::LANES / to.width).max(8);
        let tiles = to.groups().div_ceil(tile);
        let found = parallel(ranges(from.count, to.count * to.width), |rows| {
            let metric = Metric::<f64>::new(self.space);
            let (mut point, mut costs, mut found) = (vec![Block::ZERO; to.width], vec![Block::ZERO; tile], Vec::new());
            for band in rows.collect::<Vec<_>>().chunks(BAND) {
                let shortlist = |&i: &usize| Shortlist { arcs: Vec::with_capacity(count + 1), ceiling: own[i] };
                let mut lists: Vec<_> = band.iter().map(shortlist).collect();
                // Each row starts at its own place. Otherwise rows with ties would all choose the same arcs.
                for first in (0..tiles).map(|t| (t + band[0] / BAND) % tiles * tile) {
                    let costs = &mut costs[..tile.min(to.groups() - first)];
                    for (&i, list) in band.iter().zip(&mut lists) {
                        from.broadcast(i, 0..to.width, &mut point);
                        metric.squared([Strided(&point, 0), to.from_group(first)], costs);
                        self.raise(costs);
                        scan(costs, &padded[first..], [i, first], list, count);
                    }
                }
                found.extend(lists.iter().flat_map(|list| &list.arcs).map(|(_, arc)| *arc));
            }
            found
        });
        found.concat()
    }

    /// Turns squared distances into costs.
    fn raise(&self, squares: &mut [Block<f64>]) {
        let (p, factor) = (self.p, self.unit.powi(-2));
        simd!(f64, |z| for block in squares {
            let squared = z.load(block) * factor;
            let cost = match p {
                1.0 => squared.sqrt(),
                2.0 => squared,
                _ => exp(ln(squared) * (p / 2.0)).only(squared.positive()),
            };
            cost.store(block);
        });
    }
}

/// Offers to the list of `row` the points in the groups from `first` on.
fn scan(costs: &[Block<f64>], duals: &[Block<f64>], [row, first]: [usize; 2], list: &mut Shortlist, count: usize) {
    let start = row % costs.len();
    simd!(f64, |z| for groups in [start..costs.len(), 0..start] {
        for group in groups {
            let (costs, duals) = (&costs[group], &duals[group]);
            for lane in lanes(z, (z.load(costs) - z.load(duals)).lt(z.splat(list.ceiling))) {
                let ends = [row as u32, ((first + group) * f64::LANES + lane) as u32];
                list.offer(costs[lane] - duals[lane], Arc { ends, cost: costs[lane] }, count);
            }
        }
    });
}
