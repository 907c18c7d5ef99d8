//! Edges that are straight in longitude and latitude, as curves on the sphere.

use anyhow::{Result, ensure};
use rstar::RTree;
use rstar::primitives::{GeomWithData, Line};

use super::MAX_VERTICES;
use super::outline::{Edge, Place};

pub fn direction([longitude, latitude]: Place) -> [f64; 3] {
    let ((y, x), (z, radius)) = (longitude.to_radians().sin_cos(), latitude.to_radians().sin_cos());
    [radius * x, radius * y, z]
}

pub fn place([x, y, z]: [f64; 3]) -> Place {
    [y.atan2(x).to_degrees(), z.atan2(x.hypot(y)).to_degrees()]
}

fn between(edge: &Line<Place>, share: f64) -> Place {
    [0, 1].map(|c| edge.from[c] + share * (edge.to[c] - edge.from[c]))
}

/// The edges in pieces of at most a degree, each found by its chord.
pub struct Globe {
    pieces: RTree<GeomWithData<Line<[f64; 3]>, Line<Place>>>,
    /// A bound on how far a piece strays from its chord.
    sag: f64,
}

impl Globe {
    pub fn new(edges: &[Edge]) -> Result<Self> {
        let (mut pieces, mut longest) = (Vec::new(), 0.0f64);
        for edge in edges.iter().map(Edge::geom) {
            let Line { from, to } = edge;
            ensure!(
                from[0].abs() <= 360.0 && from[1].abs() <= 90.0 + 1e-9,
                "expected [longitude, latitude] in degrees, got {from:?}; swap them, or convert the file to WGS 84"
            );
            let (span, at_pole) = ((to[0] - from[0]).abs(), from[1].abs().min(to[1].abs()) >= 90.0);
            ensure!(
                span <= 180.0 || (span - 360.0).abs() < 1e-6 || at_pole,
                "the edge from {from:?} to {to:?} could go either way round the globe; to cross the date line \
                 split the polygon there or count longitudes on past 180, and otherwise add a vertex on the edge"
            );
            let length = edge.length_2().sqrt();
            let count = length.ceil();
            let many = pieces.len() as f64 + count > 2.0 * MAX_VERTICES as f64;
            ensure!(!many, "expected an outline at most {MAX_VERTICES} degrees long; simplify the region");
            longest = longest.max(length / count);
            pieces.extend((0..count as usize).map(|i| {
                let [from, to] = [i, i + 1].map(|i| between(edge, i as f64 / count));
                GeomWithData::new(Line::new(direction(from), direction(to)), Line::new(from, to))
            }));
        }
        Ok(Self { pieces: RTree::bulk_load(pieces), sag: longest.to_radians().powi(2) / 4.0 })
    }

    /// The point of an edge nearest to the unit vector `point`, and the piece that it is on.
    pub fn nearest(&self, point: [f64; 3]) -> (Place, Line<Place>) {
        let gap = |place: Place| direction(place).iter().zip(point).fold(0.0, |gap, (a, b)| (a - b).hypot(gap));
        let mut best = (f64::INFINITY, [0.0; 2], Line::new([0.0; 2], [0.0; 2]));
        for (piece, squared) in self.pieces.nearest_neighbor_iter_with_distance_2(point) {
            if squared.sqrt() - self.sag > best.0 {
                break;
            }
            let foot = between(&piece.data, crate::kernel::valley::bottom(|share| gap(between(&piece.data, share))));
            if gap(foot) < best.0 {
                best = (gap(foot), foot, piece.data);
            }
        }
        (best.1, best.2)
    }
}
