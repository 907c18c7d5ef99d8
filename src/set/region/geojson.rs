//! The polygons of a GeoJSON text (RFC 7946).

use anyhow::{Context, Result, bail, ensure};
use serde::Deserialize;
use serde_json::value::RawValue;
use tch::Tensor;

use super::MAX_VERTICES;
use crate::set::shape::rows_of;

/// The objects that can hold a polygon.
pub const TYPES: [&str; 5] = ["Polygon", "MultiPolygon", "Feature", "FeatureCollection", "GeometryCollection"];

/// The deepest that objects may lie inside one another.
const MAX_DEPTH: usize = 16;

/// Any GeoJSON object. Its children stay text until their turn, so that limits apply before memory is used.
#[derive(Deserialize)]
#[serde(expecting = "a GeoJSON object")]
struct Object<'a> {
    r#type: String,
    #[serde(borrow)]
    coordinates: Option<&'a RawValue>,
    #[serde(borrow)]
    geometry: Option<&'a RawValue>,
    #[serde(borrow, default, alias = "geometries")]
    features: Vec<&'a RawValue>,
}

#[derive(Default)]
struct Polygons {
    rings: Vec<Vec<usize>>,
    vertices: Vec<f64>,
}

/// The number of vertices in each ring of each polygon, and all of them as `[count, 2]`.
pub fn parse(text: &str) -> Result<(Vec<Vec<usize>>, Tensor)> {
    let mut polygons = Polygons::default();
    polygons.add(text, 0)?;
    Ok((polygons.rings, rows_of(&polygons.vertices, 2)))
}

impl Polygons {
    fn add(&mut self, text: &str, depth: usize) -> Result<()> {
        ensure!(depth < MAX_DEPTH, "expected GeoJSON objects nested at most {MAX_DEPTH} deep");
        let object: Object = serde_json::from_str(text)?;
        match object.r#type.as_str() {
            "Feature" => object.geometry.map_or(Ok(()), |geometry| self.add(geometry.get(), depth + 1)),
            "FeatureCollection" | "GeometryCollection" => {
                object.features.iter().enumerate().try_for_each(|(i, child)| {
                    let added = self.add(child.get(), depth + 1);
                    if depth == 0 {
                        added.with_context(|| format!("member {} of the collection", i + 1))
                    } else {
                        added
                    }
                })
            }
            kind @ ("Polygon" | "MultiPolygon") => {
                let text = object.coordinates.with_context(|| format!("expected `coordinates` in a {kind}"))?.get();
                let lists = self.vertices.len() / 2 + text.matches('[').count();
                ensure!(lists <= MAX_VERTICES, "expected at most {MAX_VERTICES} vertices; simplify the region");
                let polygons: serde_json::Result<Vec<Vec<Vec<Vec<f64>>>>> = match kind {
                    "Polygon" => serde_json::from_str(text).map(|polygon| vec![polygon]),
                    _ => serde_json::from_str(text),
                };
                let of = if kind == "Polygon" { "rings" } else { "polygons, each a list of rings" };
                let expected = || format!("`coordinates` of a {kind} expected a list of {of}, each a list of [x, y]");
                polygons.with_context(expected)?.iter().try_for_each(|rings| self.add_polygon(rings))
            }
            kind => {
                bail!("expected polygons, got a {kind:?}, which is no area; remove it, or list points in a CSV file")
            }
        }
    }

    fn add_polygon(&mut self, rings: &[Vec<Vec<f64>>]) -> Result<()> {
        for position in rings.iter().flatten() {
            let pair = position.get(..2).with_context(|| format!("expected a position [x, y], got {position:?}"))?;
            self.vertices.extend_from_slice(pair);
        }
        if !rings.is_empty() {
            self.rings.push(rings.iter().map(Vec::len).collect());
        }
        Ok(())
    }
}
