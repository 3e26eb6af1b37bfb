//! Puts encoded blocks in order and joins them with the fewest and shortest jumps.
//!
//! All jumps start short, and those that do not reach grow until none is left (Szymanski,
//! "Assembling code for machines with span-dependent instructions", 1978).

use std::ops::Range;

use super::CACHE_LINE;
use super::machine::{Action, Function};
use super::x86::{Assembler, Condition, Reference};

/// The most bytes of a block that is copied to spare a jump.
const LONGEST_TEST: usize = 32;

/// A block in its final place.
struct Piece {
    /// Its own instructions, and then those that it has copied from the block that it jumps to.
    bodies: Vec<Range<usize>>,
    jumps: Vec<Jump>,
    /// The last piece of the innermost loop that starts here.
    loop_end: Option<usize>,
    /// The same for a loop that has others in it.
    nest_end: Option<usize>,
    offset: usize,
}

struct Jump {
    condition: Option<Condition>,
    /// The position of a piece.
    target: usize,
    is_long: bool,
}

pub fn arrange(function: &Function, encoded: &Assembler, bodies: &[Range<usize>]) -> Assembler {
    let destinations = destinations(function, bodies);
    let order = order(function, &destinations);
    let mut pieces = pieces(function, bodies, &destinations, &order);
    rotate_loops(&mut pieces);
    duplicate_latches(&mut pieces);
    loop {
        assign_offsets(&mut pieces);
        if !lengthen_jumps(&mut pieces) {
            return join(&pieces, encoded);
        }
    }
}

/// For each block, where a jump to it should go: past it, if it holds nothing but a jump forwards
/// or is an empty edge.
fn destinations(function: &Function, bodies: &[Range<usize>]) -> Vec<usize> {
    let mut destinations: Vec<usize> = (0..bodies.len()).collect();
    for (index, block) in function.blocks.iter().enumerate().skip(1).rev() {
        let is_header = block.predecessors.iter().any(|from| from.index() >= index);
        if let [next] = block.successors[..]
            && bodies[index].is_empty()
            && !is_header
        {
            destinations[index] = destinations[next.index()];
        }
    }
    destinations
}

/// The usual path comes first, then the edges and the exits of loops that would interrupt it, then the cold
/// blocks. The moves on the way round a loop go just before its header, so that an iteration takes one jump
/// and not two.
fn order(function: &Function, destinations: &[usize]) -> Vec<usize> {
    let (mut next_usual, mut has_moves) = (usize::MAX, vec![false; destinations.len()]);
    let (mut ranked, is_exit) = (Vec::with_capacity(destinations.len()), exits(function));
    for (index, block) in function.blocks.iter().enumerate().rev() {
        if destinations[index] != index {
            continue;
        }
        let target = block.is_edge.then(|| destinations[block.successors[0].index()]);
        let interrupts =
            is_exit[index] || target.is_some_and(|target| target > index && target != next_usual);
        if !block.cold && !block.is_edge && !is_exit[index] {
            next_usual = index;
        }
        let header = target.filter(|&target| target < index && !block.cold);
        let header = header.filter(|&header| !std::mem::replace(&mut has_moves[header], true));
        let place = header.map_or(2 * index + 1, |header| 2 * header);
        ranked.push((block.cold && index > 0, interrupts, place, index));
    }
    ranked.sort_unstable();
    ranked.into_iter().map(|(.., index)| index).collect()
}

/// For each block, whether it lies amid a loop, and is all of an arm that leaves it.
fn exits(function: &Function) -> Vec<bool> {
    let (mut is_exit, mut open) = (vec![false; function.blocks.len()], Vec::new());
    for (index, block) in function.blocks.iter().enumerate().rev().filter(|it| !it.1.cold) {
        open.retain(|&(header, _)| header <= index);
        let targets = block.successors.iter().map(|it| it.index());
        open.extend(targets.clone().filter(|&it| it <= index).map(|header| (header, index)));
        if let (Some(&(_, latch)), [from]) = (open.last(), &block.predecessors[..]) {
            is_exit[index] = function.blocks[from.index()].successors.len() == 2
                && targets.len() < 2
                && targets.clone().all(|target| target > latch);
        }
    }
    is_exit
}

fn pieces(
    function: &Function,
    bodies: &[Range<usize>],
    destinations: &[usize],
    order: &[usize],
) -> Vec<Piece> {
    let mut positions = vec![0; bodies.len()];
    for (position, &index) in order.iter().enumerate() {
        positions[index] = position;
    }
    let mut pieces: Vec<Piece> = Vec::with_capacity(order.len());
    let mut latest_header = None;
    for (position, &index) in order.iter().enumerate() {
        let block = &function.blocks[index];
        let destination = |edge: usize| destinations[block.successors[edge].index()];
        let jump = |condition, edge| Jump {
            condition,
            target: positions[destination(edge)],
            is_long: false,
        };
        let mut jumps = match function.insts[block.insts.end - 1].action {
            Action::Jump => vec![jump(None, 0)],
            Action::Branch(condition) => {
                // Of two jumps the first is the quicker, and a loop deserves it.
                let falls_to_first = positions[destination(0)] == position + 1;
                let second_loops = positions[destination(1)] <= position;
                if falls_to_first || second_loops {
                    vec![jump(Some(!condition), 1), jump(None, 0)]
                } else {
                    vec![jump(Some(condition), 0), jump(None, 1)]
                }
            }
            _ => Vec::new(),
        };
        jumps.pop_if(|last| last.target == position + 1);
        pieces.push(Piece {
            bodies: vec![bodies[index].clone()],
            jumps,
            loop_end: None,
            nest_end: None,
            offset: 0,
        });
        for header in (0..block.successors.len()).map(destination) {
            let start = Some(positions[header]);
            let loops = header <= index || function.blocks[header].is_edge;
            if loops && !block.cold && start <= Some(position) {
                let first = &mut pieces[positions[header]];
                if start >= latest_header {
                    (first.loop_end, latest_header) = (Some(position), start);
                } else {
                    first.nest_end = Some(position);
                }
            }
        }
    }
    pieces
}

/// A jump back to a short test becomes a copy of that test, so an iteration takes one jump and not two.
fn rotate_loops(pieces: &mut [Piece]) {
    for latch in 0..pieces.len() {
        let [Jump { condition: None, target: header, .. }] = pieces[latch].jumps[..] else {
            continue;
        };
        let [Jump { condition: Some(leaves), target: exit, .. }] = pieces[header].jumps[..] else {
            continue;
        };
        if header < latch && exit > latch && pieces[header].body_length() <= LONGEST_TEST {
            let jump = |condition, target| Jump { condition, target, is_long: false };
            let test = pieces[header].bodies.clone();
            pieces[latch].bodies.extend(test);
            pieces[latch].jumps = vec![jump(Some(!leaves), header + 1), jump(None, exit)];
            pieces[latch].jumps.pop_if(|last| last.target == latch + 1);
        }
    }
}

/// Tail duplication: the same for an arm that jumps ahead to the short end of its loop.
fn duplicate_latches(pieces: &mut [Piece]) {
    for arm in 0..pieces.len() {
        let [Jump { condition: None, target: latch, .. }] = pieces[arm].jumps[..] else { continue };
        let Some(&Jump { condition: again @ Some(_), target: header, .. }) =
            pieces[latch].jumps.first()
        else {
            continue;
        };
        if header <= arm && arm < latch && pieces[latch].body_length() <= LONGEST_TEST {
            let exit = pieces[latch].jumps.get(1).map_or(latch + 1, |it| it.target);
            let jump = |condition, target| Jump { condition, target, is_long: false };
            let step = pieces[latch].bodies.clone();
            pieces[arm].bodies.extend(step);
            pieces[arm].jumps = vec![jump(again, header), jump(None, exit)];
        }
    }
}

impl Jump {
    fn length(&self) -> usize {
        Assembler::jump_length(self.condition, self.is_long)
    }
}

impl Piece {
    fn body_length(&self) -> usize {
        self.bodies.iter().map(Range::len).sum()
    }

    fn length(&self) -> usize {
        self.body_length() + self.jumps.iter().map(Jump::length).sum::<usize>()
    }
}

/// Instructions are fetched a cache line at a time, so a loop moves to the start of one if it then
/// covers fewer. A long loop gains too little to pay for the padding.
///
/// The padding for the first loop in a nest goes before the nest, where it runs only once.
fn assign_offsets(pieces: &mut [Piece]) {
    let (mut offset, mut nest) = (0, None);
    for position in 0..pieces.len() {
        let is_open = |&start: &usize| pieces[start].nest_end >= Some(position);
        nest = nest.filter(is_open).or(Some(position).filter(is_open));
        if let Some(end) = pieces[position].loop_end {
            let length: usize = pieces[position..=end].iter().map(Piece::length).sum();
            let (lines, first) = (length.div_ceil(CACHE_LINE), nest.take().unwrap_or(position));
            if lines <= 4 && (offset % CACHE_LINE + length).div_ceil(CACHE_LINE) > lines {
                let padding = CACHE_LINE - offset % CACHE_LINE;
                pieces[first..position].iter_mut().for_each(|piece| piece.offset += padding);
                offset += padding;
            }
        }
        pieces[position].offset = offset;
        offset += pieces[position].length();
    }
}

/// Whether any jump had to grow.
fn lengthen_jumps(pieces: &mut [Piece]) -> bool {
    let mut grew = false;
    for position in 0..pieces.len() {
        let mut end = pieces[position].offset + pieces[position].body_length();
        for index in 0..pieces[position].jumps.len() {
            let target = pieces[pieces[position].jumps[index].target].offset;
            let jump = &mut pieces[position].jumps[index];
            end += jump.length();
            if !jump.is_long && i8::try_from(target as isize - end as isize).is_err() {
                jump.is_long = true;
                grew = true;
            }
        }
    }
    grew
}

fn join(pieces: &[Piece], encoded: &Assembler) -> Assembler {
    let mut code = Assembler::default();
    for piece in pieces {
        code.pad(piece.offset - code.bytes.len());
        for body in &piece.bodies {
            let start = code.bytes.len();
            code.bytes.extend(&encoded.bytes[body.clone()]);
            let moved = |offset: usize| offset - body.start + start;
            let first = encoded.references.partition_point(|r| r.field < body.start);
            for reference in encoded.references[first..].iter().take_while(|r| r.field < body.end) {
                code.references.push(Reference {
                    constant: reference.constant,
                    field: moved(reference.field),
                    instruction_end: moved(reference.instruction_end),
                });
            }
        }
        for jump in &piece.jumps {
            code.jump(jump.condition, jump.is_long, pieces[jump.target].offset);
        }
    }
    code
}
