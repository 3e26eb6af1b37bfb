//! The dependence graph as a picture.
//!
//! It needs no general layout. The statements go down the middle in source order, inside the boxes
//! of their loops. Dependences within an iteration run down the left, and carried ones on the right.
//! Each end of an arrow has a line of its own, with the label beside the head, so nothing collides.

use std::fmt::{self, Write};

use super::Dependences;
use super::arrows::Arrow;
use super::markup::{CYCLE, CYCLE_FILL, FONT, KINDS, colour, escape, reference_class, stroke};
use super::text::shortened;

// All in pixels. The widths of characters are those of the usual monospace fonts, rounded up.
const MARGIN: usize = 16;
const CHARACTER: usize = 8;
const SMALL_CHARACTER: usize = 7;
const PORT: usize = 15;
const LANE: usize = 12;
const INDENT: usize = 12;
const GAP: usize = 8;
const TITLE: usize = 52;
const LEGEND: [usize; 2] = [470, 30];

const LONGEST_STATEMENT: usize = 72;

/// One picture, with the kernels below one another.
pub fn dependences_svg(kernels: &[Dependences]) -> String {
    let (mut body, mut width, mut height) = (String::new(), LEGEND[0], 0);
    for kernel in kernels {
        let layout = Layout::new(kernel);
        body += &format!("<g transform=\"translate(0 {height})\">\n");
        layout.draw(&mut body).expect("a string takes any text");
        body += "</g>\n";
        (width, height) = (width.max(layout.width()), height + layout.height);
    }
    legend(&mut body, height + LEGEND[1] / 2).expect("a string takes any text");
    let (width, height) = (width + MARGIN, height + LEGEND[1] + GAP);
    format!(
        "<svg xmlns=\"http://www.w3.org/2000/svg\" width=\"{width}\" height=\"{height}\" \
         viewBox=\"0 0 {width} {height}\" font-family=\"{FONT}\" font-size=\"13\" fill=\"#1f2328\">\n\
         <rect width=\"100%\" height=\"100%\" fill=\"#ffffff\"/>\n{body}</svg>\n"
    )
}

struct Layout<'a> {
    kernel: &'a Dependences,
    title: String,
    routes: Vec<Route<'a>>,
    rows: Vec<Row>,
    /// The left and the right edge of the statements.
    edges: [usize; 2],
    /// On each side, the room for labels and the number of lanes.
    label_room: [usize; 2],
    lanes: [usize; 2],
    height: usize,
}

#[derive(Clone, Default)]
struct Row {
    text: String,
    /// The number of statements, and of loops, that it is in.
    nesting: usize,
    loops: usize,
    top: usize,
    height: usize,
    /// Where the box of a loop ends.
    bottom: usize,
    /// On each side, how many ends of arrows it has.
    ports: [usize; 2],
}

struct Route<'a> {
    arrow: Arrow<'a>,
    /// 0 is the left.
    side: usize,
    lane: usize,
    /// Which port it uses at its tail and at its head.
    ports: [usize; 2],
}

impl<'a> Layout<'a> {
    fn new(kernel: &'a Dependences) -> Layout<'a> {
        let (mut arrows, note) = kernel.arrows();
        let title =
            format!("kernel {}{}", kernel.name, note.map_or(String::new(), |n| format!(" ({n})")));
        let row = |index: usize| {
            let around = || kernel.ancestors(index).skip(1);
            let text = format!("{} {}", kernel.statements[index].label, kernel.heading(index));
            let loops = around().filter(|&outer| kernel.statements[outer].is_loop).count();
            let text = shortened(&text, LONGEST_STATEMENT);
            Row { text, nesting: around().count(), loops, ..Row::default() }
        };
        let rows = (0..kernel.statements.len()).map(row).collect();
        // Short arrows go inside long ones.
        arrows.sort_by_key(|arrow| arrow.from.abs_diff(arrow.to));
        let route =
            |arrow: Arrow<'a>| Route { side: arrow.carried.into(), arrow, lane: 0, ports: [0; 2] };
        let routes = arrows.into_iter().map(route).collect();
        let (edges, label_room, lanes) = ([0; 2], [0; 2], [0; 2]);
        let mut layout =
            Layout { kernel, title, routes, rows, edges, label_room, lanes, height: 0 };
        layout.assign_ports();
        layout.place_rows();
        layout.assign_lanes();
        let needs = |row: &Row| {
            (row.nesting + row.loops + 2) * INDENT + row.text.chars().count() * CHARACTER
        };
        let left = MARGIN + layout.side_width(0);
        layout.edges = [left, left + layout.rows.iter().map(needs).max().unwrap_or(0)];
        layout
    }

    /// From the top of a row: the arrows to above, those to itself, and those to below. Each group
    /// is ordered so that its arrows nest.
    fn assign_ports(&mut self) {
        let mut ends = Vec::new();
        for (number, Route { arrow, .. }) in self.routes.iter().enumerate() {
            for (end, [own, other]) in
                [[arrow.from, arrow.to], [arrow.to, arrow.from]].into_iter().enumerate()
            {
                let rank = if other > own { -(number as isize) } else { number as isize };
                ends.push((own, other.cmp(&own), rank, number, end));
            }
        }
        ends.sort_unstable();
        for (row, _, _, number, end) in ends {
            let route = &mut self.routes[number];
            route.ports[end] = self.rows[row].ports[route.side];
            self.rows[row].ports[route.side] += 1;
        }
    }

    fn place_rows(&mut self) {
        let (mut y, mut open) = (TITLE, Vec::new());
        for index in 0..=self.rows.len() {
            let loops = self.rows.get(index).map_or(0, |row| row.loops);
            for closed in open.split_off(loops).into_iter().rev() {
                let closed: &mut Row = &mut self.rows[closed];
                closed.bottom = y;
                y += GAP;
            }
            let Some(row) = self.rows.get_mut(index) else { break };
            (row.top, row.height) = (y, (row.ports[0].max(row.ports[1]) * PORT + 6).max(26));
            y += row.height + if self.kernel.statements[index].is_loop { 0 } else { GAP };
            open.extend(self.kernel.statements[index].is_loop.then_some(index));
        }
        self.height = y;
    }

    /// Each arrow takes the innermost lane that is free along its length.
    fn assign_lanes(&mut self) {
        let mut taken: [Vec<Vec<[usize; 2]>>; 2] = Default::default();
        for number in 0..self.routes.len() {
            let [tail, head] = self.ends(&self.routes[number]);
            let (top, bottom) = (tail.min(head), tail.max(head));
            let route = &mut self.routes[number];
            let lanes = &mut taken[route.side];
            let is_free = |lane: &Vec<[usize; 2]>| lane.iter().all(|&[a, b]| b < top || bottom < a);
            route.lane = lanes.iter().position(is_free).unwrap_or(lanes.len());
            lanes.resize(lanes.len().max(route.lane + 1), Vec::new());
            lanes[route.lane].push([top, bottom]);
            let label = route.arrow.label().chars().count() * SMALL_CHARACTER + 2 * GAP;
            self.label_room[route.side] = self.label_room[route.side].max(label);
        }
        self.lanes = taken.map(|lanes| lanes.len());
    }

    fn side_width(&self, side: usize) -> usize {
        self.label_room[side] + self.lanes[side] * LANE
    }

    fn width(&self) -> usize {
        let caption = if self.lanes[1] > 0 { 8 * SMALL_CHARACTER } else { 0 };
        let title = MARGIN + self.title.chars().count() * CHARACTER;
        title.max(self.edges[1] + self.side_width(1).max(caption))
    }

    /// The heights of the tail and the head.
    fn ends(&self, route: &Route) -> [usize; 2] {
        [(route.arrow.from, route.ports[0]), (route.arrow.to, route.ports[1])].map(|(row, port)| {
            let row = &self.rows[row];
            row.top + (row.height - row.ports[route.side] * PORT + PORT) / 2 + port * PORT
        })
    }

    fn sides_of(&self, row: usize) -> [usize; 2] {
        let row = &self.rows[row];
        [self.edges[0] + row.nesting * INDENT, self.edges[1] - row.loops * INDENT]
    }

    fn draw(&self, svg: &mut String) -> fmt::Result {
        writeln!(
            svg,
            r#"<text x="{MARGIN}" y="24" font-weight="bold">{}</text>"#,
            escape(&self.title)
        )?;
        let small = r##"font-size="11" fill="#59636e""##;
        if self.lanes[0] > 0 {
            writeln!(svg, r#"<text x="{MARGIN}" y="{}" {small}>not carried</text>"#, TITLE - GAP)?;
        }
        if self.lanes[1] > 0 {
            let (x, y) = (self.edges[1] + GAP, TITLE - GAP);
            writeln!(svg, r#"<text x="{x}" y="{y}" {small}>carried</text>"#)?;
        }
        (0..self.rows.len()).try_for_each(|index| self.draw_row(svg, index))?;
        self.routes.iter().try_for_each(|route| self.draw_route(svg, route))
    }

    fn draw_row(&self, svg: &mut String, index: usize) -> fmt::Result {
        let (row, [left, right]) = (&self.rows[index], self.sides_of(index));
        let mut arrows = self.routes.iter().map(|route| &route.arrow);
        let on_cycle = arrows.any(|a| (a.from == index || a.to == index) && a.on_cycle());
        let (height, fill, outline) = match self.kernel.statements[index].is_loop {
            true => (row.bottom - row.top, ["#f3f5f8", "#e7ebf0"][row.loops % 2], "#b6bfc9"),
            false if on_cycle => (row.height, CYCLE_FILL, CYCLE),
            false => (row.height, "#ffffff", "#818b98"),
        };
        let (top, width) = (row.top, right - left);
        writeln!(
            svg,
            r#"<rect x="{left}" y="{top}" width="{width}" height="{height}" rx="5" fill="{fill}" stroke="{outline}"/>"#
        )?;
        let (label, code) = row.text.split_once(' ').unwrap_or_default();
        let (x, y, code) = (left + GAP, top + row.height / 2 + 4, escape(code));
        writeln!(
            svg,
            r##"<text x="{x}" y="{y}"><tspan fill="#59636e">{label}</tspan> {code}</text>"##
        )
    }

    fn draw_route(&self, svg: &mut String, route: &Route) -> fmt::Result {
        let Route { arrow, side, lane, .. } = route;
        let [tail_y, head_y] = self.ends(route).map(|y| y as isize);
        let [tail_x, head_x] = [arrow.from, arrow.to].map(|row| self.sides_of(row)[*side] as isize);
        // Distances away from the statements and along the arrow are multiplied by these.
        let (out, down) = (if *side == 0 { -1 } else { 1 }, (head_y - tail_y).signum());
        let edge = self.edges[*side] as isize;
        let turn = edge + out * (self.label_room[*side] + lane * LANE + LANE / 2) as isize;
        let (corner, base) = (turn - out * 5, head_x + out * 8);
        let path = format!(
            "M{tail_x} {tail_y}H{corner}Q{turn} {tail_y} {turn} {}V{}Q{turn} {head_y} {corner} {head_y}H{base}",
            tail_y + down * 5,
            head_y - down * 5,
        );

        let ends = arrow.dependences.iter().flat_map(|d| [&d.from.bytes, &d.to.bytes]);
        let classes = ends.map(reference_class).collect::<Vec<_>>().join(" ");
        writeln!(svg, r#"<g class="edge" data-references="{classes}">"#)?;
        writeln!(svg, "<title>{}</title>", escape(&arrow.title()))?;
        // The halo also gives the pointer something wide to aim at.
        let opacity = if arrow.on_cycle() { 0.22 } else { 0.0 };
        writeln!(
            svg,
            r#"<path class="halo" d="{path}" fill="none" stroke="{CYCLE}" stroke-width="8" stroke-opacity="{opacity}"/>"#
        )?;
        let width = if arrow.on_cycle() { 2.2 } else { 1.3 };
        writeln!(svg, r#"<path d="{path}" {} stroke-width="{width}"/>"#, stroke(arrow.kind))?;
        let colour = colour(arrow.kind);
        let fill = if arrow.is_proven() { colour } else { "#ffffff" };
        writeln!(
            svg,
            r#"<path d="M{head_x} {head_y}l{} -4v8z" fill="{fill}" stroke="{colour}"/>"#,
            out * 8
        )?;

        let label = arrow.label();
        let length = (label.chars().count() * SMALL_CHARACTER) as isize;
        let x = if *side == 0 { edge - 12 - length } else { edge + 12 };
        let (top, baseline, middle) = (head_y - 6, head_y + 4, x + length / 2);
        writeln!(
            svg,
            r##"<rect x="{x}" y="{top}" width="{length}" height="12" fill="#ffffff"/>"##
        )?;
        writeln!(
            svg,
            r#"<text x="{middle}" y="{baseline}" text-anchor="middle" font-size="11" fill="{colour}">{}</text></g>"#,
            escape(&label),
        )
    }
}

fn legend(svg: &mut String, y: usize) -> fmt::Result {
    let lines = KINDS.map(|kind| (stroke(kind) + r#" stroke-width="1.5""#, kind.name()));
    let halo = format!(r#"stroke="{CYCLE}" stroke-width="8" stroke-opacity="0.22""#);
    let mut x = MARGIN;
    for (attributes, name) in lines.into_iter().chain([(halo, "on a cycle")]) {
        writeln!(svg, r#"<path d="M{x} {y}h29" {attributes}/>"#)?;
        writeln!(svg, r#"<text x="{}" y="{}" font-size="11">{name}</text>"#, x + 35, y + 4)?;
        x += 55 + name.len() * SMALL_CHARACTER;
    }
    writeln!(svg, r#"<text x="{x}" y="{}" font-size="11">? assumed</text>"#, y + 4)
}
