//! The model file, as `docs/model-format.md` describes it.

use std::path::Path;

use anyhow::{Context, Result, ensure};
use serde::{Deserialize, Serialize};
use serde_json::Value;
use tch::{Kind, Tensor};

use super::course::anchored::Anchored;
use super::direct::Direct;
use super::ensemble::Member;
use super::network::{LATENT, Parameter, query_parameters, row_parameters};
use super::{About, Model, readout};
use crate::kernel::archive::{self, Format, Tensors};
use crate::set::Set;

const FORMAT: Format = Format { name: "model", version: 1 };

#[derive(Serialize, Deserialize)]
struct Content {
    #[serde(flatten)]
    about: About,
    set: Value,
    members: usize,
    /// The networks of the direct estimate.
    #[serde(default)]
    estimators: usize,
}

impl Model {
    /// Writes the model. Whatever goes wrong, a file that was at `path` is either whole or replaced whole.
    pub fn save(&self, path: &Path) -> Result<()> {
        archive::write(path, &self.to_bytes()?)
    }

    /// Reads a model onto the CPU.
    pub fn load(path: &Path) -> Result<Self> {
        archive::load(path, Self::from_bytes)
    }

    /// The contents of the model's file.
    pub fn to_bytes(&self) -> Result<Vec<u8>> {
        let (content, tensors) = self.parts()?;
        FORMAT.encode(&content, &tensors)
    }

    /// The header and the tensors of the model's file.
    pub(crate) fn parts(&self) -> Result<(Value, Tensors)> {
        let (mut tensors, (set, set_tensor)) = (Tensors::default(), self.set.store());
        set_tensor.inspect(|tensor| tensors.put("set", tensor));
        tensors.put("particles", &self.particles);
        tensors.put("coordinates", &self.coordinates);
        tensors.put("prior", &self.prior);
        tensors.put("marginal", &self.marginal);
        tensors.put("calibration", &Tensor::from_slice(&self.calibration));
        // The sizes are spelled out, so that the file does not depend on the defaults of the version that reads it.
        let (mut about, tuning) = (self.about.clone(), self.settings().tuning()?);
        let settings = &mut about.settings;
        (settings.width, settings.depth) = (Some(tuning.width), Some(tuning.depth));
        let parameters = query_parameters(&about.features, &tuning);
        let networks = self.direct.as_ref().map_or(&[][..], |direct| &direct.networks);
        self.direct.iter().for_each(|direct| tensors.put("estimator.frame", &direct.frame));
        let mut put = |name: String, weights: &[Tensor]| {
            parameters.iter().zip(weights).for_each(|(it, tensor)| tensors.put(format!("{name}.{}", it.name), tensor));
        };
        self.members.iter().enumerate().for_each(|(index, member)| put(format!("member.{index}"), &member.query));
        networks.iter().enumerate().for_each(|(index, weights)| put(format!("estimator.{index}"), weights));
        for (index, member) in self.members.iter().enumerate() {
            tensors.put(format!("member.{index}.keys"), &member.keys.tensor);
        }
        let content = Content { about, set, members: self.members.len(), estimators: networks.len() };
        Ok((serde_json::to_value(content)?, tensors))
    }

    /// A model on the CPU, from the contents of its file.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self> {
        let (content, tensors) = FORMAT.decode(bytes)?;
        Self::from_parts(content, &tensors).context("the model is damaged")
    }

    fn from_parts(Content { about, set, members, estimators }: Content, tensors: &Tensors) -> Result<Self> {
        let (space, tuning) = (about.target.space(), about.settings.tuning()?);
        let particles = tensors.expect("particles", Kind::Double, &space.rows_shape())?;
        let (count, set) = (particles.size()[0], Set::restore(&set, tensors.get("set"))?);
        ensure!(set.space() == space, "its set lies in `{}`, but its target in `{space}`", set.space());
        ensure!(count > 0 && members > 0, "it has no particles or no members");
        ensure!(about.least_spread > 0.0, "`least_spread` is not positive");
        readout::check(&set, about.settings.readout)?;
        let parameters = query_parameters(&about.features, &tuning);
        let (mut keys, anchored) = ([count, 1 + LATENT], tuning.anchored);
        if let Some(Anchored { anchors, neighbours, .. }) = anchored {
            ensure!(count as usize == anchors * neighbours, "its particles do not match its anchors");
            keys = [anchors as i64, 1 + tuning.width as i64];
        }
        let network = |name: String, layers: &[Parameter]| -> Result<Vec<Tensor>> {
            layers.iter().map(|it| tensors.expect(&format!("{name}.{}", it.name), Kind::Float, &it.shape)).collect()
        };
        let member = |index: usize| {
            let query = network(format!("member.{index}"), &parameters)?;
            Ok(Member {
                query,
                keys: tensors.expect(&format!("member.{index}.keys"), Kind::Float, &keys)?.into(),
                anchored,
            })
        };
        let embedding = space.embedding().width() as i64;
        let direct = |_| {
            ensure!(estimators > 0, "it has a `pull`, but no estimators");
            let layers = row_parameters(&about.features, &tuning, embedding);
            let network = |index: usize| network(format!("estimator.{index}"), &layers);
            let frame = tensors.expect("estimator.frame", Kind::Double, &[4, embedding])?;
            Ok(Direct { networks: (0..estimators).map(network).collect::<Result<_>>()?, frame })
        };
        Ok(Self {
            direct: about.pull.map(direct).transpose()?,
            members: (0..members).map(member).collect::<Result<_>>()?,
            coordinates: tensors.expect("coordinates", Kind::Float, &[count, embedding])?,
            prior: tensors.expect("prior", Kind::Float, &[count])?,
            marginal: tensors.expect("marginal", Kind::Float, &[count])?,
            calibration: tensors.expect("calibration", Kind::Double, &[-1])?.try_into()?,
            about,
            set,
            particles,
        })
    }
}
