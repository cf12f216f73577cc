//! Keeps the imports of `clockcorr` pointing one way. docs/architecture.md says why.

use std::{fs, path::Path};

use anyhow::{Result, anyhow, ensure};
use proc_macro2::{TokenStream, TokenTree};

use crate::shell::root;

/// A folder may import those before it.
const LAYERS: [&str; 14] = [
    "base",
    "conversion",
    "recording",
    "capture",
    "evidence",
    "values",
    "diagnosis",
    "trace",
    "live_model",
    "render",
    "recorder",
    "api",
    "cli",
    "internals",
];
/// What lies between `capture` and these is pure: it gives the same result on any machine.
const MAY_CAPTURE: [&str; 6] = [
    "capture",
    "live_model",
    "recorder",
    "api",
    "cli",
    "internals",
];

pub fn check() -> Result<()> {
    let mut faults = Vec::new();
    check_folder(&root().join("clockcorr/src"), "", &mut faults)?;
    ensure!(
        faults.is_empty(),
        "imports against the direction:\n{}",
        faults.join("\n")
    );
    Ok(())
}

fn check_folder(folder: &Path, prefix: &str, faults: &mut Vec<String>) -> Result<()> {
    for entry in fs::read_dir(folder)? {
        let entry = entry?;
        let name = format!("{prefix}{}", entry.file_name().display());
        if entry.file_type()?.is_dir() {
            check_folder(&entry.path(), &format!("{name}/"), faults)?;
        } else if let Some(module) = name.strip_suffix(".rs")
            && !["lib", "main"].contains(&module)
        {
            faults.extend(faults_of(module, &fs::read_to_string(entry.path())?)?);
        }
    }
    Ok(())
}

/// `file` is the source's path under `src`, without its extension.
fn faults_of(file: &str, source: &str) -> Result<Vec<String>> {
    let modules: Vec<&str> = file.split('/').filter(|&name| name != "mod").collect();
    let layer = modules[0];
    let Some(rank) = LAYERS.iter().position(|&known| known == layer) else {
        return Ok(vec![format!(
            "{file}.rs: {layer} has no place among the layers in xtask"
        )]);
    };
    let tokens = source
        .parse()
        .map_err(|error| anyhow!("{file}.rs: {error}"))?;
    let mut imports = Vec::new();
    find_imports(tokens, modules.len(), &mut imports);

    let mut faults = Vec::new();
    for import in imports {
        let name = import.to_string();
        let is_allowed = LAYERS[..=rank].contains(&name.as_str())
            && (name != "capture" || MAY_CAPTURE.contains(&layer));
        if !is_allowed {
            let line = import.span().start().line;
            faults.push(format!(
                "{file}.rs:{line}: {layer} may not import crate::{name}"
            ));
        }
    }
    Ok(faults)
}

/// Collects the first name of each path that starts at the crate's root, whether it says `crate` or
/// climbs there by `super`. `depth` is the number of modules between the tokens and the root.
fn find_imports(tokens: TokenStream, depth: usize, imports: &mut Vec<TokenTree>) {
    let tokens: Vec<TokenTree> = tokens.into_iter().collect();
    let is = |index: usize, text: &str| match tokens.get(index) {
        None | Some(TokenTree::Group(_)) => false,
        Some(token) => token.to_string() == text,
    };
    let mut climbed = 0;
    for (index, token) in tokens.iter().enumerate() {
        if is(index, "super") {
            climbed += 1;
        } else if let TokenTree::Group(group) = token {
            let is_module = index >= 2 && is(index - 2, "mod");
            let inner_depth = (depth + usize::from(is_module)).saturating_sub(climbed);
            find_imports(group.stream(), inner_depth, imports);
            climbed = 0;
        } else if !is(index, ":") {
            climbed = 0;
        }
        let is_root = is(index, "crate") || (is(index, "super") && climbed == depth);
        if is_root && is(index + 1, ":") && is(index + 2, ":") {
            imports.extend(tokens.get(index + 3).map(first_names).unwrap_or_default());
        }
    }
}

/// `a` of `a`, and `a` and `b` of `{a::x, b}`.
fn first_names(token: &TokenTree) -> Vec<TokenTree> {
    let TokenTree::Group(group) = token else {
        return vec![token.clone()];
    };
    let tokens: Vec<TokenTree> = group.stream().into_iter().collect();
    let paths =
        tokens.split(|token| matches!(token, TokenTree::Punct(mark) if mark.as_char() == ','));
    paths
        .filter_map(<[_]>::first)
        .flat_map(first_names)
        .collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn every_way_of_naming_a_later_folder_is_found() {
        for (file, source) in [
            ("base/time", "use crate::cli::tell;"),
            (
                "conversion/line",
                "use crate::{base::{Nanos, Ticks}, evidence::Evidence};",
            ),
            (
                "base/time",
                "fn f() { println!(\"{}\", crate::render::name()); }",
            ),
            ("base/time", "use super::super::cli;"),
            ("base/time", "use super::{Clock, super::cli};"),
            ("base/mod", "mod tests { use super::super::cli; }"),
            ("api/mod", "use super::cli;"),
            ("base/time", "use crate::Model;"),
            ("base/time", "use crate::*;"),
            ("evidence/fit/run", "use crate::capture::Sampler;"),
            ("helpers", ""),
        ] {
            assert_eq!(
                faults_of(file, source).unwrap().len(),
                1,
                "{file}: {source}"
            );
        }
    }

    #[test]
    fn earlier_folders_comments_and_strings_are_no_fault() {
        let source = r#"
            use crate::{base::Nanos, evidence::fit};
            use super::super::State;
            /// See [`crate::cli`].
            pub(crate) const NAME: &str = "crate::cli";
            mod tests { use super::super::super::State; }"#;
        assert_eq!(faults_of("evidence/fit/run", source).unwrap(), [""; 0]);
    }
}
