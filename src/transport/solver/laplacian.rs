//! The Hessian of the dual E.1: how mass flows between neighbouring cells as their biases change.
//!
//! It is a graph Laplacian, whose weight between two cells is the source's density integrated over their
//! common face, over the distance between their atoms. Samples that are nudged across a face measure that.

use std::collections::VecDeque;
use std::f64::consts::TAU;

use anyhow::Result;
use ndarray::Array1;
use tch::Tensor;

use crate::kernel::memory::Dense;
use crate::transport::atoms::Atoms;

/// The share of a cell's samples that its nudges should carry out of it.
const CROSSING: f64 = 0.3;
/// Rounds whose crossings are pooled.
const MEMORY: usize = 4;

type Edge = ([u32; 2], f64);

pub struct Laplacian {
    /// The standard deviation of the nudges in each cell.
    pub nudges: Vec<f64>,
    /// For each cell in this round, its samples and those of them that left.
    tally: Vec<[f64; 2]>,
    /// The number of samples and the crossings of each recent round, this one first.
    rounds: VecDeque<(usize, Vec<Edge>)>,
    /// Each atom's nearest of some mass, with the least weight that all of its own edges should have.
    ties: Vec<(u32, f64)>,
}

impl Laplacian {
    /// For at least two atoms, with their `softness` from annealing and the source's `spread`.
    pub fn new(atoms: &Atoms, softness: &[f64], spread: f64) -> Result<Self> {
        let shares = Tensor::from_slice(&atoms.shares);
        let light = shares.topk(2, 0, true, true).0.double_value(&[1]).min(0.5 / atoms.count() as f64);
        let heavy = shares.ge(light).nonzero().view(-1);
        let (_, nearest) = crate::nearest(&atoms.tensor(), &atoms.tensor().index_select(0, &heavy), 2, "euclidean")?;
        let nearest = Dense::<i64>::new(&heavy.take(&nearest));
        let other = |j: usize| nearest[2 * j + usize::from(nearest[2 * j] == j as i64)] as usize;
        let (mut nudges, mut ties) = (Vec::new(), Vec::new());
        for (j, (softness, share)) in softness.iter().zip(&atoms.shares).enumerate() {
            // Softness is about the cell's width times the distance to the next atom.
            let distance = atoms.distance(j, other(j)).max(1e-15);
            let width = (softness / distance).min(spread);
            nudges.push(width / 2.0);
            ties.push((other(j) as u32, 0.3 * share.max(0.1 / atoms.count() as f64) / (width * distance)));
        }
        Ok(Self { nudges, tally: vec![[0.0; 2]; atoms.count()], rounds: [(0, Vec::new())].into(), ties })
    }

    /// The samples that have been nudged in this round.
    pub fn observed(&self) -> usize {
        self.rounds[0].0
    }

    /// Records the cells of samples `before` and `after` their nudges.
    pub fn observe(&mut self, atoms: &Atoms, before: &[i64], after: &[i64]) {
        let (count, edges) = &mut self.rounds[0];
        *count += before.len();
        for (from, to) in before.iter().zip(after).map(|(&from, &to)| (from as usize, to as usize)) {
            self.tally[from][0] += 1.0;
            if from != to {
                self.tally[from][1] += 1.0;
                // A normal nudge carries `nudge / √2π` of a face's density across it, from each side.
                let weight = TAU.sqrt() / (2.0 * self.nudges[from] * atoms.distance(from, to).max(1e-15));
                edges.push(([from.min(to) as u32, from.max(to) as u32], weight));
            }
        }
        merge(edges);
    }

    /// Ends a round, and fits the nudges to the cells' sizes.
    pub fn next_round(&mut self, spread: f64) {
        for (nudge, [count, left]) in self.nudges.iter_mut().zip(self.tally.iter_mut().map(std::mem::take)) {
            *nudge = (*nudge * (CROSSING * count + 3.0) / (left + 3.0)).min(0.5 * spread);
        }
        self.rounds.push_front((0, Vec::new()));
        self.rounds.truncate(MEMORY);
    }

    /// The pooled edges. Adds to `ridge` for cells that those leave loose.
    fn edges(&self, ridge: &mut Array1<f64>) -> Vec<Edge> {
        let total: usize = self.rounds.iter().map(|(count, _)| count).sum();
        let all = self.rounds.iter().flat_map(|(_, edges)| edges);
        let mut edges: Vec<Edge> = all.map(|&(ends, weight)| (ends, weight / total as f64)).collect();
        merge(&mut edges);
        // A cell that few samples met is tied to its neighbour, so that it moves along and by a bounded step.
        let degrees = degrees(&edges, self.ties.len());
        let lack = |j: usize| self.ties[j].1 - degrees[j];
        for (j, &(other, least)) in self.ties.iter().enumerate() {
            // Some of the tie always stays, for light cells whose only edges are to one another.
            edges.push(([j as u32, other], lack(j).max(0.03 * least)));
            // Two such cells could otherwise drift off together.
            ridge[j] += if lack(other as usize) > 0.0 { lack(j).max(0.0) } else { 0.0 };
        }
        edges
    }

    /// The Newton step for the missing masses `residual`, by conjugate gradients, with `ridge` on the diagonal.
    pub fn solve(&self, mut residual: Array1<f64>, mut ridge: Array1<f64>) -> Array1<f64> {
        let edges = self.edges(&mut ridge);
        let diagonal = degrees(&edges, residual.len()) + &ridge;
        let (mut step, mut direction) = (Array1::zeros(residual.len()), &residual / &diagonal);
        let (mut size, start) = (residual.dot(&direction), residual.dot(&direction));
        for _ in 0..2000 {
            if size <= 1e-5 * start {
                break;
            }
            let mut image = &direction * &ridge;
            for &(ends, weight) in &edges {
                let [j, k] = ends.map(|end| end as usize);
                let flow = weight * (direction[j] - direction[k]);
                (image[j], image[k]) = (image[j] + flow, image[k] - flow);
            }
            let length = size / direction.dot(&image);
            step.scaled_add(length, &direction);
            residual.scaled_add(-length, &image);
            let scaled = &residual / &diagonal;
            let next = residual.dot(&scaled);
            (direction, size) = (scaled + direction * (next / size), next);
        }
        step
    }
}

/// Leaves one edge for each pair of cells, with the sum of their weights.
fn merge(edges: &mut Vec<Edge>) {
    edges.sort_by_key(|([j, k], _)| u64::from(*j) << 32 | u64::from(*k));
    edges.dedup_by(|next, kept| {
        kept.1 += if next.0 == kept.0 { next.1 } else { 0.0 };
        next.0 == kept.0
    });
}

fn degrees(edges: &[Edge], count: usize) -> Array1<f64> {
    let mut degrees = Array1::zeros(count);
    edges.iter().for_each(|(ends, weight)| ends.iter().for_each(|&end| degrees[end as usize] += weight));
    degrees
}
