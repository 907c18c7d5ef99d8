//! Chooses the rows whose forecasts are drawn.

use anyhow::Result;
use pattn::model::{BATCH, Categories, Column, Model, Values};
use pattn::table::Examples;
use tch::Tensor;

use super::forecast::Measure;
use super::view::View;

/// The share of rows that are predicted better than each one shown.
const RANKS: [f64; 6] = [0.05, 0.25, 0.5, 0.7, 0.85, 0.97];

/// Forecasts from good to poor, among rows spread evenly through a file.
pub struct Gallery {
    /// The distances of those rows' predictions from the truth, sorted, in the user's unit.
    pub errors: Vec<f64>,
    /// The same for a constant forecast.
    pub constant_errors: Vec<f64>,
    /// What each factor's pictures show, in words.
    pub views: Vec<String>,
    pub exhibits: Vec<Exhibit>,
}

/// One row's forecast.
pub struct Exhibit {
    /// In the test file.
    pub line: u64,
    pub error: f64,
    /// Whether its region holds the truth, if the model has regions of that coverage.
    pub covered: Option<bool>,
    /// An SVG for each factor.
    pub pictures: Vec<String>,
}

impl Gallery {
    pub fn new(model: &Model, examples: &Examples, coverage: f64) -> Result<Self> {
        let data = &examples.data;
        let (target, all) = (model.target(), data.points.size()[0] as usize);
        let rows: Vec<_> = (0..all.min(BATCH)).map(|index| index * all / all.min(BATCH)).collect();
        let forecast =
            |rows: &[usize]| model.forecast(&data.features.iter().map(|column| pick(column, rows)).collect::<Vec<_>>());
        let truths =
            data.points.index_select(0, &Tensor::from_slice(&rows.iter().map(|&row| row as i64).collect::<Vec<_>>()));
        let ranked = |points: &Tensor| -> Result<(Vec<f64>, Vec<i64>)> {
            let distances = pattn::distance(points, &truths, &model.space().to_string())? * target.distance_scale();
            let (sorted, order) = distances.sort_stable(true, 0, false);
            Ok((sorted.try_into()?, order.try_into()?))
        };
        let (predictions, baseline) = (forecast(&rows)?.point(None)?, model.baseline());
        let ((errors, order), (constant_errors, _)) = (ranked(&predictions)?, ranked(&baseline.point(None)?)?);

        let views =
            target.parts().map(|part| View::new(target, part, &baseline, &truths)).collect::<Result<Vec<_>>>()?;
        let mut ranks = RANKS.map(|rank| (rank * rows.len() as f64) as usize).to_vec();
        ranks.dedup();
        let exhibit = |rank: usize| {
            let index = order[rank];
            let [prediction, truth] = [&predictions, &truths].map(|points| points.narrow(0, index, 1));
            let row = rows[index as usize];
            let forecast = forecast(&[row])?;
            let covered = model
                .check_coverage(coverage)
                .ok()
                .map(|()| forecast.region(coverage)?.contains(&truth))
                .transpose()?;
            let measure = Measure { masses: forecast.masses().get(0).try_into()?, prediction, truth };
            let pictures = views.iter().map(|view| view.draw(&measure)).collect::<Result<_>>()?;
            Ok(Exhibit {
                line: examples.lines[row],
                error: errors[rank],
                covered: covered.map(|covered| covered.int64_value(&[0]) == 1),
                pictures,
            })
        };
        let exhibits = ranks.into_iter().map(exhibit).collect::<Result<_>>()?;
        Ok(Self { errors, constant_errors, views: views.into_iter().map(|view| view.words).collect(), exhibits })
    }
}

fn pick(column: &Column, rows: &[usize]) -> Column {
    let values = match &column.values {
        Values::Numbers(numbers) => Values::Numbers(rows.iter().map(|&row| numbers[row]).collect()),
        Values::Categories(Categories { labels, codes }) => {
            Values::Categories(rows.iter().map(|&row| codes[row].map(|code| &labels[code as usize])).collect())
        }
    };
    Column { name: column.name.clone(), values }
}
