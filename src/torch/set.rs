//! Constraint sets for `pattn.sets`.

use std::path::PathBuf;

use anyhow::{Context, Result};
use serde::Deserialize;
use serde_json::{Value, json};
use tch::Tensor;

use super::objects::{Object, Reply};
use crate::set::Set;
use crate::space::Space;

#[derive(Deserialize)]
#[serde(tag = "method", rename_all = "snake_case")]
enum Request {
    Restore { description: Value },
    Parse { text: String, space: Space },
    Read { path: PathBuf, space: Space },
    Store,
    Particles { count: usize, seed: u64, even: bool },
    Distance,
    Contains,
    Project,
}

pub fn handle(object: &Object, request: Value, tensors: Vec<Tensor>) -> Result<Reply> {
    let hold = |set: Set| {
        let facts = json!({"space": set.space(), "is_convex": set.is_convex(), "words": set.to_string()});
        object.set(set);
        Ok((facts, Vec::new()))
    };
    let set = || object.get::<Set>().context("the set has not been made");
    let points = || tensors.first().context("expected points");
    let result = match serde_json::from_value(request)? {
        Request::Restore { description } => return hold(Set::restore(&description, tensors.first())?),
        Request::Parse { text, space } => return hold(Set::parse(&text, &space)?),
        Request::Read { path, space } => return hold(Set::read(&path, &space)?),
        Request::Store => {
            let (description, numbers) = set()?.store();
            return Ok((description, numbers.into_iter().collect()));
        }
        Request::Particles { count, seed, even: true } => set()?.particles(count, seed),
        Request::Particles { count, seed, even: false } => set()?.sample(count, seed),
        Request::Distance => set()?.distance(points()?),
        Request::Contains => set()?.contains(points()?),
        Request::Project => set()?.project(points()?),
    };
    Ok((Value::Null, vec![result?]))
}
