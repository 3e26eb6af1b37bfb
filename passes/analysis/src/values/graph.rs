//! The graph of values. A node is pure and total: a load or a division stands for its result where
//! it succeeds.

use rustc_hash::{FxHashMap, FxHashSet};
use stripmine_ir::loops::{ArrayId, Expr, ExprKind, Label, Place, VarId};
use stripmine_ir::{Arena, BinOp, CmpOp, Id, Scalar, Span, UnOp, Value, define_id};

define_id!(
    /// Operands have lower numbers than the operation that uses them.
    ValueId
);

/// A longer chain of operations is cut by an opaque node, so that queries may recurse.
const MAX_DEPTH: u32 = 128;

/// The largest expression that [`Values::to_expr`] makes.
const MAX_EXPR_NODES: usize = 48;

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub enum Def {
    Const(Value),
    /// A variable that the loop does not change.
    Invariant(VarId),
    /// The variable of this `for` loop.
    Counter(Label, VarId),
    /// What a variable holds at the top of an iteration of this loop: the μ of gated SSA.
    Header(Label, VarId),
    /// A value of this inner loop at the time when the loop was left: the η of gated SSA.
    Final(Label, ValueId),
    Unary(UnOp, ValueId),
    /// With whether it is `@fast`.
    Binary(BinOp, [ValueId; 2], bool),
    /// Never `>` or `>=`.
    Compare(CmpOp, [ValueId; 2]),
    Fma([ValueId; 3]),
    Cast(ValueId, Scalar),
    Bitcast(ValueId),
    /// A condition and two arms: the γ of gated SSA.
    Select([ValueId; 3]),
    Load(Box<Load>),
    /// Equal to nothing else. It has a serial number, and depends on these operands.
    Opaque(u32, Vec<ValueId>),
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub struct Load {
    pub array: ArrayId,
    pub fields: Vec<usize>,
    pub indices: Vec<ValueId>,
    /// Goes up with each store that may change the element.
    pub version: usize,
    /// Whether the loop stores to this field of this array.
    pub is_written: bool,
}

struct Node {
    def: Def,
    ty: Scalar,
    /// Where it was first computed.
    span: Span,
    depth: u32,
    varies: bool,
}

pub struct Values {
    nodes: Arena<ValueId, Node>,
    numbers: FxHashMap<Def, ValueId>,
    /// The operations that opaque nodes stand for where a chain was cut.
    cut: FxHashMap<ValueId, Def>,
    /// The span of the nodes that are made next.
    pub(super) span: Span,
}

impl Def {
    pub fn operands(&self) -> &[ValueId] {
        match self {
            Def::Const(_) | Def::Invariant(_) | Def::Counter(..) | Def::Header(..) => &[],
            Def::Final(_, a) | Def::Unary(_, a) | Def::Cast(a, _) | Def::Bitcast(a) => {
                std::slice::from_ref(a)
            }
            Def::Binary(_, pair, _) | Def::Compare(_, pair) => pair,
            Def::Fma(parts) | Def::Select(parts) => parts,
            Def::Load(load) => &load.indices,
            Def::Opaque(_, operands) => operands,
        }
    }
}

impl Values {
    pub const FALSE: ValueId = ValueId(0);
    pub const TRUE: ValueId = ValueId(1);

    pub(super) fn new() -> Values {
        let (nodes, numbers, cut, span) = Default::default();
        let mut values = Values { nodes, numbers, cut, span };
        for truth in [false, true] {
            values.constant(truth.into());
        }
        values
    }

    pub fn def(&self, value: ValueId) -> &Def {
        &self.nodes[value].def
    }

    /// Like [`Values::def`], but a chain is not cut. So a query must not recurse on this.
    pub fn operation(&self, value: ValueId) -> &Def {
        self.cut.get(&value).unwrap_or(self.def(value))
    }

    /// All the values so far, operands before the operations that use them.
    pub fn ids(&self) -> impl Iterator<Item = ValueId> + use<> {
        (0..self.nodes.len()).map(ValueId::new)
    }

    /// Whether this operation itself rounds, and may not be reassociated.
    pub fn rounds(&self, value: ValueId) -> bool {
        self.ty(value).is_float()
            && matches!(
                self.operation(value),
                Def::Fma(_) | Def::Binary(BinOp::Add | BinOp::Sub | BinOp::Mul, _, false)
            )
    }

    /// The integer that `value` is, without the conversions that keep every integer as it is.
    pub fn before_widening(&self, value: ValueId) -> ValueId {
        match *self.def(value) {
            Def::Cast(narrow, ty) if is_widening(self.ty(narrow), ty) => {
                self.before_widening(narrow)
            }
            _ => value,
        }
    }

    pub fn ty(&self, value: ValueId) -> Scalar {
        self.nodes[value].ty
    }

    pub fn as_const(&self, value: ValueId) -> Option<Value> {
        if let Def::Const(known) = self.def(value) { Some(*known) } else { None }
    }

    /// Whether `value` is the same in every iteration, provided that the arrays which it reads
    /// overlap none that the loop writes.
    pub fn is_invariant(&self, value: ValueId) -> bool {
        !self.nodes[value].varies
    }

    /// Whether this operation itself can be a run-time error.
    pub fn may_fail(&self, value: ValueId) -> bool {
        match *self.def(value) {
            Def::Load(_) => true,
            Def::Binary(op, [_, divisor], _) if op.divides_integers(self.ty(value)) => {
                self.as_const(divisor).is_none_or(|divisor| divisor.bits() == 0)
            }
            _ => false,
        }
    }

    /// `value`, and all that it is computed from.
    pub fn parts(&self, value: ValueId) -> Vec<ValueId> {
        self.closure(vec![value], |_| Vec::new())
    }

    /// `parts`, and all that their operands and their `hidden` inputs lead to.
    pub(super) fn closure(
        &self,
        mut parts: Vec<ValueId>,
        hidden: impl Fn(ValueId) -> Vec<ValueId>,
    ) -> Vec<ValueId> {
        let (mut seen, mut done) = (FxHashSet::default(), 0);
        while let Some(&part) = parts.get(done) {
            let inputs = self.def(part).operands().iter().copied().chain(hidden(part));
            parts.extend(inputs.filter(|&it| seen.insert(it)));
            done += 1;
        }
        parts
    }

    pub(super) fn find(&self, def: &Def) -> Option<ValueId> {
        self.numbers.get(def).copied()
    }

    pub fn constant(&mut self, value: Value) -> ValueId {
        self.number(Def::Const(value), value.ty())
    }

    pub(super) fn opaque(&mut self, ty: Scalar, operands: Vec<ValueId>) -> ValueId {
        self.number(Def::Opaque(self.nodes.len() as u32, operands), ty)
    }

    /// The node for `def`, or for something simpler that equals it.
    pub fn make(&mut self, def: Def, ty: Scalar) -> ValueId {
        match def {
            Def::Unary(UnOp::Not, a) if ty == Scalar::Bool => self.not(a),
            Def::Unary(op, a) if let Some(a) = self.as_const(a) => self.constant(op.eval(a)),
            Def::Unary(op @ (UnOp::Neg | UnOp::Not), a)
                if let Def::Unary(same, twice) = *self.def(a)
                    && same == op =>
            {
                twice
            }
            Def::Unary(op, a) if let Some([test, then, otherwise]) = self.as_constant_choice(a) => {
                let [then, otherwise] =
                    [then, otherwise].map(|arm| self.make(Def::Unary(op, arm), ty));
                self.select(test, then, otherwise)
            }
            Def::Binary(BinOp::And, [a, b], _) if ty == Scalar::Bool => self.and(a, b),
            Def::Binary(BinOp::Or, [a, b], _) if ty == Scalar::Bool => self.or(a, b),
            Def::Binary(op, pair, fast) => self.binary(op, pair, fast, ty),
            Def::Compare(op, [a, b]) => self.compare(op, a, b),
            Def::Select([condition, then, otherwise]) => self.select(condition, then, otherwise),
            Def::Cast(a, _) if self.ty(a) == ty => a,
            Def::Cast(a, _) if let Some(a) = self.as_const(a) => self.constant(a.cast(ty)),
            Def::Cast(a, _) if let Some(narrow) = self.narrowed(a, ty) => narrow,
            Def::Final(_, a) if self.is_invariant(a) => a,
            def => self.number(def, ty),
        }
    }

    /// The value of type `ty` that `wide` was widened from. C chooses between its promoted values,
    /// so a choice between two such counts too.
    fn narrowed(&mut self, wide: ValueId, ty: Scalar) -> Option<ValueId> {
        is_widening(ty, self.ty(wide)).then_some(())?;
        let narrow = |this: &mut Values, value| match *this.def(value) {
            Def::Const(known) if known.cast(ty).cast(known.ty()) == known => {
                Some(this.constant(known.cast(ty)))
            }
            _ => Some(this.before_widening(value)).filter(|&it| this.ty(it) == ty),
        };
        narrow(self, wide).or_else(|| {
            let [test, then, otherwise] = self.as_select(wide)?;
            let [then, otherwise] = [narrow(self, then)?, narrow(self, otherwise)?];
            Some(self.select(test, then, otherwise))
        })
    }

    fn binary(&mut self, op: BinOp, mut pair: [ValueId; 2], fast: bool, ty: Scalar) -> ValueId {
        if op.is_commutative(ty) {
            pair.sort_by_key(|&operand| (self.as_const(operand).is_some(), operand));
        }
        match pair.map(|operand| self.as_const(operand)) {
            [Some(a), Some(b)] if let Some(result) = op.eval(a, b) => self.constant(result),
            [_, Some(b)] if !ty.is_float() && op.is_right_identity(b) => pair[0],
            _ if ty.is_integer()
                && let Some(simpler) = self.integer_rules(op, pair, ty) =>
            {
                simpler
            }
            _ => self.number(Def::Binary(op, pair, fast), ty),
        }
    }

    /// The node for `def` as it stands.
    pub(super) fn number(&mut self, def: Def, ty: Scalar) -> ValueId {
        if let Some(known) = self.find(&def) {
            return known;
        }
        let operands = || def.operands().iter().map(|&operand| &self.nodes[operand]);
        let (depth, varies) = match &def {
            Def::Counter(..) | Def::Header(..) | Def::Opaque(..) => (0, true),
            _ => (
                operands().map(|operand| operand.depth + 1).max().unwrap_or(0),
                operands().any(|operand| operand.varies)
                    || matches!(&def, Def::Load(load) if load.is_written),
            ),
        };
        let value = match depth > MAX_DEPTH {
            true => {
                let opaque = self.opaque(ty, def.operands().to_vec());
                self.cut.insert(opaque, def.clone());
                opaque
            }
            false => self.nodes.push(Node { def: def.clone(), ty, span: self.span, depth, varies }),
        };
        self.numbers.insert(def, value);
        value
    }

    /// The same operation on other operands.
    pub(super) fn remake(&mut self, value: ValueId, operands: &[ValueId]) -> ValueId {
        let Node { def, ty, span, .. } = &self.nodes[value];
        let def = match (def, operands) {
            (Def::Unary(op, _), &[a]) => Def::Unary(*op, a),
            (Def::Binary(op, _, fast), &[a, b]) => Def::Binary(*op, [a, b], *fast),
            (Def::Compare(op, _), &[a, b]) => Def::Compare(*op, [a, b]),
            (Def::Fma(_), &[a, b, c]) => Def::Fma([a, b, c]),
            (Def::Cast(_, ty), &[a]) => Def::Cast(a, *ty),
            (Def::Bitcast(_), &[a]) => Def::Bitcast(a),
            (Def::Select(_), &[a, b, c]) => Def::Select([a, b, c]),
            (Def::Load(load), _) => {
                Def::Load(Box::new(Load { indices: operands.to_vec(), ..(**load).clone() }))
            }
            _ => return value,
        };
        self.span = *span;
        self.make(def, *ty)
    }

    /// A small expression for `value`. `leaf` is asked first about each part, and has to give those
    /// that are not invariant and not operations.
    pub fn to_expr(
        &self,
        value: ValueId,
        leaf: &mut impl FnMut(ValueId) -> Option<Expr>,
    ) -> Option<Expr> {
        self.expand(value, leaf, &mut { MAX_EXPR_NODES })
    }

    fn expand(
        &self,
        value: ValueId,
        leaf: &mut impl FnMut(ValueId) -> Option<Expr>,
        budget: &mut usize,
    ) -> Option<Expr> {
        *budget = budget.checked_sub(1)?;
        if let Some(given) = leaf(value) {
            return Some(given);
        }
        let Node { ref def, ty, span, .. } = self.nodes[value];
        let mut operand = |&operand: &ValueId| self.expand(operand, leaf, budget);
        let expr = match def {
            Def::Const(known) => Expr::constant(*known),
            Def::Invariant(var) => Expr::new(ExprKind::Var(*var), ty, span),
            Def::Unary(op, a) => Expr::unary(*op, operand(a)?),
            Def::Binary(op, [a, b], fast) => {
                Expr { fast: *fast, ..Expr::binary(*op, operand(a)?, operand(b)?) }
            }
            Def::Compare(op, [a, b]) => Expr::compare(*op, operand(a)?, operand(b)?),
            Def::Fma([a, b, c]) => {
                Expr::new(ExprKind::Fma([operand(a)?, operand(b)?, operand(c)?].into()), ty, span)
            }
            Def::Cast(a, _) => operand(a)?.cast(ty),
            Def::Bitcast(a) => Expr::new(ExprKind::Bitcast(operand(a)?.into()), ty, span),
            Def::Select([a, b, c]) => Expr::select(operand(a)?, operand(b)?, operand(c)?),
            Def::Load(load) if !load.is_written => {
                let indices: Option<Vec<Expr>> = load.indices.iter().map(operand).collect();
                let place = Place::new(load.array, indices?, span);
                Expr::load(Place { fields: load.fields.clone(), ..place }, ty)
            }
            _ => return None,
        };
        Some(expr.at(span))
    }
}

fn is_widening(from: Scalar, to: Scalar) -> bool {
    from.is_integer() && to.is_integer() && to.holds_all(from)
}
