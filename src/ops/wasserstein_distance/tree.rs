//! A basis of the network simplex method: a spanning tree of both samples and a root.
//!
//! The textbook method updates every potential below the new arc at each pivot, which takes nearly
//! all of its time on a sparse graph. This tree keeps no potentials. A pivot walks only its cycle,
//! which also gives the arc's exact reduced cost, and [`Tree::duals`] finds them all when asked.

use super::costs::Arc;

/// A node, with the arc to its parent. Arcs run from sources to sinks, and from sources through the
/// root to sinks, so a source's arc leads up the tree and a sink's leads down.
#[derive(Clone, Copy)]
struct Node {
    parent: u32,
    /// Nodes in its subtree.
    size: u32,
    /// Its potential less its parent's: the arc's cost for a source, and minus that for a sink.
    rise: f64,
}

/// Sources, then sinks, then the root.
pub struct Tree {
    nodes: Vec<Node>,
    flows: Vec<i64>,
    sources: u32,
    /// The two halves of the last cycle, each from an end of the new arc up to the apex.
    paths: [Vec<u32>; 2],
}

impl Tree {
    /// With all of the positive `masses` passing through the root.
    pub fn new(masses: [&[i64]; 2]) -> Self {
        let flows = masses.concat();
        let root = flows.len() as u32;
        let mut nodes = vec![Node { parent: root, size: 1, rise: 0.0 }; flows.len() + 1];
        nodes[flows.len()].size = root + 1;
        Self { nodes, flows, sources: masses[0].len() as u32, paths: Default::default() }
    }

    fn root(&self) -> u32 {
        self.flows.len() as u32
    }

    /// Makes the way from a source through the root to a sink cost the sum of their `duals` and a `toll`.
    pub fn anchor(&mut self, [sources, sinks]: &[Vec<f64>; 2], toll: f64) {
        let (root, rises) = (self.root(), sources.iter().copied().chain(sinks.iter().map(|dual| -dual - toll)));
        let children = self.nodes.iter_mut().zip(rises).filter(|(node, _)| node.parent == root);
        children.for_each(|(node, rise)| node.rise = rise);
    }

    /// Whether any mass still passes through the root.
    pub fn uses_root(&self) -> bool {
        self.nodes.iter().zip(&self.flows).any(|(node, &flow)| node.parent == self.root() && flow > 0)
    }

    /// The arcs between the samples that carry mass, with their flows.
    pub fn plan(&self) -> impl Iterator<Item = (Arc, i64)> {
        let arcs = (0..self.root()).zip(&self.nodes).zip(&self.flows);
        arcs.filter(|((_, node), flow)| node.parent != self.root() && **flow > 0).map(|((index, node), &flow)| {
            let ends = [index.min(node.parent), index.max(node.parent) - self.sources];
            (Arc { ends, cost: node.rise.abs() }, flow)
        })
    }

    /// The duals of the sources and of the sinks, which sum to the cost on each arc of the tree.
    pub fn duals(&mut self) -> [Vec<f64>; 2] {
        let mut out = vec![f64::NAN; self.nodes.len()];
        out[self.root() as usize] = 0.0;
        let pending = &mut self.paths[0];
        pending.clear();
        for start in 0..self.flows.len() {
            let mut known = start;
            while out[known].is_nan() {
                pending.push(known as u32);
                known = self.nodes[known].parent as usize;
            }
            let mut potential = out[known];
            while let Some(node) = pending.pop() {
                potential += self.nodes[node as usize].rise;
                out[node as usize] = potential;
            }
        }
        let sinks = out.drain(self.sources as usize..self.flows.len()).map(|potential| -potential).collect();
        out.pop();
        [out, sinks]
    }

    /// Brings in `arc`, if that saves more than rounding could.
    pub fn pivot(&mut self, arc: Arc) -> bool {
        let (source, sink, cost) = (arc.ends[0], arc.ends[1] + self.sources, arc.cost);
        let (rise, magnitude) = self.walk(source, sink);
        if cost + rise >= -1e-14 * (cost + magnitude) {
            return false;
        }
        // Flow falls on the arcs of sources above the source, and of sinks above the sink. Of those that
        // block it, the last from the apex leaves, which rules out cycling (Cunningham 1976).
        let (mut amount, mut leaving) = (i64::MAX, (0, 0));
        for (side, path) in self.paths.iter().enumerate() {
            // Sources and sinks alternate along a path.
            for (position, &node) in path.iter().enumerate().step_by(2) {
                if self.flows[node as usize] - (side as i64) < amount {
                    (amount, leaving) = (self.flows[node as usize], (side, position));
                }
            }
        }
        if amount > 0 {
            for path in &self.paths {
                for (position, &node) in path.iter().enumerate() {
                    self.flows[node as usize] += if position % 2 == 0 { -amount } else { amount };
                }
            }
        }
        let (side, position) = leaving;
        let (stem, above) = self.paths[side].split_at(position + 1);
        let moved = self.nodes[stem[position] as usize].size;
        above.iter().for_each(|&node| self.nodes[node as usize].size -= moved);
        self.paths[1 - side].iter().for_each(|&node| self.nodes[node as usize].size += moved);
        // The part that was cut off now hangs from the new arc, so the stem turns upside down.
        let (parent, rise) = if side == 0 { (sink, cost) } else { (source, -cost) };
        let (mut new, mut flow) = (Node { parent, size: moved, rise }, amount);
        for &node in stem {
            let old = std::mem::replace(&mut self.nodes[node as usize], new);
            std::mem::swap(&mut self.flows[node as usize], &mut flow);
            new = Node { parent: node, size: moved - old.size, rise: -old.rise };
        }
        true
    }

    /// Fills `paths`, and returns the sink's potential less the source's, and the sum of the costs on the way.
    fn walk(&mut self, mut source: u32, mut sink: u32) -> (f64, f64) {
        let [up, down] = &mut self.paths;
        let (mut rise, mut magnitude) = (0.0, 0.0);
        up.clear();
        down.clear();
        while source != sink {
            // The smaller subtree cannot hold the other node.
            let (a, b) = (self.nodes[source as usize], self.nodes[sink as usize]);
            if a.size < b.size {
                up.push(source);
                (source, rise, magnitude) = (a.parent, rise - a.rise, magnitude + a.rise.abs());
            } else {
                down.push(sink);
                (sink, rise, magnitude) = (b.parent, rise + b.rise, magnitude + b.rise.abs());
            }
        }
        (rise, magnitude)
    }
}
