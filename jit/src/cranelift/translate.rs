//! Translates a legal function to Cranelift's IR: its blocks, memory accesses and calls.
//!
//! Both are SSA with block parameters, so each block and value has one counterpart. A `bool` is an
//! `i8` that holds 0 or 1.

use cranelift_codegen::cursor::{Cursor, FuncCursor};
use cranelift_codegen::entity::EntityRef;
use cranelift_codegen::ir::immediates::{Ieee32, Ieee64};
use cranelift_codegen::ir::{
    self, AbiParam, BlockArg, Endianness, ExtFuncData, ExternalName, GlobalValueData, InstBuilder,
    MemFlagsData, Signature, StackSlotData, StackSlotKind, UserFuncName, Value, types,
};
use rustc_hash::FxHashMap;
use stripmine_ir::target::{InstructionSet, Target};
use stripmine_ir::vector::{
    Address, BlockId, Callee, Edge, FuncId, Function, Module, Op, SlotId, Terminator, Type, Val,
};
use stripmine_ir::{Arena, Scalar};

use super::symbols;

pub(super) struct Translator<'a> {
    pub function: &'a Function,
    pub set: InstructionSet,
    pub at: FuncCursor<'a>,
    pub values: Arena<Val, Value>,
    module: &'a Module,
    blocks: Arena<BlockId, ir::Block>,
    slots: Arena<SlotId, ir::StackSlot>,
    callees: FxHashMap<Callee, ir::FuncRef>,
    /// Each load of a `u8` or a `u16`, as extended to 64 bits.
    extended: FxHashMap<Val, Value>,
}

/// Fills `output`, which is empty but for its calling convention. Fails on an illegal instruction.
pub(super) fn function(
    module: &Module,
    id: FuncId,
    target: &Target,
    output: &mut ir::Function,
) -> Result<(), String> {
    let function = &module.functions[id];
    output.name = UserFuncName::User(symbols::function(id));
    output.signature = signature(module, Callee::Function(id), &output.signature);
    let mut new_slot = |&bytes| {
        output.create_sized_stack_slot(StackSlotData::new(StackSlotKind::ExplicitSlot, bytes, 4))
    };
    let slots = function.slots.values().map(&mut new_slot).collect();
    let mut translator = Translator {
        function,
        set: target.instruction_set(function.backend),
        at: FuncCursor::new(output),
        values: function.insts.side_table(Value::new(0)),
        module,
        blocks: function.blocks.side_table(ir::Block::new(0)),
        slots,
        callees: FxHashMap::default(),
        extended: FxHashMap::default(),
    };
    function.order.iter().for_each(|&block| translator.declare_block(block));
    function.order.iter().try_for_each(|&block| translator.fill_block(block))
}

fn signature(module: &Module, callee: Callee, like: &Signature) -> Signature {
    let (params, result) = match callee {
        Callee::Function(id) => {
            let function = &module.functions[id];
            let params =
                function.params().iter().map(|&param| lane_type(function.ty(param).scalar));
            (params.collect(), Some(lane_type(Function::RESULT)))
        }
        Callee::Calloc => (vec![types::I64; 2], Some(types::I64)),
        Callee::Malloc => (vec![types::I64], Some(types::I64)),
        Callee::Free => (vec![types::I64], None),
        Callee::Host => (vec![types::I64; 4], Some(types::I64)),
        Callee::Parallel => (vec![types::I64; 5], Some(lane_type(Function::RESULT))),
    };
    Signature {
        params: params.into_iter().map(AbiParam::new).collect(),
        returns: result.into_iter().map(AbiParam::new).collect(),
        call_conv: like.call_conv,
    }
}

pub(super) fn lane_type(scalar: Scalar) -> ir::Type {
    match scalar {
        Scalar::I8 | Scalar::U8 | Scalar::Bool => types::I8,
        Scalar::I16 | Scalar::U16 => types::I16,
        Scalar::I32 | Scalar::U32 => types::I32,
        Scalar::I64 | Scalar::U64 => types::I64,
        Scalar::F32 => types::F32,
        Scalar::F64 => types::F64,
    }
}

/// The type of a whole vector register with these lanes.
pub(super) fn vector_type(scalar: Scalar) -> ir::Type {
    lane_type(scalar).by(16 / scalar.bytes()).expect("Cranelift has every 128-bit type")
}

pub(super) fn register_type(ty: Type) -> ir::Type {
    if ty.is_vector() { vector_type(ty.scalar) } else { lane_type(ty.scalar) }
}

impl Translator<'_> {
    pub fn ins(&mut self) -> impl InstBuilder<'_> {
        self.at.ins()
    }

    pub fn type_of(&self, value: Value) -> ir::Type {
        self.at.func.dfg.value_type(value)
    }

    fn declare_block(&mut self, id: BlockId) {
        let source = &self.function.blocks[id];
        let block = self.at.func.dfg.make_block();
        self.at.func.layout.append_block(block);
        if source.cold && id != self.function.order[0] {
            self.at.func.layout.set_cold(block);
        }
        self.blocks[id] = block;
        for &param in &source.params {
            let ty = register_type(self.function.ty(param));
            self.values[param] = self.at.func.dfg.append_block_param(block, ty);
        }
    }

    fn fill_block(&mut self, id: BlockId) -> Result<(), String> {
        let block = &self.function.blocks[id];
        self.at.goto_bottom(self.blocks[id]);
        for &inst in &block.insts {
            self.instruction(inst)?;
        }
        match &block.terminator {
            Terminator::Open => return Err("a block has no terminator".to_owned()),
            Terminator::Jump(edge) => {
                let (target, args) = self.edge(edge);
                self.at.ins().jump(target, &args)
            }
            Terminator::Branch(condition, [then, otherwise]) => {
                let ((then, a), (otherwise, b)) = (self.edge(then), self.edge(otherwise));
                self.at.ins().brif(self.values[*condition], then, &a, otherwise, &b)
            }
            Terminator::Return(status) => self.at.ins().return_(&[self.values[*status]]),
        };
        Ok(())
    }

    fn edge(&self, edge: &Edge) -> (ir::Block, Vec<BlockArg>) {
        (self.blocks[edge.target], edge.args.iter().map(|&arg| self.values[arg].into()).collect())
    }

    fn instruction(&mut self, inst: Val) -> Result<(), String> {
        let (op, ty) = (self.function.op(inst), self.function.ty(inst));
        let illegal = || format!("Cranelift has no {op:?} for {ty}");
        if !self.set.has(self.function, op, ty) {
            return Err(illegal());
        }
        let result = match *op {
            Op::Const(bits) => Some(self.constant(ty, bits)),
            Op::TableAddress(table) => Some(self.symbol_address(symbols::table(table))),
            Op::FunctionAddress(id) => Some(self.symbol_address(symbols::function(id))),
            Op::SlotAddress(slot) => {
                Some(self.at.ins().stack_addr(types::I64, self.slots[slot], 0))
            }
            Op::Bitcast(a) => Some(self.bitcast(self.values[a], register_type(ty))),
            Op::Load { address, mask: None }
                if ty == Scalar::U8.into() || ty == Scalar::U16.into() =>
            {
                Some(self.load_narrow(inst, address))
            }
            Op::Cast(a) if ty.scalar.is_integer() && self.extended.contains_key(&a) => {
                Some(self.cast(self.extended[&a], Scalar::I64, ty.scalar))
            }
            Op::Load { address, mask: None } => Some(self.load(address, register_type(ty))),
            Op::LoadLow { address, bytes } => Some(self.load_low(address, bytes, ty.scalar)),
            Op::Store { address, value, mask: None } => {
                self.store(address, self.values[value]);
                return Ok(());
            }
            Op::StoreLow { address, value, bytes } => {
                self.store_low(address, self.values[value], bytes);
                return Ok(());
            }
            Op::Call(callee, ref args) => Some(self.call(callee, args)),
            _ if self.involves_vectors(op, ty) => self.vector_op(op, ty),
            _ => self.scalar_op(op, ty.scalar),
        };
        self.values[inst] = result.ok_or_else(illegal)?;
        Ok(())
    }

    fn involves_vectors(&self, op: &Op, ty: Type) -> bool {
        ty.is_vector() || matches!(op, Op::Extract(..) | Op::Any(_) | Op::MaskToBits(_))
    }

    /// These bits in every lane.
    pub fn constant(&mut self, ty: Type, bits: u64) -> Value {
        match ty.scalar {
            _ if ty.is_vector() => self.constant_lanes(ty.scalar, |_| bits),
            Scalar::F32 => self.ins().f32const(Ieee32::with_bits(bits as u32)),
            Scalar::F64 => self.ins().f64const(Ieee64::with_bits(bits)),
            scalar => self.ins().iconst(lane_type(scalar), (bits & scalar.mask()) as i64),
        }
    }

    pub fn bitcast(&mut self, value: Value, to: ir::Type) -> Value {
        if self.type_of(value) == to {
            return value;
        }
        self.ins().bitcast(to, MemFlagsData::new().with_endianness(Endianness::Little), value)
    }

    fn load(&mut self, address: Address, ty: ir::Type) -> Value {
        let (pointer, flags) = self.address(address, ty);
        // Cranelift folds even an unaligned load into `cmpps` and `cmppd`, where it traps without
        // AVX. It folds none through a bitcast.
        let may_trap = matches!(self.set, InstructionSet::Sse2 | InstructionSet::Sse4)
            && ty.is_vector()
            && !flags.aligned();
        let bits = self.ins().load(
            if may_trap { ty.as_int() } else { ty },
            flags,
            pointer,
            address.offset,
        );
        self.bitcast(bits, ty)
    }

    /// Cranelift would extend the result of a plain load a second time wherever it is widened.
    fn load_narrow(&mut self, load: Val, address: Address) -> Value {
        let ty = self.function.ty(load).scalar;
        let (pointer, flags) = self.address(address, lane_type(ty));
        let (ins, offset) = (self.at.ins(), address.offset);
        let extended = match ty {
            Scalar::U16 => ins.uload16(types::I64, flags, pointer, offset),
            _ => ins.uload8(types::I64, flags, pointer, offset),
        };
        self.extended.insert(load, extended);
        self.cast(extended, Scalar::I64, ty)
    }

    fn store(&mut self, address: Address, value: Value) {
        let (pointer, flags) = self.address(address, self.type_of(value));
        self.ins().store(flags, value, pointer, address.offset);
    }

    fn load_low(&mut self, address: Address, bytes: u8, lane: Scalar) -> Value {
        // On NEON an integer would take a detour through a scalar register.
        let (piece, whole) = match (bytes, self.set.is_neon()) {
            (8, true) => (Scalar::F64, Scalar::F64),
            (4, true) => (Scalar::F32, Scalar::F32),
            (8, false) => (Scalar::U64, Scalar::U64),
            _ => (Scalar::integer(8 * u32::from(bytes), false), Scalar::U32),
        };
        let bits = self.load(address, lane_type(piece));
        let bits = self.cast(bits, piece, whole);
        let vector = self.ins().scalar_to_vector(vector_type(whole), bits);
        self.bitcast(vector, vector_type(lane))
    }

    /// As a float where there is one of that size, which needs no detour through another register.
    fn store_low(&mut self, address: Address, vector: Value, bytes: u8) {
        let piece = match bytes {
            8 => Scalar::F64,
            4 => Scalar::F32,
            _ => Scalar::U16,
        };
        let pieces = self.bitcast(vector, vector_type(piece));
        let first = self.ins().extractlane(pieces, 0);
        self.store(address, first);
    }

    /// The address without its offset. Cranelift folds the arithmetic back into the access.
    fn address(&mut self, address: Address, ty: ir::Type) -> (Value, MemFlagsData) {
        let mut pointer = self.values[address.base];
        if let Some((index, scale)) = address.index {
            let mut distance = self.values[index];
            if scale > 1 {
                distance = self.ins().ishl_imm_u(distance, i64::from(scale.ilog2()));
            }
            pointer = self.ins().iadd(pointer, distance);
        }
        let flags = MemFlagsData::new().with_notrap();
        let aligned = ty.bits() == 128 && address.align >= 16;
        (pointer, if aligned { flags.with_aligned() } else { flags })
    }

    fn symbol_address(&mut self, name: ir::UserExternalName) -> Value {
        let name = ExternalName::user(self.at.func.declare_imported_user_function(name));
        let symbol =
            GlobalValueData::Symbol { name, offset: 0.into(), colocated: true, tls: false };
        let symbol = self.at.func.create_global_value(symbol);
        self.ins().symbol_value(types::I64, symbol)
    }

    fn call(&mut self, callee: Callee, args: &[Val]) -> Value {
        let output = &mut *self.at.func;
        let reference = *self.callees.entry(callee).or_insert_with(|| {
            let name = output.declare_imported_user_function(symbols::callee(callee));
            let signature = signature(self.module, callee, &output.signature);
            let data = ExtFuncData {
                name: ExternalName::user(name),
                signature: output.import_signature(signature),
                colocated: matches!(callee, Callee::Function(_)),
                patchable: false,
            };
            output.import_function(data)
        });
        let args: Vec<Value> = args.iter().map(|&arg| self.values[arg]).collect();
        let call = self.ins().call(reference, &args);
        let result = self.at.func.dfg.inst_results(call).first().copied();
        result.unwrap_or_else(|| self.constant(Function::RESULT.into(), 0))
    }
}
