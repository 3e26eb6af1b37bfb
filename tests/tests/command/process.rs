//! The process around a kernel: its floating-point mode, its rights and its debugger.

#[cfg(target_os = "linux")]
#[expect(unsafe_code)]
mod linux {
    use std::os::unix::process::CommandExt;
    use std::process::Command;
    use std::{env, io};

    use stripmine::{Error, Options};

    use crate::support::{Folder, Outcome, SAXPY, STRIPMINE, installed};

    /// Runs `test` as the only test of a new process, which it is free to change for good.
    fn alone(test: impl FnOnce()) {
        if env::var_os("STRIPMINE_TEST_ALONE").is_some() {
            return test();
        }
        let mut child = Command::new(env::current_exe().unwrap());
        child.args(["--exact", "--nocapture", std::thread::current().name().unwrap()]);
        let outcome = Outcome::from(child.env("STRIPMINE_TEST_ALONE", "1").output().unwrap());
        assert!(outcome.ok().contains("1 passed"));
    }

    /// Switches flush-to-zero on or off for this thread.
    fn flush_to_zero(on: bool) {
        // SAFETY: this writes a valid mode, and the test does no float arithmetic of its own.
        unsafe {
            #[cfg(target_arch = "x86_64")]
            std::arch::asm!("ldmxcsr [{}]", in(reg) &(0x1f80 | u32::from(on) << 15));
            #[cfg(target_arch = "aarch64")]
            std::arch::asm!("msr fpcr, {}", in(reg) u64::from(on) << 24);
        }
    }

    #[test]
    fn helpers_take_the_floating_point_mode_of_each_caller() {
        alone(|| {
            let source =
                "kernel k(x: f32[n], y: out f32[n]) { for i in 0..n { y[i] = x[i] / 2; } }";
            let kernel = Options::new().threads(4).compile(source).unwrap();
            let (x, mut y) = (vec![f32::MIN_POSITIVE; 1 << 22], vec![1f32; 1 << 22]);
            // The first call starts the helpers, which inherit its mode.
            for flushes in [true, false].repeat(6) {
                flush_to_zero(flushes);
                kernel.run((&x, &mut y)).unwrap();
                let expected = if flushes { 0 } else { 1 << 22 };
                assert_eq!(y.iter().filter(|half| half.to_bits() != expected).count(), 0);
            }
        });
    }

    #[test]
    fn gdb_knows_a_kernel_by_name_and_finds_its_callers() {
        if !(installed("gdb") && cfg!(feature = "gdb")) {
            return;
        }
        for width in ["128", "native"] {
            let steps =
                "-ex 'set breakpoint pending on' -ex 'break saxpy' -ex run -ex 'stepi 20' -ex bt";
            let call = format!("run k.loop a=2 n=4096 --random --simd {width}");
            let line = format!("-nx -batch {steps} --args '{STRIPMINE}' {call}");
            let output = Folder::new(SAXPY).tool("gdb", &line).ok();
            let frames: Vec<&str> = output.lines().filter(|line| line.starts_with('#')).collect();
            assert!(frames[0].contains(" in saxpy"), "{output}");
            assert!(frames.last().unwrap().contains(" in main"), "{output}");
            assert!(!frames.concat().contains("??"), "{output}");
        }
    }

    fn prctl(option: libc::c_int, value: libc::c_uint) -> io::Result<()> {
        let zero: libc::c_ulong = 0;
        // SAFETY: the options of MDWE take no pointers.
        match unsafe { libc::prctl(option, libc::c_ulong::from(value), zero, zero, zero) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(()),
        }
    }

    fn forbid_executable_memory() -> io::Result<()> {
        prctl(libc::PR_SET_MDWE, libc::PR_MDWE_REFUSE_EXEC_GAIN)
    }

    fn can_forbid_executable_memory() -> bool {
        let answer = prctl(libc::PR_GET_MDWE, 0);
        answer.inspect_err(|_| eprintln!("skipped: this needs Linux 6.3 or later")).is_ok()
    }

    #[test]
    fn without_executable_memory_the_library_gives_an_error() {
        if !can_forbid_executable_memory() {
            return;
        }
        alone(|| {
            let earlier = stripmine::compile("kernel k() -> i32 { 7 }").unwrap();
            forbid_executable_memory().unwrap();
            assert!(matches!(stripmine::compile(SAXPY), Err(Error::NotExecutable(_))));
            assert_eq!(earlier.call::<i32>(()).unwrap(), 7);
        });
    }

    #[test]
    fn without_executable_memory_the_command_does_all_but_run_machine_code() {
        if !can_forbid_executable_memory() {
            return;
        }
        let folder = Folder::new(SAXPY);
        let forbidden = |line: &str| {
            let mut command = folder.command(STRIPMINE, line);
            // SAFETY: the closure makes one system call, and takes no lock.
            Outcome::from(unsafe { command.pre_exec(forbid_executable_memory) }.output().unwrap())
        };
        for line in ["run k.loop a=2 x=1 y=1", "bench k.loop a=2 n=8"] {
            forbidden(line).fails("does not let this process make memory executable");
        }
        forbidden("run k.loop a=2 x=1 y=1 --interpret").prints("y: f32[1] = [3.0]");
        assert!(forbidden("compile k.loop").ok().contains("1 of 1 loop vectorized"));
        assert!(forbidden("explain k.loop").ok().contains("vectorized"));
        forbidden("compile k.loop -o k.o").ok();
    }
}
