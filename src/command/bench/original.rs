//! The user's own function, which a kernel from C is compared with.

use std::ffi::OsString;

use super::peer::Peer;
use super::timing::Contender;
use crate::Kernel;
use crate::command::arguments::Call;
use crate::command::console;
use crate::command::failure::Result;

/// The flags under which a function means what its kernel does.
const AS_TRANSLATED: [&str; 4] = ["-O0", "-fwrapv", "-ffp-contract=off", "-fno-strict-aliasing"];

pub struct Original {
    /// The user's file, and the entries that [`Peer`] calls.
    pub text: String,
    /// For the preprocessor.
    pub flags: Vec<OsString>,
    /// Whether the kernel has math functions of its own.
    pub is_approximate: bool,
}

impl Original {
    pub fn build(&self, compiler: &str, flags: &[String]) -> Result<Peer> {
        // The rest of the file may need other files, so the linker has to drop it.
        let separate = ["-fvisibility=hidden", "-ffunction-sections", "-fdata-sections"];
        let more: Vec<OsString> =
            self.flags.iter().cloned().chain(separate.map(OsString::from)).collect();
        Peer::build(compiler, flags, &more, &self.text, "")
    }

    /// Runs the function on arguments that `kernel` is known to accept. Tells whether it could.
    pub fn run(&self, compiler: &[String], kernel: &Kernel, call: &mut Call) -> Result<bool> {
        let flags: Vec<String> =
            compiler[1..].iter().cloned().chain(AS_TRANSLATED.map(str::to_owned)).collect();
        match self.build(&compiler[0], &flags) {
            Ok(peer) => Contender::Peer(&peer, kernel).time(call, 1).map(|_| true),
            Err(_) => {
                console::note(format!("`{}` cannot build the function on its own", compiler[0]));
                Ok(false)
            }
        }
    }
}
