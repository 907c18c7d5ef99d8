//! The file of a map, as `docs/transport.md` describes it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use tch::{Kind, Tensor};

use super::atoms::{Atoms, as_rows};
use super::cells::Cells;
use super::{Report, Source, Transport};
use crate::kernel::archive::{self, Format, Tensors};
use crate::kernel::memory::Dense;

const FORMAT: Format = Format { name: "transport map", version: 1 };

#[derive(Serialize, Deserialize)]
struct Content {
    source: Source,
    columns: Vec<String>,
    /// Whether the cells are too fine for float32 scores.
    float64: bool,
    report: Report,
}

impl Transport {
    /// Writes the map. Whatever goes wrong, a file that was at `path` is either whole or replaced whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        archive::write(path, &self.to_bytes()?)
    }

    /// Reads a map onto the CPU.
    pub fn load(path: &Path) -> Result<Self> {
        archive::load(path, Self::from_bytes)
    }

    /// The contents of the map's file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let mut tensors = Tensors::default();
        tensors.put("points", &self.points);
        tensors.put("mass", &self.mass());
        tensors.put("bias", &self.spread(&(Tensor::from_slice(&self.bias) * self.atoms.scale), 0.0));
        tensors.put("centre", &self.centre);
        let float64 = self.cells.kind() == Kind::Double;
        FORMAT.encode(
            &Content { source: self.source, columns: self.columns.clone(), float64, report: self.report },
            &tensors,
        )
    }

    /// A map on the CPU, from the contents of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (content, tensors) = FORMAT.decode(bytes)?;
        Self::from_parts(content, &tensors).context("the transport map is damaged")
    }

    fn from_parts(Content { source, columns, float64, report }: Content, tensors: &Tensors) -> Result<Self> {
        let points = as_rows(tensors.get("points").context("the tensor `points` is missing")?)?;
        let (count, width) = points.size2()?;
        ensure!(
            [0, width].contains(&(columns.len() as i64)),
            "it has {width} coordinates, but {} names",
            columns.len()
        );
        let atoms = Atoms::new(&points, Some(&tensors.expect("mass", Kind::Double, &[count])?))?;
        let all = Dense::<f64>::new(&tensors.expect("bias", Kind::Double, &[count])?);
        let bias: Vec<f64> = atoms.indices.iter().map(|&index| all[index as usize] / atoms.scale).collect();
        let mut cells = Cells::new(&atoms, if float64 { Kind::Double } else { Kind::Float }, false);
        cells.set_bias(&bias);
        let centre = tensors.expect("centre", Kind::Double, &[width])?;
        Ok(Self { points, atoms, bias, centre, cells, source, report, columns })
    }
}
