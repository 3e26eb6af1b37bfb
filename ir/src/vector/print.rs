//! The vector IR as text, for people to read.

use std::fmt::{self, Display, Formatter};

use super::{Address, Backend, BlockId, Callee, Edge, Function, Module, Op, Terminator, Val};
use crate::Value;

pub fn module(module: &Module) -> String {
    let tables =
        module.tables.iter().map(|(id, table)| format!("table{}: {} bytes\n", id.0, table.len()));
    let functions = module.functions.values().map(function);
    tables.chain(functions).collect::<Vec<_>>().join("\n")
}

pub fn function(function: &Function) -> String {
    fmt::from_fn(|f| write_function(f, function)).to_string()
}

/// One instruction, as a line of its function would show it.
pub fn instruction(function: &Function, value: Val) -> String {
    fmt::from_fn(|f| write_instruction(f, function, value)).to_string()
}

fn write_function(f: &mut Formatter, function: &Function) -> fmt::Result {
    let backend = if function.backend == Backend::Wide { "wide" } else { "cranelift" };
    writeln!(f, "function {} ({backend}) {{", function.name)?;
    for (slot, bytes) in function.slots.iter() {
        writeln!(f, "    slot{}: {bytes} bytes", slot.0)?;
    }
    for &id in &function.order {
        let block = &function.blocks[id];
        let params = block.params.iter().map(|&param| format!("{param}: {}", function.ty(param)));
        write!(f, "{id}({}):", list(params))?;
        let depth = (block.depth > 0).then(|| format!("loop depth {}", block.depth));
        match list(depth.into_iter().chain(block.cold.then(|| "cold".into()))).as_str() {
            "" => writeln!(f)?,
            notes => writeln!(f, "  // {notes}")?,
        }
        for &value in &block.insts {
            writeln!(f, "    {}", instruction(function, value))?;
        }
        writeln!(f, "    {}", block.terminator)?;
    }
    writeln!(f, "}}")
}

fn write_instruction(f: &mut Formatter, function: &Function, value: Val) -> fmt::Result {
    let (op, ty) = (function.op(value), function.ty(value));
    if !op.has_effect() || matches!(op, Op::Call(..)) {
        write!(f, "{value} = ")?;
    }
    write!(f, "{}.{ty} ", name(op))?;
    let literal = |&bits: &u64| Value::from_bits(ty.scalar, bits);
    let masked = |mask: Option<Val>| mask.map_or(String::new(), |mask| format!(" if {mask}"));
    match *op {
        Op::Const(bits) => write!(f, "{}", literal(&bits)),
        Op::ConstLanes(ref lanes) => write!(f, "[{}]", list(lanes.iter().map(literal))),
        Op::TableAddress(table) => write!(f, "table{}", table.0),
        Op::FunctionAddress(id) => write!(f, "{}", Callee::Function(id)),
        Op::SlotAddress(slot) => write!(f, "slot{}", slot.0),
        Op::Compare(op, a, b) => write!(f, "{a} {} {b}", op.symbol()),
        Op::Extract(vector, lane) => write!(f, "{vector}[{lane}]"),
        Op::Insert(vector, lane, scalar) => write!(f, "{vector}[{lane}], {scalar}"),
        Op::Shuffle(ref sources, ref pattern) => {
            let lane =
                |&lane: &u32| if lane == Op::ANY_LANE { "_".into() } else { lane.to_string() };
            write!(f, "{} [{}]", list(sources.iter()), list(pattern.iter().map(lane)))
        }
        Op::Load { address, mask } => write!(f, "{address}{}", masked(mask)),
        Op::Store { address, value, mask } => write!(f, "{address}, {value}{}", masked(mask)),
        Op::LoadLow { address, bytes } => write!(f, "{address}, {bytes} bytes"),
        Op::StoreLow { address, value, bytes } => write!(f, "{address}, {value}, {bytes} bytes"),
        Op::Gather { base, indices, scale, mask } => {
            write!(f, "[{base} + {indices} * {scale}]{}", masked(mask))
        }
        Op::Scatter { base, indices, scale, value, mask } => {
            write!(f, "[{base} + {indices} * {scale}], {value}{}", masked(mask))
        }
        Op::Call(callee, ref args) => write!(f, "{callee}({})", list(args.iter())),
        _ => {
            let mut operands = Vec::new();
            op.for_each_operand(|operand| operands.push(operand));
            f.write_str(&list(operands))
        }
    }
}

fn name(op: &Op) -> String {
    let plain = match op {
        Op::Saturating(op, ..) => return format!("saturating_{}", op.name()),
        Op::Reduce(op, _) => return format!("reduce_{}", op.name()),
        Op::Divide(op, ..) => return format!("machine_{}", op.name()),
        Op::Unary(op, _) => op.name(),
        Op::Binary(op, ..) => op.name(),
        Op::Param => "param",
        Op::Const(_) | Op::ConstLanes(_) => "const",
        Op::TableAddress(_) | Op::SlotAddress(_) | Op::FunctionAddress(_) => "address",
        Op::Compare(..) => "compare",
        Op::Fma(..) => "fma",
        Op::Select(..) => "select",
        Op::Cast(_) => "cast",
        Op::Bitcast(_) => "bitcast",
        Op::SaturatingCast(_) => "saturating_cast",
        Op::Average(..) => "average",
        Op::MulAddQuads(..) => "mul_add_quads",
        Op::MulAddPairs(..) => "mul_add_pairs",
        Op::SumAbsDiff(..) => "sum_abs_diff",
        Op::Splat(_) => "splat",
        Op::Extract(..) => "extract",
        Op::Insert(..) => "insert",
        Op::Shuffle(..) => "shuffle",
        Op::Lookup { .. } => "lookup",
        Op::Compress { .. } => "compress",
        Op::Expand { .. } => "expand",
        Op::MaskToBits(_) => "mask_to_bits",
        Op::MaskFromBits(_) => "mask_from_bits",
        Op::Load { .. } => "load",
        Op::Store { .. } => "store",
        Op::Gather { .. } => "gather",
        Op::Scatter { .. } => "scatter",
        Op::Call(..) => "call",
        Op::AndNot(..) => "and_not",
        Op::Truncate(_) => "truncate",
        Op::AddPairs(_) => "add_pairs",
        Op::MulLowHalves(..) => "mul_low_halves",
        Op::Pack(..) => "pack",
        Op::LookupPair { .. } => "lookup_pair",
        Op::LookupBytes { .. } => "lookup_bytes",
        Op::Any(_) => "any",
        Op::LoadLow { .. } => "load_low",
        Op::StoreLow { .. } => "store_low",
        Op::Fence => "fence",
    };
    plain.to_owned()
}

fn list(items: impl IntoIterator<Item = impl Display>) -> String {
    items.into_iter().map(|item| item.to_string()).collect::<Vec<_>>().join(", ")
}

impl Display for Val {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "v{}", self.0)
    }
}

impl Display for BlockId {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "block{}", self.0)
    }
}

impl Display for Address {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "[{}", self.base)?;
        if let Some((index, scale)) = self.index {
            write!(f, " + {index} * {scale}")?;
        }
        if self.offset != 0 {
            write!(
                f,
                " {} {}",
                if self.offset < 0 { '-' } else { '+' },
                self.offset.unsigned_abs()
            )?;
        }
        if self.streams {
            write!(f, ", streaming")?;
        }
        if self.align > 1 { write!(f, ", align {}]", self.align) } else { write!(f, "]") }
    }
}

impl Display for Callee {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Callee::Function(id) => write!(f, "function{}", id.0),
            Callee::Calloc => f.write_str("calloc"),
            Callee::Malloc => f.write_str("malloc"),
            Callee::Free => f.write_str("free"),
            Callee::Parallel => f.write_str("parallel"),
            Callee::Host => f.write_str("host"),
        }
    }
}

impl Display for Edge {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        write!(f, "{}({})", self.target, list(&self.args))
    }
}

impl Display for Terminator {
    fn fmt(&self, f: &mut Formatter) -> fmt::Result {
        match self {
            Terminator::Open => f.write_str("open"),
            Terminator::Jump(edge) => write!(f, "jump {edge}"),
            Terminator::Branch(condition, [then, otherwise]) => {
                write!(f, "branch {condition}, {then}, {otherwise}")
            }
            Terminator::Return(status) => write!(f, "return {status}"),
        }
    }
}
