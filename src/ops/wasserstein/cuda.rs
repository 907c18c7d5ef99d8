use crate::ops::measure::cuda::prelude::*;
use crate::ops::measure::cuda::{LABELS, fold_kernels};

fn fold(call: &Call, walk: &Walk) -> Fold {
    let (p, mut fold) = (call.number("p"), walk.fold(&[LABELS, source!("kernel.cu")]));
    fold.numbers[0] = p;
    fold.define("POWER", if p == 1.0 || p == 2.0 { p } else { 0.0 })
}

fold_kernels!(super::Wasserstein, View::Intrinsic, |call, walk| (1, fold(call, &walk)));
