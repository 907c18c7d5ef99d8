//! The user's cost and constraint, and the checks on what they return.

use anyhow::{Result, ensure};
use tch::{Kind, Tensor};

use crate::ops::samples::check_finite;

/// The most pairs of an input and a point in one call.
const MOST_PAIRS: i64 = 1 << 18;

/// A function of inputs `[n, features]` and as many points `[n, *point]`, row by row.
pub type Function<'a> = &'a dyn Fn(&Tensor, &Tensor) -> Result<Tensor>;

/// What to minimise, and under which constraint beside the set.
#[derive(Clone, Copy)]
pub struct Problem<'a> {
    /// Gives `[n]`. If autograd can follow it back to the points, training uses its gradient.
    pub cost: Function<'a>,
    /// Gives `[n]` or `[n, constraints]`, at most 0 where the point is allowed for that input.
    pub constraint: Option<Function<'a>>,
    /// Makes the constraint soft: this times the excess over 0 is added to the cost.
    pub penalty: Option<f64>,
}

impl<'a> Problem<'a> {
    /// With no constraint but the set.
    pub fn new(cost: Function<'a>) -> Self {
        Self { cost, constraint: None, penalty: None }
    }

    pub(super) fn check(&self) -> Result<()> {
        let Some(penalty) = self.penalty else { return Ok(()) };
        ensure!(self.constraint.is_some(), "`penalty` needs a `constraint`");
        ensure!(penalty > 0.0 && penalty.is_finite(), "`penalty` expected a positive number, got {penalty}");
        Ok(())
    }

    pub(super) fn is_hard(&self) -> bool {
        self.constraint.is_some() && self.penalty.is_none()
    }

    /// `[rows, count]`: the costs of the candidates `y [rows, count, *point]`, with any penalty.
    pub(super) fn costs(&self, x: &Tensor, y: &Tensor) -> Result<Tensor> {
        self.costs_with(x, y, || self.excess(x, y))
    }

    /// The same, where their `excess` may be known.
    pub(super) fn costs_with(&self, x: &Tensor, y: &Tensor, excess: impl FnOnce() -> Result<Tensor>) -> Result<Tensor> {
        let costs = evaluate("cost", self.cost, x, y)?;
        ensure!(costs.size()[2] == 1, "`cost` expected to return one number for each row, got {}", costs.size()[2]);
        let costs = costs.squeeze_dim(2);
        self.penalty.map_or(Ok(costs.alias()), |penalty| Ok(costs + excess()? * penalty))
    }

    /// `[rows, count]`: by how much the candidates break the constraint, or 0.
    pub(super) fn excess(&self, x: &Tensor, y: &Tensor) -> Result<Tensor> {
        let Some(constraint) = self.constraint else {
            return Ok(Tensor::zeros(&y.size()[..2], (x.kind(), x.device())));
        };
        Ok(evaluate("constraint", constraint, x, y)?.relu().sum_dim_intlist(2, false, None))
    }

    /// `logits`, with the particles that break the constraint masked.
    pub(super) fn mask(&self, x: &Tensor, logits: &Tensor, particles: &Tensor) -> Result<Tensor> {
        let all = particles.expand([&x.size()[..1], &particles.size()].concat(), false);
        Ok(logits.masked_fill(&self.excess(x, &all)?.gt(0.0), f64::NEG_INFINITY))
    }
}

/// `[rows, count, results]`.
fn evaluate(name: &str, function: Function, x: &Tensor, y: &Tensor) -> Result<Tensor> {
    let (count, mut pieces) = (y.size()[1], Vec::new());
    let rows = (MOST_PAIRS / count).max(1);
    for (x, y) in x.split(rows, 0).iter().zip(y.split(rows, 0)) {
        // Both are copies, so a function that writes to them spoils nothing.
        let inputs = x.unsqueeze(1).repeat([1, count, 1]).flatten(0, 1);
        let (pairs, result) = (inputs.size()[0], function(&inputs, &y.flatten(0, 1).copy())?);
        let shape = result.size();
        let fits = shape.first() == Some(&pairs) && shape.len() <= 2 && !shape.contains(&0);
        ensure!(fits, "`{name}` expected to return a result for each of {pairs} rows, got shape {shape:?}");
        ensure!(
            result.kind() != Kind::Bool,
            "`{name}` expected to return numbers, where at most 0 is allowed, got bool"
        );
        let result = if y.requires_grad() { result } else { result.detach() };
        let result = result.to_device(x.device()).to_kind(x.kind()).reshape([x.size()[0], count, -1]);
        if !result.sum(Kind::Double).double_value(&[]).is_finite() {
            let at = Vec::<i64>::try_from(result.isfinite().logical_not().nonzero().f_select(0, 0)?)?;
            let show = |values: Tensor| Vec::<f64>::try_from(values.detach().flatten(0, -1));
            let (value, x, y) = (result.double_value(&at), show(x.get(at[0]))?, show(y.get(at[0]).get(at[1]))?);
            anyhow::bail!("`{name}` expected to return finite numbers, got {value} for x = {x:.4?} and y = {y:.4?}");
        }
        pieces.push(result);
    }
    Ok(Tensor::cat(&pieces, 0))
}

/// The user's inputs, in float32 if they were in that or less, and otherwise in float64.
pub(super) fn inputs(x: &Tensor, width: Option<i64>) -> Result<Tensor> {
    let (shape, expected) = (x.size(), width.map_or("features".into(), |width| width.to_string()));
    let fits = shape.len() == 2 && shape[1] > 0 && width.is_none_or(|width| shape[1] == width);
    ensure!(fits, "`x` expected shape [rows, {expected}], got {shape:?}");
    let is_single = matches!(x.kind(), Kind::Float | Kind::Half | Kind::BFloat16);
    let x = x.detach().f_to_kind(if is_single { Kind::Float } else { Kind::Double })?;
    check_finite("x", &x)?;
    Ok(x)
}
