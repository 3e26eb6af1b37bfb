//! Unions of polyhedra.

use super::polyhedron::{Polyhedron, Shadow};
use super::{Answer, Linear, Unknown, omega};

/// An intersection with more pieces than this is given up.
const MAX_PIECES: usize = 256;

/// A search that tries more pieces than this is given up.
const MAX_BRANCHES: usize = 512;

/// A set of integer points. A variable that no constraint mentions may have any value.
#[derive(Clone, Debug)]
pub struct Set {
    pieces: Vec<Piece>,
}

/// The points for which some values of the hidden variables satisfy the constraints. That is how a
/// projection says "is even". In the rows, the hidden variables come before all others.
#[derive(Clone, Debug, Default)]
struct Piece {
    hidden: usize,
    constraints: Polyhedron,
}

/// The extreme values of an expression, which it does take. `None` is unbounded.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Bounds {
    pub least: Option<i64>,
    pub greatest: Option<i64>,
}

impl Set {
    pub fn empty() -> Set {
        Set { pieces: Vec::new() }
    }

    pub fn universe() -> Set {
        Set { pieces: vec![Piece::default()] }
    }

    /// The points at which `expr >= 0`.
    pub fn not_negative(expr: Linear) -> Set {
        Set::of(Polyhedron { equalities: Vec::new(), inequalities: vec![expr] })
    }

    /// The points at which `expr == 0`.
    pub fn zero(expr: Linear) -> Set {
        Set::of(Polyhedron { equalities: vec![expr], inequalities: Vec::new() })
    }

    pub fn union(mut self, other: Set) -> Set {
        self.pieces.extend(other.pieces);
        self
    }

    pub fn intersect(mut self, other: &Set) -> Answer<Set> {
        if let [only] = &other.pieces[..] {
            self.pieces.iter_mut().for_each(|piece| piece.intersect(only));
            return Ok(self);
        }
        let mut pieces = Vec::new();
        for (own, other) in
            self.pieces.iter().flat_map(|a| other.pieces.iter().map(move |b| (a, b)))
        {
            let mut piece = own.clone();
            piece.intersect(other);
            if piece.constraints.normalize()? && piece.sample()?.is_some() {
                pieces.push(piece);
            }
            if pieces.len() > MAX_PIECES {
                return Err(Unknown);
            }
        }
        Ok(Set { pieces })
    }

    /// The points that are not in `other`. This is unknown if `other` is a projection that plain
    /// inequalities cannot express.
    pub fn subtract(self, other: &Set) -> Answer<Set> {
        other.pieces.iter().try_fold(self, |rest, piece| {
            let mut outside = Set::empty();
            for row in piece.constraints.clone().into_inequalities()? {
                outside = outside.union(Set::not_negative(piece.visible(&row)?.scaled(-1, -1)?));
            }
            rest.intersect(&outside)
        })
    }

    /// Whether it is written without a union.
    pub fn is_convex(&self) -> bool {
        self.pieces.len() <= 1
    }

    pub fn is_empty(&self) -> Answer<bool> {
        Ok(self.sample()?.is_none())
    }

    /// A point of the set that is close to the origin. Coordinates past its end are zero.
    pub fn sample(&self) -> Answer<Option<Vec<i64>>> {
        let mut found: Vec<Vec<i64>> = Vec::new();
        for piece in &self.pieces {
            found.extend(piece.sample()?);
        }
        let size = |point: &Vec<i64>| point.iter().map(|&x| i128::from(x).abs()).sum::<i128>();
        Ok(found.into_iter().min_by_key(size))
    }

    /// A point that is also in all of `others`. Their intersection may have very many pieces, so this
    /// tries a point first, and splits only along a set that the point is not in.
    pub fn sample_within(&self, others: &[Set]) -> Answer<Option<Vec<i64>>> {
        let mut open: Vec<(Piece, Vec<&Set>)> =
            self.pieces.iter().map(|piece| (piece.clone(), others.iter().collect())).collect();
        for _ in 0..MAX_BRANCHES {
            let Some((piece, mut others)) = open.pop() else { return Ok(None) };
            let Some(point) = piece.sample()? else { continue };
            let misses = |set: &&Set| !set.pieces.iter().any(|own| own.plainly_holds(&point));
            let Some(missed) = others.iter().position(misses) else { return Ok(Some(point)) };
            for part in others.remove(missed).pieces.iter().rev() {
                let mut narrower = piece.clone();
                narrower.intersect(part);
                open.push((narrower, others.clone()));
            }
        }
        Err(Unknown)
    }

    /// Whether some point of the set starts with these coordinates.
    pub fn contains(&self, point: &[i64]) -> Answer<bool> {
        let mut there = self.clone();
        for (variable, &value) in point.iter().enumerate() {
            there = there.intersect(&Set::zero(Linear::variable(variable).scaled(-1, value)?))?;
        }
        Ok(!there.is_empty()?)
    }

    /// The bounds of `expr` over the set, or `None` if that is empty.
    pub fn bounds(&self, expr: &Linear) -> Answer<Option<Bounds>> {
        let mut all: Option<Bounds> = None;
        for piece in &self.pieces {
            let Some(point) = piece.sample()? else { continue };
            let (expr, value) = (expr.with_gap(0, piece.hidden), expr.at(&point)?);
            let least = minimum(&piece.constraints, &expr, value)?;
            let negated = value.checked_neg().ok_or(Unknown)?;
            let greatest = minimum(&piece.constraints, &expr.scaled(-1, 0)?, negated)?.map(|n| -n);
            let so_far = all.unwrap_or(Bounds { least, greatest });
            all = Some(Bounds {
                least: so_far.least.zip(least).map(|(a, b)| a.min(b)),
                greatest: so_far.greatest.zip(greatest).map(|(a, b)| a.max(b)),
            });
        }
        Ok(all)
    }

    /// The points that are in the set for some values of `variables`, which become unconstrained.
    pub fn project_out(&self, variables: impl IntoIterator<Item = usize>) -> Answer<Set> {
        let mut pieces = self.pieces.clone();
        for variable in variables {
            pieces.iter_mut().for_each(|piece| piece.hide(variable));
        }
        let mut simplified = Vec::new();
        for mut piece in pieces {
            if piece.eliminate_where_exact()? {
                simplified.push(piece);
            }
        }
        Ok(Set { pieces: simplified })
    }

    /// Convex pieces that together hold the set, each as expressions that are not negative and of
    /// which none follows from the others. Only after a projection may they hold more than the set:
    /// they have no holes.
    pub fn cover(&self) -> Answer<Vec<Vec<Linear>>> {
        let mut cover = Vec::new();
        for piece in &self.pieces {
            if piece.sample()?.is_none() {
                continue;
            }
            let mut shadow = piece.constraints.clone();
            for hidden in 0..piece.hidden {
                let inequalities = shadow.into_inequalities()?;
                shadow = Polyhedron { equalities: Vec::new(), inequalities };
                shadow = shadow.shadow(hidden, Shadow::Real)?;
                shadow.normalize()?;
            }
            let rows = shadow.into_inequalities()?;
            let rows = rows.iter().map(|row| piece.visible(row)).collect::<Answer<_>>()?;
            cover.push(without_redundant(rows)?);
        }
        Ok(cover)
    }

    fn of(constraints: Polyhedron) -> Set {
        Set { pieces: vec![Piece { hidden: 0, constraints }] }
    }
}

impl Piece {
    fn intersect(&mut self, other: &Piece) {
        let own = self.hidden;
        if other.hidden > 0 {
            self.constraints = self.constraints.map(|row| row.with_gap(own, other.hidden));
        }
        let more = other.constraints.map(|row| row.with_gap(0, own));
        self.constraints.equalities.extend(more.equalities);
        self.constraints.inequalities.extend(more.inequalities);
        self.hidden += other.hidden;
    }

    fn sample(&self) -> Answer<Option<Vec<i64>>> {
        let point = omega::solve(self.constraints.clone())?;
        Ok(point.map(|point| point.into_iter().skip(self.hidden).collect()))
    }

    /// Whether evaluating the rows is enough to show that `point` is in the piece.
    fn plainly_holds(&self, point: &[i64]) -> bool {
        let Polyhedron { equalities, inequalities } = &self.constraints;
        self.hidden == 0
            && equalities.iter().all(|row| row.at(point) == Ok(0))
            && inequalities.iter().all(|row| row.at(point).is_ok_and(|value| value >= 0))
    }

    /// A row in the variables of the set, if it has no hidden one.
    fn visible(&self, row: &Linear) -> Answer<Linear> {
        match row.terms().next() {
            Some((first, _)) if first < self.hidden => Err(Unknown),
            _ => Ok(Linear::new(row.constant, row.coefficients.get(self.hidden..).unwrap_or(&[]))),
        }
    }

    fn hide(&mut self, variable: usize) {
        let column = self.hidden + variable;
        self.constraints = self.constraints.map(|row| {
            let others = row.coefficients.iter().enumerate();
            let others =
                others.map(|(at, &coefficient)| if at == column { 0 } else { coefficient });
            let moved: Vec<i64> = [row.coefficient(column)].into_iter().chain(others).collect();
            Linear::new(row.constant, moved)
        });
        self.hidden += 1;
    }

    /// Removes the hidden variables whose going loses nothing. Gives `false` on a contradiction.
    fn eliminate_where_exact(&mut self) -> Answer<bool> {
        let rows = &mut self.constraints;
        while rows.normalize()? {
            let solvable = rows.equalities.iter().find_map(|row| {
                let unit = (0..self.hidden).find(|&v| row.coefficient(v).abs() == 1)?;
                Some((unit, row.scaled(-row.coefficient(unit), 0)))
            });
            let is_exact = |&v: &usize| {
                rows.equalities.iter().all(|row| row.coefficient(v) == 0)
                    && rows.inequalities.iter().any(|row| row.coefficient(v) != 0)
                    && rows.casts_exact_shadow(v)
            };
            match (solvable, (0..self.hidden).find(is_exact)) {
                (Some((variable, change)), _) => rows.shift(variable, &change?)?,
                (None, Some(variable)) => *rows = rows.shadow(variable, Shadow::Real)?,
                (None, None) => return Ok(true),
            }
        }
        Ok(false)
    }
}

/// The least value of `expr`, which is known to take the value `reached`.
fn minimum(polyhedron: &Polyhedron, expr: &Linear, mut reached: i64) -> Answer<Option<i64>> {
    let at_most = |mut within: Polyhedron, expr: &Linear, limit: i64| {
        within.inequalities.push(expr.scaled(-1, limit)?);
        omega::solve(within)?.map(|point| expr.at(&point)).transpose()
    };
    let below =
        |value: i64, by: i64| value.checked_sub(by).filter(|&n| n > i64::MIN).ok_or(Unknown);
    if at_most(polyhedron.clone(), expr, below(reached, 1)?)?.is_none() {
        return Ok(Some(reached));
    }
    // It is unbounded if it falls along a direction in which the polyhedron never ends.
    let homogeneous = |row: &Linear| Linear { constant: 0, ..row.clone() };
    if at_most(polyhedron.map(homogeneous), &homogeneous(expr), -1)?.is_some() {
        return Ok(None);
    }
    // Gallop down until a step fails, then halve the step.
    let (mut step, mut galloping) = (1_i64, true);
    while step > 0 {
        match at_most(polyhedron.clone(), expr, below(reached, step)?)? {
            Some(value) => reached = value,
            None => galloping = false,
        }
        step = if galloping { step.checked_mul(2).ok_or(Unknown)? } else { step / 2 };
    }
    Ok(Some(reached))
}

fn without_redundant(mut rows: Vec<Linear>) -> Answer<Vec<Linear>> {
    for at in (0..rows.len()).rev() {
        let mut inequalities = rows.clone();
        inequalities[at] = rows[at].scaled(-1, -1)?;
        if omega::solve(Polyhedron { equalities: Vec::new(), inequalities })?.is_none() {
            rows.remove(at);
        }
    }
    Ok(rows)
}
