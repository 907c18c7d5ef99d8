//! Rows of features and targets, as the model takes them.

use std::collections::HashMap;

use tch::Tensor;

/// A column of labels, each stored once.
#[derive(Clone, Debug, Default)]
pub struct Categories {
    /// The distinct labels, in order of first appearance.
    pub labels: Vec<String>,
    /// Each row's place in `labels`, or `None` where it is missing.
    pub codes: Vec<Option<u32>>,
}

impl<S: AsRef<str>> FromIterator<Option<S>> for Categories {
    fn from_iter<I: IntoIterator<Item = Option<S>>>(cells: I) -> Self {
        let (mut labels, mut known) = (Vec::new(), HashMap::new());
        let mut code = |label: &str| match known.get(label) {
            Some(&code) => code,
            None => {
                labels.push(label.to_owned());
                *known.entry(label.to_owned()).or_insert(labels.len() as u32 - 1)
            }
        };
        let codes = cells.into_iter().map(|cell| cell.map(|label| code(label.as_ref()))).collect();
        Self { labels, codes }
    }
}

/// The cells of a [`Column`].
#[derive(Clone, Debug)]
pub enum Values {
    /// NaN is a missing value.
    Numbers(Vec<f64>),
    /// Labels with no order.
    Categories(Categories),
}

/// A named feature.
#[derive(Clone, Debug)]
pub struct Column {
    /// What it is matched by at prediction.
    pub name: String,
    /// One for each row.
    pub values: Values,
}

impl Column {
    /// A column of numbers, with NaN for a missing one.
    pub fn numbers(name: impl Into<String>, values: Vec<f64>) -> Self {
        Self { name: name.into(), values: Values::Numbers(values) }
    }

    /// A column of labels.
    pub fn categories<S: AsRef<str>>(name: impl Into<String>, cells: impl IntoIterator<Item = Option<S>>) -> Self {
        Self { name: name.into(), values: Values::Categories(cells.into_iter().collect()) }
    }

    /// The number of cells.
    pub fn rows(&self) -> usize {
        match &self.values {
            Values::Numbers(numbers) => numbers.len(),
            Values::Categories(categories) => categories.codes.len(),
        }
    }
}

/// Rows whose targets are known.
#[derive(Debug)]
pub struct Data {
    /// In any order.
    pub features: Vec<Column>,
    /// `[rows, *point]`: points of the space, from [`Target::to_points`](super::Target::to_points).
    pub points: Tensor,
    /// Rows with the same label stay on one side of every validation split.
    pub groups: Option<Categories>,
}
