//! The dependence graph in the language of Graphviz.

use std::fmt::{self, Write};

use super::Dependences;
use super::markup::{CYCLE, CYCLE_FILL, colour};

/// One graph, with a cluster for each kernel and each loop.
pub fn dependences_dot(kernels: &[Dependences]) -> String {
    let mut dot = String::from("digraph dependences {\n");
    dot += "  graph [fontname=monospace, labeljust=l];\n";
    dot += "  node [shape=box, fontname=monospace];\n  edge [fontname=monospace];\n";
    for (number, kernel) in kernels.iter().enumerate() {
        write_kernel(&mut dot, number, kernel).expect("a string takes any text");
    }
    dot + "}\n"
}

fn write_kernel(dot: &mut String, number: usize, kernel: &Dependences) -> fmt::Result {
    let (arrows, note) = kernel.arrows();
    let title =
        format!("kernel {}{}", kernel.name, note.map_or(String::new(), |n| format!(" ({n})")));
    writeln!(dot, "  subgraph cluster_{number} {{\n    label={};", quoted(&title))?;
    let mut open: Vec<usize> = Vec::new();
    let indent = |open: &[usize]| "  ".repeat(open.len() + 2);
    for index in 0..=kernel.statements.len() {
        let is_inside = |own: usize| {
            index < kernel.statements.len() && kernel.ancestors(index).any(|a| a == own)
        };
        while open.pop_if(|&mut own| !is_inside(own)).is_some() {
            writeln!(dot, "{}}}", indent(&open))?;
        }
        let Some(statement) = kernel.statements.get(index) else { break };
        let label = quoted(&format!("{}: {}", statement.label, kernel.heading(index)));
        let own: Vec<_> = arrows.iter().filter(|a| a.from == index || a.to == index).collect();
        if statement.is_loop {
            writeln!(dot, "{}subgraph cluster_{number}_{index} {{", indent(&open))?;
            open.push(index);
            writeln!(dot, "{}label={label};", indent(&open))?;
        }
        if !statement.is_loop || !own.is_empty() {
            let style = match own.iter().any(|arrow| arrow.on_cycle()) {
                true => format!(", style=filled, color=\"{CYCLE}\", fillcolor=\"{CYCLE_FILL}\""),
                false => String::new(),
            };
            writeln!(dot, "{}k{number}_{index} [label={label}{style}];", indent(&open))?;
        }
    }
    for arrow in &arrows {
        writeln!(
            dot,
            "    k{number}_{} -> k{number}_{} [label={}, style={}, color=\"{colour}\", \
             fontcolor=\"{colour}\", penwidth={}, arrowhead={}, constraint={}];",
            arrow.from,
            arrow.to,
            quoted(&format!("{} {}", arrow.kind.name(), arrow.label())),
            ["solid", "dashed", "dotted"][arrow.kind as usize],
            if arrow.on_cycle() { 3 } else { 1 },
            if arrow.is_proven() { "normal" } else { "empty" },
            arrow.from < arrow.to,
            colour = colour(arrow.kind),
        )?;
    }
    writeln!(dot, "  }}")
}

/// Graphviz reads backslash escapes and HTML entities in a label.
fn quoted(text: &str) -> String {
    format!("\"{}\"", text.replace('\\', "\\\\").replace('"', "\\\"").replace('&', "&amp;"))
}
