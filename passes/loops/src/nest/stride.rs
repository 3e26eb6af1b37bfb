//! How an access moves through memory as one loop goes round.

use stripmine_ir::loops::{Place, Stmt, VarId, walk, walk_stmts};

use crate::rewriter::Rewriter;

/// Up to this many elements apart, lanes still come from a few wide accesses.
const NEAR_ELEMENTS: u64 = 4;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stride {
    Zero,
    /// To the next element.
    Unit,
    /// A few elements forwards or backwards.
    Near,
    /// Further, or by an amount that is not known.
    Far,
}

/// A load or a store of a body.
pub struct Access<'a> {
    pub place: &'a Place,
    pub stores: bool,
    pub bytes: i64,
    /// Whether a subscript reads memory or a variable of the body, and so may move in any way.
    pub is_irregular: bool,
}

/// The different loads and stores of `body`.
pub fn accesses<'a>(rewriter: &Rewriter, body: &'a [Stmt]) -> Vec<Access<'a>> {
    let mut changing = walk::assigned_vars(body);
    walk_stmts(body, &mut |stmt| changing.extend(stmt.declared_var().filter(|_| !stmt.is_loop())));
    let mut all: Vec<Access> = Vec::new();
    walk::walk_places(body, &mut |place, stores| {
        if !all.iter().any(|known| known.place == place && known.stores == stores) {
            let bytes = rewriter.kernel.layout(place).element.size() as i64;
            let is_regular = |index| walk::reads_only(index, |var| !changing.contains(&var));
            all.push(Access {
                place,
                stores,
                bytes,
                is_irregular: !place.indices().all(is_regular),
            });
        }
    });
    all
}

impl Access<'_> {
    pub fn moves_with(&self, var: VarId) -> bool {
        self.is_irregular || self.place.indices().any(|index| index.reads_var(var))
    }

    pub fn stride(&self, rewriter: &Rewriter, var: VarId) -> Stride {
        if !self.moves_with(var) {
            return Stride::Zero;
        }
        match self.byte_stride(rewriter, var).filter(|_| !self.is_irregular) {
            Some(bytes) if bytes == self.bytes => Stride::Unit,
            Some(bytes) if bytes.unsigned_abs() <= NEAR_ELEMENTS * self.bytes as u64 => {
                Stride::Near
            }
            _ => Stride::Far,
        }
    }

    pub fn byte_stride(&self, rewriter: &Rewriter, var: VarId) -> Option<i64> {
        let dimensions = rewriter.kernel.layout(self.place).dimensions;
        let mut moving = self.place.indices().zip(dimensions).filter(|it| it.0.reads_var(var));
        moving.try_fold(0i64, |sum, (index, dimension)| {
            let (slope, _) = rewriter.facts.affine(index).split(var)?;
            sum.checked_add(slope.checked_mul(dimension.stride.as_int()?)?)
        })
    }
}
