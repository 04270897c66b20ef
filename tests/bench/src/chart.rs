//! Server CPU a call, Leadkey's beside its peer's, as SVG.

use crate::report::figure;

const WIDTH: usize = 760;
const LABEL_WIDTH: usize = 230;
const LONGEST_BAR: f64 = 330.0;
const ROW_HEIGHT: usize = 46;
const TOP: usize = 44;

pub struct Bar {
    pub work: &'static str,
    pub peer: &'static str,
    /// Microseconds: Leadkey's, then the peer's.
    pub cpu: [f64; 2],
}

/// Each pair has a scale of its own, as the rows differ a hundredfold.
pub fn draw(bars: &[Bar]) -> String {
    let height = TOP + bars.len() * ROW_HEIGHT;
    let mut lines = vec![
        format!(r#"<svg xmlns="http://www.w3.org/2000/svg" width="{WIDTH}" height="{height}" font-family="sans-serif" font-size="13">"#),
        r#"<rect width="100%" height="100%" fill="white"/>"#.into(),
        r#"<text x="12" y="24" font-weight="bold">Server CPU a call. Shorter is better; each pair has its own scale.</text>"#.into(),
    ];
    for (row, Bar { work, peer, cpu }) in bars.iter().enumerate() {
        let top = TOP + row * ROW_HEIGHT;
        lines.push(format!(r#"<text x="12" y="{}">{work}</text>"#, top + 21));
        for (y, name, colour, micros) in [(top, "Leadkey", "#1f6feb", cpu[0]), (top + 18, *peer, "#9aa4af", cpu[1])] {
            let length = (LONGEST_BAR * micros / cpu[0].max(cpu[1])).round() as usize;
            lines.push(format!(r#"<rect x="{LABEL_WIDTH}" y="{y}" width="{length}" height="16" fill="{colour}"/>"#));
            let (x, y) = (LABEL_WIDTH + length + 6, y + 13);
            lines.push(format!(r#"<text x="{x}" y="{y}">{} µs, {name}</text>"#, figure(micros)));
        }
    }
    lines.join("\n") + "\n</svg>\n"
}
