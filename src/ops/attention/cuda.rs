use crate::ops::measure::cuda::fold_kernels;
use crate::ops::measure::cuda::prelude::*;

fold_kernels!(super::Attention, View::Embedded, |call, walk| (
    walk.space.width() as i64,
    walk.fold(&[source!("kernel.cu")])
));
