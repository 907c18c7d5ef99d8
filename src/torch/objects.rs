//! The Rust side of `objects.cpp`: Rust values, such as models and sets, that Python holds.
//!
//! A request is the JSON `{"kind": …, "method": …, …}`. The kind picks the handler, which deserialises the rest.

use std::any::Any;
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};
use serde_json::Value;
use tch::Tensor;

use super::ffi::{RawTensor, Slice, Tensors, Text};

/// JSON and tensors for Python.
pub type Reply = (Value, Vec<Tensor>);

type Handler = fn(&Object, Value, Vec<Tensor>) -> Result<Reply>;

/// The handler of each kind of object.
const HANDLERS: &[(&str, Handler)] = &[
    ("model", super::model::handle),
    ("policy", super::policy::handle),
    ("set", super::set::handle),
    ("sharded", super::sharded::call),
    ("transport", super::transport::handle),
];

/// Holds one value, which several threads may use at once.
#[derive(Default)]
pub struct Object(Mutex<Option<Arc<dyn Any + Send + Sync>>>);

impl Object {
    /// Replaces the value. A tensor is not `Sync`, so a value that holds one goes in a `Mutex`.
    pub fn set<V: Any + Send + Sync>(&self, value: V) {
        *self.0.lock().unwrap_or_else(PoisonError::into_inner) = Some(Arc::new(value));
    }

    /// The value, if it is a `V`.
    pub fn get<V: Any + Send + Sync>(&self) -> Option<Arc<V>> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).clone()?.downcast().ok()
    }
}

#[unsafe(no_mangle)]
extern "C" fn pattn_object_new() -> Box<Object> {
    Box::default()
}

#[unsafe(no_mangle)]
extern "C" fn pattn_object_drop(_: Box<Object>) {}

#[unsafe(no_mangle)]
extern "C" fn pattn_object_call(
    object: &Object,
    request: Slice<u8>,
    tensors: Slice<RawTensor>,
    reply: Text,
    out: Tensors,
    error: Text,
) {
    error.report("", || {
        let mut request: serde_json::Map<String, Value> = serde_json::from_slice(request.items())?;
        let kind = request.remove("kind").unwrap_or_default();
        let (_, handler) = HANDLERS.iter().find(|(known, _)| kind == *known).context("no such kind of object")?;
        let (value, tensors) = handler(object, request.into(), tensors.items().iter().map(RawTensor::share).collect())?;
        reply.set(&value.to_string());
        out.extend(tensors);
        Ok(())
    });
}
