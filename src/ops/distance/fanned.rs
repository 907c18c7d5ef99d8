//! Each point of one array against a row of points of the other. That is a walk with no logits.

use anyhow::Result;
use tch::Tensor;

use super::{Pairing, factors};
use crate::kernel::simd::write_row;
use crate::ops::call::elements;
use crate::ops::measure::prelude::*;
use crate::ops::measure::walk::Given;

/// With fewer rows of their own points than this, threads are better shared by batches of pairs.
const ENOUGH_ROWS: usize = 32;

pub struct Fanned<'a> {
    pairing: &'a Pairing,
    measure: Measure,
    /// Which of the two arrays gives the walk's targets, and which its particles.
    order: [usize; 2],
}

impl<'a> Fanned<'a> {
    /// If one array has a point for each row of the result, and the other one row of points or all.
    pub fn new(pairing: &'a Pairing) -> Option<Self> {
        let (all, count) = (elements(&pairing.sizes), |i: usize| elements(&pairing.leading[i]));
        (0..2).find_map(|i| {
            let ones = pairing.leading[i].iter().rev().take_while(|&&size| size == 1).count();
            let inner = if ones == pairing.leading[i].len() { pairing.sizes.len() } else { ones };
            let (batch, atoms) = pairing.sizes.split_at(pairing.sizes.len() - inner);
            let (rows, columns) = (elements(batch), elements(atoms));
            let (shared, own) = (count(1 - i) == columns, count(1 - i) == all && rows >= ENOUGH_ROWS);
            (columns > 1 && rows > 0 && count(i) == rows && (shared || own)).then(|| {
                let (batch, atoms, space) = (vec![rows as i64], vec![columns as i64], pairing.space.clone());
                Self { pairing, measure: Measure { batch, atoms, space, shared, score: None }, order: [i, 1 - i] }
            })
        })
    }

    fn walk<T: Real>(&self, points: [&Tensor; 2], needs: Needs) -> Result<Walk<'_, T>> {
        let given =
            |i: usize| Given(self.pairing.names[i], self.pairing.leading[i].clone(), Some(Dense::new(points[i])));
        Walk::between(&self.measure, needs, self.order.map(given))
    }

    pub fn forward<T: Real>(&self, points: [&Tensor; 2]) -> Result<Tensor> {
        let walk = self.walk::<T>(points, Needs::POINTS)?;
        let found = walk.forward([Per::Particle, Per::Row(0)], T::nan(), None, |bundle| {
            let mut spare = bundle.spare_across();
            move |row: &Row<T>, out: &mut [T], _: &mut [T]| {
                row.fill_particles(&mut spare, out, |out| {
                    simd!(T, |z| for (i, squared) in row.squared.iter().enumerate() {
                        write_row(z.load(squared).sqrt(), out, i);
                    });
                });
                Ok(())
            }
        });
        Ok(found?.0)
    }

    pub fn backward<T: Real>(&self, points: [&Tensor; 2], back: &mut Backward) -> Result<()> {
        let (output, upstream) = (&Dense::<T>::new(&back.output)[..], &Dense::<T>::new(&back.upstream)[..]);
        self.walk(points, Needs::POINTS.unmeasured())?.backward(back, None, |bundle| {
            let mut spares = [bundle.spare_across(), bundle.spare_across()];
            move |row: &Row<T>, slopes: &mut Slopes<T>| {
                let [first, second] = &mut spares;
                factors(row.particles(output, first), row.particles(upstream, second), slopes.spare);
                slopes.pull_target(row);
                Ok(())
            }
        })
    }
}
