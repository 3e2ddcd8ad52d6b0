//! Progress bars.

use indicatif::{ProgressBar, ProgressStyle};

pub fn bar(what: &str, length: usize) -> ProgressBar {
    let style = ProgressStyle::with_template("{msg:32} {wide_bar} {pos}/{len} {elapsed}").expect("a valid template");
    ProgressBar::new(length as u64).with_style(style).with_message(what.to_owned())
}
