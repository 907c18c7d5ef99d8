//! Threads that each hold a part of one row, and wait for each other to add up their parts.

use std::sync::atomic::{AtomicU64, Ordering};

use super::runtime::{parallel, threads};

unsafe extern "C" {
    safe fn omp_get_dynamic() -> i32;
    safe fn omp_get_num_threads() -> i32;
}

/// One member's count of rounds, and its values in the last two. No member gets further ahead of another.
#[derive(Default)]
#[repr(align(128))]
struct Slot {
    rounds: AtomicU64,
    values: [AtomicU64; 2],
}

/// For one call of [`parallel`], with a job for each member.
pub struct Team(Vec<Slot>);

impl Team {
    /// A team of up to `most`, if at least two threads are sure to run at the same time.
    pub fn new(most: usize) -> Option<Self> {
        let wanted = if omp_get_dynamic() == 0 { threads(most, usize::MAX) } else { 1 };
        let size = wanted.min(parallel(0..wanted, |_| omp_get_num_threads() as usize)[0]);
        (size > 1).then(|| Self((0..size).map(|_| Slot::default()).collect()))
    }

    /// The number of members.
    pub fn size(&self) -> usize {
        self.0.len()
    }

    /// Each job takes its place first of all, since the others wait for it until it lets go.
    pub fn member(&self, index: usize) -> Member<'_> {
        Member(&self.0, index)
    }
}

/// A place in a [`Team`].
pub struct Member<'a>(&'a [Slot], usize);

impl Member<'_> {
    /// Merges the values of all members in their order, so that each gets the same result.
    #[inline(never)]
    pub fn combine(&self, value: f64, merge: fn(f64, f64) -> f64) -> f64 {
        let own = &self.0[self.1];
        let round = own.rounds.load(Ordering::Relaxed);
        own.values[round as usize % 2].store(value.to_bits(), Ordering::Relaxed);
        own.rounds.store(round + 1, Ordering::Release);
        let wait = |slot: &Slot| {
            for tries in (0..).take_while(|_: &u64| slot.rounds.load(Ordering::Acquire) <= round) {
                if tries < 1000 { std::hint::spin_loop() } else { std::thread::yield_now() }
            }
            f64::from_bits(slot.values[round as usize % 2].load(Ordering::Relaxed))
        };
        self.0.iter().map(wait).reduce(merge).expect("a team has members")
    }
}

/// Nobody waits for a member that has failed. What they find without it is thrown away with its error.
impl Drop for Member<'_> {
    fn drop(&mut self) {
        self.0[self.1].rounds.store(u64::MAX, Ordering::Release);
    }
}
