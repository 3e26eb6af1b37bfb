//! Which arrows a picture of the graph shows.
//!
//! Dependences of one kind between two statements share an arrow. A long body has far more than
//! anyone can follow, so each statement then keeps only its most telling ones.

use std::collections::BTreeMap;

use super::text::shortened;
use super::{Dependence, DependenceKind, Dependences};

/// A graph with no more arrows is drawn whole.
const FEW: usize = 48;

/// In a larger one, the arrows that may start and end at one statement, on each side of it.
const PER_STATEMENT: usize = 4;

/// And the arrows that may pass one statement, on each side of it. An arrow that spans more than
/// this many statements is hard to follow, and is drawn only where a third of that room is in use.
const ABREAST: usize = 12;

pub struct Arrow<'a> {
    pub from: usize,
    pub to: usize,
    pub kind: DependenceKind,
    pub carried: bool,
    pub dependences: Vec<&'a Dependence>,
}

impl Dependences {
    /// The arrows, and a note if they leave dependences out.
    pub(super) fn arrows(&self) -> (Vec<Arrow<'_>>, Option<String>) {
        let mut bundles: BTreeMap<_, Vec<&Dependence>> = BTreeMap::new();
        for d in &self.dependences {
            bundles
                .entry((d.from.statement, d.to.statement, d.kind, d.level > 0))
                .or_default()
                .push(d);
        }
        let arrow = |((from, to, kind, carried), dependences)| Arrow {
            from,
            to,
            kind,
            carried,
            dependences,
        };
        let mut arrows: Vec<Arrow> = bundles.into_iter().map(arrow).collect();
        if arrows.len() > FEW {
            arrows.sort_by_key(|arrow| (!arrow.on_cycle(), arrow.rows().count(), arrow.kind));
            let mut ends = vec![[0; 2]; self.statements.len()];
            let mut passing = ends.clone();
            arrows.retain(|arrow| {
                let (side, rows) = (usize::from(arrow.carried), arrow.rows());
                let room = if rows.clone().count() > ABREAST { ABREAST / 3 } else { ABREAST };
                let fits =
                    [arrow.from, arrow.to].iter().all(|&end| ends[end][side] < PER_STATEMENT)
                        && rows.clone().all(|row| passing[row][side] < room);
                if fits {
                    [arrow.from, arrow.to].into_iter().for_each(|end| ends[end][side] += 1);
                    rows.for_each(|row| passing[row][side] += 1);
                }
                fits
            });
        }
        let shown: usize = arrows.iter().map(|arrow| arrow.dependences.len()).sum();
        let all = self.dependences.len();
        let thinned =
            (shown < all).then(|| format!("{shown} of {all} dependences; the text has them all"));
        let notes = self.omission().map(str::to_owned).into_iter().chain(thinned);
        (arrows, notes.reduce(|first, second| format!("{first}; {second}")))
    }
}

impl Arrow<'_> {
    pub fn rows(&self) -> std::ops::RangeInclusive<usize> {
        self.from.min(self.to)..=self.from.max(self.to)
    }

    pub fn on_cycle(&self) -> bool {
        self.dependences.iter().any(|dependence| dependence.on_cycle)
    }

    pub fn is_proven(&self) -> bool {
        self.dependences.iter().any(|dependence| dependence.proven)
    }

    /// Such as `x (0, 1), x (1, 1)`, with a question mark on what is assumed.
    pub fn label(&self) -> String {
        let mut items: Vec<String> = Vec::new();
        for dependence in &self.dependences {
            let vector = match dependence.role {
                _ if !self.carried => String::new(),
                Some(role) => format!(" {}", role.name()),
                None if dependence.distance.len() == 1 => format!(" ({})", dependence.vector()),
                None => format!(" {}", dependence.vector()),
            };
            let item =
                format!("{}{vector}{}", dependence.on, if dependence.proven { "" } else { "?" });
            items.extend((!items.contains(&item)).then_some(item));
        }
        shortened(&items.join(", "), 32)
    }

    /// The whole story, for a tooltip.
    pub fn title(&self) -> String {
        let stories = self.dependences.iter().take(8).map(|d| {
            format!(
                "{} {} -> {}\n{}",
                d.kind.name(),
                d.from.text,
                d.to.text,
                d.details().join("\n")
            )
        });
        stories.collect::<Vec<_>>().join("\n\n")
    }
}
