//! PyTorch's thread pool and autograd state, through `runtime.cpp`.

use std::ffi::c_void;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::sync::Mutex;
use std::thread;

type Task = extern "C" fn(*mut c_void, i64);

unsafe extern "C" {
    fn pattn_parallel_for(count: i64, context: *mut c_void, task: Task);
    safe fn pattn_free_threads() -> i32;
    fn pattn_with_autograd(context: *mut c_void, task: Task);
}

/// Work, in simple operations on one number, below which waking another thread costs more than it saves.
const GRAIN: usize = 16_384;

/// How many threads to give `count` items that each take `cost` simple operations.
pub fn threads(count: usize, cost: usize) -> usize {
    (count.saturating_mul(cost) / GRAIN).min(pattn_free_threads() as usize).min(count).max(1)
}

/// Splits `0..count` into one range for each of [`threads`].
pub fn ranges(count: usize, cost: usize) -> Vec<Range<usize>> {
    split(0..count, threads(count, cost))
}

/// Splits `range` into `parts` of nearly equal length.
pub fn split(range: Range<usize>, parts: usize) -> Vec<Range<usize>> {
    let edge = |i: usize| range.start + i * range.len() / parts;
    (0..parts).map(|i| edge(i)..edge(i + 1)).collect()
}

/// Splits `0..count` into ranges of `size`, and a shorter last one.
pub fn chunks(count: usize, size: usize) -> impl Iterator<Item = Range<usize>> {
    (0..count).step_by(size).map(move |start| start..count.min(start + size))
}

/// Cuts `data`, which has `width` numbers for each item, along `ranges`.
pub fn cut<'a, T>(mut data: &'a mut [T], width: usize, ranges: &[Range<usize>]) -> std::vec::IntoIter<&'a mut [T]> {
    let pieces = ranges.iter().map(|range| data.split_off_mut(..range.len() * width).expect("the ranges fit the data"));
    pieces.collect::<Vec<_>>().into_iter()
}

/// Hands `call` to C++ as a context and a task.
fn through(call: &(dyn Fn(usize) + Sync), run: impl FnOnce(*mut c_void, Task)) {
    extern "C" fn task(context: *mut c_void, index: i64) {
        // SAFETY: `context` points to `call` below, which outlives `run`.
        unsafe { (*context.cast::<&(dyn Fn(usize) + Sync)>())(index as usize) }
    }
    run(std::ptr::from_ref(&call).cast_mut().cast(), task);
}

/// Runs `work` on each job on PyTorch's threads, and returns the results in order.
pub fn parallel<J: Send, R: Send>(jobs: impl IntoIterator<Item = J>, work: impl Fn(J) -> R + Sync) -> Vec<R> {
    let mut jobs = jobs.into_iter();
    if jobs.size_hint() == (1, Some(1)) {
        return jobs.next().map(work).into_iter().collect();
    }
    let slots: Vec<_> = jobs.map(|job| Mutex::new((Some(job), None::<thread::Result<R>>))).collect();
    let call = |index: usize| {
        let mut slot = slots[index].lock().expect("each slot has one user");
        slot.1 = slot.0.take().map(|job| catch_unwind(AssertUnwindSafe(|| work(job))));
    };
    // SAFETY: the call returns once every task has, and no task unwinds.
    through(&call, |context, task| unsafe { pattn_parallel_for(slots.len() as i64, context, task) });
    let results = slots.into_iter().filter_map(|slot| slot.into_inner().ok()?.1);
    results.map(|result| result.unwrap_or_else(|panic| resume_unwind(panic))).collect()
}

/// Jobs for threads that may run at different speeds, as they do on shared or unequal cores.
pub struct Pool<J>(Vec<Mutex<Option<J>>>, usize);

impl<J> Pool<J> {
    /// Each of `threads` owns an equal run of `jobs`. With only one each, they keep to their own.
    pub fn new(jobs: impl Iterator<Item = J>, threads: usize) -> Self {
        Self(jobs.map(|job| Mutex::new(Some(job))).collect(), threads)
    }

    /// The jobs for one `thread`, with their places: its own in order, and then the others' from the end.
    pub fn jobs(&self, thread: usize) -> impl Iterator<Item = (usize, J)> {
        let (each, take) = (self.0.len() / self.1, |place: usize| Some((place, self.0[place].lock().ok()?.take()?)));
        let run = move |thread: usize| thread % self.1 * each..(thread % self.1 + 1) * each;
        let others = (1..if each > 1 { self.1 } else { 1 }).flat_map(move |k| run(thread + k).rev().map_while(take));
        run(thread).map_while(take).chain(others)
    }
}

/// Runs `work` on ranges of items in parallel, each with its `width` numbers per item of `out`.
pub fn parallel_rows<T: Send, R: Send>(
    out: &mut [T],
    width: usize,
    cost: usize,
    work: impl Fn(Range<usize>, &mut [T]) -> R + Sync,
) -> Vec<R> {
    let ranges = ranges(out.len() / width.max(1), cost);
    parallel(ranges.iter().cloned().zip(cut(out, width, &ranges)), |(range, piece)| work(range, piece))
}

/// Runs `work` with autograd recording, even inside a kernel or under `inference_mode`.
pub fn with_autograd<R>(work: impl FnOnce() -> R) -> R {
    extern "C" fn task(context: *mut c_void, _: i64) {
        // SAFETY: `context` points to `call` below, which nothing else uses meanwhile.
        unsafe { (*context.cast::<&mut dyn FnMut()>())() }
    }
    let (mut work, mut result) = (Some(work), None);
    let mut call: &mut dyn FnMut() = &mut || result = work.take().map(|work| catch_unwind(AssertUnwindSafe(work)));
    // SAFETY: the task runs once on this thread, and does not unwind.
    unsafe { pattn_with_autograd(std::ptr::from_mut(&mut call).cast(), task) };
    result.expect("the task ran").unwrap_or_else(|panic| resume_unwind(panic))
}
