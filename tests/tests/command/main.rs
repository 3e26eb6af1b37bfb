//! The command and the library, as their users meet them.

mod arguments;
mod bench;
mod c;
mod cc;
mod compile;
mod cpus;
mod explain;
mod files;
mod import;
mod layout;
mod library;
mod limits;
mod manual;
mod output;
mod page;
mod pointers;
mod process;
mod reports;
mod support;
mod tables;
mod targets;
mod threads;
mod versions;
