//! A region made of polygons, on the sphere or in the plane.

pub mod geojson;
mod globe;
mod outline;

use anyhow::{Result, ensure};
use rstar::RTree;
use rstar::primitives::Line;
use tch::Tensor;

use super::shape::{Precision, Shape, change_rows, rows_of};
use super::spread::{Spread, thin};
use crate::kernel::memory::Dense;
use crate::space::Space;
use globe::Globe;
use outline::{Edge, Outline, Place};

/// The most vertices of all polygons together.
const MAX_VERTICES: usize = 2_000_000;

/// Horizontal lines across the region, on which particles lie.
const LINES: usize = 2048;

pub struct Region {
    vertices: Vec<f64>,
    outline: Outline,
    /// On the sphere.
    globe: Option<Globe>,
    /// The largest coordinate, which sets the size of rounding.
    extent: f64,
    /// `(y, [start, end])` of the parts of the [`LINES`] that are inside.
    stretches: Vec<(f64, [f64; 2])>,
}

/// The edges of `rings`, closing those that the file left open.
fn edges(rings: &[Vec<usize>], mut vertices: &[Place]) -> Result<Vec<Edge>> {
    let mut edges = Vec::with_capacity(vertices.len());
    for (polygon, sizes) in rings.iter().enumerate() {
        for (ring, &size) in sizes.iter().enumerate() {
            let name = || format!("ring {} of polygon {}", ring + 1, polygon + 1);
            ensure!((3..=vertices.len()).contains(&size), "{} expected at least 3 vertices, got {size}", name());
            let (own, later) = vertices.split_at(size);
            let pairs = own.iter().zip(own.iter().cycle().skip(1)).filter(|(from, to)| from != to);
            edges.extend(pairs.map(|(&from, &to)| Edge::new(Line::new(from, to), (polygon, ring))));
            vertices = later;
        }
    }
    ensure!(vertices.is_empty(), "expected every vertex in a ring, got {} more", vertices.len());
    Ok(edges)
}

impl Region {
    pub fn new(rings: &[Vec<usize>], vertices: &Tensor, on_sphere: bool) -> Result<Self> {
        let fits = vertices.size2().is_ok_and(|(count, width)| count <= MAX_VERTICES as i64 && width == 2);
        ensure!(fits, "expected at most {MAX_VERTICES} vertices [x, y], got shape {:?}", vertices.size());
        let vertices = Dense::<f64>::new(vertices).to_vec();
        ensure!(vertices.iter().all(|x| x.abs() < 1e100), "expected finite coordinates below 1e100");
        let edges = edges(rings, vertices.as_chunks().0)?;
        let globe = on_sphere.then(|| Globe::new(&edges)).transpose()?;
        let extent = vertices.iter().fold(if on_sphere { 360.0 } else { 0.0 }, |extent, x| x.abs().max(extent));
        let outline = Outline(RTree::bulk_load(edges));
        let middles: Vec<_> = (0..LINES).map(|line| (line as f64 + 0.5) / LINES as f64).collect();
        let heights = locate(&outline.bands(), |[low, high]| high - low, &middles);
        let heights = heights.into_iter().map(|([low, high], share)| low + share * (high - low));
        let stretches: Vec<_> = heights.flat_map(|y| outline.stretches(y).into_iter().map(move |x| (y, x))).collect();
        let has_area = stretches.iter().any(|(_, [start, end])| end - start > 1e-12 * extent);
        ensure!(has_area, "the region is empty: expected a polygon with some area");
        Ok(Self { vertices, outline, globe, extent, stretches })
    }

    fn write(&self, place: Place, point: &mut [f64]) {
        if self.globe.is_some() {
            point.copy_from_slice(&globe::direction(place))
        } else {
            point.copy_from_slice(&place)
        }
    }

    /// Moves `point` inside, unless it is there already.
    fn enter(&self, point: &mut [f64], precision: Precision) -> Result<()> {
        let margin = precision.rounding() * self.extent;
        let (foot, edge) = if let Some(globe) = &self.globe {
            let direction = [point[0], point[1], point[2]];
            let [longitude, latitude] = globe::place(direction);
            if [0.0, 360.0, -360.0].iter().any(|turn| self.outline.holds([longitude + turn, latitude], margin)) {
                return Ok(());
            }
            globe.nearest(direction)
        } else {
            // Farther out, squared distances overflow.
            let shrink = (point[0].abs().max(point[1].abs()) / 1e120).max(1.0);
            let place = [point[0] / shrink, point[1] / shrink];
            if self.outline.holds(place, margin) {
                return Ok(());
            }
            let edge = *self.outline.0.nearest_neighbor(place).expect("a region has edges").geom();
            (edge.nearest_point(&place), edge)
        };
        let place = if margin == 0.0 { Some(foot) } else { self.outline.step_inside(foot, &edge, margin) };
        let Some(place) = place.or_else(|| self.room_near(foot, margin)) else { return precision.too_thin() };
        self.write(place, point);
        Ok(())
    }

    /// For a sliver with no room along its edge: the nearest place known to have some.
    fn room_near(&self, foot: Place, margin: f64) -> Option<Place> {
        let wide = self.stretches.iter().filter(|(_, [start, end])| end - start > 2.0 * margin);
        let mut middles: Vec<Place> = wide.map(|&(y, [start, end])| [start.midpoint(end), y]).collect();
        let gap = |place: &Place| (place[0] - foot[0]).hypot(place[1] - foot[1]);
        middles.sort_by(|a, b| gap(a).total_cmp(&gap(b)));
        middles.into_iter().find(|&place| self.outline.holds(place, margin))
    }
}

/// Lays `items` end to end by `weight`. For each of the rising `shares` of the whole, returns the item there
/// and the share of that item which lies before.
fn locate<T: Copy>(items: &[T], weight: impl Fn(T) -> f64, shares: &[f64]) -> Vec<(T, f64)> {
    let total: f64 = items.iter().map(|&item| weight(item)).sum();
    let (mut index, mut before) = (0, 0.0);
    let positions = shares.iter().filter(|_| !items.is_empty()).map(|share| {
        let position = share * total;
        while index + 1 < items.len() && before + weight(items[index]) < position {
            (index, before) = (index + 1, before + weight(items[index]));
        }
        (items[index], ((position - before) / weight(items[index])).clamp(0.0, 1.0))
    });
    positions.collect()
}

impl Shape for Region {
    fn particles(&self, space: &Space, count: usize, spread: &mut Spread) -> Result<Tensor> {
        let area = |(y, [start, end]): (f64, [f64; 2])| {
            (end - start) * if self.globe.is_some() { y.to_radians().cos() } else { 1.0 }
        };
        let places = spread.cube(spread.candidates(count, 2, 4 * LINES), 1).view(-1).sort(0, false).0;
        let places = locate(&self.stretches, area, &Dense::new(&places));
        let mut points = vec![0.0; places.len() * space.width()];
        for (((y, [start, end]), share), point) in places.into_iter().zip(points.chunks_mut(space.width())) {
            self.write([start + share * (end - start), y], point);
        }
        Ok(thin(&points, space.width(), count))
    }

    fn nearest(&self, _: &Space, rows: &Tensor, precision: Precision) -> Result<Tensor> {
        change_rows(rows, 1000, |point| self.enter(point, precision))
    }

    fn numbers(&self, _: &Space) -> Option<Tensor> {
        Some(rows_of(&self.vertices, 2))
    }
}
