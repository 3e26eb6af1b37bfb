//! Merges the stores that a block makes to the same place, and forwards them to the loads between.
//!
//! If-conversion gives each arm a masked store of its own. Together they are one store, which needs no
//! mask if some arm always runs.
//!
//! ```text
//! store y, a if m
//! store y, b if !m         becomes         store y, select(!m, b, a)
//! ```

use rustc_hash::FxHashMap;
use stripmine_ir::vector::{BlockId, Function, Op, Val};
use stripmine_ir::{BinOp, CmpOp, UnOp};

use super::aliases::distance;
use super::{Aliases, hot_blocks};

/// How many instructions a store looks ahead for another to the same place.
const REACH: usize = 256;

pub(super) fn merge(function: &mut Function, aliases: Aliases) {
    for block in hot_blocks(function) {
        let mut at = 0;
        while at < function.blocks[block].insts.len() {
            match next_store(function, aliases, &function.blocks[block].insts[at..]) {
                Some(distance) => fold_into(function, block, at, at + distance),
                None => at += 1,
            }
        }
    }
}

fn is_same_place(function: &Function, a: Val, b: Val) -> bool {
    distance(function, a, b) == Some(0) && function.ty(a) == function.ty(b)
}

/// If the first of `insts` is a masked store, the position of the next store to its place, unless something
/// other than a load of that place needs it first.
fn next_store(function: &Function, aliases: Aliases, insts: &[Val]) -> Option<usize> {
    let (store, Op::Store { mask: Some(_), .. }) = (insts[0], function.op(insts[0])) else {
        return None;
    };
    let (at, &next) = insts.iter().enumerate().take(REACH).skip(1).find(|&(_, &other)| {
        let is_reload = !function.op(other).has_effect() && is_same_place(function, store, other);
        aliases.conflict(function, store, other) && !is_reload
    })?;
    is_same_place(function, store, next).then_some(at)
}

/// Makes the store at `from` part of the one at `to`.
fn fold_into(function: &mut Function, block: BlockId, from: usize, to: usize) {
    let later = function.blocks[block].insts.split_off(to + 1);
    let passed = function.blocks[block].insts.split_off(from);
    let (store, ty) = (passed[0], function.ty(passed[0]));
    let &Op::Store { value: earlier, mask: Some(stored), .. } = function.op(store) else {
        unreachable!("it is a masked store")
    };
    let masks = function.ty(stored);
    for &inst in &passed[1..] {
        match *function.op(inst) {
            _ if !is_same_place(function, store, inst) => {}
            Op::Load { address, mask } => {
                let old = function.append(block, Op::Load { address, mask }, ty);
                let both =
                    |mask| function.append(block, Op::Binary(BinOp::And, stored, mask), masks);
                let is_new = mask.map_or(stored, both);
                function.insts[inst].op = Op::Select(is_new, earlier, old);
            }
            Op::Store { address, value, mask: Some(mask) } => {
                let value = function.append(block, Op::Select(mask, value, earlier), ty);
                let either = function.append(block, Op::Binary(BinOp::Or, stored, mask), masks);
                let mask = (!is_tautology(function, either)).then_some(either);
                function.insts[inst].op = Op::Store { address, value, mask };
            }
            _ => {}
        }
        function.blocks[block].insts.push(inst);
    }
    function.blocks[block].insts.extend(later);
}

/// Whether `mask` is set in every lane, whatever the outcomes of its comparisons.
fn is_tautology(function: &Function, mask: Val) -> bool {
    let mut tables = TruthTables { function, atoms: Vec::new(), known: FxHashMap::default() };
    tables.of(mask, TruthTables::DEPTH) == Some(u64::MAX)
}

/// A bit for each way in which six conditions can turn out.
struct TruthTables<'a> {
    function: &'a Function,
    atoms: Vec<Atom>,
    known: FxHashMap<Val, u64>,
}

/// A condition that is not made of others.
#[derive(PartialEq)]
enum Atom {
    Parameter(Val),
    Result(Op),
}

impl TruthTables<'_> {
    const ATOMS: u32 = 6;
    const DEPTH: u32 = 48;

    fn of(&mut self, mask: Val, depth: u32) -> Option<u64> {
        if let Some(&known) = self.known.get(&mask) {
            return Some(known);
        }
        let depth = depth.checked_sub(1)?;
        let table = match *self.function.op(mask) {
            Op::Const(bits) => bits.wrapping_neg(),
            Op::Unary(UnOp::Not, a) => !self.of(a, depth)?,
            Op::Binary(BinOp::And, a, b) => self.of(a, depth)? & self.of(b, depth)?,
            Op::Binary(BinOp::Or, a, b) => self.of(a, depth)? | self.of(b, depth)?,
            Op::Select(choice, a, b) => {
                let choice = self.of(choice, depth)?;
                choice & self.of(a, depth)? | !choice & self.of(b, depth)?
            }
            Op::Compare(CmpOp::Ne, a, b) => {
                !self.atom(Atom::Result(Op::Compare(CmpOp::Eq, a, b)))?
            }
            Op::Param => self.atom(Atom::Parameter(mask))?,
            ref op => self.atom(Atom::Result(op.clone()))?,
        };
        self.known.insert(mask, table);
        Some(table)
    }

    fn atom(&mut self, atom: Atom) -> Option<u64> {
        let number = self.atoms.iter().position(|it| *it == atom).unwrap_or_else(|| {
            self.atoms.push(atom);
            self.atoms.len() - 1
        });
        let cases = (0..1 << Self::ATOMS).filter(|case| case >> number & 1 == 1);
        (number < Self::ATOMS as usize).then(|| cases.fold(0, |table, case: u64| table | 1 << case))
    }
}
