//! Reads the README and `docs/`, and checks that the options, clock names and links in them exist.

use std::{collections::BTreeMap, fs, path::PathBuf};

use clockcorr::Clock;
use clockcorr_tests::run::{Scratch, repository};

/// The path and the text of each Markdown page.
fn pages() -> Vec<(PathBuf, String)> {
    let docs = fs::read_dir(repository().join("docs")).unwrap();
    docs.map(|entry| entry.unwrap().path())
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain(["README.md", "CONTRIBUTING.md"].map(|name| repository().join(name)))
        .map(|path| (path.clone(), fs::read_to_string(path).unwrap()))
        .collect()
}

/// The words of a text that begin with a hyphen, such as `-d` and `--max-offset`.
fn options(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| !c.is_ascii_alphanumeric() && c != '-')
        .filter(|word| word.starts_with('-') && word.contains(char::is_alphabetic))
}

/// The arguments of each clockcorr command in a page's code blocks and inline code. A command that
/// clockcorr runs, after `--`, is left out.
fn command_lines(page: &str) -> Vec<String> {
    // A synopsis goes on in lines that are indented further.
    let page = page.replace("\n        ", " ");
    let mut commands = Vec::new();
    for code in page.lines().flat_map(|line| line.split('`')) {
        let code = code.trim_start();
        let code = code.trim_start_matches("$ ").trim_start_matches("dmesg | ");
        if let Some(arguments) = code.trim_start_matches("sudo ").strip_prefix("clockcorr ") {
            let own = arguments.split(" -- ").next().unwrap();
            commands.push(own.split(" # ").next().unwrap().to_owned());
        }
    }
    commands
}

#[test]
fn every_option_that_a_page_shows_is_in_the_help() {
    let (scratch, mut helps, mut checked) = (Scratch::default(), BTreeMap::new(), 0);
    for (path, page) in pages() {
        for line in command_lines(&page) {
            let words: Vec<&str> = line.split_whitespace().collect();
            let command = match words[..] {
                ["perf", action, ..] => format!("perf {action}"),
                [name, ..] if name != "COMMAND" => name.to_owned(),
                _ => continue,
            };
            for option in options(&line) {
                let help = helps
                    .entry(command.clone())
                    .or_insert_with(|| scratch.run(&format!("{command} --help")));
                let is_listed = options(help.exits(0)).any(|listed| listed == option);
                assert!(is_listed, "{}: {option} in {line}", path.display());
                checked += 1;
            }
        }
    }
    assert!(checked > 100, "only {checked} options were found");
}

#[test]
fn every_alias_in_the_table_of_clocks_names_its_clock() {
    let page = fs::read_to_string(repository().join("docs/commands.md")).unwrap();
    let rows = page
        .lines()
        .skip_while(|line| !line.starts_with("| clock |"))
        .skip(2)
        .take_while(|line| line.starts_with('|'));
    let mut checked = 0;
    for row in rows {
        let cells: Vec<&str> = row.split('|').collect();
        let [names, aliases] = [cells[1], cells[2]].map(|cell| cell.split('`').skip(1).step_by(2));
        let clocks: Vec<Clock> = names.map(|name| name.parse().unwrap()).collect();
        for alias in aliases {
            assert!(clocks.contains(&alias.parse().unwrap()), "{alias}");
            checked += 1;
        }
    }
    assert!(checked > 10, "only {checked} aliases were found");
}

/// The anchor that GitHub gives to a heading.
fn anchor_of(heading: &str) -> String {
    let mut anchor = heading.trim_start_matches('#').trim().to_lowercase();
    anchor.retain(|c| c.is_alphanumeric() || " -_".contains(c));
    anchor.replace(' ', "-")
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    for (path, page) in pages() {
        for rest in page.split("](").skip(1) {
            let link = rest.split(')').next().unwrap();
            if link.contains("://") {
                continue;
            }
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = match file {
                "" => path.clone(),
                _ => path.with_file_name(file),
            };
            assert!(target.exists(), "{}: {link}", path.display());
            if !anchor.is_empty() {
                let text = fs::read_to_string(target).unwrap();
                let mut headings = text.lines().filter(|line| line.starts_with('#'));
                let is_there = headings.any(|heading| anchor_of(heading) == anchor);
                assert!(is_there, "{}: {link}", path.display());
            }
        }
    }
}
