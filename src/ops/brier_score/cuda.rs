use crate::ops::measure::cuda::prelude::*;
use crate::ops::measure::cuda::{LABELS, fold_kernels};

fold_kernels!(super::BrierScore, View::Intrinsic, |call, walk| (1, walk.fold(&[LABELS, source!("kernel.cu")])));
