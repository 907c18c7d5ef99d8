//! Sorts draws from one forecast into distinct answers, and into patches that each suit a ball.

use anyhow::Result;
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use tch::Tensor;

/// The most answers in a forecast, and the most patches in a region.
pub const PATCHES: usize = 8;
const LLOYD_ROUNDS: usize = 4;
/// Two groups are distinct if the density between them falls below this share of the lesser's,
const VALLEY: f32 = 0.6;
/// and either by this many standard errors, or to below this share.
const EMPTY: f32 = 0.1;
const SURE: f32 = 2.5;
/// An answer is cut into its cells if their balls take up less than this share of its own ball.
const SAVING: f32 = 0.6;

/// The distance below which two answers are never distinct, given the indices of the particles that training `met`.
/// Gaps of a few times their spacing come from rounding, or from having few rows.
pub fn resolution(coordinates: &Tensor, met: &Tensor) -> Result<f64> {
    let points = coordinates.index_select(0, &met.bincount::<Tensor>(None, 0).nonzero().squeeze_dim(1));
    let (distances, _) = crate::nearest(&points, &points, points.size()[0].min(5), "euclidean")?;
    Ok((3.0 * distances.select(1, -1).median().double_value(&[])).min(0.5))
}

fn squared(a: ArrayView1<f32>, b: ArrayView1<f32>) -> f32 {
    a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum()
}

/// Some of the draws.
struct Group {
    draws: Vec<usize>,
    centre: Array1<f32>,
}

/// A forecast's draws, one in each column.
struct Draws<'a>(ArrayView2<'a, f32>);

impl Draws<'_> {
    fn group(&self, draws: Vec<usize>) -> Group {
        let mean = |row: ArrayView1<f32>| draws.iter().map(|&draw| row[draw]).sum::<f32>() / draws.len() as f32;
        Group { centre: self.0.map_axis(Axis(1), mean), draws }
    }

    /// The squared distance of each draw from `point`.
    fn squared_from(&self, point: ArrayView1<f32>) -> Array1<f32> {
        let mut sums = Array1::zeros(self.0.ncols());
        for (row, &centre) in self.0.rows().into_iter().zip(point) {
            sums.zip_mut_with(&row, |sum, x| *sum += (x - centre) * (x - centre));
        }
        sums
    }

    /// k-means, seeded like k-means++ but with the median draw in place of a random one.
    fn cells(&self) -> Vec<Group> {
        let mut nearest = vec![(f32::INFINITY, 0); self.0.ncols()];
        let offer = |nearest: &mut [(f32, usize)], cell: usize, centre: ArrayView1<f32>| {
            for (best, distance) in nearest.iter_mut().zip(self.squared_from(centre)) {
                *best = if distance < best.0 { (distance, cell) } else { *best };
            }
        };
        let mut seed = self.0.ncols() / 2;
        for cell in 0..PATCHES {
            offer(&mut nearest, cell, self.0.column(seed));
            let mut left = nearest.iter().map(|best| best.0).sum::<f32>() / 2.0;
            let passed = |best: &(f32, usize)| {
                left -= best.0;
                left < 0.0
            };
            let Some(next) = nearest.iter().position(passed) else { break };
            seed = next;
        }
        let gather = |nearest: &[(f32, usize)]| {
            let mut cells = vec![Vec::new(); PATCHES];
            nearest.iter().enumerate().for_each(|(draw, best)| cells[best.1].push(draw));
            cells.into_iter().filter(|draws| !draws.is_empty()).map(|draws| self.group(draws)).collect::<Vec<_>>()
        };
        for _ in 0..LLOYD_ROUNDS {
            let cells = gather(&nearest);
            nearest.fill((f32::INFINITY, 0));
            cells.iter().enumerate().for_each(|(index, cell)| offer(&mut nearest, index, cell.centre.view()));
        }
        gather(&nearest)
    }

    /// Whether the draws of two groups thin out along the line between their centres.
    fn are_distinct(&self, a: &Group, b: &Group, resolution: f32) -> bool {
        let gap = squared(a.centre.view(), b.centre.view());
        if gap <= resolution * resolution {
            return false;
        }
        // How far along the line each draw is, from 0 at one centre to 1 at the other.
        let along = (self.squared_from(a.centre.view()) - self.squared_from(b.centre.view())) / (2.0 * gap) + 0.5;
        let along: Vec<f32> = a.draws.iter().chain(&b.draws).map(|&draw| along[draw]).collect();
        let reach = (resolution / gap.sqrt() / 2.0).max(0.125);
        // The draws near a place, and the variance of their number. Those of one particle are a single piece of evidence.
        let near = |place: f32| {
            let particles = along.chunk_by(|a, b| a == b).filter(|same| (same[0] - place).abs() <= reach);
            particles.map(|same| same.len() as f32).fold((0.0, 0.0), |(sum, variance), n| (sum + n, variance + n * n))
        };
        let least = |places: &[f32]| places.iter().map(|&place| near(place)).min_by(|a, b| a.0.total_cmp(&b.0));
        let (Some(lesser), Some(valley)) = (least(&[0.0, 1.0]), least(&[0.25, 0.375, 0.5, 0.625, 0.75])) else {
            return false;
        };
        let is_sure = lesser.0 - valley.0 > SURE * (lesser.1 + valley.1).sqrt();
        (is_sure && valley.0 < VALLEY * lesser.0) || valley.0 + 0.5 < EMPTY * lesser.0
    }

    /// Joins cells, nearest first, until all groups are distinct. Returns each group with its cells.
    fn answers(&self, cells: &[Group], resolution: f32) -> Vec<(Group, Vec<usize>)> {
        let apart = Array2::from_shape_fn((cells.len(), cells.len()), |(a, b)| {
            squared(cells[a].centre.view(), cells[b].centre.view())
        });
        let mut groups: Vec<_> =
            cells.iter().enumerate().map(|(i, cell)| (self.group(cell.draws.clone()), vec![i])).collect();
        loop {
            let gap = |&(a, b): &(usize, usize)| {
                let gaps = groups[a].1.iter().flat_map(|&i| groups[b].1.iter().map(move |&j| (i, j)));
                gaps.map(|pair| apart[pair]).fold(f32::INFINITY, f32::min)
            };
            let mut pairs: Vec<_> = (0..groups.len()).flat_map(|b| (0..b).map(move |a| (a, b))).collect();
            pairs.sort_by(|x, y| gap(x).total_cmp(&gap(y)));
            let joins = |&(a, b): &(usize, usize)| !self.are_distinct(&groups[a].0, &groups[b].0, resolution);
            let Some((a, b)) = pairs.into_iter().find(joins) else { return groups };
            let (other, other_cells) = groups.remove(b);
            groups[a].0 = self.group([&groups[a].0.draws[..], &other.draws].concat());
            groups[a].1.extend(other_cells);
        }
    }

    /// The mean squared distance of a group's draws from their centre.
    fn variance(&self, group: &Group) -> f32 {
        let squares = self.squared_from(group.centre.view());
        group.draws.iter().map(|&draw| squares[draw]).sum::<f32>() / group.draws.len() as f32
    }
}

/// For each column of `draws`, writes the index of its answer, likeliest first, and that of its patch.
/// `dimension` is that of the space.
pub fn label(draws: ArrayView2<f32>, dimension: usize, resolution: f32, answers: &mut [i64], patches: &mut [i64]) {
    let draws = Draws(draws);
    let cells = draws.cells();
    let mut groups = draws.answers(&cells, resolution);
    groups.sort_by_key(|(group, _)| std::cmp::Reverse(group.draws.len()));
    let (floor, mut patch) = ((resolution / 6.0).powi(2), 0);
    for (answer, (group, own)) in groups.iter().enumerate() {
        group.draws.iter().for_each(|&draw| answers[draw] = answer as i64);
        let whole = draws.variance(group) + floor;
        let own: Vec<&Group> = own.iter().map(|&cell| &cells[cell]).collect();
        // Beyond three dimensions, cells look smaller than they are, since a few draws fix their centres.
        let volume = |cell: &&Group| ((draws.variance(cell) + floor) / whole).sqrt().powi(dimension.min(3) as i32);
        for part in if own.iter().map(volume).sum::<f32>() < SAVING { own } else { vec![group] } {
            part.draws.iter().for_each(|&draw| patches[draw] = patch);
            patch += 1;
        }
    }
}
