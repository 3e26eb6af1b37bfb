//! The way into a kernel and out of it: arguments, the guard, and results.

use stripmine_analysis::Assumption;
use stripmine_ir::loops::{ArrayId, Block, Expr, Param, StmtKind, VarId};
use stripmine_ir::vector::{
    Address, Callee, Convention, FuncId, Function, Op, Type, Val, spill_long_lived,
};
use stripmine_ir::{CmpOp, FaultSite, Scalar};

use super::{Data, Emitted, Job, Lowerer, Shape};

pub(super) const FRAME_SLOT_BYTES: i32 = 8;

/// Where a function leaves its results and the details of a fault.
#[derive(Default)]
pub(super) struct Interface {
    results: Vec<Address>,
    /// Only under [`Convention::Frame`].
    pub fault_values: Option<[Address; 2]>,
}

impl Interface {
    /// That of a function without results, which leaves the values of a fault from `first` on.
    pub fn of_faults(first: Address) -> Interface {
        let fault_values = Some([first, first.advanced(FRAME_SLOT_BYTES)]);
        Interface { results: Vec::new(), fault_values }
    }
}

/// The status of a call that fails the guard of a version without a next one.
pub const DECLINED: i32 = i32::MAX;

/// One version of a kernel, which calls the `next` if its guard fails.
pub fn function(
    job: Job,
    data: &mut Data,
    convention: Convention,
    next: Option<FuncId>,
    name: String,
) -> (Function, Emitted) {
    let kernel = job.kernel;
    let inputs: Vec<Param> = match convention {
        Convention::C => kernel.c_inputs().collect(),
        Convention::Frame => kernel.inputs().collect(),
    };
    let type_of = |input: &Param| match *input {
        Param::Scalar(var) => Type::from(kernel.vars[var].ty),
        Param::Array(_) => Type::I64,
    };
    let signature: Vec<Type> = match convention {
        Convention::C => {
            inputs.iter().map(type_of).chain(kernel.results.iter().map(|_| Type::I64)).collect()
        }
        Convention::Frame => vec![Type::I64],
    };
    let mut lowerer = Lowerer::new(job, data, name, &signature);
    let arguments = lowerer.b.function().params().to_vec();
    match convention {
        Convention::C => {
            inputs.iter().zip(&arguments).for_each(|(&input, &value)| lowerer.bind(input, value));
            kernel.null_flags().for_each(|(flag, array)| lowerer.test_for_null(flag, array));
            lowerer.interface.results =
                arguments[inputs.len()..].iter().copied().map(Address::new).collect();
        }
        Convention::Frame => {
            let frame = Address::new(arguments[0]);
            let slot = |index: usize| frame.advanced(index as i32 * FRAME_SLOT_BYTES);
            for (index, input) in inputs.iter().enumerate() {
                let value = lowerer.load_scalar(type_of(input).scalar, slot(index));
                lowerer.bind(*input, value);
            }
            let end = inputs.len() + kernel.results.len();
            let results = (inputs.len()..end).map(slot).collect();
            lowerer.interface = Interface { results, ..Interface::of_faults(slot(end)) };
        }
    }
    lowerer.enter(&arguments, next);
    lowerer.block(&kernel.body);
    lowerer.leave(&[]);
    let (mut function, emitted) = lowerer.finish();
    spill_long_lived(&mut function);
    (function, emitted)
}

impl Lowerer<'_> {
    pub(super) fn bind(&mut self, input: Param, value: Val) {
        match input {
            Param::Scalar(var) => _ = self.vars.insert(var, Shape::Uniform(value)),
            Param::Array(array) => _ = self.bases.insert(array, value),
        }
    }

    /// Binds `flag`. A null pointer has no elements, whatever length comes with it.
    fn test_for_null(&mut self, flag: VarId, array: ArrayId) {
        let is_null = self.b.compare_with(CmpOp::Eq, self.bases[&array], 0);
        self.bind(Param::Scalar(flag), is_null);
        let length = &self.kernel.arrays[array].shape[0];
        let (size, given) =
            (length.as_var().expect("it has a size of its own"), self.uniform(length));
        let none = self.b.int(0);
        let length = self.b.select(is_null, none, given);
        self.bind(Param::Scalar(size), length);
    }

    /// The entry checks, and the guard if there is one. The last version
    /// then reports the faults of the entry checks too, which keeps this function small.
    fn enter(&mut self, arguments: &[Val], next: Option<FuncId>) {
        let (kernel, assumptions) = (self.kernel, self.job.assumptions);
        let checks: Block = match kernel.restrict_checks().nth(Assumption::MOST_PAIRS) {
            None => kernel.entry_checks(),
            Some(_) => {
                kernel.input_checks().for_each(|check| self.stmt(&check));
                self.check_restrict_by_table();
                Vec::new()
            }
        };
        if assumptions.is_empty() {
            self.block(&checks);
            self.trust_entry_checks();
            return;
        }
        let fallback = self.b.new_cold_block(&[]);
        let conditions = checks.iter().filter_map(|check| match &check.kind {
            StmtKind::Require(requirement) => Some(requirement.condition.clone()),
            _ => None,
        });
        let [first, second] = assumptions.quick_tests(kernel, &conditions.collect::<Vec<_>>());
        first.iter().for_each(|test| self.continue_if(test, fallback));
        self.trust_entry_checks();
        second.iter().for_each(|test| self.continue_if(test, fallback));
        let fast = self.b.new_block(&[]);
        self.b.jump(fast);
        self.b.start(fallback);
        let status = match next {
            Some(next) => self
                .b
                .emit(Op::Call(Callee::Function(next), arguments.into()), Function::RESULT.into()),
            None => self.b.constant(DECLINED, 1),
        };
        self.b.ret(status);
        self.b.start(fast);
    }

    fn trust_entry_checks(&mut self) {
        let kernel = self.kernel;
        for input in kernel.scalar_inputs() {
            if let Some(value) = kernel.vars[input].fixed {
                let value = self.b.constant(value, 1);
                self.bind(Param::Scalar(input), value);
            }
        }
        for &size in &kernel.sizes {
            self.trust_extent(&kernel.read(size));
        }
    }

    /// Returns successfully.
    pub(super) fn leave(&mut self, results: &[Expr]) {
        let values: Vec<Val> = results.iter().map(|result| self.uniform(result)).collect();
        for (value, address) in values.into_iter().zip(self.interface.results.clone()) {
            let value = self.as_stored(value);
            self.b.store(address, value, None);
        }
        self.return_status(0);
    }

    /// Returns with a fault.
    pub(super) fn raise(&mut self, site: FaultSite, values: &[Val]) {
        let Some(slots) = self.interface.fault_values else {
            return self.return_status(site.kind as i32);
        };
        for (index, slot) in slots.into_iter().enumerate() {
            let value = values.get(index).copied().unwrap_or_else(|| self.b.int(0));
            let value = self.b.cast(value, Scalar::I64);
            self.b.store(slot, value, None);
        }
        self.data.faults.push(site);
        self.return_status(self.data.faults.len() as i32);
    }

    fn return_status(&mut self, status: i32) {
        let status = self.b.constant(status, 1);
        self.free_and_return(status);
    }
}
