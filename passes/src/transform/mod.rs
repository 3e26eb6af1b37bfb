//! The passes from loop IR to loop IR.
