//! The cells on vectors, with a sample in each lane.

use tch::Tensor;

use crate::kernel::elementary::exp;
use crate::kernel::memory::Fresh;
use crate::kernel::runtime::{parallel, parallel_rows, ranges};
use crate::kernel::simd::{Block, BlockOf, Lanes, Real, simd};
use crate::kernel::sums::first;
use crate::space::cloud::Cloud;

const TILE: usize = super::TILE as usize;

/// A softmax weight below `e` to minus this counts as 0.
const CUTOFF: f64 = 12.0;

/// Two vectors of samples, which share each load of an atom: the blocks of each.
type Pair<'a, T> = [&'a [Block<T>]; 2];

/// Calls `visit` on the samples in `rows`, a pair of vectors at a time, with the rows that the pair holds.
fn each_pair<T: Real>(rows: &[T], width: usize, mut visit: impl FnMut(Pair<T>, &[T])) {
    let mut cloud = Cloud::zeros(0, width);
    for rows in rows.chunks(2 * T::LANES * width) {
        if rows.len() != cloud.count * width {
            cloud = Cloud::zeros(rows.len() / width, width);
        }
        cloud.set_rows(rows);
        visit([&cloud.blocks[..width], &cloud.blocks[cloud.blocks.len() - width..]], rows);
    }
}

#[inline(always)]
fn scores<V: Lanes>(z: V, tile: &[[V::T; TILE]], [first, second]: Pair<V::T>) -> [[V; 2]; TILE] {
    let mut sums = [[z; 2]; TILE];
    for k in 0..TILE {
        sums[k] = [z.fill(tile[0][k]); 2];
    }
    for ((atoms, first), second) in tile[1..].iter().zip(first).zip(second) {
        for k in 0..TILE {
            sums[k] =
                [z.fill(atoms[k]).fma(z.load(first), sums[k][0]), z.fill(atoms[k]).fma(z.load(second), sums[k][1])];
        }
    }
    sums
}

/// Writes the number of the tile that holds each sample's highest score, and with two `SIGNS` its negative's.
#[inline(always)]
fn best_tiles<V: Lanes, const SIGNS: usize>(
    z: V,
    tiles: &[[V::T; TILE]],
    pair: Pair<V::T>,
    width: usize,
    out: &mut [[BlockOf<V>; 2]; SIGNS],
) {
    let (pair, mut number) = ([&pair[0][..width], &pair[1][..width]], z);
    let (mut tops, mut numbers) = ([[z.splat(f64::NEG_INFINITY); 2]; SIGNS], [[z; 2]; SIGNS]);
    for tile in tiles.chunks_exact(1 + width) {
        let mut scores = scores(z, tile, pair);
        for sign in 0..SIGNS {
            for half in 0..2 {
                if sign == 1 {
                    for k in 0..TILE {
                        scores[k][half] = z.fill(tile[0][k]).fma(z.splat(2.0), -scores[k][half]);
                    }
                }
                let [a, b, c, d] = scores;
                let top = a[half].max(b[half]).max(c[half].max(d[half]));
                numbers[sign][half] = number.or_else(tops[sign][half].lt(top), numbers[sign][half]);
                tops[sign][half] = tops[sign][half].max(top);
            }
        }
        number = number + 1.0;
    }
    for ([first, second], out) in numbers.into_iter().zip(out) {
        first.store(&mut out[0]);
        second.store(&mut out[1]);
    }
}

/// The place in `tile` of the highest score for `sign · x`.
#[inline(always)]
fn best_atom<T: Real>(tile: &[[T; TILE]], x: &[T], sign: T) -> usize {
    let mut sums = [T::zero(); TILE];
    for (atoms, &x) in tile[1..].iter().zip(x) {
        (0..TILE).for_each(|k| sums[k] += atoms[k] * x);
    }
    (0..TILE).for_each(|k| sums[k] = tile[0][k] + sign * sums[k]);
    let [low, high] = [usize::from(sums[1] > sums[0]), 2 + usize::from(sums[3] > sums[2])];
    std::hint::select_unpredictable(sums[high] > sums[low], high, low)
}

pub fn hardest<T: Real, const SIGNS: usize>(tiles: &[T], x: &[T], width: usize) -> Tensor {
    let (mut out, tiles) = (Fresh::<i64>::empty(&[SIGNS * x.len() / width]), tiles.as_chunks::<TILE>().0);
    parallel_rows(out.numbers(), SIGNS, tiles.len(), |range, out| {
        let (mut out, mut numbers) = (out.chunks_exact_mut(SIGNS), [[Block::ZERO; 2]; SIGNS]);
        each_pair(&x[range.start * width..range.end * width], width, |pair, rows| {
            simd!(T, |z| {
                match width {
                    2 => best_tiles(z, tiles, pair, 2, &mut numbers),
                    _ => best_tiles(z, tiles, pair, width, &mut numbers),
                }
                for ((lane, row), out) in rows.chunks_exact(width).enumerate().zip(&mut out) {
                    for ((numbers, sign), out) in numbers.iter().zip([T::one(), -T::one()]).zip(out) {
                        let number = numbers[lane / T::LANES][lane % T::LANES].wide() as usize;
                        *out =
                            (number * TILE + best_atom(&tiles[number * (1 + width)..][..1 + width], row, sign)) as i64;
                    }
                }
            })
        });
    });
    out.tensor()
}

pub fn softened<T: Real>(tiles: &[T], x: &[T], width: usize, temperature: f64) -> Vec<[f64; 2]> {
    let (tiles, count) = (tiles.as_chunks::<TILE>().0, tiles.len() / (1 + width));
    let parts = parallel(ranges(x.len() / width, tiles.len()), |range| {
        // Only atoms near the highest score so far are kept, which at a low temperature is a few.
        let (mut sums, mut near, mut kept) = (vec![[0.0; 2]; count], Vec::new(), Vec::<[Block<T>; 2]>::new());
        each_pair(&x[range.start * width..range.end * width], width, |pair, rows| {
            near.clear();
            kept.clear();
            simd!(T, |z| {
                let (mut tops, reach) = ([z.splat(f64::NEG_INFINITY); 2], z.splat(CUTOFF * temperature));
                for (number, tile) in tiles.chunks_exact(1 + width).enumerate() {
                    for (k, [a, b]) in scores(z, tile, pair).into_iter().enumerate() {
                        if first(z, tops[0].le(a + reach) | tops[1].le(b + reach)).is_some() {
                            let mut blocks = [Block::ZERO; 2];
                            a.store(&mut blocks[0]);
                            b.store(&mut blocks[1]);
                            near.push(number * TILE + k);
                            kept.push(blocks);
                            tops = [tops[0].max(a), tops[1].max(b)];
                        }
                    }
                }
                let mut totals = [z; 2];
                for blocks in &mut kept {
                    for half in 0..2 {
                        let logit = (z.load(&blocks[half]) - tops[half]) * temperature.recip();
                        let weight = exp(logit).only(z.splat(-CUTOFF).le(logit));
                        totals[half] = totals[half] + weight;
                        weight.store(&mut blocks[half]);
                    }
                }
                let mut present = [Block::<T>::ZERO; 2];
                (0..rows.len() / width).for_each(|lane| present[lane / T::LANES][lane % T::LANES] = T::one());
                let factors = [z.load(&present[0]) / totals[0], z.load(&present[1]) / totals[1]];
                for (&atom, blocks) in near.iter().zip(&kept) {
                    let (a, b) = (z.load(&blocks[0]) * factors[0], z.load(&blocks[1]) * factors[1]);
                    sums[atom][0] += (a + b).sum();
                    sums[atom][1] += a.fma(a, b * b).sum();
                }
            })
        });
        sums
    });
    let add = |total: Vec<[f64; 2]>, part: Vec<[f64; 2]>| {
        total.iter().zip(part).map(|(a, b)| [a[0] + b[0], a[1] + b[1]]).collect()
    };
    parts.into_iter().reduce(add).expect("there is a range")
}
