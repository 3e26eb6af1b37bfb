//! The places of instructions, and the accesses that can be made at once.

use stripmine_ir::Arena;
use stripmine_ir::vector::{Address, BlockId, Function, Op, Val};

use crate::optimize::Aliases;

pub(super) struct Memory<'a> {
    pub function: &'a Function,
    pub aliases: Aliases<'a>,
    /// The block of each live value, and its position there. A parameter has position 0.
    homes: Arena<Val, Option<(BlockId, usize)>>,
}

impl<'a> Memory<'a> {
    pub fn new(function: &'a Function, aliases: Aliases<'a>) -> Memory<'a> {
        let mut homes = function.insts.side_table(None);
        for &id in &function.order {
            let block = &function.blocks[id];
            block.params.iter().for_each(|&param| homes[param] = Some((id, 0)));
            (1..).zip(&block.insts).for_each(|(at, &value)| homes[value] = Some((id, at)));
        }
        Memory { function, aliases, homes }
    }

    pub fn block(&self, value: Val) -> Option<BlockId> {
        self.homes[value].map(|home| home.0)
    }

    pub fn position(&self, value: Val) -> usize {
        self.homes[value].map_or(0, |home| home.1)
    }

    /// That of a load or a store without a mask.
    pub fn address(&self, value: Val) -> Option<Address> {
        match *self.function.op(value) {
            Op::Load { address, mask: None } | Op::Store { address, mask: None, .. } => {
                Some(address)
            }
            _ => None,
        }
    }

    /// The bytes from one access to another, if only their offsets differ.
    pub fn distance(&self, from: Val, to: Val) -> Option<i64> {
        self.address(from)?.distance_to(self.address(to)?)
    }

    /// Whether `second` is the element just after `first`.
    pub fn are_adjacent(&self, first: Val, second: Val) -> bool {
        let ty = self.function.ty(first);
        ty == self.function.ty(second) && self.distance(first, second) == Some(ty.bytes().into())
    }

    /// Whether loads can all be made where the first is, or stores where the last is.
    pub fn can_meet(&self, accesses: &[Val]) -> bool {
        let insts = &self.function.blocks[self.block(accesses[0]).expect("it is live")].insts;
        let positions = || accesses.iter().map(|&it| self.position(it));
        let (first, last) = (positions().min().unwrap_or(0), positions().max().unwrap_or(0));
        accesses.iter().all(|&access| {
            let own = self.position(access);
            let passed =
                if self.function.op(access).has_effect() { own..last } else { first - 1..own - 1 };
            self.aliases.can_pass(self.function, access, &insts[passed])
        })
    }

    /// The short loads or stores of `block`, in runs of neighbours that can be made at once. The
    /// length of each is a power of two, and fills at most `bytes`.
    pub fn runs(&self, block: BlockId, stores: bool, bytes: u32) -> Vec<Vec<Val>> {
        let function = self.function;
        let mut accesses = function.blocks[block].insts.clone();
        accesses.retain(|&it| {
            self.address(it).is_some()
                && function.op(it).has_effect() == stores
                && 2 * function.ty(it).bytes() <= bytes
        });
        accesses.sort_by_key(|&it| self.address(it).map(|at| (at.base, at.index, at.offset)));
        // An element may be accessed several times. Each goes with the first run that it can extend.
        let mut chains: Vec<Vec<Val>> = Vec::new();
        for access in accesses {
            let recent = chains.len().saturating_sub(RECENT_CHAINS);
            let extends = |chain: &&mut Vec<Val>| self.are_adjacent(chain[chain.len() - 1], access);
            match chains[recent..].iter_mut().find(extends) {
                Some(chain) => chain.push(access),
                None => chains.push(vec![access]),
            }
        }
        let mut runs = Vec::new();
        for chain in &chains {
            let mut rest = &chain[..];
            while rest.len() > 1 {
                let most = rest.len().min((bytes / function.ty(rest[0]).bytes()) as usize);
                let mut lengths = (1..=most.ilog2()).rev().map(|power| 1 << power);
                let length = lengths.find(|&length| self.can_meet(&rest[..length]));
                runs.extend(length.map(|length| rest[..length].to_vec()));
                rest = &rest[length.unwrap_or(1)..];
            }
        }
        runs.sort_by_key(|run| self.position(run[0]));
        runs
    }
}

/// The most accesses to one element that are told apart.
const RECENT_CHAINS: usize = 16;
