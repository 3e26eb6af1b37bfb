//! From a recipe and a seed to a call.

use fastrand::Rng;
use stripmine_frontend::parse_value;
use stripmine_ir::loops::interpret::{Argument, evaluate};
use stripmine_ir::loops::{Array, Kernel, MAX_EXTENT, Param, VarId};
use stripmine_ir::{Scalar, Value};

use super::overlap::Overlap;
use super::{ArrayArgument, Buffer, Call, Placement, Recipe, Sharing};
use crate::data::Blend;

const LARGEST_ARRAY: u64 = 1 << 24;
/// What padding holds, which a kernel must never change.
const PADDING: u8 = 0xcd;

impl Call {
    /// Just what `recipe` says. The arrays that it leaves out are zeros.
    pub fn exactly(kernel: &Kernel, recipe: &Recipe) -> Result<Call, String> {
        Builder { kernel, recipe, seed: 0, variation: None, scalars: Vec::new() }.build()
    }

    /// What `recipe` says, and random values for the rest.
    pub fn random(
        kernel: &Kernel,
        recipe: &Recipe,
        seed: u64,
        variation: Variation,
    ) -> Result<Call, String> {
        Builder { kernel, recipe, seed, variation: Some(variation), scalars: Vec::new() }.build()
    }
}

/// How a random call differs from the others of its kernel.
#[derive(Clone, Copy, Default)]
pub struct Variation {
    /// Whether the sizes run from zero up to those of the recipe.
    pub smaller: bool,
    /// How often the sizes are halved.
    pub halvings: u32,
    pub sharing: Sharing,
    pub data: Data,
}

#[derive(Clone, Copy, Default, PartialEq)]
pub enum Data {
    #[default]
    Any,
    /// Whole numbers near zero, whose sums are exact in any order.
    Small,
    /// Floats are -1, 0 or 1, so that their products are exact too.
    Signs,
}

pub(super) struct Builder<'a> {
    kernel: &'a Kernel,
    pub recipe: &'a Recipe,
    seed: u64,
    pub variation: Option<Variation>,
    scalars: Vec<(VarId, Value)>,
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
    pub fn rng(&self, name: &str) -> Rng {
        let mix = |hash: u64, byte: u8| Rng::with_seed(hash ^ u64::from(byte)).u64(..);
        Rng::with_seed(name.bytes().fold(Rng::with_seed(self.seed).u64(..), mix))
    }

    fn blend(&self, rng: &mut Rng) -> Blend {
        match self.variation.unwrap_or_default().data {
            Data::Any => Blend::random(rng),
            Data::Small => Blend::only_small(),
            Data::Signs => Blend::only_signs(),
        }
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
            0 => rng.i64(least..=greatest.min(least.saturating_add(4))),
            // Counts and distances are most often mishandled beside a number of lanes.
            1 | 2 if greatest > 8 => {
                let near = (1 << rng.u32(2..=greatest.ilog2().min(6))) + rng.i64(-1..=1);
                near.clamp(least, greatest)
            }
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
    pub fn number(&self, text: &str) -> Result<f64, String> {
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
