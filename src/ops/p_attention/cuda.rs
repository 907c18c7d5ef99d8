use crate::ops::measure::cuda::fold_kernels;
use crate::ops::measure::cuda::prelude::*;

fold_kernels!(super::PAttention, View::Intrinsic, |call, walk| (walk.count, walk.masses_fold()));
