//! The passes that reorder the iterations of a loop nest.
