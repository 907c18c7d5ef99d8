//! Rows of features and targets, as the model takes them.

use std::collections::HashMap;

use anyhow::{Result, ensure};
use tch::Tensor;
use unicode_normalization::UnicodeNormalization;

use crate::Space;

/// A column of labels, each stored once.
#[derive(Clone, Debug, Default)]
pub struct Categories {
    /// The distinct labels, in order of first appearance.
    pub labels: Vec<String>,
    /// Each row's place in `labels`, or `None` where it is missing.
    pub codes: Vec<Option<u32>>,
}

/// One spelling for labels that programs write differently: `True` and `TRUE`, `12` and `12.0`, composed
/// and decomposed accents, and all kinds of space.
fn normalised(label: &str) -> String {
    let label = &label.split_whitespace().collect::<Vec<_>>().join(" ");
    let digits = |text: &str| !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit());
    match label.strip_suffix(".0") {
        Some(whole) if digits(whole.strip_prefix('-').unwrap_or(whole)) => whole.to_owned(),
        _ if label.eq_ignore_ascii_case("true") || label.eq_ignore_ascii_case("false") => label.to_ascii_lowercase(),
        _ => label.nfc().collect(),
    }
}

impl<S: AsRef<str>> FromIterator<Option<S>> for Categories {
    fn from_iter<I: IntoIterator<Item = Option<S>>>(cells: I) -> Self {
        let (mut labels, mut known) = (Vec::new(), HashMap::new());
        let mut code = |label: String| {
            *known.entry(label).or_insert_with_key(|label| {
                labels.push(label.clone());
                labels.len() as u32 - 1
            })
        };
        let present = |cell: S| Some(normalised(cell.as_ref())).filter(|label| !label.is_empty());
        let codes = cells.into_iter().map(|cell| cell.and_then(present).map(&mut code)).collect();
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

impl Data {
    /// The number of rows, if all parts agree on it and the targets are points of `space`.
    pub(super) fn rows(&self, space: &Space) -> Result<usize> {
        let (shape, point) = (self.points.size(), space.point_shape());
        ensure!(shape.get(1..) == Some(&point), "expected a target of shape {point:?} in each row, got {shape:?}");
        let rows = shape[0] as usize;
        for column in &self.features {
            let (name, found) = (&column.name, column.rows());
            ensure!(found == rows, "the feature `{name}` expected {rows} rows, as many as the targets, got {found}");
        }
        let groups = self.groups.as_ref().map_or(rows, |groups| groups.codes.len());
        ensure!(groups == rows, "expected a group for each of the {rows} rows, got {groups}");
        Ok(rows)
    }
}
