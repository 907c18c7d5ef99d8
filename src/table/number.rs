//! Numbers and missing values as files spell them.

/// The mark between a number's whole part and its fraction.
#[derive(Clone, Copy, Debug, PartialEq, Eq, clap::ValueEnum)]
pub enum Decimal {
    /// 1,234.5
    Point,
    /// 1.234,5
    Comma,
}

impl Decimal {
    /// The finite number that `cell` spells with this mark.
    pub(super) fn parse(self, cell: &str) -> Option<f64> {
        let plain = if self == Self::Point || !cell.contains('.') { cell.parse().ok() } else { None };
        plain.or_else(|| self.parse_formatted(cell)).filter(|number: &f64| number.is_finite())
    }

    fn parse_formatted(self, cell: &str) -> Option<f64> {
        let (mark, other) = if self == Self::Point { ('.', ',') } else { (',', '.') };
        let cell = cell.strip_suffix(['%', '°']).map_or(cell, str::trim_end);
        let (sign, digits) = match cell.strip_prefix(['-', '−']) {
            Some(digits) => (-1.0, digits),
            None => (1.0, cell.strip_prefix('+').unwrap_or(cell)),
        };
        if !digits.starts_with(|c: char| c.is_ascii_digit() || c == mark) {
            return None;
        }
        let (whole, fraction) = digits.split_once(mark).map_or((digits, None), |(whole, rest)| (whole, Some(rest)));
        let groups: Vec<_> = whole.split([other, ' ', '\u{a0}', '\u{202f}', '\u{2009}', '\'', '’']).collect();
        let thousands = |group: &&str| group.len() == 3 && group.bytes().all(|byte| byte.is_ascii_digit());
        let grouped =
            (1..=3).contains(&groups[0].len()) && !whole.starts_with('0') && groups[1..].iter().all(thousands);
        let plain = groups.concat() + &fraction.map_or(String::new(), |fraction| format!(".{fraction}"));
        (groups.len() == 1 || grouped).then(|| plain.parse().ok().map(|number: f64| sign * number))?
    }

    /// The mark that most of `cells` need, if any needs one.
    pub(super) fn shown_by<'a>(cells: impl Iterator<Item = &'a str>) -> Option<Self> {
        let vote = |cell| i64::from(Self::Point.parse(cell).is_some()) - i64::from(Self::Comma.parse(cell).is_some());
        match cells.map(vote).sum::<i64>().signum() {
            1 => Some(Self::Point),
            -1 => Some(Self::Comma),
            _ => None,
        }
    }
}

/// Whether `cell` is a number with either mark.
pub fn is_number(cell: &str) -> bool {
    Decimal::Point.parse(cell).or_else(|| Decimal::Comma.parse(cell)).is_some()
}

/// Whether `cell` is a usual spelling of a missing value.
pub fn is_missing(cell: &str) -> bool {
    const WORDS: [&str; 13] =
        ["", "na", "n/a", "n.a.", "nan", "-nan", "nat", "null", "none", "#n/a", "#na", "<na>", "\\n"];
    WORDS.iter().any(|word| cell.eq_ignore_ascii_case(word))
}

/// Whether `cell` stands for a missing value among numbers, though among labels it may be one.
pub fn is_placeholder(cell: &str) -> bool {
    ["-", "--", "---", "–", "—", "?", ".", "..", "nil", "missing"].iter().any(|word| cell.eq_ignore_ascii_case(word))
}
