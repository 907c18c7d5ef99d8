//! Every point of one array against every point of the other, which needs no point to be copied.

use anyhow::Result;
use tch::Tensor;

use super::Pairing;
use crate::kernel::memory::{Dense, Fresh};
use crate::kernel::runtime::parallel_rows;
use crate::kernel::simd::{Block, Lanes, Real, blocks, flat_mut, read_row, simd, write_row};
use crate::kernel::sums::Accumulator;
use crate::ops::call::elements;
use crate::ops::operator::Backward;
use crate::space::cloud::Cloud;
use crate::space::fan::Fan;
use crate::space::metric::{Origin, Reader, Strided, View};

pub struct Outer<'a, T> {
    pairing: &'a Pairing,
    /// Which of the two arrays gives the rows of the result, and which its columns.
    order: [usize; 2],
    given: [Dense<T>; 2],
    clouds: [Cloud<T>; 2],
}

impl<'a, T: Real> Outer<'a, T> {
    /// If all dimensions in which one array varies come before those of the other.
    pub fn new(pairing: &'a Pairing, points: [&Tensor; 2]) -> Result<Option<Self>> {
        let count = |i: usize| elements(&pairing.leading[i]);
        let is_inner = |i: usize| {
            let own = pairing.leading[i].iter().skip_while(|&&size| size == 1).count();
            count(i) > 1 && pairing.leading[1 - i].iter().rev().take(own).all(|&size| size == 1)
        };
        let Some(inner) = (0..2).find(|&i| is_inner(i) && count(1 - i) > 1) else { return Ok(None) };
        let (order, reader) = ([1 - inner, inner], Reader::new(&pairing.space, View::Intrinsic));
        let given = order.map(|i| Dense::new(points[i]));
        let read = |k: usize| reader.read(&given[k], Origin(pairing.names[order[k]], &pairing.leading[order[k]], 0));
        Ok(Some(Self { pairing, order, clouds: [read(0)?, read(1)?], given }))
    }

    fn reader(&self) -> Reader<'a, T> {
        Reader::new(&self.pairing.space, View::Intrinsic)
    }

    pub fn forward(&self) -> Tensor {
        let [rows, columns] = &self.clouds;
        let mut out = Fresh::<T>::empty(&[rows.count, columns.count]);
        parallel_rows(out.numbers(), columns.count, columns.blocks.len() * T::LANES, |share, out| {
            let reader = self.reader();
            let mut fan = Fan::new(reader.metric(), columns.count, true);
            for (index, out) in share.zip(out.chunks_mut(columns.count)) {
                fan.measure(reader.metric(), rows, index, columns);
                let squared = fan.squared();
                simd!(T, |z| for (i, squared) in squared.iter().enumerate() {
                    write_row(z.load(squared).sqrt(), out, i);
                });
            }
        });
        out.tensor()
    }

    /// The gradient for each array of points whose name `back` wants.
    pub fn backward(&self, back: &Backward) -> [Option<Tensor>; 2] {
        let ([rows, columns], wants) = (&self.clouds, self.order.map(|i| back.wants(self.pairing.names[i])));
        let (output, upstream) = (&Dense::<T>::new(&back.output)[..], &Dense::<T>::new(&back.upstream)[..]);
        let (count, width) = (columns.count, rows.width);
        let mut for_rows = vec![0.0; rows.count * width];
        let sums = parallel_rows(&mut for_rows, width, columns.blocks.len() * T::LANES, |share, out| {
            let (reader, mut factors) = (self.reader(), blocks::<T>(count));
            let [mut x, mut partial] = [(); 2].map(|()| vec![Block::ZERO; width]);
            let mut sum = Accumulator::new(if wants[1] { columns.blocks.len() } else { 0 });
            for (index, out) in share.zip(out.chunks_mut(width)) {
                let (distances, upstream) = (&output[index * count..][..count], &upstream[index * count..][..count]);
                simd!(T, |z| for (i, factor) in factors.iter_mut().enumerate() {
                    let distance = read_row(z, distances, i);
                    (read_row(z, upstream, i) / distance).only(z.splat(T::TINY).lt(distance)).store(factor);
                });
                rows.broadcast(index, 0..width, &mut x);
                if wants[0] {
                    reader.metric().pull_point(&x, columns, &factors, &mut partial, out);
                }
                if wants[1] {
                    reader.metric().pull([Strided(&x, 0), columns.all()], &factors, None, sum.next());
                }
            }
            sum
        });
        let mut for_columns = Cloud::zeros(if wants[1] { count } else { 0 }, width);
        sums.iter().for_each(|sum| sum.add_to(flat_mut(&mut for_columns.blocks)));
        let slopes = [Cloud::from_rows(&for_rows.into_iter().map(T::of).collect::<Vec<_>>(), width), for_columns];
        let mut gradients = [None, None];
        for k in (0..2).filter(|&k| wants[k]) {
            let mut out = Fresh::<T>::empty(&[self.given[k].len()]);
            self.reader().read_back(&self.given[k], &slopes[k].blocks, out.numbers());
            gradients[self.order[k]] = Some(out.tensor());
        }
        gradients
    }
}
