//! A picture of the iterations of a two-deep nest, with the dependences between them.

use std::fmt::{self, Write};

use stripmine_ir::Source;
use stripmine_passes::analysis::{DependenceGraph, DependenceKind, IterationSpace};

use super::markup::{FONT, colour, escape, stroke};

/// Later nests of one kernel get no picture.
const MAX_NESTS: usize = 8;

/// The distance between iterations and the room for the axes, in pixels.
pub const PITCH: f64 = 46.0;
pub const BORDER: f64 = 58.0;

#[derive(Clone, Debug)]
pub struct Space {
    /// That of the inner loop.
    pub line: usize,
    /// The outer and the inner loop variable.
    vars: [String; 2],
    /// The sizes that it is drawn for, such as "n=7".
    pub given: String,
    space: IterationSpace,
}

impl Space {
    pub fn all(source: &Source, graph: &DependenceGraph) -> Vec<Space> {
        let (region, vars) = (&graph.region, &graph.region.kernel.vars);
        let spaces = region.loops.iter().filter_map(|(id, inner)| {
            let space = graph.iteration_space(id)?;
            let [outer_var, inner_var] = [region.loops[inner.nest[0]].var()?, inner.var()?];
            // An operation on whole arrays has no iterations for its reader to picture.
            if space.arrows.is_empty() && region.kernel.counter_name(inner.stmt).is_none() {
                return None;
            }
            let given = space.inputs.iter().filter_map(|&(var, value)| {
                Some(format!("{}={value}", region.kernel.written_name(var)?))
            });
            Some(Space {
                line: source.position(inner.stmt.span).line,
                vars: [outer_var, inner_var].map(|var| vars[var].name.clone()),
                given: given.collect::<Vec<_>>().join(", "),
                space,
            })
        });
        spaces.take(MAX_NESTS).collect()
    }

    /// The outer loop runs down the picture and the inner one across, as in a matrix.
    pub fn draw(&self, svg: &mut String) -> fmt::Result {
        let [rows, columns] = [0, 1].map(|axis| {
            let mut values: Vec<i64> = self.space.points.iter().map(|point| point[axis]).collect();
            values.sort_unstable();
            values.dedup();
            values
        });
        let along = |values: &[i64], value: i64| {
            BORDER + values.partition_point(|&v| v < value) as f64 * PITCH
        };
        let at = |[outer, inner]: [i64; 2]| (along(&columns, inner), along(&rows, outer));
        let [width, height] =
            [&columns, &rows].map(|values| BORDER + (values.len() as f64 - 0.4) * PITCH);
        writeln!(
            svg,
            r##"<svg class="space" width="{width:.0}" height="{height:.0}" font-family="{FONT}" font-size="11" text-anchor="middle" fill="#59636e">"##
        )?;
        let [outer, inner] = self.vars.each_ref().map(|name| escape(name));
        writeln!(svg, r#"<text x="{BORDER}" y="14" font-weight="bold">{inner} →</text>"#)?;
        writeln!(
            svg,
            r#"<text x="2" y="34" font-weight="bold" text-anchor="start">{outer} ↓</text>"#
        )?;
        for &value in &columns {
            writeln!(svg, r#"<text x="{}" y="34">{value}</text>"#, along(&columns, value))?;
        }
        for &value in &rows {
            writeln!(svg, r#"<text x="24" y="{}">{value}</text>"#, along(&rows, value) + 4.0)?;
        }
        for &(kind, from, to) in &self.space.arrows {
            draw_arrow(svg, kind, at(from), at(to))?;
        }
        for &point in &self.space.points {
            let (x, y) = at(point);
            writeln!(svg, r##"<circle cx="{x}" cy="{y}" r="4" fill="#1f2328"/>"##)?;
        }
        writeln!(svg, "</svg>")
    }
}

pub fn draw_arrow(
    svg: &mut String,
    kind: DependenceKind,
    (x0, y0): (f64, f64),
    (x1, y1): (f64, f64),
) -> fmt::Result {
    let (length, angle) = ((x1 - x0).hypot(y1 - y0), (y1 - y0).atan2(x1 - x0).to_degrees());
    // Each kind bends its own way, and a long arrow bends round the iterations that it skips.
    let bend = [0.0, 9.0, -9.0][kind as usize] + if length > 1.5 * PITCH { 16.0 } else { 0.0 };
    let (middle, tip) = (length / 2.0, length - 7.0);
    writeln!(svg, r#"<g class="arrow" transform="translate({x0} {y0}) rotate({angle:.1})">"#)?;
    writeln!(svg, r#"<path d="M6 0Q{middle:.1} {bend} {:.1} 0" {}/>"#, tip - 5.0, stroke(kind))?;
    writeln!(svg, r#"<path d="M{tip:.1} 0l-7 -3v6z" fill="{}"/></g>"#, colour(kind))
}
