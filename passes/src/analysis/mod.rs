//! What can be known about a kernel without changing it.
