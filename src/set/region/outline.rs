//! Polygons in the plane.

use rstar::primitives::{GeomWithData, Line};
use rstar::{AABB, RTree, RTreeObject};

/// x and y, or longitude and latitude in degrees.
pub type Place = [f64; 2];

/// An edge, with the numbers of its polygon and its ring there. Ring 0 is the outer one.
pub type Edge = GeomWithData<Line<Place>, (usize, usize)>;

/// The union of polygons with holes.
pub struct Outline(pub RTree<Edge>);

impl Outline {
    /// Where edges cross the horizontal line at `y`, from `start` on, sorted by ring and then by x.
    fn crossings(&self, [start, y]: Place) -> Vec<((usize, usize), f64)> {
        let edges = self.0.locate_in_envelope_intersecting(AABB::from_corners([start, y], [f64::MAX, y]));
        let crossing = |edge: &Edge| {
            let Line { from, to } = edge.geom();
            let x = from[0] + (y - from[1]) / (to[1] - from[1]) * (to[0] - from[0]);
            ((from[1] > y) != (to[1] > y) && x >= start).then_some((edge.data, x))
        };
        let mut crossings: Vec<_> = edges.filter_map(crossing).collect();
        crossings.sort_by(|a, b| a.0.cmp(&b.0).then(a.1.total_cmp(&b.1)));
        crossings
    }

    /// Whether `place` is in a polygon's outer ring and none of its holes. Undecided on an edge.
    pub fn contains(&self, place: Place) -> bool {
        self.crossings(place).chunk_by(|a, b| a.0.0 == b.0.0).any(|polygon| {
            let mut around = polygon.chunk_by(|a, b| a.0 == b.0).filter(|ring| ring.len() % 2 == 1);
            around.next().is_some_and(|ring| ring[0].0.1 == 0) && around.next().is_none()
        })
    }

    /// Whether `place` is inside, and at least `margin` from every edge.
    pub fn holds(&self, place: Place, margin: f64) -> bool {
        self.contains(place) && self.0.locate_within_distance(place, margin * margin).next().is_none()
    }

    /// The disjoint stretches `[start, end]` of x that are inside at `y`.
    pub fn stretches(&self, y: f64) -> Vec<[f64; 2]> {
        let mut stretches = Vec::new();
        for polygon in self.crossings([f64::MIN, y]).chunk_by_mut(|a, b| a.0.0 == b.0.0) {
            polygon.sort_by(|a, b| a.1.total_cmp(&b.1));
            stretches.extend(polygon.chunks_exact(2).map(|pair| [pair[0].1, pair[1].1]));
        }
        merge(stretches)
    }

    /// The disjoint stretches of y that edges span.
    pub fn bands(&self) -> Vec<[f64; 2]> {
        merge(self.0.iter().map(|edge| [edge.envelope().lower()[1], edge.envelope().upper()[1]]).collect())
    }

    /// A place near `foot`, which is on `edge`, that the outline [`holds`](Self::holds).
    pub fn step_inside(&self, foot: Place, edge: &Line<Place>, margin: f64) -> Option<Place> {
        let length = edge.length_2().sqrt();
        let along = [0, 1].map(|c| (edge.to[c] - edge.from[c]) / length);
        // A sharp corner has room only some way along its edge, and a seam only to one side.
        let reaches = std::iter::successors(Some(margin), |reach| (*reach < 2.0 * length).then_some(reach * 2.0));
        let steps = reaches.flat_map(|reach| [(0.0, 2.0), (reach, 2.0), (-reach, 2.0), (reach, 5.0), (-reach, 5.0)]);
        let steps = steps.flat_map(|(ahead, aside)| [(ahead, aside * margin), (ahead, -aside * margin)]);
        let step = |(ahead, aside): (f64, f64)| {
            [foot[0] + ahead * along[0] - aside * along[1], foot[1] + ahead * along[1] + aside * along[0]]
        };
        steps.map(step).find(|&place| self.holds(place, margin))
    }
}

/// The union of intervals, without those of length 0.
fn merge(mut intervals: Vec<[f64; 2]>) -> Vec<[f64; 2]> {
    intervals.retain(|[start, end]| start < end);
    intervals.sort_by(|a, b| a[0].total_cmp(&b[0]));
    intervals.dedup_by(|next, kept| {
        let joins = next[0] <= kept[1];
        kept[1] = if joins { kept[1].max(next[1]) } else { kept[1] };
        joins
    });
    intervals
}
