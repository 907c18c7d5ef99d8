//! Picks the fastest way to search, and holds the plain one.

use super::tree::Tree;
use super::{Search, product};
use crate::kernel::memory::Fresh;
use crate::ops::call::elements;
use crate::ops::distance;
use crate::ops::measure::index::gather;
use crate::ops::measure::prelude::*;
use crate::ops::measure::rank::Ranking;
use crate::ops::measure::walk::Given;
use crate::space::Manifold;
use crate::space::reader::{Reader, View};

pub fn forward<T: Real>(search: &Search, call: &Call) -> Result<Results> {
    let (k, width, rows) = (search.k as usize, search.space.width(), elements(search.batch));
    let count = search.leading[search.leading.len() - 1] as usize;
    let given = |name, leading: &[i64]| Given(name, leading.to_vec(), Some(call.dense::<T>(name)));
    let given = [given("points", search.batch), given("particles", search.leading)];

    let manifold = search.space.only().filter(|_| search.shared() && rows >= 64 && count >= 256);
    let straight = manifold.is_some_and(Manifold::follows_chord);
    // Building a tree costs as much as measuring from a few hundred points.
    let is_large = rows >= 512;
    let wrapped = matches!(manifold, Some(Manifold::Angles | Manifold::Rotation));
    let tree = manifold.filter(|_| (straight || wrapped) && width <= count.ilog2() as usize - 3 && is_large);
    if tree.is_none() && !(straight && width >= 12 && (is_large || !search.space.is_flat())) {
        return plainly(search, count, given);
    }
    let reader = Reader::<T>::new(&search.space, View::Intrinsic);
    let [points, particles] = given.each_ref().map(|given| reader.read(given.numbers(), given.origin(0)));
    let (points, particles, mut out) = (points?, particles?, Fresh::<i64>::empty(&[rows, k]));
    match tree {
        Some(manifold) => Tree::new(&particles, manifold).search(&points, k, out.numbers()),
        None => product::search(&points, &particles, k, out.numbers()),
    }
    let ([points, particles], indices) = (search.tensors(call), out.tensor());
    Ok((distance::cpu::forward::<T>(&search.pairing(), [&points, &gather(&particles, &indices)])?, Some(indices)))
}

/// Measures every particle.
fn plainly<T: Real>(search: &Search, count: usize, given: [Given<T>; 2]) -> Result<Results> {
    let (batch, space, k) = (search.batch.to_vec(), search.space.clone(), search.k as usize);
    let measure = Measure { batch, atoms: vec![count as i64], space, shared: search.shared(), score: None };
    let walk = Walk::between(&measure, Needs::POINTS.whole(SHORT), given)?;
    let (indices, distances) = walk.forward([Per::Row(k); 2], -1, None, |bundle| {
        let mut ranking = Ranking::new(bundle, k);
        move |row: &Row<T>, out: &mut [i64], distances: &mut [T]| {
            ranking.rank(row, row.squared, 1.0, out);
            simd!(T, |z| for squared in &mut ranking.found {
                z.load(squared).sqrt().store(squared);
            });
            row.write(&ranking.found, distances);
            Ok(())
        }
    })?;
    Ok((distances.expect("k is at least 1"), Some(indices)))
}
