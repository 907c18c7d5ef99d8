//! Matrix products.
//!
//! libtorch's own go to MKL, which leaves AVX-512 unused on AMD processors. The `gemm` crate's use it
//! everywhere, and can be called from inside a kernel's threads.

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
    let axis = usize::from(out.ncols() > out.nrows());
    let (long, short) = (out.len_of(Axis(axis)), out.len_of(Axis(1 - axis)));
    let size = long.div_ceil(threads(long, short * a.ncols() / 32)).max(1);
    if size >= long {
        return multiply_here(a, b, out, add);
    }
    parallel(out.axis_chunks_iter_mut(Axis(axis), size).enumerate(), |(i, piece)| {
        let part = (i * size..i * size + piece.len_of(Axis(axis))).into();
        match axis {
            0 => multiply_here(a.slice_axis(Axis(0), part), b, piece, add),
            _ => multiply_here(a, b.slice_axis(Axis(1), part), piece, add),
        }
    });
}

fn multiply_here<T: Real>(a: ArrayView2<T>, b: ArrayView2<T>, mut out: ArrayViewMut2<T>, add: bool) {
    let ((m, k), n) = (a.dim(), b.ncols());
    assert!(b.nrows() == k && out.dim() == (m, n), "the matrices of a product do not fit");
    let [(ar, ac), (br, bc), (or, oc)] = [a.strides(), b.strides(), out.strides()].map(|steps| (steps[0], steps[1]));
    let (a, b, out, one, alone) = (a.as_ptr(), b.as_ptr(), out.as_mut_ptr(), T::one(), gemm::Parallelism::None);
    // SAFETY: each pointer comes with the strides of its view, whose sizes were just checked. `out` is exclusive.
    unsafe { gemm::gemm(m, n, k, out, oc, or, add, a, ac, ar, b, bc, br, one, one, false, false, false, alone) }
}
