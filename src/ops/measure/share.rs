//! How a walk's rows, or the particles of a few long ones, are shared among threads.

use std::ops::Range;

use super::walk::Walk;
use crate::kernel::runtime::{chunks, split};
use crate::kernel::simd::Real;

/// One thread's part of a tile.
pub struct Share {
    pub index: usize,
    pub rows: Range<usize>,
    pub columns: Range<usize>,
}

/// How many numbers an array has for each row.
#[derive(Clone, Copy)]
pub enum Per {
    Row(usize),
    Particle,
}

/// One thread's part of an array, to be taken bundle by bundle.
pub enum Pieces<'a, X> {
    Together(&'a mut [X], usize),
    Apart(std::vec::IntoIter<&'a mut [X]>),
}

impl<'a, X> Pieces<'a, X> {
    pub fn take(&mut self) -> &'a mut [X] {
        match self {
            Self::Together(rest, size) => rest.split_off_mut(..rest.len().min(*size)),
            Self::Apart(pieces) => pieces.next(),
        }
        .unwrap_or_default()
    }
}

impl<T: Real> Walk<'_, T> {
    /// Rows in a bundle.
    pub(super) fn step(&self) -> usize {
        if self.across { T::LANES } else { 1 }
    }

    pub(super) fn width(&self, per: Per) -> usize {
        if let Per::Row(width) = per { width } else { self.count }
    }

    pub(super) fn shares(&self, rows: Range<usize>, threads: usize) -> Vec<Share> {
        let (all, step) = if self.team.is_some() { (0..self.count, T::LANES) } else { (rows.clone(), self.step()) };
        let share = |(index, own): (usize, Range<usize>)| {
            let own = all.end.min(all.start + own.start * step)..all.end.min(all.start + own.end * step);
            match self.team {
                Some(_) => Share { index, rows: rows.clone(), columns: own },
                None => Share { index, rows: own, columns: 0..self.count },
            }
        };
        split(0..all.len().div_ceil(step), threads).into_iter().enumerate().map(share).collect()
    }

    pub(super) fn bundles(&self, share: &Share) -> impl Iterator<Item = Range<usize>> + use<T> {
        let start = share.rows.start;
        chunks(share.rows.len(), self.step()).map(move |own| start + own.start..start + own.end)
    }

    /// Cuts `data`, which starts at the first share's rows. In a team, a row's own numbers go to the first member.
    pub(super) fn deal<'d, X>(&self, mut data: &'d mut [X], per: Per, shares: &[Share]) -> Vec<Pieces<'d, X>> {
        let (width, mut take) = (self.width(per), |size: usize| data.split_off_mut(..size).expect("the shares fit"));
        if let (Some(_), Per::Particle) = (&self.team, per) {
            let mut lists: Vec<_> = shares.iter().map(|_| Vec::new()).collect();
            for _ in shares[0].rows.clone() {
                lists.iter_mut().zip(shares).for_each(|(list, share)| list.push(take(share.columns.len())));
            }
            return lists.into_iter().map(|list| Pieces::Apart(list.into_iter())).collect();
        }
        let rows = |share: &Share| if share.columns.start == 0 { share.rows.len() } else { 0 };
        shares.iter().map(|share| Pieces::Together(take(rows(share) * width), self.step() * width)).collect()
    }
}
