//! Rewrites abstract vector IR into what the target has.
