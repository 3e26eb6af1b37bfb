//! Puts encoded blocks in order and joins them with the fewest and shortest jumps.
//!
//! All jumps start short, and those that do not reach grow until none is left (Szymanski,
//! "Assembling code for machines with span-dependent instructions", 1978).

use std::ops::Range;

use super::CACHE_LINE;
use super::machine::{Action, Function};
use super::x86::{Assembler, Condition, Reference};

/// A block in its final place.
struct Piece {
    /// Its own instructions, and then those that it has copied from the header of its loop.
    bodies: Vec<Range<usize>>,
    jumps: Vec<Jump>,
    /// Whether it ends otherwise than by leaving the function.
    goes_on: bool,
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
    let mut pieces = latches_first(pieces);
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
            goes_on: !block.successors.is_empty(),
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
    const LONGEST_TEST: usize = 32;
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

/// Where jumps lead to the end of a loop, that end goes before the header and falls into it. An iteration that
/// skips an arm or leaves an inner loop then takes one jump and not two, and no other takes more.
fn latches_first(mut pieces: Vec<Piece>) -> Vec<Piece> {
    let mut is_joined = vec![false; pieces.len()];
    let mut loops = Vec::new();
    for (position, piece) in pieces.iter().enumerate() {
        piece
            .jumps
            .iter()
            .filter(|it| it.target > position)
            .for_each(|it| is_joined[it.target] = true);
        loops.extend(piece.loop_end.max(piece.nest_end).map(|latch| (latch, position)));
    }
    loops.sort_unstable();
    loops.dedup_by_key(|it| it.0);
    let mut order: Vec<usize> = (0..pieces.len()).collect();
    // For the piece at which a loop started, the one at which it starts now.
    let mut first_of = order.clone();
    // The jump back goes to `top`, which is after `first` if the test of the loop has been copied.
    for (latch, first) in loops {
        let Some(&Jump { condition: Some(_), target: top, .. }) = pieces[latch].jumps.first()
        else {
            continue;
        };
        // The end has no forks of its own, so it may only leave the loop.
        let is_end = |&at: &usize| {
            at == latch
                || pieces[at].jumps.iter().all(|it| it.condition.is_some() && it.target > latch)
        };
        let start = (top + 1..=latch).rev().take_while(is_end).filter(|&at| is_joined[at]).last();
        if let Some(start) = start.filter(|_| (first..=first + 1).contains(&top)) {
            order[top..=latch].rotate_right(latch + 1 - start);
            first_of[top] = start;
        }
    }
    let mut positions = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, &old)| positions[old] = position);
    let ends: Vec<_> =
        pieces.iter_mut().map(|it| [it.loop_end.take(), it.nest_end.take()]).collect();
    for (old, ends) in ends.into_iter().enumerate().filter(|it| it.1 != [None; 2]) {
        let first = first_of[old];
        [pieces[first].loop_end, pieces[first].nest_end] =
            ends.map(|end| (old..=end?).chain([first]).map(|it| positions[it]).max());
    }
    let mut moved: Vec<(usize, Piece)> = pieces.into_iter().enumerate().collect();
    moved.sort_by_key(|it| positions[it.0]);
    let rejoined = |(old, mut piece): (usize, Piece)| {
        if piece.goes_on && piece.jumps.last().is_none_or(|it| it.condition.is_some()) {
            piece.jumps.push(Jump { condition: None, target: old + 1, is_long: false });
        }
        piece.jumps.iter_mut().for_each(|it| it.target = positions[it.target]);
        if let [first, second] = &mut piece.jumps[..]
            && first.target == positions[old] + 1
        {
            (first.condition, first.target, second.target) =
                (first.condition.map(|it| !it), second.target, first.target);
        }
        piece.jumps.pop_if(|last| last.target == positions[old] + 1);
        piece
    };
    moved.into_iter().map(rejoined).collect()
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
