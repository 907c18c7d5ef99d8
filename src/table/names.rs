//! Finds columns by name.

use std::collections::HashMap;

use anyhow::{Result, bail};
use unicode_normalization::UnicodeNormalization;

use super::{listed, quoted};

/// What is left of a name when letter case, spacing and the way accents are stored do not count.
pub fn key(name: &str) -> String {
    let name = name.nfkc().collect::<String>().to_lowercase();
    name.split_whitespace().collect::<Vec<_>>().join("_")
}

/// The names in a header.
pub struct Names {
    /// As written; empty for a column that has none.
    pub written: Vec<String>,
    places: HashMap<String, usize>,
}

impl Names {
    pub fn new(written: Vec<String>) -> Result<Self> {
        let mut places = HashMap::new();
        for (place, name) in written.iter().enumerate().filter(|(_, name)| !name.is_empty()) {
            if let Some(first) = places.insert(key(name), place) {
                let (a, b) = (quoted(&written[first]), quoted(name));
                let names = if a == b { a } else { format!("{a} and {b}: case and spacing do not count") };
                bail!("columns {} and {} have a duplicate name ({names}); rename one", first + 1, place + 1);
            }
        }
        Ok(Self { written, places })
    }

    /// The place of the column `name`.
    pub fn find(&self, name: &str) -> Result<usize> {
        let wanted = key(name);
        if let Some(&place) = self.places.get(&wanted) {
            return Ok(place);
        }
        let likeness = |known: &str| {
            let start = known.starts_with(&wanted) || wanted.starts_with(known);
            let [a, b] = [known, &wanted].map(|name| name.chars().take(64).collect::<String>());
            strsim::normalized_damerau_levenshtein(&a, &b) + if start { 0.3 } else { 0.0 }
        };
        let mut scored: Vec<_> = self.places.iter().map(|(known, &place)| (likeness(known), place)).collect();
        scored.sort_by(|a, b| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1)));
        let likely = scored.iter().take(3).filter(|(score, _)| *score >= 0.55_f64.max(scored[0].0 - 0.1));
        let likely: Vec<_> = likely.map(|&(_, place)| quoted(&self.written[place])).collect();
        let suggestion =
            if likely.is_empty() { ".".into() } else { format!("; did you mean {}?", likely.join(" or ")) };
        match self.written.as_slice() {
            [only] if only.contains(' ') => bail!(
                "there is no column {}, only {}; separate columns with commas, semicolons or tabs",
                quoted(name),
                quoted(only)
            ),
            all => bail!("there is no column {}{suggestion} The columns are {}", quoted(name), listed(all)),
        }
    }

    /// The places of `names`. A command line splits a name at its commas, so neighbours may be one name.
    pub fn find_all(&self, mut names: &[String]) -> Result<Vec<usize>> {
        let mut places = Vec::new();
        while !names.is_empty() {
            let joined =
                (2..=names.len().min(4)).rev().find(|&n| self.places.contains_key(&key(&names[..n].join(","))));
            let (name, rest) = names.split_at(joined.unwrap_or(1));
            places.push(self.find(&name.join(","))?);
            names = rest;
        }
        Ok(places)
    }
}
