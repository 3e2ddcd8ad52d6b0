//! The links between the pages of the manual.

use std::fs;
use std::path::{Path, PathBuf};

use regex_lite::Regex;
use testbed::repository;

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let docs = fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let top = ["README.md", "CHANGELOG.md", "CONTRIBUTING.md"].map(|name| repository().join(name));
    let pages: Vec<PathBuf> = docs.filter(|path| path.extension().is_some_and(|it| it == "md")).chain(top).collect();
    let local_link = Regex::new(r"\]\(([^):#]*)(?:#([^)]+))?\)").unwrap();

    let mut broken = Vec::new();
    for page in pages {
        for link in local_link.captures_iter(&fs::read_to_string(&page).unwrap()) {
            let target = if link[1].is_empty() { page.clone() } else { page.with_file_name(&link[1]) };
            if !target.exists() || link.get(2).is_some_and(|anchor| !has_heading(&target, anchor.as_str())) {
                broken.push(format!("{}: {}", page.display(), &link[0]));
            }
        }
    }
    assert!(broken.is_empty(), "{broken:#?}");
}

/// GitHub makes an anchor from a heading's text in lower case, with hyphens for spaces and no other punctuation.
fn has_heading(page: &Path, anchor: &str) -> bool {
    fs::read_to_string(page).unwrap().lines().filter(|line| line.starts_with('#')).any(|heading| {
        let text = heading.trim_start_matches('#').trim().to_lowercase().replace(' ', "-");
        text.replace(|c: char| !c.is_alphanumeric() && !"-_".contains(c), "") == anchor
    })
}
