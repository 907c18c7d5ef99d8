//! A list of allowed points.

use anyhow::{Result, ensure};
use rand::RngExt;
use rand::seq::index::sample;
use tch::{Device, Kind, Tensor};

use super::shape::{Precision, Shape, rows_of};
use super::spread::Spread;
use super::whole::enter;
use crate::kernel::memory::Dense;
use crate::kernel::simd::{Block, Lanes, blocks, flat_mut, simd};
use crate::kernel::sums::argmax;
use crate::space::Space;
use crate::space::metric::Strided;
use crate::space::reader::{Origin, Reader, View};

/// Particles are chosen among at most this many times their number, to bound the time.
const CHOICE: usize = 64;

/// Distinct points, as rows.
pub struct List {
    rows: Vec<f64>,
    width: usize,
}

impl List {
    pub fn new(points: &Tensor, space: &Space) -> Result<Self> {
        let (count, width) = (points.size()[0], space.width());
        ensure!(count > 0, "the set is empty: `points` expected at least one point, got none");
        let rows = points.detach().f_to_device(Device::Cpu)?.f_to_kind(Kind::Double)?.reshape([count, -1]);
        Reader::<f64>::new(space, View::Intrinsic).read(&Dense::new(&rows), Origin("points", &[count], 0))?;
        let rows = Dense::<f64>::new(&enter(space, &rows, Precision::Exact));
        let mut rows: Vec<_> = rows.chunks(width).collect();
        rows.sort_by(|a, b| a.partial_cmp(b).expect("the points are finite"));
        rows.dedup();
        Ok(Self { rows: rows.concat(), width })
    }

    fn count(&self) -> usize {
        self.rows.len() / self.width
    }

    fn row(&self, index: usize) -> &[f64] {
        &self.rows[index * self.width..][..self.width]
    }

    fn pick(&self, indices: impl IntoIterator<Item = usize>) -> Vec<f64> {
        indices.into_iter().flat_map(|index| self.row(index)).copied().collect()
    }
}

impl Shape for List {
    /// Each is the point farthest from those before it, which covers the list within twice the best radius.
    fn particles(&self, space: &Space, count: usize, spread: &mut Spread) -> Result<Tensor> {
        if !spread.even {
            return Ok(rows_of(&self.pick((0..count).map(|_| spread.random.random_range(..self.count()))), self.width));
        }
        if count == self.count() {
            return Ok(rows_of(&self.rows, self.width));
        }
        let pool = sample(&mut spread.random, self.count(), self.count().min((CHOICE * count).max(1 << 16))).into_vec();
        let reader = Reader::<f64>::new(space, View::Intrinsic);
        let cloud = reader.read(&self.pick(pool.iter().copied()), Origin("points", &[], 0))?;
        let (mut gaps, mut squared) = (blocks::<f64>(pool.len()), blocks::<f64>(pool.len()));
        flat_mut(&mut gaps).fill(-1.0);
        flat_mut(&mut gaps)[..pool.len()].fill(f64::INFINITY);
        let mut point = vec![Block::ZERO; self.width];
        let chosen = (0..count).map(|_| {
            let next = argmax(&gaps);
            flat_mut(&mut gaps)[next] = -1.0;
            cloud.broadcast(next, 0..self.width, &mut point);
            reader.metric().squared([Strided(&point, 0), cloud.all()], &mut squared);
            simd!(f64, |z| for (gap, squared) in gaps.iter_mut().zip(&squared) {
                z.load(gap).min(z.load(squared)).store(gap);
            });
            pool[next]
        });
        Ok(rows_of(&self.pick(chosen), self.width))
    }

    fn nearest(&self, space: &Space, rows: &Tensor, _: Precision) -> Result<Tensor> {
        let listed = self.numbers(space).expect("a list has points");
        let points = rows.view(space.rows_shape().as_slice());
        let (_, indices) = crate::nearest(&points, &listed, 1, &space.to_string())?;
        Ok(listed.flatten(1, -1).index_select(0, &indices.view(-1)))
    }

    fn numbers(&self, space: &Space) -> Option<Tensor> {
        Some(Tensor::from_slice(&self.rows).view(space.rows_shape().as_slice()))
    }

    fn size(&self) -> Option<usize> {
        Some(self.count())
    }
}
