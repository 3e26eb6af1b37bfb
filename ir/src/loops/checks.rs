//! The checks that a signature and a declaration imply, spelled out as statements, so that the
//! interpreter and the compiler cannot disagree about them.

use super::{
    ArrayId, Block, Expr, ExprKind, Kernel, MAX_EXTENT, Place, Relation, Requirement, Stmt,
    StmtKind,
};
use crate::{CmpOp, FaultKind, Scalar, Span};

impl Kernel {
    /// What runs before the body.
    pub fn entry_checks(&self) -> Block {
        self.input_checks().chain(self.restrict_checks()).collect()
    }

    /// The fixed values, then the extents.
    pub fn input_checks(&self) -> impl Iterator<Item = Stmt> {
        let extents = self.array_params().flat_map(|array| self.extent_checks(array));
        self.fixed_value_checks().chain(extents)
    }

    /// One for each pair of arrays that `restrict` keeps apart.
    pub fn restrict_checks(&self) -> impl Iterator<Item = Stmt> {
        self.array_params().filter(|&a| self.arrays[a].is_restrict()).flat_map(move |a| {
            let array = &self.arrays[a];
            self.array_params().filter(move |&b| self.restricts(a, b)).map(move |b| {
                let [a, b] = [a, b].map(|whole| Place::new(whole, [], array.span));
                let apart = Expr::relation(Relation::Disjoint, a, b);
                require(apart, FaultKind::Overlap, &array.name, None, array.span)
            })
        })
    }

    /// Each extent of `array` lies in `0..=MAX_EXTENT`.
    pub fn extent_checks(&self, array: ArrayId) -> impl Iterator<Item = Stmt> {
        let array = &self.arrays[array];
        array.shape.iter().map(|extent| {
            let limit = Expr::constant(MAX_EXTENT as u64);
            let valid = Expr::compare(CmpOp::Le, extent.clone().cast(Scalar::U64), limit);
            require(valid, FaultKind::BadExtent, &array.name, Some(extent), array.span)
        })
    }

    fn fixed_value_checks(&self) -> impl Iterator<Item = Stmt> {
        self.scalar_inputs().filter_map(|input| {
            let var = &self.vars[input];
            let (mut given, mut fixed) = (self.read(input), var.fixed?);
            if var.ty.is_float() {
                fixed = fixed.bitcast(var.ty.unsigned());
                given = Expr::new(ExprKind::Bitcast(Box::new(given)), fixed.ty(), var.span);
            }
            let same = Expr::compare(CmpOp::Eq, given, Expr::constant(fixed));
            Some(require(same, FaultKind::FixedValue, &var.name, None, var.span))
        })
    }

    /// Whether the `restrict` on `a` is what keeps it apart from `b`. Each pair is tested once.
    fn restricts(&self, a: ArrayId, b: ArrayId) -> bool {
        let (first, second) = (&self.arrays[a], &self.arrays[b]);
        (a < b || !second.is_restrict()) && (first.is_writable() || second.is_writable())
    }
}

fn require(
    condition: Expr,
    kind: FaultKind,
    subject: &str,
    value: Option<&Expr>,
    span: Span,
) -> Stmt {
    let values = [value.cloned().unwrap_or(Expr::int(0)), Expr::int(0)];
    let requirement = Requirement { condition, kind, subject: subject.to_owned(), values };
    Stmt::new(StmtKind::Require(Box::new(requirement)), span)
}
