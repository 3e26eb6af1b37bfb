//! Type inference for literals, by union-find.
//!
//! A type variable holds the set of scalar types that it could still be. `0` starts as any number,
//! `0.5` as any float; an operation narrows the set to what it accepts, and two operands that must
//! agree intersect theirs. In `let mut s = 0; s += x[i];` that leaves the one type of `x`.

use std::fmt;

use stripmine_ir::{Arena, Scalar, define_id};

define_id!(TypeVar);

#[derive(Clone, Copy, PartialEq, Eq)]
pub struct TypeSet(u16);

impl TypeSet {
    pub const INTEGER: TypeSet = TypeSet(0xff);
    pub const FLOAT: TypeSet = TypeSet::of(Scalar::F32).or(TypeSet::of(Scalar::F64));
    pub const NUMBER: TypeSet = TypeSet::INTEGER.or(TypeSet::FLOAT);
    pub const ANY: TypeSet = TypeSet::NUMBER.or(TypeSet::of(Scalar::Bool));
    /// What `to_bits` gives.
    pub const BITS: TypeSet = TypeSet::of(Scalar::U32).or(TypeSet::of(Scalar::U64));

    pub const fn of(ty: Scalar) -> TypeSet {
        TypeSet(1 << ty as u16)
    }

    pub fn matching(test: impl Fn(Scalar) -> bool) -> TypeSet {
        Scalar::ALL.into_iter().filter(|&ty| test(ty)).map(TypeSet::of).fold(TypeSet(0), Self::or)
    }

    const fn or(self, other: TypeSet) -> TypeSet {
        TypeSet(self.0 | other.0)
    }

    pub fn meets(self, other: TypeSet) -> bool {
        self.0 & other.0 != 0
    }

    pub fn only(self) -> Option<Scalar> {
        self.0.is_power_of_two().then(|| Scalar::ALL[self.0.trailing_zeros() as usize])
    }

    /// The type that is taken when nothing decides.
    pub fn last_resort(self) -> Scalar {
        let usual = [Scalar::I64, Scalar::F64, Scalar::U64].into_iter();
        usual.chain(Scalar::ALL).find(|&ty| self.meets(TypeSet::of(ty))).expect("no set is empty")
    }
}

impl fmt::Display for TypeSet {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match *self {
            _ if let Some(ty) = self.only() => ty.name(),
            TypeSet::INTEGER => "an integer",
            TypeSet::FLOAT => "a float",
            TypeSet::NUMBER => "a number",
            TypeSet::BITS => "u32 or u64",
            TypeSet::ANY => "a scalar",
            _ => "an integer or bool",
        })
    }
}

/// The variables. Each points to another that it is equal to, and a root holds their set.
pub struct Inference(Arena<TypeVar, (TypeVar, TypeSet)>);

/// The variable that is always `ty`.
pub fn known(ty: Scalar) -> TypeVar {
    TypeVar(ty as u32)
}

impl Inference {
    pub fn new() -> Inference {
        Inference(Scalar::ALL.into_iter().map(|ty| (known(ty), TypeSet::of(ty))).collect())
    }

    pub fn fresh(&mut self, set: TypeSet) -> TypeVar {
        self.0.push((TypeVar(self.0.len() as u32), set))
    }

    fn root(&mut self, mut var: TypeVar) -> TypeVar {
        while self.0[var].0 != var {
            let grandparent = self.0[self.0[var].0].0;
            self.0[var].0 = grandparent;
            var = grandparent;
        }
        var
    }

    pub fn set(&mut self, var: TypeVar) -> TypeSet {
        let root = self.root(var);
        self.0[root].1
    }

    /// Keeps the types in `set`. If none would be left, it changes nothing and gives false.
    pub fn narrow(&mut self, var: TypeVar, set: TypeSet) -> bool {
        let root = self.root(var);
        let possible = self.0[root].1.meets(set);
        if possible {
            self.0[root].1.0 &= set.0;
        }
        possible
    }

    /// Makes two variables equal. If they cannot be, it changes nothing and gives false.
    pub fn unify(&mut self, a: TypeVar, b: TypeVar) -> bool {
        let (a, b) = (self.root(a), self.root(b));
        let (older, newer) = (a.min(b), a.max(b));
        let possible = self.narrow(older, self.0[newer].1);
        if possible {
            self.0[newer].0 = older;
        }
        possible
    }
}
