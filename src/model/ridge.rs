//! Ridge regression whose penalty is chosen by generalised cross-validation (Golub, Heath and Wahba 1979).

use anyhow::{Context, Result};
use tch::{Kind, Tensor};

/// Sums over the rows of features H and targets Y.
#[derive(Default)]
pub struct Ridge {
    rows: f64,
    /// HᵀH, HᵀY and ‖Y‖².
    sums: Option<[Tensor; 3]>,
}

impl Ridge {
    /// Takes in some rows.
    pub fn add(&mut self, features: &Tensor, targets: &Tensor) {
        let [h, y] = [features, targets].map(|matrix| matrix.to_kind(Kind::Double));
        let mut terms = [h.tr().matmul(&h), h.tr().matmul(&y), y.square().sum(None)];
        terms.iter_mut().zip(self.sums.iter().flatten()).for_each(|(term, sum)| *term += sum);
        (self.rows, self.sums) = (self.rows + h.size()[0] as f64, Some(terms));
    }

    /// The weights `[features, targets]`, in float64.
    pub fn solve(&self) -> Result<Tensor> {
        let [gram, moments, total] = self.sums.as_ref().context("expected at least one row")?;
        let (values, vectors) = gram.f_linalg_eigh("L")?;
        let (values, along) = (values.clamp_min(0.0), vectors.tr().matmul(moments));
        // Below this range, the rounding of float32 features would be fitted.
        let penalties = Tensor::logspace(-9.0, 1.0, 41, 10.0, (Kind::Double, gram.device())) * values.max();
        let inverses = (penalties.unsqueeze(1) + &values).reciprocal();
        let kept = &inverses * &values;
        let explained = (&inverses * (-&kept + 2.0)).mv(&along.square().sum_dim_intlist(1, false, None));
        let freedom = (-kept.sum_dim_intlist(1, false, None) + self.rows).clamp_min(1e-9);
        let best = ((total - explained).clamp_min(0.0) / freedom.square()).argmin(0, false).int64_value(&[]);
        Ok(vectors.matmul(&(along * inverses.get(best).unsqueeze(1))))
    }
}

#[cfg(test)]
mod tests {
    use tch::Device;

    use super::*;

    #[test]
    fn matches_the_normal_equations_at_the_best_penalty() -> Result<()> {
        let random = |shape: [i64; 2]| Tensor::randn(shape, (Kind::Double, Device::Cpu));
        let h = random([30, 12]);
        let (y, mut ridge) = (h.matmul(&random([12, 2])) + random([30, 2]) * 3.0, Ridge::default());
        h.split(7, 0).iter().zip(y.split(7, 0)).for_each(|(h, y)| ridge.add(h, &y));

        let gram = h.tr().matmul(&h);
        let largest = gram.linalg_eigvalsh("L").max().double_value(&[]);
        let attempt = |step: i32| {
            let penalty = largest * 10f64.powf(f64::from(step) / 4.0 - 9.0);
            let solver = (&gram + Tensor::eye(12, (Kind::Double, Device::Cpu)) * penalty).inverse().matmul(&h.tr());
            let score =
                (h.matmul(&solver).matmul(&y) - &y).square().sum(None) / (h.matmul(&solver).trace() - 30.0).square();
            (score.double_value(&[]), solver.matmul(&y))
        };
        let expected = (0..=40).map(attempt).min_by(|a, b| a.0.total_cmp(&b.0)).context("there are penalties")?.1;
        assert!(ridge.solve()?.allclose(&expected, 1e-8, 1e-10, false));
        Ok(())
    }
}
