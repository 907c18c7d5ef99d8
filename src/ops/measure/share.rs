//! How a walk's rows, or the particles of a few long ones, are shared among threads.

use std::ops::Range;

use anyhow::Result;

use super::loader::Loader;
use super::walk::Walk;
use crate::kernel::runtime::{Pool, chunks, parallel, split};
use crate::kernel::simd::Real;
use crate::space::fan::TOGETHER;

/// Shares for each thread, and simple operations in each.
const MOST_SHARES: usize = 16;
const LEAST_SHARE: usize = 16_384;

/// A part of a tile, which one thread does.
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

/// One share's part of an array, to be taken bundle by bundle.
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

impl<'a, T: Real> Walk<'a, T> {
    /// Rows in a bundle.
    pub(super) fn step(&self) -> usize {
        if self.across { T::LANES } else { 1 }
    }

    pub(super) fn width(&self, per: Per) -> usize {
        if let Per::Row(width) = per { width } else { self.count }
    }

    /// Several for each thread if they are `loose`, which means that it does not matter which thread does which.
    pub(super) fn shares(&self, rows: Range<usize>, threads: usize, loose: bool) -> Vec<Share> {
        let unit = if self.across { T::LANES } else { TOGETHER };
        let most = (rows.len() / unit).min(rows.len() * self.count * self.measure.space.cost() / LEAST_SHARE) / threads;
        let each = if loose && threads > 1 && self.team.is_none() { most.clamp(1, MOST_SHARES) } else { 1 };
        let (all, step) = match self.team {
            Some(_) => (0..self.count, T::LANES),
            None => (rows.clone(), if each > 1 { unit } else { self.step() }),
        };
        let share = |(index, own): (usize, Range<usize>)| {
            let own = all.end.min(all.start + own.start * step)..all.end.min(all.start + own.end * step);
            match self.team {
                Some(_) => Share { index, rows: rows.clone(), columns: own },
                None => Share { index, rows: own, columns: 0..self.count },
            }
        };
        split(0..all.len().div_ceil(step), threads * each).into_iter().enumerate().map(share).collect()
    }

    /// Runs `work` on each bundle of `shares`, with its share's part of `jobs` and its thread's loader and state.
    /// Loaders are kept unless these are the `last` rows.
    pub(super) fn each_bundle<S: Send, J: Send>(
        &'a self,
        (shares, jobs): (&[Share], impl Iterator<Item = J>),
        (loaders, states): (&mut [Option<Loader<'a, T>>], impl Iterator<Item = S>),
        last: bool,
        work: impl Fn(&mut Loader<'a, T>, &mut S, Range<usize>, &mut J) -> Result<()> + Sync,
    ) -> Result<()> {
        let pool = Pool::new(jobs, loaders.len());
        let results = parallel(loaders.iter_mut().zip(states).enumerate(), |(thread, (kept, mut state))| {
            let mut held = kept.take();
            for (place, mut job) in pool.jobs(thread) {
                let Share { rows, .. } = &shares[place];
                let loader = match &mut held {
                    Some(loader) => loader,
                    None => held.insert(Loader::new(self, &shares[place]).map_err(|error| (place, error))?),
                };
                for own in chunks(rows.len(), self.step()) {
                    let own = rows.start + own.start..rows.start + own.end;
                    work(loader, &mut state, own, &mut job).map_err(|error| (place, error))?;
                }
            }
            *kept = held.filter(|_| !last);
            Ok(())
        });
        results
            .into_iter()
            .filter_map(Result::err)
            .min_by_key(|(place, _)| *place)
            .map_or(Ok(()), |(_, error)| Err(error))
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
