//! The manual's links lead somewhere, and its pages have what the code has.

use std::fs;
use std::path::{Path, PathBuf};

fn root() -> &'static Path {
    Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()
}

fn read(path: &str) -> String {
    fs::read_to_string(root().join(path)).unwrap()
}

fn pages() -> Vec<PathBuf> {
    let docs = fs::read_dir(root().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    docs.filter(|path| path.is_file()).chain(["README.md", "CONTRIBUTING.md"].map(|name| root().join(name))).collect()
}

/// Without its fenced blocks.
fn prose(page: &Path) -> String {
    fs::read_to_string(page).unwrap().split("```").step_by(2).collect()
}

/// As GitHub makes them.
fn anchors(page: &Path) -> Vec<String> {
    let anchor = |heading: &str| {
        let kept = heading.trim().chars().filter(|letter| letter.is_alphanumeric() || " -_".contains(*letter));
        String::from_iter(kept).to_lowercase().replace(' ', "-")
    };
    prose(page)
        .lines()
        .filter(|line| line.starts_with('#'))
        .map(anchor)
        .map(|it| it.trim_start_matches('-').into())
        .collect()
}

#[test]
fn every_link_leads_to_a_file_and_a_heading() {
    let mut count = 0;
    for page in pages() {
        let text = prose(&page);
        for link in
            text.split("](").skip(1).filter_map(|rest| rest.split(')').next()).filter(|it| !it.starts_with("http"))
        {
            let (file, anchor) = link.split_once('#').unwrap_or((link, ""));
            let target = if file.is_empty() { page.clone() } else { page.with_file_name(file) };
            let is_found = target.exists() && (anchor.is_empty() || anchors(&target).iter().any(|it| it == anchor));
            assert!(is_found, "{} links to {link}", page.display());
            count += 1;
        }
    }
    assert!(count > 100);
}

#[test]
fn the_readme_lists_every_page() {
    let readme = read("README.md");
    for page in pages().iter().filter(|page| !page.ends_with("README.md")) {
        assert!(readme.contains(page.strip_prefix(root()).unwrap().to_str().unwrap()), "{}", page.display());
    }
}

#[test]
fn every_status_has_a_row_of_advice() {
    let page = read("docs/troubleshooting.md");
    for status in (-300..0).filter_map(aconn_base::error::Status::from_code) {
        let name = status.name().to_str().unwrap().trim_start_matches("ACONN_");
        assert!(page.contains(&format!("\n| `{name}` |")), "{name}");
    }
}

#[test]
fn the_rust_and_cpp_pages_show_their_examples() {
    for example in ["rust/examples/hello.rs", "rust/examples/tokio.rs"] {
        assert!(read("docs/rust.md").contains(&format!("```rust\n{}```", read(example))), "{example}");
    }
    assert!(read("docs/c-api.md").contains(&format!("```cpp\n{}```", read("examples/cpp/sends.cpp"))));
}
