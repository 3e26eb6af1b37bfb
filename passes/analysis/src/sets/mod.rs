//! Exact sets of integer points, given by affine constraints.
//!
//! Variables are numbered, and a symbolic size is a variable like any other. Every answer is exact
//! or [`Unknown`], never a guess.
//!
//! ```
//! use stripmine_analysis::sets::{Linear, Set};
//!
//! // 0 <= x0 <= 10 and x0 = 3·x1 + 2
//! let set = Set::not_negative(Linear::new(0, [1]))
//!     .intersect(&Set::not_negative(Linear::new(10, [-1])))?
//!     .intersect(&Set::zero(Linear::new(2, [-1, 3])))?;
//! let bounds = set.bounds(&Linear::variable(0))?.unwrap();
//! assert_eq!((bounds.least, bounds.greatest), (Some(2), Some(8)));
//! assert!(set.project_out([1])?.contains(&[5])?);
//! # Ok::<(), stripmine_analysis::sets::Unknown>(())
//! ```

mod linear;
mod omega;
mod polyhedron;
mod set;

pub use linear::Linear;
pub use set::{Bounds, Set};

pub use linear::gcd;

/// A number overflowed, or the work passed its budget.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Unknown;

pub type Answer<T> = Result<T, Unknown>;
