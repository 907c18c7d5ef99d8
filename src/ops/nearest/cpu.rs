//! Picks the fastest way to search, and holds the plain one.

use anyhow::Result;
use tch::Tensor;

use super::tree::Tree;
use super::{Search, product};
use crate::kernel::least::Least;
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::{Block, Real, blocks, flat_mut};
use crate::space::Manifold;
use crate::space::cloud::Cloud;
use crate::space::metric::{Origin, Reader, Strided, View};

/// `[R, k]`.
pub fn indices<T: Real>(search: &Search, points: &Tensor, particles: &Tensor) -> Result<Tensor> {
    let (k, count, width) = (search.k as usize, particles.size()[1] as usize, search.space.width());
    let (reader, given) = (Reader::<T>::new(&search.space, View::Intrinsic), &Dense::<T>::new(particles)[..]);
    let points = reader.read(&Dense::new(points), Origin("points", search.batch, 0))?;
    let shared = reader.read(if search.shared() { given } else { &[] }, Origin("particles", search.leading, 0))?;
    let mut out = Fresh::<i64>::empty(&[points.count, k]);

    // In these spaces the straight distance between coordinates ranks particles as the geodesic one does.
    let manifold = search.space.only().filter(|_| search.shared() && points.count >= 64 && count >= 256);
    let straight = manifold.is_some_and(|manifold| manifold.is_flat() || manifold == Manifold::Sphere);
    let wrapped = matches!(manifold, Some(Manifold::Angles | Manifold::Rotation));
    if let Some(manifold) = manifold.filter(|_| (straight || wrapped) && width <= count.ilog2() as usize - 3) {
        Tree::new(&shared, manifold).search(&points, k, out.numbers());
    } else if straight && width >= 12 {
        product::search(&points, &shared, k, out.numbers());
    } else {
        let results = parallel_rows(out.numbers(), k, count * width, |rows, out| {
            let reader = Reader::new(&search.space, View::Intrinsic);
            let mut own = Cloud::zeros(count - shared.count, width);
            let (mut least, mut x, mut squared) = (Least::new(k), vec![Block::ZERO; width], blocks(count));
            for (row, out) in rows.zip(out.chunks_mut(k)) {
                if !search.shared() {
                    let origin = Origin("particles", search.leading, row * count);
                    reader.read_into(&given[row * count * width..][..count * width], origin, &mut own)?;
                }
                points.broadcast(row, 0..width, &mut x);
                reader
                    .metric()
                    .squared([Strided(&x, 0), if search.shared() { &shared } else { &own }.all()], &mut squared);
                flat_mut(&mut squared)[count..].fill(T::infinity());
                least.offer_all(&squared, 1.0);
                least.finish(out);
            }
            Ok(())
        });
        results.into_iter().collect::<Result<()>>()?;
    }
    Ok(out.tensor())
}
