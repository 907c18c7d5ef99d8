//! The steps of a sharded loss, between which Python exchanges their results.

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;
use tch::Tensor;

use super::objects::{Object, Reply};
use crate::{Shard, ShardedLoss};

#[derive(Deserialize)]
struct Request {
    method: String,
    loss: ShardedLoss,
    space: String,
    score: String,
}

pub fn call(_: &Object, request: Value, tensors: Vec<Tensor>) -> Result<Reply> {
    let Request { method, loss, space, score } = serde_json::from_value(request)?;
    let [query, keys, bias, particles, target, exchanged @ ..] = &tensors[..] else {
        bail!("expected a fused loss's tensors")
    };
    let shard = Shard { loss, query, keys, bias: Some(bias), particles, target, space: &space, score: &score };
    let result = match (method.as_str(), exchanged) {
        ("open", []) => shard.open()?,
        ("measure", [opened]) => shard.measure(opened)?,
        ("merge", [opened, measured]) => loss.merge(opened, measured),
        _ => bail!("no such step"),
    };
    Ok((Value::Null, vec![result]))
}
