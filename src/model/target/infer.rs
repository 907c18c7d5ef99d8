//! Works out from a user's columns which form each factor is in.

use anyhow::{Result, anyhow, bail, ensure};
use tch::Tensor;

use super::{BadRow, Form, Target, Unit, numbers};
use crate::space::{Factor, Manifold, Space};

const PLACE: Form = Form::Place { longitude_first: false, signed: true };

/// The most factors in a product. Each may double the layouts to try.
const MOST_FACTORS: usize = 12;

impl Target {
    /// How `values [n, columns]` stand for points of `space`. Every row is checked.
    pub fn infer(space: &Space, unit: Option<Unit>, columns: &[String], values: &Tensor) -> Result<Self> {
        let (count, factors) = (columns.len(), space.factors.len());
        ensure!(factors <= MOST_FACTORS, "expected a product of at most {MOST_FACTORS} spaces, got {factors}");
        let rows = numbers(values, count)?;
        let mut refusal: Option<anyhow::Error> = None;
        for layout in layouts(space, unit) {
            let Some(layout) = sized(layout, count, space)? else { continue };
            let (factors, forms) = layout.into_iter().unzip();
            let mut target = Self { space: Space { factors }, columns: columns.to_vec(), unit, forms };
            if unit.is_none() && target.forms.iter().any(Form::needs_unit) {
                bail!("expected a unit, since the target holds angles; give `deg` or `rad` (--unit)");
            }
            target.follow(&rows);
            match target.to_points(values) {
                Ok(_) => return Ok(target),
                // The layout that fits the most rows is the one that the user meant.
                Err(error) if refusal.as_ref().is_none_or(|best| row_of(&error) >= row_of(best)) => {
                    refusal = Some(error)
                }
                Err(_) => {}
            }
        }
        match refusal {
            Some(error) if unit.is_none() && count == 2 && space.only() == Some(Manifold::Sphere) => {
                Err(match error.downcast::<BadRow>()? {
                    BadRow { row: 0, .. } => {
                        anyhow!("latitude and longitude need a unit; give `deg` or `rad` (--unit)")
                    }
                    later => later.into(),
                })
            }
            Some(error) => Err(error),
            None => {
                let needs: Vec<_> = space.factors.iter().map(needs).collect();
                bail!("`{space}` expected {}, got {count} target columns", needs.join(", then "))
            }
        }
    }

    /// What is suspect about `values [n, columns]`, though it may be right.
    pub fn warnings(&self, values: &Tensor) -> Vec<String> {
        let rows = numbers(values, self.columns.len()).unwrap_or_default();
        let suspect =
            self.parts().filter(|part| part.form.needs_unit() && self.unit == Some(Unit::Deg)).filter(|part| {
                let angles = rows.chunks(self.columns.len()).flat_map(|row| &row[part.columns.clone()]);
                let widest = angles.fold(0.0, |widest, angle| angle.abs().max(widest));
                (3.0..6.3).contains(&widest)
            });
        let names = suspect.map(|part| self.columns[part.columns].join(", "));
        names.map(|names| format!("{names}: no angle exceeds 6.3°; if they are radians, use the unit `rad`")).collect()
    }

    /// Takes the ranges of angles and the total of shares from the data.
    fn follow(&mut self, rows: &[f64]) {
        let column = |index: usize| rows.iter().skip(index).step_by(self.columns.len()).copied();
        let half = self.angle_unit().turn() / 2.0;
        // Angles from 0° to 180° belong to both ranges, and have no vote.
        let votes = |index| column(index).map(|x| i64::from(x < 0.0) - i64::from(x > half * 1.001)).sum::<i64>();
        let followed = self.parts().map(|part| match part.form {
            Form::Angles { .. } => {
                let all: i64 = part.columns.clone().map(votes).sum();
                let signed = part.columns.map(votes).map(|own| if own == 0 { all > 0 } else { own > 0 });
                Form::Angles { signed: signed.collect() }
            }
            Form::Place { .. } => {
                let named = |index: usize, starts: &[&str]| {
                    let name = self.columns[part.columns.start + index].to_lowercase();
                    name.split(|c: char| !c.is_alphabetic()).any(|word| starts.iter().any(|s| word.starts_with(s)))
                };
                let longitude_first = named(0, &["lon", "lng"]) && named(1, &["lat"]);
                Form::Place { longitude_first, signed: votes(part.columns.start + usize::from(!longitude_first)) >= 0 }
            }
            Form::Coordinates if part.factor.manifold == Manifold::Simplex => {
                let sums = rows.chunks(self.columns.len()).map(|row| row[part.columns.clone()].iter().sum::<f64>());
                let percent = 2 * sums.filter(|&sum| sum > 10.0).count() > rows.len() / self.columns.len();
                if percent { Form::Percent } else { Form::Coordinates }
            }
            form => form.clone(),
        });
        self.forms = followed.collect();
    }
}

fn row_of(error: &anyhow::Error) -> usize {
    error.downcast_ref::<BadRow>().map_or(0, |bad| bad.row)
}

/// Every choice of a form for each factor. Forms that data rarely fit by chance come first.
fn layouts(space: &Space, unit: Option<Unit>) -> Vec<Vec<(Factor, Form)>> {
    space.factors.iter().fold(vec![vec![]], |layouts, &factor| {
        let globe = Factor { size: 3, ..factor };
        let choices = match (factor.manifold, factor.size) {
            (Manifold::Sphere, 0) if space.factors.len() == 1 => match unit {
                Some(_) => vec![(factor, Form::Coordinates), (globe, PLACE)],
                None => vec![(factor, Form::Coordinates)],
            },
            (Manifold::Sphere, 0 | 3) => vec![(globe, Form::Coordinates), (globe, PLACE)],
            (Manifold::Rotation, _) => vec![(factor, Form::Matrix), (factor, Form::Coordinates)],
            (Manifold::Spd | Manifold::SpdLog, _) => vec![(factor, Form::Coordinates), (factor, Form::Triangle)],
            (Manifold::Angles, _) => vec![(factor, Form::Angles { signed: vec![] })],
            _ => vec![(factor, Form::Coordinates)],
        };
        let extend =
            |layout: &Vec<_>, choice: &(Factor, Form)| [layout.as_slice(), std::slice::from_ref(choice)].concat();
        layouts.iter().flat_map(|layout| choices.iter().map(|choice| extend(layout, choice))).collect()
    })
}

/// `layout` with the sizes that make it fill `count` columns, if there are any.
fn sized(mut layout: Vec<(Factor, Form)>, count: usize, space: &Space) -> Result<Option<Vec<(Factor, Form)>>> {
    let taken = |layout: &[(Factor, Form)]| layout.iter().map(|(factor, form)| form.columns(factor)).sum::<usize>();
    let (open, left) =
        (layout.iter().filter(|(factor, _)| factor.size == 0).count(), count.saturating_sub(taken(&layout)));
    ensure!(
        open <= 1 || left <= open,
        "expected a size for all but one factor of `{space}`, as in `angles:1*euclidean`"
    );
    for (factor, form) in layout.iter_mut().filter(|(factor, _)| factor.size == 0) {
        let own = left / open;
        factor.size = match form {
            Form::Triangle => (2 * own).isqrt(),
            _ if factor.manifold.is_matrix() => own.isqrt(),
            _ => own,
        };
    }
    let least = |factor: &Factor| 1 + usize::from(matches!(factor.manifold, Manifold::Sphere | Manifold::Simplex));
    Ok((taken(&layout) == count && layout.iter().all(|(factor, _)| factor.size >= least(factor))).then_some(layout))
}

/// The columns that `factor` takes, in words.
fn needs(factor: &Factor) -> String {
    match (factor.manifold, factor.size) {
        (Manifold::Rotation, _) => "4 columns (a quaternion) or 9 (a matrix)".into(),
        (Manifold::Sphere, 0 | 3) => "2 columns (latitude, longitude) or a unit vector; one angle is `angles`".into(),
        (Manifold::Spd | Manifold::SpdLog, 0) => "an upper triangle (1, 3, 6, 10, … columns)".into(),
        (Manifold::Spd | Manifold::SpdLog, _) => {
            format!("{} columns (an upper triangle)", Form::Triangle.columns(factor))
        }
        (Manifold::Simplex, 0) => "2 or more columns".into(),
        (_, 0) => "1 or more columns".into(),
        (_, size) => format!("{size} columns"),
    }
}
