//! Sets in files: their own, and a model's.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};
use encoding_rs_io::DecodeReaderBytes;
use serde::Deserialize;
use serde_json::{Value, json};
use tch::Tensor;

use super::Set;
use super::description::Description;
use super::region::geojson;
use crate::space::Space;

/// The longest text of a set.
const MAX_BYTES: usize = 64 << 20;

#[derive(Deserialize)]
#[serde(expecting = "an object with a \"type\"")]
struct Tag {
    r#type: String,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct Stored {
    space: Space,
    shape: Description,
}

impl Set {
    /// Whether `path` is named as a file for [`Set::read`], rather than as a table of points.
    pub fn is_json(path: &Path) -> bool {
        path.extension().is_some_and(|given| ["json", "geojson"].iter().any(|known| given.eq_ignore_ascii_case(known)))
    }

    /// Reads a file for [`Set::parse`].
    pub fn read(path: &Path, space: &Space) -> Result<Self> {
        let read = || {
            let mut text = String::new();
            DecodeReaderBytes::new(File::open(path)?).take(MAX_BYTES as u64 + 1).read_to_string(&mut text)?;
            Self::parse(&text, space)
        };
        read().with_context(|| format!("cannot read the set in {}", path.display()))
    }

    /// A GeoJSON region, or the JSON form of a box, a ball or a polytope.
    pub fn parse(text: &str, space: &Space) -> Result<Self> {
        ensure!(text.len() <= MAX_BYTES, "expected at most {} MiB of JSON; simplify the set", MAX_BYTES >> 20);
        match serde_json::from_str::<Tag>(text).context("expected JSON")?.r#type.as_str() {
            "box" | "ball" | "polytope" => Self::new(serde_json::from_str(text)?, None, space),
            kind if geojson::TYPES.contains(&kind) => {
                let (rings, vertices) = geojson::parse(text)?;
                Self::new(Description::Region { rings }, Some(&vertices), space)
            }
            kind => bail!("`type` expected box, ball, polytope, {}, got {kind:?}", geojson::TYPES.join(", ")),
        }
    }

    /// A description, and for a list or a region its float64 coordinates.
    pub fn store(&self) -> (Value, Option<Tensor>) {
        (json!({"space": self.space, "shape": *self.description}), self.shape.numbers(&self.space))
    }

    /// The set that [`Set::store`] gave these for. They are checked as a new set is.
    pub fn restore(description: &Value, numbers: Option<&Tensor>) -> Result<Self> {
        let Stored { space, shape } = Stored::deserialize(description)?;
        Self::new(shape, numbers, &space)
    }
}
