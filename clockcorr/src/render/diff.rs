//! Writes the differences between two recordings as text, for `clockcorr diff`.

use super::text::wrapped;
use crate::{
    base::units,
    diagnosis::diff::{Diff, Difference},
};

pub fn text(diff: &Diff) -> String {
    let mut lines = vec![match diff.differences.len() {
        0 => "No differences beyond the uncertainties.".to_owned(),
        count => format!("{}:", units::plural(count as u64, "difference")),
    }];
    lines.extend(diff.differences.iter().flat_map(in_full));
    if !diff.agreements.is_empty() {
        lines.push("The same, within the uncertainties:".to_owned());
        lines.extend(diff.agreements.iter().flat_map(heading));
    }
    if !diff.not_compared.is_empty() {
        lines.push("Checked in only one:".to_owned());
        lines.extend(diff.not_compared.iter().flat_map(in_full));
    }
    lines.join("\n") + "\n"
}

fn heading(difference: &Difference) -> Vec<String> {
    match &difference.size {
        Some(size) => wrapped("  ", 4, &format!("{}: {size}", difference.what)),
        None => wrapped("  ", 4, &difference.what),
    }
}

fn in_full(difference: &Difference) -> Vec<String> {
    let mut lines = heading(difference);
    lines.extend(wrapped("    before: ", 12, &difference.before));
    lines.extend(wrapped("    after:  ", 12, &difference.after));
    lines
}
