//! Transport maps for `pattn.Transport`. Python takes the solver's steps, so that it can supply
//! samples and hear Ctrl-C.

use std::path::PathBuf;
use std::sync::Mutex;

use anyhow::{Context, Result, anyhow};
use serde::Deserialize;
use serde_json::{Value, json};
use tch::Tensor;

use super::objects::{Object, Reply};
use crate::kernel::memory::Dense;
use crate::transport::{Options, Solver, Source, Transport};

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
enum Request {
    Start { source: Source, options: Options },
    Step,
    Load { path: PathBuf },
    FromBytes,
    Save { path: PathBuf },
    ToBytes,
    To,
    Describe,
    Assign,
    Sample { count: usize },
    Network,
}

pub fn handle(object: &Object, request: Value, tensors: Vec<Tensor>) -> Result<Reply> {
    let (first, held) = (|| tensors.first().context("expected a tensor"), object.get::<Mutex<Transport>>());
    let map = || held.as_ref().and_then(|map| map.lock().ok()).context("the map has not been fitted");
    let hold = |map: Transport| {
        object.set(Mutex::new(map));
        Vec::new()
    };
    let results = match serde_json::from_value(request)? {
        Request::Start { source, options } => {
            return advance(object, Solver::new(first()?, tensors.get(1), source, options).context("Transport")?);
        }
        Request::Step => {
            let solver = object.get::<Mutex<Option<Solver>>>().and_then(|solver| solver.lock().ok()?.take());
            let mut solver = solver.ok_or_else(|| anyhow!("no fit is in progress"))?;
            solver.step(tensors.first()).context("Transport")?;
            return advance(object, solver);
        }
        Request::Describe => {
            let map = map()?;
            let facts = json!({"source": map.source(), "report": map.report(), "words": map.report().to_string()});
            return Ok((facts, vec![map.points().copy(), map.mass(), map.bias()]));
        }
        Request::Load { path } => hold(Transport::load(&path)?),
        Request::FromBytes => hold(Transport::from_bytes(&Dense::new(first()?))?),
        Request::Save { path } => map()?.save(&path).map(|()| Vec::new())?,
        Request::ToBytes => vec![Tensor::from_slice(&map()?.to_bytes()?)],
        Request::To => map()?.to_device(first()?.device()).map(|()| Vec::new())?,
        Request::Assign => vec![map()?.assign(first()?)?],
        Request::Sample { count } => vec![map()?.sample(count)?],
        // The first layer's bias comes after its weight.
        Request::Network => {
            map()?.network().layers.into_iter().flat_map(|layer| [layer.weight].into_iter().chain(layer.bias)).collect()
        }
    };
    Ok((Value::Null, results))
}

/// Keeps `solver`, or its map if it has ended, and says what it wants next.
fn advance(object: &Object, solver: Solver) -> Result<Reply> {
    let (wanted, (done, words)) = (solver.wanted(), solver.progress());
    match wanted {
        Some(_) => object.set(Mutex::new(Some(solver))),
        None => object.set(Mutex::new(solver.finish()?)),
    }
    Ok((json!({"wanted": wanted, "done": done, "words": words}), Vec::new()))
}
