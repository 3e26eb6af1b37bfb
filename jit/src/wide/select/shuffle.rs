//! Constant shuffles of one or two registers.
//!
//! A pattern is taken byte by byte, whatever its lanes, and tried against the instructions from the
//! cheapest to the most general. One that none of them does is split into simpler shuffles. For
//! example, AVX2 reverses 32 bytes by moving dwords into the right block with `vpermd`, and then
//! the bytes within each block with `vpshufb`.

use regalloc2::{Operand, VReg};
use stripmine_ir::target::{InstructionSet, Resize};
use stripmine_ir::vector::{Type, Val};
use stripmine_ir::{BinOp, Scalar};

use super::pattern::{BLOCK, Pattern, Picks, draws_from, fields, source_bits};
use super::{Input, Instruction, Selector};
use crate::wide::pool::ConstantId;
use crate::wide::x86::{Opcode, opcodes as op, tables};

impl Selector<'_> {
    pub(super) fn shuffle(&mut self, sources: &[Val], lanes: &[u32], ty: Type) -> VReg {
        let (a, b) = (sources[0], sources[sources.len() - 1]);
        let (from, float) = (self.ty(a), ty.scalar.is_float());
        match Resize::of(sources.len(), from.lanes, lanes) {
            Some(Resize::Grow | Resize::Piece(0)) => self.reg(a),
            Some(Resize::Piece(piece)) => {
                let extract = op::vextract(ty.bytes(), float).sized(from.bytes());
                self.unary_of_register(extract.byte(piece as u8), a)
            }
            Some(Resize::Join) => {
                self.binary(op::vinsert(from.bytes(), float).sized(ty.bytes()).byte(1), a, b)
            }
            None => {
                let is_zero = [self.is_zero(a), self.is_zero(b)];
                let pattern = Pattern::of_lanes(lanes, ty.scalar.bytes() as usize, is_zero);
                let mut shuffler = Shuffler { selector: self, size: ty.bytes() as usize, float };
                shuffler.two(a.into(), b.into(), &pattern)
            }
        }
    }
}

struct Shuffler<'s, 'a> {
    selector: &'s mut Selector<'a>,
    size: usize,
    float: bool,
}

impl Shuffler<'_, '_> {
    fn form(&self, opcode: Opcode) -> Instruction {
        opcode.sized(self.size as u32)
    }

    fn has_avx512(&self) -> bool {
        self.selector.set.has_mask_registers()
    }

    /// The sizes of the elements that can be permuted at will, the quickest first.
    fn permutable_widths(&self) -> &'static [usize] {
        match self.selector.set {
            InstructionSet::Avx512Bytes => &[4, 2, 1],
            InstructionSet::Avx512 => &[4, 2],
            _ => &[4],
        }
    }

    fn indices(&mut self, width: usize, picks: &Picks) -> ConstantId {
        self.selector.constant(width as u32, picks.iter().map(|pick| pick.unwrap_or(0) as u64))
    }

    fn one(&mut self, a: Input, pattern: &Pattern) -> VReg {
        if pattern.is(|k| k) {
            return self.selector.reg(a);
        }
        if let Some(width) = [8, 4, 2, 1].into_iter().find(|width| pattern.is(|k| k % width)) {
            let broadcast = op::vbroadcast(width as u32, self.float, self.size as u32);
            return self.selector.unary(broadcast, a);
        }
        if let Some(dwords) = pattern.in_every_block(4) {
            let order = fields(&dwords, 2);
            if !self.float {
                return self.selector.unary(self.form(op::VPSHUFD).byte(order), a);
            }
            let a = self.selector.read(a);
            return self.selector.define(self.form(op::VSHUFPS).byte(order).vvvv(a).rm(a));
        }
        if pattern.stays_in_blocks() {
            return self.bytes_in_blocks(a, pattern);
        }
        self.one_across_blocks(a, pattern)
    }

    /// The bytes that do not matter become zero.
    fn bytes_in_blocks(&mut self, a: Input, pattern: &Pattern) -> VReg {
        let indices = pattern.picks.iter().map(|pick| pick.map_or(0x80, |n| (n % BLOCK) as u64));
        let indices = self.selector.constant(1, indices);
        self.selector.binary(self.form(op::VPSHUFB), a, indices)
    }

    fn one_across_blocks(&mut self, a: Input, pattern: &Pattern) -> VReg {
        if let Some(blocks) = pattern.elements(BLOCK) {
            let a = self.selector.reg(a).into();
            let moved = blocks.iter().enumerate().map(|(k, block)| {
                // The second half of the result can come from the second source.
                block.map(|block| block + 2 * k / blocks.len() * blocks.len())
            });
            if let Some(result) = self.whole_blocks(a, a, &moved.collect()) {
                return result;
            }
        }
        if let Some(qwords) = pattern.elements(8).filter(|_| self.size == 32) {
            let permute = self.form(op::vperm_qwords(self.float)).byte(fields(&qwords, 2));
            return self.selector.unary(permute, a);
        }
        // As in reversing. These two take AMD half the time of one permutation of words.
        let swaps = pattern.known().all(|(k, pick)| pick / BLOCK != k / BLOCK);
        if swaps && !self.has_avx512() {
            let within = Pattern::new((0..self.size).map(|k| pattern.picks[k ^ BLOCK]));
            let shuffled = self.one(a, &within);
            return self.one(shuffled.into(), &Pattern::new((0..32).map(|k| Some(k ^ BLOCK))));
        }
        if let Some((width, elements)) = pattern.widest(self.permutable_widths()) {
            let indices = self.indices(width, &elements);
            return self.selector.binary(
                self.form(op::vperm(width as u32, self.float)),
                indices,
                a,
            );
        }
        if let Some((dwords, bytes)) = dwords_then_bytes(pattern) {
            let gathered = self.one(a, &dwords);
            return self.one(gathered.into(), &bytes);
        }
        let a = self.selector.reg(a).into();
        if self.has_avx512() {
            return self.bytes_by_words(a, a, pattern);
        }
        // Each byte is now in the right block of the source, or of its copy with the blocks swapped.
        let swapped = self.one(a, &Pattern::new((0..32).map(|k| Some(k ^ BLOCK))));
        let picks = pattern.picks.iter().enumerate().map(|(k, pick)| {
            pick.map(|pick| if pick / BLOCK == k / BLOCK { pick } else { (pick ^ BLOCK) + 32 })
        });
        self.two(a, swapped.into(), &Pattern::new(picks))
    }

    /// Fetches the words that hold the even bytes and those that hold the odd ones, and merges them.
    fn bytes_by_words(&mut self, a: Input, b: Input, pattern: &Pattern) -> VReg {
        let [even, odd] = [0, 1].map(|parity| {
            let word = |k: usize| pattern.picks[k & !1 | parity].map(|pick| pick & !1 | k & 1);
            self.two(a, b, &Pattern::new((0..self.size).map(word)))
        });
        let size = self.size;
        let merged = |k: usize| pattern.picks[k].map(|pick| k % 2 * size + (k & !1 | pick & 1));
        self.two(even.into(), odd.into(), &Pattern::new((0..size).map(merged)))
    }

    fn two(&mut self, a: Input, b: Input, pattern: &Pattern) -> VReg {
        match (pattern.uses(0), pattern.uses(1)) {
            (_, false) => return self.one(a, pattern),
            (false, true) => return self.one(b, &pattern.only(1)),
            (true, true) => {}
        }
        if pattern.known().all(|(k, pick)| pick % self.size == k) {
            return self.blend(a, b, pattern);
        }
        let swapped = pattern.swapped();
        if let Some(result) = self.fixed(a, b, pattern).or_else(|| self.fixed(b, a, &swapped)) {
            return result;
        }
        let stays_in_blocks = pattern.stays_in_blocks();
        match pattern.is_zero {
            [false, true] if stays_in_blocks => return self.bytes_in_blocks(a, &pattern.only(0)),
            [true, false] if stays_in_blocks => return self.bytes_in_blocks(b, &pattern.only(1)),
            _ => {}
        }
        if self.has_avx512() {
            if let Some((width, elements)) = pattern.widest(self.permutable_widths()) {
                let indices = self.indices(width, &elements);
                let permute = self.form(op::vpermt2(width as u32, self.float));
                let instruction = self.selector.with_sources(permute, indices, b);
                return self.selector.update(a, instruction);
            } else if !stays_in_blocks {
                let [a, b] = [a, b].map(|source| self.selector.reg(source).into());
                return self.bytes_by_words(a, b, pattern);
            }
        }
        self.separately(a, b, pattern)
    }

    /// Shuffles each source on its own, and merges the two.
    fn separately(&mut self, a: Input, b: Input, pattern: &Pattern) -> VReg {
        if pattern.stays_in_blocks() && pattern.elements(4).is_none() {
            let a = self.bytes_in_blocks(a, &pattern.only(0));
            let b = self.bytes_in_blocks(b, &pattern.only(1));
            let or = self.form(tables::binary(BinOp::Or, Scalar::U32.into()));
            return self.selector.binary(or, a, b);
        }
        let (a, b) = (self.one(a, &pattern.only(0)), self.one(b, &pattern.only(1)));
        let size = self.size;
        let in_place = (0..size).map(|k| pattern.picks[k].map(|pick| pick - pick % size + k));
        self.blend(a.into(), b.into(), &Pattern::new(in_place))
    }

    /// Every byte stays at its position.
    fn blend(&mut self, a: Input, b: Input, pattern: &Pattern) -> VReg {
        let (width, elements) = pattern.widest(&[4, 2]).unwrap_or((1, pattern.picks.clone()));
        let form = if self.has_avx512() {
            let mask = Operand::reg_use(self.selector.mask_constant(source_bits(&elements)));
            Instruction { mask: Some(mask), ..self.form(op::vblendm(width as u32, self.float)) }
        } else if width == 4 {
            self.form(op::vblend_dwords(self.float)).byte(source_bits(&elements) as u8)
        } else if let Some(words) = pattern.in_every_block(2) {
            self.form(op::VPBLENDW).byte(source_bits(&words) as u8)
        } else {
            let bits = source_bits(&pattern.picks);
            let signs = self.selector.constant(1, (0..self.size).map(|k| (bits >> k & 1) << 7));
            let selector = Some(self.selector.read(signs));
            Instruction { selector, ..self.form(op::vblendv(1, false)) }
        };
        self.selector.binary(form, a, b)
    }

    /// The instructions that have a fixed pattern or take it as an immediate.
    fn fixed(&mut self, a: Input, b: Input, pattern: &Pattern) -> Option<VReg> {
        if let Some(form) = self.fixed_in_blocks(pattern) {
            return Some(self.selector.binary(form, a, b));
        }
        let size = self.size;
        let shift = pattern.likely_shift(BLOCK);
        if pattern
            .is(|k| if k % BLOCK + shift < BLOCK { k + shift } else { k + shift - BLOCK + size })
        {
            let (form, source) = match pattern.is_zero {
                [false, true] => (self.form(op::VPSRLDQ).byte(shift as u8), a),
                [true, false] => (self.form(op::VPSLLDQ).byte((BLOCK - shift) as u8), b),
                _ => return Some(self.align_blocks(a, b, shift)),
            };
            return Some(self.selector.unary_of_register(form, source));
        }
        if let Some(result) = pattern.elements(BLOCK).and_then(|all| self.whole_blocks(a, b, &all))
        {
            return Some(result);
        }
        let shift = pattern.likely_shift(size);
        if pattern.is(|k| k + shift) {
            return self.align(a, b, shift);
        }
        // Taking every other lane is a shuffle within blocks, and a swap of the middle qwords.
        let middle_swapped = |k: usize| [0, 16, 8, 24][k / 8] + k % 8;
        if size == 32 && !self.has_avx512() {
            let before = Pattern::new((0..size).map(|k| pattern.picks[middle_swapped(k)]));
            let form = self.fixed_in_blocks(&before)?;
            let mixed = self.selector.binary(form, a, b);
            return Some(
                self.one(mixed.into(), &Pattern::new((0..size).map(middle_swapped).map(Some))),
            );
        }
        None
    }

    fn fixed_in_blocks(&self, pattern: &Pattern) -> Option<Instruction> {
        for (width, high) in [8, 4, 2, 1].into_iter().flat_map(|width| [(width, 0), (width, 1)]) {
            let interleaved = |k: usize| {
                let element = k % BLOCK / width;
                let start = element % 2 * self.size + k - k % BLOCK + high * BLOCK / 2;
                start + element / 2 * width + k % width
            };
            if pattern.is(interleaved) {
                return Some(self.form(op::vunpack(width as u32, self.float, high == 1)));
            }
        }
        if let Some(dwords) = pattern.in_every_block(4).filter(|all| draws_from(all, |k| k / 2)) {
            return Some(self.form(op::VSHUFPS).byte(fields(&dwords, 2)));
        }
        let qwords = pattern.elements(8).filter(|all| draws_from(all, |k| k % 2))?;
        pattern.stays_in_blocks().then(|| self.form(op::VSHUFPD).byte(fields(&qwords, 1)))
    }

    /// In each block, the bytes of `low` from `shift` on, and then those of `high`.
    fn align_blocks(&mut self, low: Input, high: Input, shift: usize) -> VReg {
        self.selector.binary(self.form(op::VPALIGNR).byte(shift as u8), high, low)
    }

    /// The bytes of `low` from `shift` on, and then those of `high`.
    fn align(&mut self, low: Input, high: Input, shift: usize) -> Option<VReg> {
        if self.has_avx512() {
            let form = self.form(op::VALIGND).byte(shift as u8 / 4);
            return shift.is_multiple_of(4).then(|| self.selector.binary(form, high, low));
        }
        let [low, high] = [low, high].map(|source| self.selector.reg(source).into());
        let middle = self.whole_blocks(low, high, &vec![Some(1), Some(2)])?.into();
        Some(match shift {
            ..BLOCK => self.align_blocks(low, middle, shift),
            _ => self.align_blocks(middle, high, shift - BLOCK),
        })
    }

    /// The first half of the result is blocks of `a`, and the second half blocks of `b`.
    fn whole_blocks(&mut self, a: Input, b: Input, blocks: &Picks) -> Option<VReg> {
        let count = blocks.len();
        if count == 1 || !draws_from(blocks, |k| 2 * k / count) {
            return None;
        }
        let form = match blocks[..] {
            [None | Some(0), Some(2)] => self.form(op::vinsert(16, self.float)).byte(1),
            _ if self.has_avx512() => self.form(op::VSHUFI32X4).byte(fields(blocks, count / 2)),
            _ => self.form(op::vperm2x128(self.float)).byte(fields(blocks, 4)),
        };
        Some(self.selector.binary(form, a, b))
    }
}

/// Splits a pattern into a shuffle of dwords and one of bytes within blocks, if no block of the
/// result needs more than four dwords of the source.
fn dwords_then_bytes(pattern: &Pattern) -> Option<(Pattern, Pattern)> {
    let mut dwords = Pattern::new(vec![None; pattern.size()]);
    let mut bytes = dwords.clone();
    for (k, pick) in pattern.known() {
        let (block, wanted) = (k - k % BLOCK, pick - pick % 4);
        let mut places = (block..block + BLOCK).step_by(4);
        let place = places.find(|&at| dwords.picks[at].is_none_or(|held| held == wanted))?;
        (0..4).for_each(|byte| dwords.picks[place + byte] = Some(wanted + byte));
        bytes.picks[k] = Some(place + pick % 4);
    }
    Some((dwords, bytes))
}
