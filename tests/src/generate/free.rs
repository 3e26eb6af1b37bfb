//! Free-form programs: any statement inside any other.

use stripmine_ir::Scalar;

use super::{Generator, Leaf, class};

/// What is in scope beside the leaves.
#[derive(Clone, Default)]
struct Scope {
    /// The places that may be assigned.
    targets: Vec<Leaf>,
    labels: Vec<String>,
    /// Loop variables, each with the size that it stays below.
    counters: Vec<(String, &'static str)>,
    depth: u32,
}

impl Generator {
    pub(super) fn free_form(&mut self) -> String {
        self.expand("$use(k: $T, flag: bool, d: i64)");
        let mut scope = Scope::default();
        for place in ["r: $T", "t: $U", "count: i64", "found: bool", "cell[0]: $T", "state.sum: $T"]
        {
            if self.chance(40) || scope.targets.is_empty() {
                self.offer(place, true, &mut scope);
            }
        }
        let mut text = self.for_loop(&scope);
        for _ in 0..self.rng.u32(..3) {
            text += &self.statement(&mut scope);
        }
        text
    }

    /// Brings `place: type` into scope.
    fn offer(&mut self, typed_place: &str, writable: bool, scope: &mut Scope) {
        let typed_place = self.expand(typed_place);
        let (text, ty) = typed_place.split_once(": ").expect("a typed place");
        let leaf = Leaf { text: text.to_owned(), ty: super::template::scalar(ty) };
        scope.targets.extend(writable.then(|| leaf.clone()));
        self.leaves.push(leaf);
    }

    fn block(&mut self, mut scope: Scope) -> String {
        let leaves = self.leaves.clone();
        scope.depth += 1;
        let count = self.rng.u32(1..=if scope.depth < 2 { 4 } else { 2 });
        let statements: String = (0..count).map(|_| self.statement(&mut scope)).collect();
        self.leaves = leaves;
        format!("{{\n{statements}}}")
    }

    fn statement(&mut self, scope: &mut Scope) -> String {
        let (may_nest, may_loop) = (scope.depth < 3, scope.depth < 3 && scope.labels.len() < 2);
        match self.rng.u32(..100) {
            0..14 if may_nest => self.if_chain(scope) + "\n",
            14..24 if may_loop => self.for_loop(scope),
            24..28 if may_loop => self.while_loop(scope),
            28..42 => self.declaration(scope),
            42..46 => self.local_array(scope),
            46..53 => self.jump(scope),
            53..59 => self.call_of_item(scope),
            _ => self.assignment(scope),
        }
    }

    fn assignment(&mut self, scope: &Scope) -> String {
        // The later targets are those of the inner loops, which are the ones worth testing.
        let first = if self.chance(60) { scope.targets.len() / 2 } else { 0 };
        let Leaf { text, ty } = self.pick(&scope.targets[first..]);
        let value = self.expand(&format!("$expr({ty})"));
        match self.rng.u32(..20) {
            0..9 => format!("{text} = {value};\n"),
            9 if ty.is_integer() => format!("{text} {}= {value};\n", self.pick(&["<<", ">>"])),
            10 if ty.is_integer() => format!("{text} {}= {value} | 1;\n", self.pick(&["/", "%"])),
            _ => format!("{text} {}= {value};\n", self.operator(ty)),
        }
    }

    fn declaration(&mut self, scope: &mut Scope) -> String {
        let any = self.pick(class("number"));
        let ty = self.pick(&[self.ty("T"), self.ty("T"), self.ty("U"), Scalar::Bool, any]);
        let (name, mutable) = (self.fresh("v"), self.chance(40));
        let text = self.expand(&match mutable {
            true => format!("let mut {name}$(: {ty} ? : {ty} = $expr({ty}) ? = $expr({ty}));\n"),
            false => format!("let {name} = $expr({ty});\n$(? ? ? let {name} = {name};)"),
        });
        self.offer(&format!("{name}: {ty}"), mutable, scope);
        text
    }

    fn local_array(&mut self, scope: &mut Scope) -> String {
        let name = self.fresh("local");
        let (extent, index) = match scope.counters.last().cloned() {
            Some((counter, _)) => ("4", format!("$({counter} & 3 ? {counter} % 4 ? 2)")),
            None => ("$(n + 1 ? d + 1)", "0".to_owned()),
        };
        for _ in 0..2 {
            self.offer(&format!("{name}[{index}]: $T"), true, scope);
        }
        self.expand(&format!("let mut {name}: $T[{extent}];\n"))
    }

    fn call_of_item(&mut self, scope: &mut Scope) -> String {
        let name = self.fresh("v");
        let row = scope.counters.iter().find(|counter| counter.1 == "h").map(|row| row.0.clone());
        let array = row.map_or("bins".to_owned(), |row| format!("q[{row}]"));
        let (call, ty) = self.pick(&[
            ("blend($expr($T), $expr($U))".to_owned(), "$T"),
            ("TABLE[$expr(i32) & 15]".to_owned(), "$T"),
            (format!("first_match({array}, $expr($T))"), "i64"),
            (format!("update($expr($T), {array})"), "$T"),
        ]);
        let text = self.expand(&format!("let {name} = {call};\n"));
        self.offer(&format!("{name}: {ty}"), false, scope);
        text
    }

    fn if_chain(&mut self, scope: &Scope) -> String {
        let first = format!("if {} {}", self.expr(Scalar::Bool, 2), self.block(scope.clone()));
        match self.rng.u32(..6) {
            0 => format!("{first} else {}", self.if_chain(scope)),
            1 | 2 => format!("{first} else {}", self.block(scope.clone())),
            _ => first,
        }
    }

    fn jump(&mut self, scope: &Scope) -> String {
        let jump = match scope.labels.is_empty() {
            true => "RETURN".to_owned(),
            false => {
                let label = self.pick(&scope.labels);
                format!(
                    "$(RETURN ? break; ? continue; ? continue; ? break {label}; ? continue {label};)"
                )
            }
        };
        self.expand(&format!("if $cond $(&& $cond ? ) {{ {jump} }}\n"))
    }

    fn for_loop(&mut self, scope: &Scope) -> String {
        let (leaves, mut scope) = (self.leaves.clone(), scope.clone());
        let (i, label) = (self.fresh("j"), self.fresh("'loop"));
        let outer = scope.counters.last().cloned();
        let size = if outer.is_some() { "m" } else { self.pick(&["n", "n", "h"]) };
        let margin = self.pick(&[0, 0, 1, 2]);
        let header = match self.chance(90) {
            true => format!("$sweep({i}, {margin}, {size} - {margin})"),
            false => {
                format!("$for({i}, $(0 ? d), $(min(d, {size}) ? {size} / 2 ? 3 ? {size} + 1))")
            }
        };
        let header = self.expand(&header).replacen("for ", &format!("{label}: for "), 1);

        let near =
            format!("$({i} ? {i} ? {i} ? {i} + {margin} ? {i} - {margin} ? {size} - 1 - {i})");
        let places: &[(&str, bool)] = match (size, &outer) {
            ("n", _) => &[
                ("x[#]: $T", false),
                ("w[#]: $U", false),
                ("$(mask[#]: bool ? row[idx[#]]: $T ? long[2 * (#)]: $T)", false),
                ("a[#]: $T", true),
                ("$(a ? b)[#]: $T", true),
                ("$(c[#]: $U ? marks[#]: bool ? items[#].other: $U ? items[#].pair[1]: $T)", true),
            ],
            ("h", _) => &[("column[#]: $T", false), ("sums[#]: $T", true)],
            (_, Some((_, "h"))) => &[
                ("p[@, #]: $T", false),
                ("q[@][#]: $T", true),
                ("$(q[@, #] ? turned[#, @] ? bins[#]): $T", true),
            ],
            _ => &[
                ("row[#]: $T", false),
                ("bins[#]: $T", true),
                ("state.values[(#) % 37]: $T", true),
            ],
        };
        let outer_name = outer.map(|outer| outer.0).unwrap_or_default();
        for (place, writable) in places {
            if self.chance(70) {
                self.offer(
                    &place.replace('#', &near).replace('@', &outer_name),
                    *writable,
                    &mut scope,
                );
            }
        }
        self.offer(&format!("{i}: i64"), false, &mut scope);
        scope.counters.push((i, size));
        scope.labels.push(label);
        let body = self.block(scope);
        self.leaves = leaves;
        format!("{header} {body}\n")
    }

    /// The fuel runs out whatever the body does.
    fn while_loop(&mut self, scope: &Scope) -> String {
        let (fuel, label, mut scope) = (self.fresh("fuel"), self.fresh("'loop"), scope.clone());
        let header = self.expand(&format!(
            "let mut {fuel} = $(3 ? 9 ? $expr(i32) & 7);\n\
             {label}: while {fuel} > 0 $(&& $cond ? ) {{ {fuel} -= 1;"
        ));
        scope.labels.push(label);
        format!("{header}{}\n", &self.block(scope)[1..])
    }
}
