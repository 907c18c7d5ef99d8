//! Chooses the rows that each member is validated on, and not trained on.

use rand::rngs::StdRng;
use rand::seq::{IndexedRandom, SliceRandom};
use tch::{Kind, Tensor};

use super::Categories;
use super::chart::lengths;

/// Rows are cut into at least this many folds, so that a member trains on three quarters of them.
const FOLDS: usize = 4;
/// Runs of consecutive rows in each fold of a series.
const RUNS: usize = 5;
/// From this many independent rows, some can be spared to validate and calibrate all members: a fifth, until that
/// makes this many, and later a tenth.
const PLENTY: usize = 1000;
const MOST_SPARED: usize = 4096;

/// Each row's fold.
pub struct Folds {
    of: Vec<usize>,
    /// Member `m` leaves out fold `m % count`. With a count of 1, all leave out the same.
    pub count: usize,
}

impl Folds {
    /// All members leave out the last `held` of `rows` rows.
    pub fn last(rows: usize, held: usize) -> Self {
        Self { of: (0..rows).map(|row| usize::from(row < rows - held)).collect(), count: 1 }
    }

    /// Splits rows whose targets are `values` to the user and `coordinates` in a chart. Also says how.
    pub fn choose(
        values: &Tensor,
        coordinates: &Tensor,
        groups: Option<&Categories>,
        members: usize,
        random: &mut StdRng,
    ) -> (Self, String) {
        let (rows, count) = (values.size()[0] as usize, members.max(FOLDS));
        let mut how = String::new();
        match groups.map(|groups| Self::by_group(groups, count)) {
            Some(folds) if folds.count > 1 => return (folds, "validating on whole groups".into()),
            Some(_) => how += "all rows are in one group, so it cannot be held out; ",
            None => {}
        }
        if is_series(coordinates) && !is_sorted(values) {
            let of = (0..rows).map(|row| row * count * RUNS / rows % count).collect();
            return (
                Self { of, count },
                how + "neighbouring rows are alike, so validating on runs of consecutive rows",
            );
        }
        let (count, spared) = (count.min(rows), (rows / 10).clamp((rows / 5).min(PLENTY), MOST_SPARED));
        let rotating = || Self { of: (0..rows).map(|row| row % count).collect(), count };
        let mut folds = if rows >= PLENTY { Self::last(rows, spared) } else { rotating() };
        folds.of.shuffle(random);
        (folds, how + "validating on random rows")
    }

    /// Deals the groups out, largest first, each to the fold with the fewest rows. Rows with no group form one.
    fn by_group(groups: &Categories, count: usize) -> Self {
        let group = |code: &Option<u32>| code.map_or(groups.labels.len(), |code| code as usize);
        let mut sizes = vec![0; groups.labels.len() + 1];
        groups.codes.iter().for_each(|code| sizes[group(code)] += 1);
        let mut order: Vec<usize> = (0..sizes.len()).filter(|&group| sizes[group] > 0).collect();
        order.sort_by_key(|&group| std::cmp::Reverse(sizes[group]));
        let (mut loads, mut folds) = (vec![0; count.min(order.len())], vec![0; sizes.len()]);
        for group in order {
            folds[group] = (0..loads.len()).min_by_key(|&fold| loads[fold]).expect("there is a fold");
            loads[folds[group]] += sizes[group];
        }
        Self { of: groups.codes.iter().map(|code| folds[group(code)]).collect(), count: loads.len() }
    }

    /// Whether `member` trains on `row`.
    pub fn trains(&self, member: usize, row: usize) -> bool {
        self.of[row] != member % self.count
    }

    /// The rows that `member` trains on, and those that it leaves out.
    pub fn split(&self, member: usize) -> (Vec<i64>, Vec<i64>) {
        (0..self.of.len() as i64).partition(|&row| self.trains(member, row as usize))
    }

    /// The rows that some member trains on.
    pub fn used(&self) -> Vec<i64> {
        (0..self.of.len() as i64).filter(|&row| self.count > 1 || self.trains(0, row as usize)).collect()
    }
}

/// At most `count` of `rows`, shuffled.
pub fn choose(rows: &[i64], count: usize, random: &mut StdRng) -> Tensor {
    Tensor::from_slice(&rows.sample(random, count).copied().collect::<Vec<_>>())
}

/// Whether a target is clearly nearer to the next row's than to one a few rows on. Then neighbours would give
/// each other's targets away. Sorting by a feature makes both distances small, and does not count.
fn is_series(coordinates: &Tensor) -> bool {
    const FAR: i64 = 8;
    let rows = coordinates.size()[0] - FAR;
    if rows < 4 * FAR {
        return false;
    }
    let apart = |lag| lengths(&(coordinates.narrow(0, lag, rows) - coordinates.narrow(0, 0, rows)));
    let (near, far) = (apart(1), apart(FAR));
    let gain = (&far - near).to_kind(Kind::Double);
    let noise = gain.std(true).double_value(&[]) / (rows as f64).sqrt();
    gain.mean(None).double_value(&[]) > (3.0 * noise).max(0.05 * far.mean(None).double_value(&[]))
}

/// Whether some target column hardly ever turns round. Runs of such rows would hide whole ranges of targets.
fn is_sorted(values: &Tensor) -> bool {
    let steps = values.diff::<Tensor>(1, 0, None, None).sign();
    let (net, moves) = (steps.sum_dim_intlist(0, false, None).abs(), steps.abs().sum_dim_intlist(0, false, None));
    net.gt_tensor(&(moves * 0.96)).any().int64_value(&[]) == 1
}
