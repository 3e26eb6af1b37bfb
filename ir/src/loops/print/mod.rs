//! Prints a kernel as `.loop` source.
