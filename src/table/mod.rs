//! CSV in and out: one streaming reader for files as people keep them, and columns as a model takes them.

mod cells;
mod date;
mod kind;
mod layout;
mod lines;
mod names;
mod number;
mod numeric;
mod reader;
mod schema;
mod suspect;
mod training;
mod within;
mod writer;

use encoding_rs::Encoding;

pub use cells::{Cells, Table};
pub use date::date_features;
pub use number::Decimal;
pub use numeric::Numeric;
pub use reader::Reader;
pub use schema::{Examples, Schema};
pub use training::{Roles, Training};
pub use within::read_set;
pub use writer::Writer;

/// The most columns in a table.
pub const MOST_COLUMNS: usize = 50_000;
/// The most bytes in a cell.
pub const LONGEST_CELL: usize = 1 << 20;
/// The most bytes in a row.
pub const LONGEST_ROW: usize = 8 << 20;

/// What a file cannot say about itself.
#[derive(clap::Args, Clone, Debug, Default)]
#[group(id = "reading")]
pub struct Options {
    /// A further spelling of a missing value, such as -999; may be repeated
    #[arg(long, value_name = "VALUE", allow_hyphen_values = true, help_heading = "Reading tables")]
    pub missing: Vec<String>,
    /// The decimal mark, for a file in which 1,234 or 1.234 could be read either way
    #[arg(long, value_name = "MARK", help_heading = "Reading tables")]
    pub decimal: Option<Decimal>,
    /// The encoding of a file that has no byte-order mark, such as windows-1252 [default: utf-8]
    #[arg(long, value_name = "NAME", value_parser = encoding, help_heading = "Reading tables")]
    pub encoding: Option<&'static Encoding>,
}

fn encoding(name: &str) -> Result<&'static Encoding, &'static str> {
    Encoding::for_label_no_replacement(name.as_bytes())
        .ok_or("expected a name such as utf-8, windows-1252 or shift_jis")
}

/// The user's text as a message shows it: short, and with no control character.
fn quoted(text: &str) -> String {
    let shown = text.chars().take(60).map(|c| if c.is_control() { c.escape_default().to_string() } else { c.into() });
    format!("`{}{}`", shown.collect::<String>(), if text.chars().nth(60).is_some() { "…" } else { "" })
}

/// The first few of `names`, for a message.
pub fn listed<S: AsRef<str>>(names: &[S]) -> String {
    let shown: Vec<_> = names.iter().take(12).map(|name| quoted(name.as_ref())).collect();
    match names.len() - shown.len() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// `count` with `noun` in the right number.
pub fn counted(count: usize, noun: &str) -> String {
    format!("{count} {noun}{}", if count == 1 { "" } else { "s" })
}
