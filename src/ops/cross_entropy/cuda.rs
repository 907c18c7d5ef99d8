use crate::ops::measure::cuda::prelude::*;
use crate::ops::measure::cuda::{LABELS, fold_kernels};
use crate::ops::measure::labels::sharpness;

fn fold(call: &Call, walk: &Walk) -> Fold {
    let mut fold = walk.fold(&[LABELS, source!("kernel.cu")]);
    fold.numbers[0] = sharpness(call.number("bandwidth")).unwrap_or(f64::INFINITY);
    fold
}

fold_kernels!(super::CrossEntropy, View::Intrinsic, |call, walk| (1, fold(call, &walk)));
