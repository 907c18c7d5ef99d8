//! What the commands that use a saved model share.

use std::path::{Path, PathBuf};

use anyhow::Result;
use pattn::model::{self, Data, Model};
use pattn::table::{Options, Schema};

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
    pub fn load_with(&self, test: &Path) -> Result<(Model, Data)> {
        let (model, schema) = self.load()?;
        let examples = schema.examples(test, model.target())?;
        examples.notes.iter().for_each(super::note);
        Ok((model, examples.data))
    }
}
