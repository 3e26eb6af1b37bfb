//! The tests that span the whole of stripmine.
