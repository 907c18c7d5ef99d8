//! The Rust side of `operators.cpp`.

use std::ffi::c_void;
use std::sync::LazyLock;

use anyhow::{Context, Result, bail, ensure};
use tch::{Kind, Tensor};

use super::ffi::{RawTensor, Slice, Tensors, Text};
use crate::kernel::memory::{KINDS, code};
use crate::ops::call::{Call, Shape};
use crate::ops::registry::{Entry, entries};
use crate::ops::{OPERATORS, operator};

static ENTRIES: LazyLock<Vec<Entry>> = LazyLock::new(|| entries(&[OPERATORS, &[&super::read_out::ReadOut]].concat()));

const REFERENCE: i64 = 1;
const KEEP: i64 = 2;

#[repr(C)]
struct RawShape<'a> {
    sizes: Slice<'a, i64>,
    dtype: i32,
}

#[repr(C)]
struct RawCall<'a> {
    op: Slice<'a, u8>,
    words: Slice<'a, Slice<'a, u8>>,
    numbers: Slice<'a, f64>,
    present: i64,
    flags: i64,
}

/// A pointer from the shim to a live `Plan`.
#[repr(transparent)]
#[derive(Clone, Copy)]
struct RawPlan(*mut c_void);

unsafe extern "C" {
    safe fn pattn_set_rowwise(plan: RawPlan, rowwise: i64);
    fn pattn_set_shape(plan: RawPlan, result: usize, shape: RawShape);
    fn pattn_concrete(plan: RawPlan, size: i64) -> i64;
}

impl<'a> RawCall<'a> {
    fn name(&self) -> &'a str {
        self.op.text().unwrap_or_default()
    }

    /// The slots of the tensors that were given.
    fn slots(&self) -> impl Iterator<Item = usize> {
        (0..64 - self.present.leading_zeros() as usize).filter(|slot| self.present >> slot & 1 == 1)
    }

    /// The call with these shapes and no tensors. A type of `None` is one that no operator knows.
    fn planned(
        &self,
        shapes: impl ExactSizeIterator<Item = (Vec<i64>, Option<Kind>)>,
        concrete: &'a dyn Fn(i64) -> i64,
    ) -> Result<Call<'a>> {
        let entry = ENTRIES.iter().find(|entry| entry.name == self.name()).context("no such operator")?;
        ensure!(shapes.len() == self.slots().count(), "expected {} tensors", self.slots().count());
        let mut call = Call {
            entry,
            shapes: vec![None; entry.tensors.len()],
            tensors: entry.tensors.iter().map(|_| None).collect(),
            words: self.words.items().iter().map(Slice::text).collect::<Result<_>>()?,
            numbers: self.numbers.items(),
            keep: self.flags & KEEP != 0,
            concrete,
        };
        for (slot, (sizes, kind)) in self.slots().zip(shapes) {
            let Some(kind @ (Kind::Half | Kind::BFloat16 | Kind::Float | Kind::Double)) = kind else {
                let got = kind.map_or("another type".to_owned(), |kind| format!("{kind:?}").to_lowercase());
                bail!("`{}` expected a floating-point tensor, got {got}; call `.float()` on it", entry.tensors[slot]);
            };
            call.shapes[slot] = Some(Shape { sizes, kind });
        }
        Ok(call)
    }

    fn with(&self, tensors: &[RawTensor]) -> Result<Call<'a>> {
        let tensors: Vec<Tensor> = tensors.iter().map(RawTensor::share).collect();
        let mut call =
            self.planned(tensors.iter().map(|tensor| (tensor.size(), tensor.f_kind().ok())), &|size| size)?;
        self.slots().zip(tensors).for_each(|(slot, tensor)| call.tensors[slot] = Some(tensor));
        Ok(call)
    }
}

#[unsafe(no_mangle)]
extern "C" fn pattn_schema(index: usize, schema: Text, random: &mut bool) -> bool {
    let Some(entry) = ENTRIES.get(index) else { return false };
    schema.set(&entry.schema);
    *random = entry.operator.is_random();
    true
}

#[unsafe(no_mangle)]
extern "C" fn pattn_plan(raw: &RawCall, shapes: Slice<RawShape>, out: RawPlan, error: Text) {
    error.report(raw.name(), || {
        // SAFETY: operators pass back only symbolic sizes that came with this plan.
        let concrete = |size| unsafe { pattn_concrete(out, size) };
        let kind = |dtype| KINDS.iter().find(|known| known.1 == dtype).map(|known| known.0);
        let shapes = shapes.items().iter().map(|shape| (shape.sizes.items().to_vec(), kind(shape.dtype)));
        let call = raw.planned(shapes, &concrete)?;
        let plan = call.entry.operator.plan(&call)?;
        let noise = plan.noise.map(|sizes| Shape { sizes, kind: Kind::Double });
        let results = [Shape { sizes: plan.output, kind: call.kind() }, plan.saved].into_iter().chain(noise);
        for (result, Shape { sizes, kind }) in results.enumerate() {
            let dtype = code(kind);
            // SAFETY: a plan has three results, and its symbolic sizes are as above.
            unsafe { pattn_set_shape(out, result, RawShape { sizes: Slice::of(&sizes), dtype }) };
        }
        let rowwise = raw.slots().map(|slot| plan.rowwise.contains(&call.entry.tensors[slot].as_str()));
        pattn_set_rowwise(out, rowwise.enumerate().map(|(i, rowwise)| i64::from(rowwise) << i).sum());
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn pattn_forward(raw: &RawCall, tensors: Slice<RawTensor>, out: Tensors, error: Text) {
    error.report(raw.name(), || {
        out.extend(operator::forward(&raw.with(tensors.items())?, raw.flags & REFERENCE != 0)?);
        Ok(())
    });
}

#[unsafe(no_mangle)]
extern "C" fn pattn_backward(raw: &RawCall, tensors: Slice<RawTensor>, wanted: i64, out: Tensors, error: Text) {
    error.report(raw.name(), || {
        let (inputs, results) = tensors.items().split_last_chunk::<3>().context("expected the forward results")?;
        let wanted = raw.slots().enumerate().filter(|(i, _)| wanted >> i & 1 == 1).map(|(_, slot)| slot).collect();
        let results = results.each_ref().map(RawTensor::share);
        out.extend(operator::backward(&raw.with(inputs)?, raw.flags & REFERENCE != 0, results, wanted)?);
        Ok(())
    });
}
