//! Picks the fastest way to search, and holds the plain one.

use anyhow::Result;
use tch::Tensor;

use super::tree::Tree;
use super::{Search, product};
use crate::kernel::least::Least;
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::{Real, flat_mut};
use crate::space::Manifold;
use crate::space::cloud::Cloud;
use crate::space::fan::Fan;
use crate::space::metric::{Origin, Reader, View};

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
    // Building a tree costs as much as measuring from a few hundred points.
    let is_large = points.count >= 512;
    let wrapped = matches!(manifold, Some(Manifold::Angles | Manifold::Rotation));
    if let Some(manifold) =
        manifold.filter(|_| (straight || wrapped) && width <= count.ilog2() as usize - 3 && is_large)
    {
        Tree::new(&shared, manifold).search(&points, k, out.numbers());
    } else if straight && width >= 12 && (is_large || !search.space.is_flat()) {
        product::search(&points, &shared, k, out.numbers());
    } else {
        let results = parallel_rows(out.numbers(), k, count * width, |rows, out| {
            let reader = Reader::new(&search.space, View::Intrinsic);
            let mut own = Cloud::zeros(count - shared.count, width);
            let (mut least, mut fan) = (Least::new(k), Fan::new(reader.metric(), count, search.shared()));
            for (row, out) in rows.zip(out.chunks_mut(k)) {
                if !search.shared() {
                    let origin = Origin("particles", search.leading, row * count);
                    reader.read_into(&given[row * count * width..][..count * width], origin, &mut own)?;
                }
                fan.measure(reader.metric(), &points, row, if search.shared() { &shared } else { &own });
                flat_mut(fan.squared_mut())[count..].fill(T::infinity());
                least.offer_all(fan.squared(), 1.0);
                least.finish(out);
            }
            Ok(())
        });
        results.into_iter().collect::<Result<()>>()?;
    }
    Ok(out.tensor())
}
