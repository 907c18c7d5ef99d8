use tch::Tensor;

use super::{Distance, Pairing};
use crate::kernel::cuda::{Address, Program, Rows, Teams};
use crate::ops::call::elements;
use crate::ops::cuda::MOST_COUNT;
use crate::ops::measure::cuda::prelude::*;
use crate::ops::measure::cuda::sum_pieces;
use crate::space::cuda::Points;

const MOST_AXES: usize = 6;

/// The types of these names in `kernel.cu`.
#[repr(C)]
#[derive(Default)]
struct Axes {
    rank: i64,
    sizes: [i64; MOST_AXES],
    strides: [[i64; 2]; MOST_AXES],
}

#[repr(C)]
struct Distances<'a> {
    count: i64,
    axes: Axes,
    points: [Address<'a>; 2],
    out: Address<'a>,
}

#[repr(C)]
struct Pulls<'a> {
    all: Rows,
    rows: Axes,
    items: Axes,
    points: [Address<'a>; 2],
    upstream: Address<'a>,
    out: Address<'a>,
}

impl Axes {
    /// Adds an axis outside the others, or merges it with the last.
    fn push(&mut self, size: i64, strides: [i64; 2]) {
        let rank = self.rank as usize;
        if rank > 0 && strides == self.strides[rank - 1].map(|stride| stride * self.sizes[rank - 1]) {
            self.sizes[rank - 1] *= size;
        } else if size > 1 {
            (self.sizes[rank], self.strides[rank], self.rank) = (size, strides, self.rank + 1);
        }
    }

    fn count(&self) -> i64 {
        self.sizes[..self.rank as usize].iter().product()
    }
}

/// Two arrays of working points `[..., padded]` whose leading dimensions broadcast.
pub struct Pairs<'a> {
    gpu: Gpu,
    space: &'a Space,
    points: [Tensor; 2],
    sizes: Vec<i64>,
}

impl<'a> Pairs<'a> {
    /// Both arrays have the same number of dimensions.
    pub fn new(gpu: Gpu, space: &'a Space, points: [Tensor; 2]) -> Self {
        let mut sizes: Vec<i64> = points[0].size().iter().zip(points[1].size()).map(|(&a, b)| a.max(b)).collect();
        sizes.pop();
        Self { gpu, space, points: points.map(|points| points.contiguous()), sizes }
    }

    fn program(&self) -> Program {
        self.space.program(self.points[0].kind()).with(&[source!("kernel.cu")])
    }

    /// For each dimension, innermost first: its size, and the strides of the two arrays and of the pairs.
    fn axes(&self) -> impl Iterator<Item = (i64, [i64; 3])> {
        let own = [self.points[0].size(), self.points[1].size(), self.sizes.clone()];
        (0..self.sizes.len()).rev().scan([1; 3], move |steps, i| {
            let strides = [0, 1, 2].map(|array| if own[array][i] == 1 { 0 } else { steps[array] });
            *steps = [0, 1, 2].map(|array| steps[array] * own[array][i]);
            Some((own[2][i], strides))
        })
    }

    /// The distance of each pair.
    pub fn distances(&self) -> Result<Tensor> {
        let (mut axes, out) = (Axes::default(), self.gpu.empty(&self.sizes, self.points[0].kind())?);
        self.axes().for_each(|(size, [a, b, _])| axes.push(size, [a, b]));
        let (count, points) = (axes.count(), self.points.each_ref().map(Address::from));
        let arguments = Distances { count, axes, points, out: (&out).into() };
        // SAFETY: the axes come from the sizes of the tensors.
        unsafe { self.gpu.launch(&self.program(), "distances", Teams::each(count), &arguments)? };
        Ok(out)
    }

    /// `[points, padded]`: the gradient for the array `side`, given the `upstream` one for each distance.
    pub fn pull(&self, side: usize, upstream: &Tensor) -> Result<Tensor> {
        let (y, mut rows, mut items) = (&self.points[side], Axes::default(), Axes::default());
        for (size, strides) in self.axes() {
            if strides[side] == 0 { &mut items } else { &mut rows }.push(size, [strides[1 - side], strides[2]]);
        }
        let teams =
            if items.strides[0][1] == 1 { Teams::split } else { Teams::across }(self.gpu, rows.count(), items.count());
        let out = self.gpu.empty(&[teams.all.splits, rows.count(), y.size()[self.sizes.len()]], y.kind())?;
        let upstream = upstream.to_kind(y.kind()).contiguous();
        assert_eq!(upstream.numel(), elements(&self.sizes));
        let points = [(&self.points[1 - side]).into(), y.into()];
        let arguments = Pulls { all: teams.all, rows, items, points, upstream: (&upstream).into(), out: (&out).into() };
        // SAFETY: the axes come from the sizes of the tensors.
        unsafe { self.gpu.launch(&self.program(), "pulls", teams, &arguments)? };
        Ok(sum_pieces(out))
    }
}

fn read<'a>(gpu: Gpu, call: &Call, pairing: &'a Pairing) -> Result<([Points; 2], Pairs<'a>)> {
    let [a, b] = pairing.names.map(|name| Points::read(gpu, &pairing.space, View::Intrinsic, &call.real(name)));
    let points = [a?, b?];
    let shaped = [0, 1].map(|side| {
        let leading = &pairing.leading[side];
        points[side].working.view(&[&vec![1; pairing.sizes.len() - leading.len()], &leading[..], &[-1]].concat()[..])
    });
    Ok((points, Pairs::new(gpu, &pairing.space, shaped)))
}

impl Kernels for Distance {
    fn space(&self, call: &Call) -> Result<Option<Space>> {
        let Pairing { space, leading, sizes, .. } = Pairing::new(call)?;
        let repeats = leading.iter().all(|own| elements(&sizes) / elements(own) <= MOST_COUNT);
        Ok((repeats && sizes.iter().filter(|&&size| size > 1).count() <= MOST_AXES).then_some(space))
    }

    fn forward(&self, gpu: Gpu, call: &Call) -> Result<Results> {
        Ok((read(gpu, call, &Pairing::new(call)?)?.1.distances()?, None))
    }

    fn backward(&self, gpu: Gpu, call: &Call, back: &mut Backward) -> Result<()> {
        let pairing = Pairing::new(call)?;
        let (points, pairs) = read(gpu, call, &pairing)?;
        for (side, name) in pairing.names.into_iter().enumerate() {
            if back.wants(name) {
                back.set(name, points[side].read_back(&pairs.pull(side, &back.upstream)?)?);
            }
        }
        Ok(())
    }
}
