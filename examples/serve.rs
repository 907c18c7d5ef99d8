//! Runs a model that was saved as TorchScript, with no Python: `serve MODEL.pt 1.5 200 1` predicts for one row.
//!
//! Save one with `torch.jit.script(pattn.load("model.safetensors")).save("model.pt")`.

use anyhow::{Context, Result};
use pattn as _; // linking it registers the operators
use tch::{CModule, Tensor};

fn main() -> Result<()> {
    let mut arguments = std::env::args().skip(1);
    let module = CModule::load(arguments.next().context("expected a TorchScript file, and then one row's features")?)?;
    let features = arguments.map(|number| number.parse()).collect::<Result<Vec<f64>, _>>()?;
    let prediction = module.forward_ts(&[Tensor::from_slice(&features).unsqueeze(0)])?;
    println!("{:?}", Vec::<f64>::try_from(prediction.flatten(0, -1))?);
    Ok(())
}
