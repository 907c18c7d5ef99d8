//! A policy as a header and tensors, and its file, as `docs/model-format.md` describes it.

use std::path::Path;

use anyhow::{Result, ensure};
use tch::{Device, Kind, Tensor};

use super::{About, Policy};
use crate::kernel::archive::{self, Format, Tensors};
use crate::model::network::{LATENT, Parameter, parameters};
use crate::model::settings;

const FORMAT: Format = Format { name: "policy", version: 1 };
/// The tensors before those of the network.
const NAMES: [&str; 4] = ["particles", "particles_float32", "keys", "scaling"];

impl About {
    /// The tensors of the query network.
    pub(super) fn layers(&self, inputs: i64) -> Vec<Parameter> {
        parameters([inputs, self.width as i64, 1 + LATENT], self.depth, 0.1)
    }
}

impl Policy {
    pub(crate) fn parts(&self) -> (About, Vec<Tensor>) {
        let tensors = self.particles.iter().chain([&self.keys, &self.scaling]).chain(&self.layers);
        (self.about.clone(), tensors.map(Tensor::shallow_clone).collect())
    }

    pub(crate) fn from_parts(about: About, tensors: impl IntoIterator<Item = Tensor>) -> Self {
        let mut tensors = tensors.into_iter();
        let [double, single, keys, scaling] = NAMES.map(|_| tensors.next().expect("a policy has these tensors"));
        Self { about, particles: [double, single], keys, scaling, layers: tensors.collect() }
    }

    pub(super) fn to_device(&self, device: Device) -> Self {
        let (about, tensors) = self.parts();
        Self::from_parts(about, tensors.iter().map(|tensor| tensor.to_device(device)))
    }

    /// Writes the policy, without its problem. A file that was at `path` is either whole or replaced whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        let ((about, values), mut tensors) = (self.parts(), Tensors::default());
        let layers = about.layers(self.scaling.size()[1]).into_iter().map(|layer| layer.name);
        NAMES
            .map(String::from)
            .into_iter()
            .chain(layers)
            .zip(&values)
            .for_each(|(name, value)| tensors.put(name, value));
        archive::write(path, &FORMAT.encode(&about, &tensors)?)
    }

    /// Reads a policy.
    pub fn load(path: &Path) -> Result<Self> {
        archive::load(path, |bytes| {
            let (about, tensors): (About, _) = FORMAT.decode(bytes)?;
            settings::layers(Some(about.width), Some(about.depth))?;
            let double = tensors.expect(NAMES[0], Kind::Double, &about.space.rows_shape())?;
            ensure!(double.numel() > 0, "the policy is damaged: it has no particles");
            let single = tensors.expect(NAMES[1], Kind::Float, &double.size())?;
            let keys = tensors.expect(NAMES[2], Kind::Float, &[double.size()[0], 1 + LATENT])?;
            let scaling = tensors.expect(NAMES[3], Kind::Double, &[2, -1])?;
            let layer = |layer: Parameter| tensors.expect(&layer.name, Kind::Float, &layer.shape);
            let layers = about.layers(scaling.size()[1]).into_iter().map(layer).collect::<Result<_>>()?;
            Ok(Self { about, particles: [double, single], keys, scaling, layers })
        })
    }
}
