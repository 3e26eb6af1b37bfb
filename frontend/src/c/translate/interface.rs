//! What the C around a nest has to pass to its kernel, and to do with the results.

use stripmine_ir::Span;
use stripmine_ir::loops::{ArrayId, Kernel, Param, VarId};

use super::Translator;
use super::inputs::{Outsider, assigned};
use super::outer_pointers::OuterPointer;
use super::pointers::{Cursor, Pointer};
use crate::c::nests::{Argument, Copied, Interface, Output};
use crate::c::regions::Region;
use crate::c::{Result, tidy};

const POINTER_BYTES: u32 = 8;

/// Collects an [`Interface`] from a translator that has finished the statements.
struct Collector<'t, 'a> {
    translator: &'t Translator<'a>,
    /// The text of the nest.
    whole: Span,
    interface: Interface,
    results: Vec<VarId>,
}

impl Translator<'_> {
    /// The kernel for a loop whose text is `whole`, to be called in its place.
    pub fn nest(mut self, region: &Region, whole: Span) -> Result<(Kernel, Interface)> {
        self.region_body(region.stmts)?;
        self.check_rows(&assigned(&self.block))?;
        let (interface, results) = Default::default();
        let mut collector = Collector { translator: &self, whole, interface, results };
        collector.variables(region)?;
        collector.exits();
        let arguments = collector.arguments();
        let Collector { mut interface, results, .. } = collector;

        let mut kernel = self.finish(&results, &|_| false, region.stmts[0].span)?;
        for (param, argument) in arguments {
            let is_new = interface.arguments.iter().all(|known| known.param != param);
            if is_new && kernel.inputs().any(|input| input == param) {
                interface.arguments.push(argument?);
            }
        }
        let has_argument =
            |size| interface.arguments.iter().any(|it| it.param == Param::Scalar(size));
        let is_unsized = |&array: &ArrayId| {
            let length = kernel.arrays[array].shape.first().and_then(|extent| extent.as_var());
            length.is_some_and(|size| !has_argument(size))
        };
        kernel.unsized_arrays = kernel.array_params().filter(is_unsized).collect();
        interface.matrices = kernel.array_params().filter(|&it| self.is_matrix(it)).collect();
        kernel.shares_memory = true;
        kernel.pointer_parts.clear();
        Ok((kernel, interface))
    }

    /// Whether another thread could get at it, as one of OpenMP's can at any variable of its function.
    fn may_be_shared(&self, outsider: &Outsider) -> bool {
        self.may_be_aliased(outsider) || self.unit.functions[self.host].has_threads
    }

    /// Whether a pointer could get at it.
    fn may_be_aliased(&self, outsider: &Outsider) -> bool {
        let variable = &self.unit.variables[outsider.variable];
        variable.is_static || variable.is_address_taken || !outsider.path.behind.is_empty()
    }
}

impl Collector<'_, '_> {
    /// The numbers and pointers that the kernel has copies of, and those of them that it changes.
    fn variables(&mut self, region: &Region) -> Result<()> {
        let it = self.translator;
        let (assigned, inherited) = (assigned(&it.block), tidy::inherited(&it.kernel, &it.block));
        let matters = |outsider: &Outsider, state: Option<VarId>| {
            it.may_be_aliased(outsider)
                || (region.is_needed)(outsider.variable)
                || state.is_some_and(|var| inherited.contains(&var))
        };
        for input in &it.inputs {
            let Some(copy) = input.copy else { continue };
            let is_assigned = assigned.contains(&copy);
            self.copy(&input.outsider, it.kernel.vars[copy].ty.bytes(), is_assigned)?;
            if is_assigned && matters(&input.outsider, Some(copy)) {
                let text = self.text(&input.outsider)?;
                let is_shared = it.may_be_shared(&input.outsider);
                self.output(copy, Output::Number { text, is_shared });
            }
        }
        for outer in &it.outer_pointers {
            let cell = outer.cell.map(|cell| &it.cells[cell]);
            let position = cell.and_then(|cell| cell.position());
            let is_assigned = cell.is_some_and(|cell| cell.assignments > 1)
                || position.is_some_and(|var| assigned.contains(&var));
            self.copy(&outer.outsider, POINTER_BYTES, is_assigned)?;
            // A loop around the nest would bring its new value to where it reads the old one.
            let is_read = cell.is_some_and(|cell| cell.has_changed_array && cell.is_read_as_given);
            if is_assigned && (is_read || matters(&outer.outsider, position)) {
                self.moved_pointer(outer)?;
            }
        }
        for row in &it.rows {
            self.copy(&row.table, POINTER_BYTES, false)?;
            self.copy(&row.outsider, POINTER_BYTES, false)?;
        }
        for (table, _) in &it.matrices {
            self.copy(table, POINTER_BYTES, false)?;
        }
        Ok(())
    }

    fn copy(&mut self, outsider: &Outsider, bytes: u32, is_assigned: bool) -> Result<()> {
        if self.translator.may_be_aliased(outsider) {
            let (text, loops) = (self.text(outsider)?, self.loops(outsider)?);
            if self.interface.copies.iter().all(|known| known.text != text) {
                self.interface.copies.push(Copied { text, bytes, is_assigned, loops });
            }
        }
        Ok(())
    }

    fn moved_pointer(&mut self, outer: &OuterPointer) -> Result<()> {
        let it = self.translator;
        let text = self.text(&outer.outsider)?;
        let cell = &it.cells[outer.cell.expect("only a variable is assigned")];
        let is_simple = |cursor: &Cursor| {
            cursor.fields.is_empty() && cursor.outer.is_empty() && cursor.flattened.is_empty()
        };
        if let (Some(Pointer::Element(cursor)), Some(position)) =
            (cell.last_target(), cell.position())
            && let Some(input) = it.inputs.iter().find(|it| it.param == Param::Array(cursor.array))
            && let Some((element, extents)) =
                it.unit.shape(&cursor.element).filter(|_| is_simple(cursor))
        {
            let base = self.address(&input.outsider, cursor.array)?;
            let bytes = extents.into_iter().product::<u64>() * element.size();
            let (loops, is_shared) =
                (self.loops(&input.outsider)?, it.may_be_shared(&outer.outsider));
            self.output(position, Output::Pointer { text, is_shared, base, bytes, loops });
            return Ok(());
        }
        it.refuse(
            self.whole,
            format!("it points `{}` elsewhere, which matters afterwards", outer.outsider.name),
        )
    }

    fn exits(&mut self) {
        let Translator { exits, domain_error, .. } = self.translator;
        domain_error.iter().for_each(|&var| self.output(var, Output::DomainError));
        exits
            .number
            .iter()
            .for_each(|&var| self.output(var, Output::Exit(exits.departures.clone())));
        exits.value.iter().for_each(|&var| self.output(var, Output::Returned));
    }

    fn output(&mut self, var: VarId, output: Output) {
        self.results.push(var);
        self.interface.outputs.push(output);
    }

    /// For every input that the kernel may turn out to need, but for the lengths that C does not know.
    fn arguments(&self) -> Vec<(Param, Result<Argument>)> {
        let it = self.translator;
        let mut all = Vec::new();
        let argument = |param, outsider: &Outsider, text: Result<String>| {
            let loops = self.loops(outsider);
            (
                param,
                text.and_then(|text| Ok(Argument { param, text, condition: None, loops: loops? })),
            )
        };
        for input in &it.inputs {
            let outsider = &input.outsider;
            let Param::Array(array) = input.param else {
                all.extend(
                    input.copy.map(|_| argument(input.param, outsider, self.text(outsider))),
                );
                continue;
            };
            all.push(argument(input.param, outsider, self.address(outsider, array)));
            for (level, extent) in it.kernel.arrays[array].shape.iter().enumerate() {
                // The length of a pointer is a size that stands for no variable-length array.
                if let Some(size) =
                    extent.as_var().filter(|size| it.variable_extents.contains(size))
                {
                    let extent = self.text(outsider).map(|text| {
                        let part = text + &"[0]".repeat(level);
                        format!("sizeof {part} / (sizeof {part}[0] ? sizeof {part}[0] : 1)")
                    });
                    all.push(argument(Param::Scalar(size), outsider, extent));
                }
            }
        }
        for outer @ OuterPointer { outsider, .. } in &it.outer_pointers {
            if let Some(flag) = outer.is_null {
                all.push(argument(
                    Param::Scalar(flag),
                    outsider,
                    self.text(outsider).map(|text| format!("!{text}")),
                ));
            }
            if let Some(position) = outer.position {
                let base = it.outer_pointers.iter().find(|base| base.array() == outer.array());
                let base = &base.expect("it lies in the array of another").outsider;
                let argument = self.subscript_of(outsider, base, position);
                all.push((Param::Scalar(position), argument));
            }
        }
        all
    }

    /// The subscript at which `pointer` lies from `base`.
    fn subscript_of(&self, pointer: &Outsider, base: &Outsider, var: VarId) -> Result<Argument> {
        let (to, from) = (self.text(pointer)?, self.text(base)?);
        let bytes = format!("(long long)((unsigned long long){to} - (unsigned long long){from})");
        let size = format!("(long long)sizeof *{from}");
        Ok(Argument {
            param: Param::Scalar(var),
            text: format!("{bytes} / {size}"),
            condition: Some(format!("{bytes} % {size} == 0")),
            loops: [self.loops(pointer)?, self.loops(base)?].concat(),
        })
    }

    fn address(&self, outsider: &Outsider, array: ArrayId) -> Result<String> {
        let is_pointer = self.translator.is_pointer(array);
        Ok(format!("{}{}", if is_pointer { "" } else { "&" }, self.text(outsider)?))
    }

    fn loops(&self, outsider: &Outsider) -> Result<Vec<Span>> {
        match self.translator.reach.loops_for(outsider) {
            Some(loops) => Ok(loops),
            None => {
                let name = &self.translator.unit.variables[outsider.variable].name;
                let reason = format!("only a condition in it decides whether it follows `{name}`");
                self.translator.refuse(self.whole, reason)
            }
        }
    }

    /// An lvalue that means `outsider` just before the nest.
    fn text(&self, outsider: &Outsider) -> Result<String> {
        let Translator { unit, host, .. } = self.translator;
        let (variable, host) = (&unit.variables[outsider.variable], &unit.functions[*host]);
        let is_visible = match variable.has_file_scope {
            true => {
                let mut locals = unit.variables.values().filter(|it| it.item == host.item);
                variable.item < host.item && locals.all(|local| local.name != variable.name)
            }
            false => variable.item == host.item && variable.span.end <= self.whole.start,
        };
        match outsider.path.text.clone().filter(|_| is_visible) {
            Some(text) => Ok(text),
            None => {
                let reason = format!("`{}` cannot be named ahead of it", outsider.name);
                self.translator.refuse(self.whole, reason)
            }
        }
    }
}
