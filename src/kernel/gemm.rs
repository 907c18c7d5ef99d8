//! Matrix products.
//!
//! libtorch's own go to MKL, which leaves AVX-512 unused on AMD processors. ndarray's use it
//! everywhere, and can be called from inside a kernel's threads.

use ndarray::linalg::general_mat_mul;
use ndarray::{ArrayView2, ArrayViewMut2, Axis};

use super::runtime::{parallel, threads};
use super::simd::{Block, Real, flat, flat_mut};

/// Views `numbers` as a matrix with rows of `columns`.
pub fn matrix<T>(numbers: &[T], columns: usize) -> ArrayView2<'_, T> {
    ArrayView2::from_shape((numbers.len() / columns.max(1), columns), numbers).expect("whole rows")
}

/// Views `numbers` as a matrix with rows of `columns`, to write.
pub fn matrix_mut<T>(numbers: &mut [T], columns: usize) -> ArrayViewMut2<'_, T> {
    ArrayViewMut2::from_shape((numbers.len() / columns.max(1), columns), numbers).expect("whole rows")
}

/// Views `blocks` as a matrix whose rows of `columns` each start on a block.
pub fn padded<T: Real>(blocks: &[Block<T>], columns: usize) -> ArrayView2<'_, T> {
    matrix(flat(blocks), columns.next_multiple_of(T::LANES)).slice_axis_move(Axis(1), (..columns).into())
}

/// Like [`padded`], to write.
pub fn padded_mut<T: Real>(blocks: &mut [Block<T>], columns: usize) -> ArrayViewMut2<'_, T> {
    matrix_mut(flat_mut(blocks), columns.next_multiple_of(T::LANES)).slice_axis_move(Axis(1), (..columns).into())
}

/// `out = a·b`, or `out += a·b` with `add`, on all free threads.
pub fn multiply<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>, mut out: ArrayViewMut2<T>, add: bool) {
    let keep = if add { T::one() } else { T::zero() };
    let axis = usize::from(out.ncols() > out.nrows());
    let (long, short) = (out.len_of(Axis(axis)), out.len_of(Axis(1 - axis)));
    let size = long.div_ceil(threads(long, short * a.ncols() / 32)).max(1);
    parallel(out.axis_chunks_iter_mut(Axis(axis), size).enumerate(), |(i, mut piece)| {
        let part = (i * size..i * size + piece.len_of(Axis(axis))).into();
        match axis {
            0 => general_mat_mul(T::one(), &a.slice_axis(Axis(0), part), &b, keep, &mut piece),
            _ => general_mat_mul(T::one(), &a, &b.slice_axis(Axis(1), part), keep, &mut piece),
        }
    });
}
