//! What the commands that use a saved model share.

use std::collections::HashSet;
use std::path::{Path, PathBuf};

use anyhow::Result;
use pattn::model::{self, Column, Model};
use pattn::table::{Examples, Options, Schema, listed};

/// A model file, and how to use it.
#[derive(clap::Args)]
pub struct Saved {
    /// A model from `pattn fit` or from Python
    pub model: PathBuf,
    /// cpu, cuda or cuda:N [default: cpu]
    #[arg(long)]
    device: Option<String>,
    #[command(flatten)]
    options: Options,
}

impl Saved {
    pub fn load(&self) -> Result<(Model, Schema)> {
        let mut model = Model::load(&self.model)?;
        model.to_device(model::device(self.device.as_deref())?);
        let schema = Schema::of(&model, &self.options)?;
        Ok((model, schema))
    }

    /// The model, and the rows of `test` that have a target.
    pub fn load_with(&self, test: &Path) -> Result<(Model, Examples)> {
        let (model, schema) = self.load()?;
        let examples = schema.examples(test, model.target())?;
        examples.notes.iter().for_each(super::note);
        Unseen::default().note(&model, &examples.data.features);
        Ok((model, examples))
    }
}

/// The features whose new categories the user has been told of.
#[derive(Default)]
pub struct Unseen(HashSet<String>);

impl Unseen {
    /// Names the categories in `features` that `model` never met, which may be misspelt; once for each feature.
    pub fn note(&mut self, model: &Model, features: &[Column]) {
        for (name, labels) in features.iter().map(|column| (column.name.as_str(), model.unseen(column))) {
            if !labels.is_empty() && self.0.insert(name.to_owned()) {
                super::note(format!(
                    "{} has categories that training did not meet: {}",
                    listed(&[name]),
                    listed(&labels)
                ));
            }
        }
    }
}
