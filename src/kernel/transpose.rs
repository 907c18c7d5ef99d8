//! Transposes: between rows of numbers, and blocks that hold one number of each of [`Real::LANES`] rows.

use super::simd::{Block, Lanes, Real, flat, flat_mut, simd};

/// The most lanes of any type.
const MOST: usize = 16;

/// Transposes the square in the first `LANES` vectors.
#[inline(always)]
fn turn<V: Lanes>(mut square: [V; MOST]) -> [V; MOST] {
    let half = V::T::LANES / 2;
    for _ in 0..V::T::LANES.ilog2() {
        let before = square;
        for i in 0..half {
            (square[2 * i], square[2 * i + 1]) = before[i].interleave(before[i + half]);
        }
    }
    square
}

/// The transpose of the vectors at the start of rows `0..=last`, which are `stride` apart. The last one repeats.
#[inline(always)]
fn columns<V: Lanes>(z: V, rows: &[V::T], stride: usize, last: usize) -> [V; MOST] {
    let mut square = [z; MOST];
    for (row, out) in square[..V::T::LANES].iter_mut().enumerate() {
        *out = z.read(&rows[row.min(last) * stride..][..V::T::LANES]);
    }
    turn(square)
}

/// The starts of vectors that cover `0..width`. The last overlaps the one before, so that only a short row is overrun.
#[inline(always)]
fn starts<T: Real>(width: usize) -> impl Iterator<Item = usize> {
    (0..width.div_ceil(T::LANES)).map(move |i| (i * T::LANES).min(width.saturating_sub(T::LANES)))
}

/// Calls a function that does the whole groups if their `width` is small, and counts the blocks. With a known width
/// the compiler finds fewer shuffles.
macro_rules! narrow {
    ($function:ident($from:ident, $width:ident, $to:ident)) => {
        narrow!($function($from, $width, $to), 1 2 3 4 5 6 7 8)
    };
    ($function:ident($from:ident, $width:ident, $to:ident), $($known:literal)*) => {
        match $width {
            $($known => $function($from, $known, $to),)*
            _ => 0,
        }
    };
}

/// Writes `width` blocks for each group of rows of `width` numbers. Lanes past the last row repeat it.
pub fn to_blocks<T: Real>(rows: &[T], width: usize, out: &mut [Block<T>]) {
    simd!(T, |z| {
        let done = narrow!(narrow_to_blocks(rows, width, out));
        let (mut rows, mut out) = (&rows[done * T::LANES..], &mut out[done..]);
        while !rows.is_empty() {
            let last = if rows.len() >= width * T::LANES { T::LANES - 1 } else { rows.len() / width - 1 };
            let (mut roomy, mut source, own);
            (source, (own, out)) = (rows, out.split_at_mut(width));
            if rows.len() < last * width + T::LANES {
                roomy = [Block::ZERO; MOST + 1];
                flat_mut(&mut roomy)[..rows.len()].copy_from_slice(rows);
                source = flat(&roomy);
            }
            for start in starts::<T>(width) {
                let square = columns(z, &source[start..], width, last);
                for (c, column) in square[..T::LANES].iter().enumerate() {
                    if let Some(out) = own.get_mut(start + c) {
                        column.store(out);
                    }
                }
            }
            rows = &rows[(last + 1) * width..];
        }
    });
}

#[inline(always)]
fn narrow_to_blocks<T: Real>(rows: &[T], width: usize, out: &mut [Block<T>]) -> usize {
    for (rows, group) in rows.chunks_exact(width * T::LANES).zip(out.chunks_exact_mut(width)) {
        for (c, block) in group.iter_mut().enumerate() {
            let mut column = Block::ZERO;
            for lane in 0..T::LANES {
                column[lane] = rows[lane * width + c];
            }
            *block = column;
        }
    }
    rows.len() / (width * T::LANES) * width
}

/// The reverse of [`to_blocks`], for as many rows as `out` has.
pub fn from_blocks<T: Real>(blocks: &[Block<T>], width: usize, out: &mut [T]) {
    simd!(T, |z| {
        let done = narrow!(narrow_from_blocks(blocks, width, out));
        let (mut blocks, mut out, mut roomy) = (&blocks[done..], &mut out[done * T::LANES..], None);
        while !out.is_empty() {
            let size = out.len().min(width * T::LANES);
            // A short row's vector runs into the next row, which is written after it.
            let is_tight = width < T::LANES && out.len() < (T::LANES - 1) * width + T::LANES;
            let target = if is_tight { flat_mut(roomy.insert([Block::ZERO; MOST + 1])) } else { &mut *out };
            for start in starts::<T>(width) {
                let square = columns(z, flat(&blocks[start..]), T::LANES, width - 1 - start);
                for (row, vector) in square[..T::LANES].iter().enumerate() {
                    if row * width < size {
                        vector.store(&mut target[row * width + start..][..T::LANES]);
                    }
                }
            }
            if let Some(roomy) = roomy.as_ref().filter(|_| is_tight) {
                out[..size].copy_from_slice(&flat(roomy)[..size]);
            }
            (blocks, out) = (&blocks[width..], &mut out[size..]);
        }
    });
}

#[inline(always)]
fn narrow_from_blocks<T: Real>(blocks: &[Block<T>], width: usize, out: &mut [T]) -> usize {
    for (rows, group) in out.chunks_exact_mut(width * T::LANES).zip(blocks.chunks_exact(width)) {
        for (k, out) in rows.chunks_exact_mut(T::LANES).enumerate() {
            let mut vector = Block::ZERO;
            for lane in 0..T::LANES {
                vector[lane] = group[(k * T::LANES + lane) % width][(k * T::LANES + lane) / width];
            }
            out.copy_from_slice(&vector);
        }
    }
    out.len() / (width * T::LANES) * width
}

/// Fills the rows of `out` from `given`, which has a column of the matrix at every `stride`. There are `width` columns.
pub fn from_columns<T: Real>(given: &[T], stride: usize, width: usize, out: &mut [T]) {
    let height = out.len() / width;
    if width.min(height) < T::LANES {
        for (row, out) in out.chunks_exact_mut(width).enumerate() {
            out.iter_mut().zip(given[row..].iter().step_by(stride)).for_each(|(out, &x)| *out = x);
        }
        return;
    }
    simd!(T, |z| for band in (0..width).step_by(16 * T::LANES) {
        for top in starts::<T>(height) {
            for left in starts::<T>(width).skip(band / T::LANES).take(16) {
                let square = columns(z, &given[left * stride + top..], stride, MOST);
                for (row, vector) in square[..T::LANES].iter().enumerate() {
                    vector.store(&mut out[(top + row) * width + left..][..T::LANES]);
                }
            }
        }
    });
}

#[cfg(test)]
mod tests {
    use super::*;

    fn moves_every_number<T: Real>() {
        for (count, width) in (1..40).flat_map(|count| (1..40).map(move |width| (count, width))) {
            let rows: Vec<T> = (0..count * width).map(|i| T::of(i as f64)).collect();
            let mut blocks = vec![Block::ZERO; usize::div_ceil(count, T::LANES) * width];
            to_blocks(&rows, width, &mut blocks);
            for (i, &found) in flat(&blocks).iter().enumerate() {
                let (row, c) = (i / T::LANES / width * T::LANES + i % T::LANES, i / T::LANES % width);
                assert_eq!(found, rows[row.min(count - 1) * width + c]);
            }
            let mut out = vec![T::nan(); rows.len()];
            from_blocks(&blocks, width, &mut out);
            assert_eq!(out, rows);
            from_columns(&rows, width, count, &mut out);
            assert!(out.iter().enumerate().all(|(i, &x)| x == rows[i % count * width + i / count]));
        }
    }

    #[test]
    fn both_precisions_move_every_number() {
        moves_every_number::<f32>();
        moves_every_number::<f64>();
    }
}
