//! From a recipe and a seed to a call.

use fastrand::Rng;
use stripmine_frontend::parse_value;
use stripmine_ir::loops::interpret::{Argument, evaluate};
use stripmine_ir::loops::{
    Array, Kernel, MAX_EXTENT, Param, StmtKind, VarId, walk_exprs, walk_stmts,
};
use stripmine_ir::{Scalar, Value};

use super::{ArrayArgument, Buffer, Call, Placement, Recipe};
use crate::data::Blend;

const LARGEST_ARRAY: u64 = 1 << 24;
/// What padding holds, which a kernel must never change.
const PADDING: u8 = 0xcd;

impl Call {
    /// Just what `recipe` says. The arrays that it leaves out are zeros.
    pub fn exactly(kernel: &Kernel, recipe: &Recipe) -> Result<Call, String> {
        Builder { kernel, recipe, seed: 0, variation: None, scalars: Vec::new() }.build()
    }

    /// Turn 0 has the sizes of the recipe, and the others have smaller ones. In every third turn two
    /// arrays overlap. Each `halving` halves the sizes.
    pub fn random(
        kernel: &Kernel,
        recipe: &Recipe,
        seed: u64,
        turn: u64,
        halvings: u32,
    ) -> Result<Call, String> {
        let (mut is_fast, mut has_promise) = (false, false);
        walk_exprs(&kernel.body, &mut |expr| is_fast |= expr.fast);
        walk_stmts(&kernel.body, &mut |stmt| match &stmt.kind {
            StmtKind::For(for_loop) => has_promise |= for_loop.hints.ivdep,
            StmtKind::While(while_loop) => has_promise |= while_loop.hints.ivdep,
            _ => {}
        });
        let variation = Some(Variation {
            smaller: turn > 0,
            halvings,
            // An overlap would break the promise of `@ivdep`.
            overlap: turn % 3 == 2 && !has_promise,
            exact_data: is_fast && turn % 5 != 4,
        });
        let seed = seed.wrapping_mul(1000).wrapping_add(turn);
        Builder { kernel, recipe, seed, variation, scalars: Vec::new() }.build()
    }
}

#[derive(Clone, Copy)]
struct Variation {
    smaller: bool,
    halvings: u32,
    overlap: bool,
    /// Whether to use only values with which reassociating changes nothing.
    exact_data: bool,
}

struct Builder<'a> {
    kernel: &'a Kernel,
    recipe: &'a Recipe,
    seed: u64,
    variation: Option<Variation>,
    scalars: Vec<(VarId, Value)>,
}

/// The array `guest` starts `shift` bytes after the array `host`.
struct Overlap {
    guest: usize,
    host: usize,
    shift: i64,
}

impl Builder<'_> {
    fn build(mut self) -> Result<Call, String> {
        let kernel = self.kernel;
        let arrays: Vec<&Array> = kernel.array_params().map(|id| &kernel.arrays[id]).collect();
        let is_known = |name: &str| {
            arrays.iter().any(|array| array.name == name)
                || kernel.scalar_inputs().any(|var| kernel.vars[var].name == name)
        };
        if let Some((name, _)) = self.recipe.iter().find(|(name, _)| !is_known(name)) {
            return Err(format!("`{}` has no parameter or size `{name}`", kernel.name));
        }

        let mut summary = String::new();
        for var in kernel.scalar_inputs() {
            let value = self.scalar(var)?;
            summary += &format!("{}={value} ", kernel.vars[var].name);
            self.scalars.push((var, value));
        }
        let sizes = arrays.iter().map(|array| self.size(array)).collect::<Result<Vec<_>, _>>()?;
        let overlaps = self.overlaps(&arrays, &sizes)?;
        for Overlap { guest, host, shift } in &overlaps {
            summary += &format!("{}=@{}{shift:+} bytes ", arrays[*guest].name, arrays[*host].name);
        }

        let mut call = self.lay_out(&arrays, &sizes, &overlaps);
        for array in &call.arrays {
            self.fill(array, &mut call.memory)?;
        }
        let mut starts = call.arrays.iter().map(|array| Argument::Array(array.bytes.start));
        let mut values = self.scalars.iter().map(|&(_, value)| Argument::Scalar(value));
        let params = kernel.params.iter().filter_map(|param| match param {
            Param::Scalar(_) => values.next(),
            Param::Array(_) => starts.next(),
        });
        let mut arguments: Vec<_> = params.collect();
        arguments.extend(values);
        Ok(Call { arguments, summary, ..call })
    }

    /// Each name has its own stream, so that dropping a parameter leaves the others as they were.
    fn rng(&self, name: &str) -> Rng {
        let mix = |hash: u64, byte: u8| Rng::with_seed(hash ^ u64::from(byte)).u64(..);
        Rng::with_seed(name.bytes().fold(Rng::with_seed(self.seed).u64(..), mix))
    }

    fn blend(&self, rng: &mut Rng) -> Blend {
        let exact = self.variation.is_some_and(|variation| variation.exact_data);
        if exact { Blend::only_small() } else { Blend::random(rng) }
    }

    fn scalar(&self, id: VarId) -> Result<Value, String> {
        let var = &self.kernel.vars[id];
        let (form, is_size) = (self.recipe.get(&var.name), self.kernel.sizes.contains(&id));
        let Some(variation) = self.variation else {
            return match form {
                Some(form) => parse_value(form, var.ty),
                None => (var.fixed.or_else(|| self.length_of_list(id)))
                    .ok_or_else(|| format!("`{}` needs a value", var.name)),
            };
        };
        let rng = &mut self.rng(&var.name);
        let (least, greatest) = match (var.fixed, form.map(|form| (form, form.split_once("..")))) {
            (Some(fixed), _) => return Ok(fixed),
            (_, Some((_, Some((lo, hi))))) => {
                (self.number(lo)? as i64, self.number(hi)? as i64 - 1)
            }
            (_, Some((form, None))) if is_size => {
                let given = self.number(form)? as i64;
                (if variation.smaller { 0 } else { given >> variation.halvings }, given)
            }
            (_, Some((form, None))) => return parse_value(form, var.ty),
            _ if is_size => (0, [150, 40, 12][self.kernel.sizes.len().min(3) - 1]),
            _ if var.ty == Scalar::I64 && rng.u32(..10) > 0 => (-2, 40),
            _ => return Ok(self.blend(rng).value(var.ty, rng)),
        };
        let greatest = (greatest >> variation.halvings).max(least);
        let number = match rng.u32(..6) {
            _ if !variation.smaller && is_size => rng.i64(least.midpoint(greatest)..=greatest),
            0 => rng.i64(least..=greatest.min(least + 4)),
            _ => rng.i64(least..=greatest),
        };
        Ok(Value::from(number).cast(var.ty))
    }

    /// The size that is the one extent of an array whose values the recipe lists.
    fn length_of_list(&self, size: VarId) -> Option<Value> {
        self.kernel.array_params().map(|id| &self.kernel.arrays[id]).find_map(|array| {
            let form = self.recipe.get(&array.name).filter(|form| is_list(form))?;
            let is_extent = matches!(&array.shape[..], [extent] if extent.as_var() == Some(size));
            let length = form.split_terminator(',').count() as i64;
            (is_extent && array.element.as_scalar().is_some()).then(|| length.into())
        })
    }

    /// A literal, or the name of a size.
    fn number(&self, text: &str) -> Result<f64, String> {
        match self.scalars.iter().find(|(var, _)| self.kernel.vars[*var].name == text) {
            Some((_, value)) => Ok(value.cast(Scalar::F64).as_f64()),
            None => text.parse().map_err(|_| format!("`{text}` is neither a number nor a size")),
        }
    }

    /// In bytes. An array with a bad extent gets none, as the call fails before it is touched.
    fn size(&self, array: &Array) -> Result<usize, String> {
        let extent = |extent| {
            let value = evaluate(self.kernel, extent, &self.scalars).and_then(Result::ok);
            value.map(Value::as_i64).filter(|n| (0..=MAX_EXTENT).contains(n)).unwrap_or(0) as u64
        };
        let size = array.shape.iter().map(extent).fold(array.element.size(), u64::saturating_mul);
        match size <= LARGEST_ARRAY {
            true => Ok(size as usize),
            false => Err(format!("`{}` is too large for a test", array.name)),
        }
    }

    fn overlaps(&self, arrays: &[&Array], sizes: &[usize]) -> Result<Vec<Overlap>, String> {
        let mut overlaps = Vec::new();
        for (guest, array) in arrays.iter().enumerate() {
            let form = self.recipe.get(&array.name).and_then(|form| form.strip_prefix('@'));
            let Some(form) = form else { continue };
            let (name, elements) = form.split_once('+').unwrap_or((form, "0"));
            let host = arrays.iter().position(|host| host.name == name);
            let host = host.ok_or_else(|| format!("there is no array `{name}`"))?;
            let shift = self.number(elements)? as i64 * arrays[host].element.size() as i64;
            overlaps.push(Overlap { guest, host, shift });
        }
        if overlaps.is_empty() && self.variation.is_some_and(|variation| variation.overlap) {
            overlaps.extend(self.random_overlap(arrays, sizes));
        }
        Ok(overlaps)
    }

    fn random_overlap(&self, arrays: &[&Array], sizes: &[usize]) -> Option<Overlap> {
        let all = || 0..arrays.len();
        let pairs = all().flat_map(|guest| all().map(move |host| (guest, host)));
        let pairs = pairs.filter(|&(guest, host)| guest != host && arrays[guest].is_writable());
        // The pair with the best draw, where arrays of one type have an edge.
        let (guest, host) = pairs.max_by_key(|&(guest, host)| {
            let (guest, host) = (arrays[guest], arrays[host]);
            let draw = self.rng(&format!("{} {}", guest.name, host.name)).u32(..100);
            draw + 40 * u32::from(guest.element == host.element)
        })?;
        let rng = &mut self.rng("@");
        let element = arrays[host].element.size() as i64;
        let (after, before) = (sizes[host] as i64, -(sizes[guest] as i64));
        let shift = match rng.u32(..12) {
            0..4 => 0,
            4..7 => element * rng.i64(-3..=3),
            7 => element * rng.i64(-40..=40),
            8 => rng.i64(-7..=7),
            9 => after - element * rng.i64(0..=1),
            10 => before + element * rng.i64(0..=1),
            _ => after / 2 / element.max(1) * element,
        };
        Some(Overlap { guest, host, shift: shift.clamp(before, after) })
    }

    fn lay_out(&self, arrays: &[&Array], sizes: &[usize], overlaps: &[Overlap]) -> Call {
        let (mut starts, mut buffers, mut used) = (vec![0; arrays.len()], Vec::new(), 0);
        for host in (0..arrays.len()).filter(|&host| overlaps.iter().all(|o| o.guest != host)) {
            let guests = overlaps.iter().filter(|overlap| overlap.host == host);
            let members: Vec<_> = guests.map(|o| (o.guest, o.shift)).chain([(host, 0)]).collect();
            let lowest = members.iter().map(|member| member.1).min().unwrap_or(0);
            let mut end = used;
            for (member, shift) in members {
                starts[member] = used + (shift - lowest) as usize;
                end = end.max(starts[member] + sizes[member]);
            }
            buffers.push(Buffer { bytes: used..end, placement: self.placement(arrays[host]) });
            used = end + 1;
        }
        let arguments = arrays.iter().zip(starts).zip(sizes).map(|((array, start), size)| {
            let (name, element) = (array.name.clone(), array.element.clone());
            ArrayArgument {
                name,
                element,
                writable: array.is_writable(),
                bytes: start..start + size,
            }
        });
        let (arrays, memory) = (arguments.collect(), vec![PADDING; used]);
        Call { arguments: Vec::new(), memory, buffers, arrays, summary: String::new() }
    }

    fn placement(&self, array: &Array) -> Placement {
        let rng = &mut self.rng(&format!("&{}", array.name));
        let align = array.element.align() as usize;
        match rng.u32(..8) {
            0..4 => Placement::BeforeGuard,
            4 | 5 => Placement::AfterGuard,
            6 => Placement::Offset(rng.u32(..64) as usize / align * align),
            _ => Placement::Offset(rng.u32(..64) as usize),
        }
    }

    fn fill(&self, array: &ArrayArgument, memory: &mut [u8]) -> Result<(), String> {
        let (scalars, rng) = (array.scalars(), &mut self.rng(&array.name));
        let usual = if self.variation.is_some() { "random" } else { "zeros" };
        let form = self.recipe.get(&array.name).unwrap_or(usual);
        let counting = || (0..scalars.len()).map(|index| index as f64).collect::<Vec<_>>();
        let numbers = match form.split(':').collect::<Vec<_>>()[..] {
            _ if form.starts_with('@') => return Ok(()),
            ["random"] => {
                let mut blend = self.blend(rng);
                for &(at, ty) in &scalars {
                    blend.value(ty, rng).write(&mut memory[at..]);
                    if ty == Scalar::Bool && rng.bool() {
                        // Any byte but zero is true.
                        memory[at] *= rng.u8(1..);
                    }
                }
                return Ok(());
            }
            ["zeros"] => vec![0.0; scalars.len()],
            ["ones"] => vec![1.0; scalars.len()],
            ["iota"] => counting(),
            ["perm"] => {
                let mut numbers = counting();
                rng.shuffle(&mut numbers);
                numbers
            }
            [order @ ("random" | "sorted"), lo, hi] => {
                let (lo, hi) = (self.number(lo)?, self.number(hi)?);
                let mut numbers: Vec<_> =
                    scalars.iter().map(|_| lo + rng.f64() * (hi - lo)).collect();
                if order == "sorted" {
                    numbers.sort_by(f64::total_cmp);
                }
                numbers
            }
            _ => return write_list(form, array, memory),
        };
        for (&(at, ty), number) in scalars.iter().zip(numbers) {
            let whole = || Value::integer(ty, number.floor() as i128);
            if ty.is_float() { Value::float(ty, number) } else { whole() }.write(&mut memory[at..]);
        }
        Ok(())
    }
}

fn is_list(form: &str) -> bool {
    !["zeros", "ones", "iota", "perm", "random", "sorted", "@"]
        .iter()
        .any(|name| form.starts_with(name))
}

fn write_list(list: &str, array: &ArrayArgument, memory: &mut [u8]) -> Result<(), String> {
    let (scalars, items) = (array.scalars(), list.split_terminator(','));
    if items.clone().count() != scalars.len() {
        return Err(format!("`{}` needs {} values", array.name, scalars.len()));
    }
    for ((at, ty), item) in scalars.into_iter().zip(items) {
        parse_value(item, ty)?.write(&mut memory[at..]);
    }
    Ok(())
}
