//! Interprets abstract functions against their legal forms, for every instruction set.

mod cost;
mod harness;
mod lanewise;
mod memory;
mod movement;
mod quality;
