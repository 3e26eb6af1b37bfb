//! Puts a schedule in the place of a nest.

use stripmine_analysis::Assumption;
use stripmine_ir::loops::{Block, Expr, Stmt, StmtKind};

use super::generate::generate;
use super::{Schedule, Scop, reach};
use crate::Obstacle::{self, Unsupported};
use crate::nest::band::{self, Axis};
use crate::rewriter::Rewriter;

/// May improve the loops of one leaf, given its statements and the tiles around it. Tells whether
/// that was worth the schedule.
pub type Finish<'p> = &'p dyn Fn(&mut Rewriter, &[usize], &[Axis], &mut Block) -> bool;

#[derive(Clone, Copy)]
pub struct Proposal<'p> {
    pub pass: &'static str,
    pub schedule: &'p Schedule,
    /// A call that fails this test runs the nest as it is written.
    pub pays: Option<&'p Expr>,
    /// Whether the author asked for it, so that it is worth tests of bounds that might wrap.
    pub is_directed: bool,
    pub finish: Option<Finish<'p>>,
    /// Emits the [`Schedule::Microkernel`].
    pub microkernel: Option<&'p dyn Fn(&mut Rewriter) -> Block>,
}

impl<'p> Proposal<'p> {
    pub fn new(pass: &'static str, schedule: &'p Schedule) -> Proposal<'p> {
        Proposal { pass, schedule, pays: None, is_directed: false, finish: None, microkernel: None }
    }
}

impl Scop<'_> {
    /// The loops that replace the nest. If there are none, it leaves no trace but the reason.
    pub fn commit(&self, rewriter: &mut Rewriter, proposal: Proposal) -> Result<Block, Obstacle> {
        let outcome = self.check(rewriter.kernel, proposal.schedule).and_then(|()| {
            let (context, facts) = (&*rewriter.context, rewriter.facts.clone());
            let (remarks, assumptions) = (context.remarks.len(), context.assumptions.clone());
            self.replace(rewriter, proposal).inspect_err(|_| {
                rewriter.context.remarks.truncate(remarks);
                (rewriter.context.assumptions, rewriter.facts) = (assumptions, facts);
            })
        });
        outcome.inspect_err(|&why| {
            _ = rewriter.decline::<()>(&self.model.block[0], proposal.pass, why)
        })
    }

    /// Lets the nest and `schedule` stand for each other, for a pass that has the loops of both.
    pub fn justify(&self, rewriter: &mut Rewriter, schedule: &Schedule) -> Option<()> {
        self.check(rewriter.kernel, schedule).ok().map(|()| self.assume(rewriter))
    }

    fn replace(&self, rewriter: &mut Rewriter, proposal: Proposal) -> Result<Block, Obstacle> {
        let (model, schedule) = (&self.model, proposal.schedule);
        let keeps_bounds = matches!(schedule, Schedule::Sequence(parts)
            if parts.iter().all(|part| matches!(part.1, Schedule::Written)));
        let mut axes = model.statements.iter().map(|statement| &statement.axes);
        let mut tests = match keeps_bounds || axes.all(|it| band::ensure_safe_bounds(rewriter, it))
        {
            true => Vec::new(),
            false if proposal.is_directed => reach::cannot_wrap(rewriter, model),
            false => return Err(Unsupported("its bounds may be too large to add to")),
        };
        let loops = generate(rewriter, model, proposal)?;
        self.assume(rewriter);
        let then = reach::unless_empty(rewriter, model, schedule, loops);
        tests.extend(reach::is_near(rewriter, model, schedule));
        tests.extend(proposal.pays.cloned());
        let Some(condition) = tests.into_iter().reduce(Expr::and) else { return Ok(then) };
        let choice = StmtKind::If { condition, then, otherwise: model.block.to_vec() };
        Ok(vec![Stmt::new(choice, model.block[0].span)])
    }

    /// Records what the dependences rest on.
    fn assume(&self, rewriter: &mut Rewriter) {
        let whole = self.model.block;
        rewriter.assume_apart(whole, whole);
        for guard in &self.guards {
            rewriter.context.assumptions.add(Assumption::Holds(guard.clone()));
        }
    }
}
