//! The arguments of one call of an operator, by name.

use anyhow::{Context, Result, ensure};
use tch::kind::Element;
use tch::{Kind, Tensor};

use super::registry::{Entry, NOISE};
use crate::kernel::memory::Dense;
use crate::space::Space;

/// The sizes and type of a tensor. While a compiler traces, a size below 0 stands for a symbolic one.
#[derive(Clone)]
pub struct Shape {
    pub sizes: Vec<i64>,
    pub kind: Kind,
}

/// One call. When only a plan is wanted it has shapes but no tensors.
pub struct Call<'a> {
    pub entry: &'static Entry,
    /// One for each tensor parameter.
    pub shapes: Vec<Option<Shape>>,
    pub tensors: Vec<Option<Tensor>>,
    pub words: Vec<&'a str>,
    pub numbers: &'a [f64],
    /// Whether a backward pass is likely to follow.
    pub keep: bool,
    /// Fixes a symbolic size to its present value.
    pub concrete: &'a dyn Fn(i64) -> i64,
}

fn position(names: &[String], name: &str) -> Option<usize> {
    names.iter().position(|known| known == name)
}

impl Call<'_> {
    /// Which of the tensor parameters `name` is, if it was given.
    pub fn slot(&self, name: &str) -> Option<usize> {
        position(&self.entry.tensors, name).filter(|&slot| self.shapes[slot].is_some())
    }

    /// Whether the tensor `name` was given.
    pub fn has(&self, name: &str) -> bool {
        self.slot(name).is_some()
    }

    /// The sizes of a tensor that was given.
    pub fn sizes(&self, name: &str) -> &[i64] {
        &self.slot(name).and_then(|slot| self.shapes[slot].as_ref()).expect("the tensor was given").sizes
    }

    /// A tensor that was given, as it came.
    pub fn tensor(&self, name: &str) -> &Tensor {
        self.slot(name).and_then(|slot| self.tensors[slot].as_ref()).expect("the tensor was given")
    }

    /// A tensor that was given, in the type that the call computes in.
    pub fn real(&self, name: &str) -> Tensor {
        self.tensor(name).to_kind(self.kind())
    }

    /// The elements of a tensor that was given.
    pub fn dense<T: Element + Copy + Send + Sync>(&self, name: &str) -> Dense<T> {
        Dense::new(self.tensor(name))
    }

    /// A string argument.
    pub fn word(&self, name: &str) -> &str {
        self.words[position(&self.entry.words, name).expect("the schema has this string")]
    }

    /// A float, integer or boolean argument, unless it is `None`.
    pub fn optional(&self, name: &str) -> Option<f64> {
        position(&self.entry.numbers, name).map(|i| self.numbers[i]).filter(|&number| number != f64::MIN)
    }

    /// A float, integer or boolean argument.
    pub fn number(&self, name: &str) -> f64 {
        self.optional(name).unwrap_or(f64::MIN)
    }

    /// The type that the call computes in and returns: float64 if any argument is, and otherwise float32.
    pub fn kind(&self) -> Kind {
        let has_say = |name: &str| name != NOISE && !self.entry.operator.typeless().contains(&name);
        let given = self.shapes.iter().zip(&self.entry.tensors).filter(|(_, name)| has_say(name));
        if given.flat_map(|(shape, _)| shape).any(|shape| shape.kind == Kind::Double) {
            Kind::Double
        } else {
            Kind::Float
        }
    }

    /// The `space` argument, sized for the points in the last dimensions of `name`, and the dimensions before those.
    pub fn space(&self, name: &str) -> Result<(Space, &[i64])> {
        let (space, sizes) = (self.word("space").parse::<Space>().context("`space`")?, self.sizes(name));
        let rank = space.point_rank();
        let point = if rank == 2 { "k, k" } else { "m" };
        ensure!(sizes.len() >= rank, "`{name}` expected shape [..., {point}], got {}", show(sizes));
        let (leading, point) = sizes.split_at(sizes.len() - rank);
        let point: Vec<i64> = point.iter().map(|&size| if size < 0 { (self.concrete)(size) } else { size }).collect();
        ensure!(point.iter().all(|&size| size > 0), "`{name}` expected points of a fixed size, got {}", show(sizes));
        Ok((space.sized(&point).with_context(|| format!("`{name}`"))?, leading))
    }

    /// Checks that the tensor `name`, if given, has these sizes.
    pub fn expect(&self, name: &str, sizes: &[i64]) -> Result<()> {
        if self.has(name) {
            let got = self.sizes(name);
            ensure!(agree(sizes, got), "`{name}` expected shape {}, got {}", show(sizes), show(got));
        }
        Ok(())
    }

    /// The integer argument `name`, checked to be from 1 to `most`.
    pub fn count(&self, name: &str, most: i64) -> Result<i64> {
        let count = self.number(name) as i64;
        ensure!(count >= 1, "`{name}` expected at least 1, got {count}");
        ensure!(most < 0 || count <= most, "`{name}` expected at most {most}, got {count}");
        Ok(count)
    }
}

/// Whether two shapes can be equal. Symbolic sizes are checked when the kernel runs.
pub fn agree(a: &[i64], b: &[i64]) -> bool {
    a.len() == b.len() && a.iter().zip(b).all(|(&a, &b)| a == b || a < 0 || b < 0)
}

/// A shape for a message.
pub fn show(sizes: &[i64]) -> String {
    let sizes: Vec<_> = sizes.iter().map(|&size| if size < 0 { "*".to_owned() } else { size.to_string() }).collect();
    format!("[{}]", sizes.join(", "))
}

/// The number of elements of a shape with no symbolic size.
pub fn elements(sizes: &[i64]) -> usize {
    sizes.iter().product::<i64>() as usize
}
