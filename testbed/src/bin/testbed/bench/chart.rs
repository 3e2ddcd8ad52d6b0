//! The main figures as bar charts in one SVG. Every scale is linear and starts at zero.

use super::contender::Contender;
use super::figures::{Figure, Results, round};
use super::options::Options;

const PANELS: [(Figure, &str); 6] = [
    (Figure::Creates, "higher"),
    (Figure::Deletes, "higher"),
    (Figure::Latency, "lower"),
    (Figure::Requests, "lower"),
    (Figure::Cpu, "lower"),
    (Figure::PeakMemory, "lower"),
];
const COLUMNS: usize = 2;
const MARGIN: usize = 20;
const PANEL_WIDTH: usize = 410;
const HEADING: usize = 28;
const ROW: usize = 22;
const LABEL_WIDTH: usize = 120;
const LONGEST_BAR: f64 = 220.0;

pub fn draw(options: &Options, results: &Results) -> String {
    let panels: Vec<_> = PANELS.into_iter().filter(|(figure, _)| results.runs.contains_key(figure)).collect();
    let panel_height = HEADING + ROW * results.contenders().len() + MARGIN;
    let (width, height) = (MARGIN + COLUMNS * PANEL_WIDTH, MARGIN + panels.len().div_ceil(COLUMNS) * panel_height);

    // The background keeps it legible on a dark page.
    let mut svg = format!(
        r##"<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{height}" viewBox="0 0 {width} {height}" role="img" font-family="Helvetica, Arial, sans-serif" font-size="13" fill="#1f2328">
<title>Benchmark results</title>
<rect width="{width}" height="{height}" rx="6" fill="#fff"/>
"##
    );
    for (index, (figure, better)) in panels.into_iter().enumerate() {
        let (x, y) = (MARGIN + index % COLUMNS * PANEL_WIDTH, MARGIN + index / COLUMNS * panel_height);
        svg += &format!(
            r##"<g transform="translate({x} {y})">
<text y="14"><tspan font-weight="bold">{}</tspan><tspan dx="8" font-size="11" fill="#59636e">{better} is better</tspan></text>
{}</g>
"##,
            figure.title(options),
            bars(figure, results),
        );
    }
    svg + "</svg>\n"
}

fn bars(figure: Figure, results: &Results) -> String {
    let measured = |contender| Some((contender, results.median(figure, contender)?));
    let values: Vec<_> = results.contenders().into_iter().filter_map(measured).collect();
    let largest = values.iter().map(|&(_, value)| value).fold(f64::MIN_POSITIVE, f64::max);
    let bar = |(row, &(contender, value)): (usize, &(Contender, f64))| {
        let (top, length) = (HEADING + row * ROW, (LONGEST_BAR * value / largest).max(1.0));
        let (baseline, label_end, value_start) = (top + 13, LABEL_WIDTH - 8, LABEL_WIDTH as f64 + length + 6.0);
        format!(
            r#"<text x="{label_end}" y="{baseline}" text-anchor="end">{}</text><rect x="{LABEL_WIDTH}" y="{top}" width="{length:.1}" height="16" fill="{}"/><text x="{value_start:.1}" y="{baseline}">{}</text>
"#,
            contender.label(),
            colour(contender),
            round(value),
        )
    };
    values.iter().enumerate().map(bar).collect()
}

fn colour(contender: Contender) -> &'static str {
    match contender {
        Contender::Floor => "#b6bcc4",
        Contender::Standalone => "#0b5cad",
        Contender::Split => "#6aa6e0",
        Contender::UpstreamTuned => "#c9701a",
        Contender::Upstream => "#ecb476",
    }
}
