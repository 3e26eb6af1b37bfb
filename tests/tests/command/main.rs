//! The command and the library, as their users meet them.

mod arguments;
mod bench;
mod c;
mod compile;
mod files;
mod import;
mod layout;
mod library;
mod manual;
mod output;
mod page;
mod reports;
mod support;
mod threads;
