//! The schedule for `@tile`: each of the outermost loops has tiles of a given size.

use stripmine_ir::loops::{Block, Stmt};

use super::distances::Distances;
use super::explain::Account;
use super::generate::generate;
use super::model::{Grain, Model};
use super::parts::{Wishes, arrange};
use super::reach;
use super::rows::Blocked;
use crate::nest::legality;
use crate::rewriter::Rewriter;

struct Directed<'a> {
    model: &'a Model<'a>,
    sizes: &'a [i64],
}

impl Wishes for Directed<'_> {
    fn size(&self, group: &[usize], depth: usize) -> Option<i64> {
        let has_loop = depth < self.model.statements[self.model.lead(group)].axes.len();
        self.sizes.get(depth).copied().filter(|_| has_loop)
    }

    fn isolates(&self, _: &[usize]) -> bool {
        false
    }
}

/// Tiles a nest by these `sizes`, or tells why that cannot be done.
pub fn tile_by(rewriter: &mut Rewriter, stmt: &Stmt, sizes: &[i64]) -> Result<Block, String> {
    let block = std::slice::from_ref(stmt);
    let model = Model::of(rewriter, block, Grain::Statements { depth: sizes.len() });
    let model = model.filter(|model| model.statements.iter().all(|it| !it.axes.is_empty()));
    let model =
        model.ok_or("its step is not a constant, its bounds can fail, or it may be left early")?;
    let lead = &model.statements[model.lead(&model.all())];
    if lead.axes.len() < sizes.len() && model.statements.iter().any(|it| it.effects.has_loops) {
        return Err("a loop inside it has no affine bounds, or it may be left early".into());
    }
    let graph =
        legality::graph_of_block(rewriter, block).ok_or("it has too many accesses to analyse")?;
    let distances = Distances::new(&model, &graph);
    let schedule = arrange(&distances, &Directed { model: &model, sizes }, &model.all(), 0);
    let schedule = schedule.map_err(|Blocked(edge)| match edge {
        Some(edge) => format!("tiles would reverse a dependence: {}", distances.describe(edge)),
        None => "the loops inside it cannot be lined up".into(),
    })?;
    let account = Account::new(rewriter, &distances, &schedule, &format!("tiled by {}", sizes[0]));
    let order = distances.order();
    let mut tests = match model.ensure_safe_bounds(rewriter) {
        Some(()) => Vec::new(),
        None => reach::cannot_wrap(rewriter, &model),
    };
    tests.extend(reach::is_near(rewriter, &model, &schedule));
    let tiled = generate(rewriter, &model, &schedule, &mut |_, _, _, block| block)
        .ok_or("its bounds would need a division, or a variable too many copies")?;
    order.rely_on(rewriter, stmt);
    account.give(rewriter, "tile");
    Ok(reach::choose(tests, tiled, block.to_vec(), stmt.span))
}
