//! What the compiler knows about a kernel, as data and in every form that people read.
//!
//! [`Dependences`] is the graph of a kernel as written, and [`Explanation`] is what became of each
//! of its loops. Both print as text.

mod advice;
mod arrows;
pub(crate) mod cycles;
mod dependences;
mod dot;
mod explanation;
mod graph_text;
mod guards;
mod html;
mod json;
mod loops;
mod markup;
mod route;
mod space;
mod statements;
mod svg;
mod text;
mod tiles;
mod verdict;

pub use advice::Advice;
pub use dependences::{Dependence, Dependences, Reference, Statement, Witness};
pub use dot::dependences_dot;
pub use explanation::Explanation;
pub use html::{Section, page};
pub use json::{dependences_json, explanations_json};
pub use loops::{Access, Declined, LoopExplanation};
#[doc(hidden)]
pub use markup::escape;
pub use route::{NestRoute, Route};
pub use stripmine_passes::analysis::{DependenceKind, Direction, Role};
pub use stripmine_passes::{AccessMode, VectorReport};
pub use svg::dependences_svg;
pub use text::Line;
pub use verdict::{Nest, Verdict};
