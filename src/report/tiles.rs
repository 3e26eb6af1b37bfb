//! A picture of a rescheduled nest: each iteration at its new position, over the tiles.

use std::fmt::{self, Write};

use stripmine_ir::Source;
use stripmine_passes::{TiledPoint, TiledSpace};

use super::markup::{FONT, escape};
use super::space::{BORDER, PITCH, draw_arrow};

/// The most positions that are shown, down and across.
const WINDOW: [i64; 2] = [8, 18];

/// Real tiles would not fit, so none is drawn larger than this.
const LARGEST_TILE: i64 = 4;

/// For each statement, its colour and where it sits within one position.
const MARKS: [(&str, f64, f64); 4] = [
    ("#1f2328", 0.0, 0.0),
    ("#1a7f37", 0.0, 15.0),
    ("#8250df", 15.0, 0.0),
    ("#9a6700", 15.0, 15.0),
];

pub fn write_figure(html: &mut String, source: &Source, space: &TiledSpace) -> fmt::Result {
    writeln!(html, "<figure>")?;
    draw(html, space)?;
    let line = source.position(space.origin).line;
    write!(html, "<figcaption>The nest at line {line}, at small sizes. ")?;
    for ((name, [down, across]), (colour, ..)) in space.statements.iter().zip(MARKS) {
        let [name, down, across] = [name, down, across].map(|text| escape(text));
        write!(
            html,
            r#"<span style="color:{colour}">●</span> <code>{name}</code> is <code>{down}</code> down and <code>{across}</code> across. "#
        )?;
    }
    let sizes: Vec<String> = space.sizes.iter().flatten().map(i64::to_string).collect();
    let is_shrunk = space.sizes.iter().flatten().any(|&size| size > LARGEST_TILE);
    let shrunk = if is_shrunk { ", and are drawn smaller" } else { "" };
    write!(
        html,
        "The tiles span {}{shrunk}. They run in the order of their numbers",
        sizes.join(" × ")
    )?;
    let arrows = if space.arrows.is_empty() { "" } else { ", and no dependence points up or left" };
    writeln!(html, "{arrows}.</figcaption></figure>")
}

fn draw(svg: &mut String, space: &TiledSpace) -> fmt::Result {
    let along = |axis: usize| space.points.iter().map(move |point| point.position[axis]);
    let corner = [0, 1].map(|axis| along(axis).min().unwrap_or(0));
    let offset =
        |point: &TiledPoint| [0, 1].map(|axis| point.position[axis].saturating_sub(corner[axis]));
    let points = space.points.iter().map(|point| (offset(point), point.statement));
    let points: Vec<([i64; 2], usize)> =
        points.filter(|([down, across], _)| *down < WINDOW[0] && *across < WINDOW[1]).collect();
    let counts = [0, 1].map(|axis| points.iter().map(|it| it.0[axis] + 1).max().unwrap_or(1));
    let pixel = |offset: i64| BORDER + offset as f64 * PITCH;
    let [height, width] = counts.map(pixel);
    writeln!(
        svg,
        r##"<svg class="tiled" width="{width}" height="{height}" font-family="{FONT}" font-size="11" text-anchor="middle" fill="#59636e">"##
    )?;
    for column in 0..counts[1] {
        writeln!(svg, r#"<text x="{}" y="28">{}</text>"#, pixel(column), corner[1] + column)?;
    }
    for row in 0..counts[0] {
        writeln!(svg, r#"<text x="22" y="{}">{}</text>"#, pixel(row) + 4.0, corner[0] + row)?;
    }

    let sizes =
        [0, 1].map(|axis| space.sizes[axis].map_or(counts[axis], |it| it.min(LARGEST_TILE)));
    let mut tiles: Vec<[i64; 2]> =
        points.iter().map(|(at, _)| [0, 1].map(|axis| at[axis] / sizes[axis])).collect();
    tiles.sort_unstable();
    tiles.dedup();
    for (number, tile) in (1..).zip(tiles) {
        let first = [0, 1].map(|axis| tile[axis] * sizes[axis]);
        let [y, x] = first.map(|offset| pixel(offset) - 0.4 * PITCH);
        let [height, width] =
            [0, 1].map(|axis| sizes[axis].min(counts[axis] - first[axis]) as f64 * PITCH - 3.0);
        let fill = ["#ddf4ff", "#fff8c5"][(tile[0] + tile[1]) as usize % 2];
        writeln!(
            svg,
            r#"<rect class="tile" x="{x:.1}" y="{y:.1}" width="{width}" height="{height}" rx="6" fill="{fill}"/><text x="{:.1}" y="{:.1}" font-weight="bold">{number}</text>"#,
            x + 8.0,
            y + 12.0,
        )?;
    }

    let place = |([down, across], statement): ([i64; 2], usize)| {
        (pixel(across) + MARKS[statement].1, pixel(down) + MARKS[statement].2)
    };
    // The dependences are the same everywhere, so those from the middle stand for all.
    for &(kind, from, [down, across], to) in &space.arrows {
        let ends = points.iter().filter(|it| it.1 == from);
        let ends = ends.map(|&start| (start, ([start.0[0] + down, start.0[1] + across], to)));
        let off_centre =
            |at: [i64; 2]| (at[0] - counts[0] / 2 + 1).abs() + (at[1] - counts[1] / 2 + 1).abs();
        let ends = ends.filter(|(start, end)| start != end && points.contains(end));
        if let Some((start, end)) = ends.min_by_key(|(start, _)| off_centre(start.0)) {
            draw_arrow(svg, kind, place(start), place(end))?;
        }
    }
    for &point in &points {
        let ((x, y), colour) = (place(point), MARKS[point.1].0);
        writeln!(svg, r#"<circle cx="{x}" cy="{y}" r="4" fill="{colour}"/>"#)?;
    }
    writeln!(svg, "</svg>")
}
