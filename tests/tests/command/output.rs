//! Saved files, pipes, signals and colour.

use std::fs;
use std::io::{Cursor, Read, Write};
use std::process::Stdio;

use crate::support::{Folder, Outcome, SAXPY, STRIPMINE, floats, npy};

#[test]
fn an_archive_has_every_written_array_and_result() {
    let folder = Folder::new(
        "record State { calls: u8 }
         kernel k(x: f32[n], y: out f32[n], state: mut State) -> (i16, bool) {
             y[1] = x[0]; state.calls += 1; return (-2, true);
         }",
    );
    folder.run("x=5,6 state=(3) -o out.npz --save return0=r.npy").ok();
    let mut archive = zip::ZipArchive::new(Cursor::new(folder.read("out.npz"))).unwrap();
    let expected = [
        ("y.npy", npy("'<f4'", "(2,)", &floats(&[0.0, 5.0]))),
        ("state.npy", npy("[('calls', '|u1')]", "()", &[4])),
        ("return0.npy", npy("'<i2'", "()", &[0xfe, 0xff])),
        ("return1.npy", npy("'|b1'", "()", &[1])),
    ];
    assert_eq!(archive.len(), expected.len());
    for (name, expected) in &expected {
        let mut bytes = Vec::new();
        archive.by_name(name).unwrap().read_to_end(&mut bytes).unwrap();
        assert_eq!(bytes, *expected, "{name}");
    }
    assert_eq!(folder.read("r.npy"), expected[2].1);

    folder.run("x=5,6 state=(3) --save x=x.npy").fails("`x` is not an output of `k`");
    folder.run("x=5,6 state=(3) -o all.npy").refuses_usage("can hold only one array");
    folder.run("x=5,6 state=(3) -o all.csv").refuses_usage("can hold only one array");
    folder
        .run("x=5,6 state=(3) --save y=a --save state=./a")
        .refuses_usage("./a is named for two outputs");
}

#[test]
fn a_saved_file_is_what_its_name_says() {
    let folder = Folder::new(SAXPY);
    let (text, raw) = (b"3.0\n4.5\n".to_vec(), floats(&[3.0, 4.5]));
    for option in ["-o ", "--save y="] {
        let run = |name: &str| folder.run(&format!("a=1 x=2,3.5 y=1,1 {option}{name}"));
        for (name, expected) in [
            ("y.csv", &text),
            ("y.tsv", &text),
            ("y.txt", &text),
            ("table:y.dat", &text),
            ("y.bin", &raw),
            ("raw:y.csv", &raw),
        ] {
            run(name).ok();
            assert_eq!(&folder.read(name.rsplit(':').next().unwrap()), expected, "{name}");
        }
        run("table:-").prints("3.0\n4.5");
        run("y.xlsx").refuses_usage("stripmine does not write .xlsx files");
    }
    folder.run("a=1 x=2,3.5 y=1,1 --save y=y.dat").ok();
    assert_eq!(folder.read("y.dat"), raw);
}

#[test]
fn no_output_replaces_the_source() {
    let folder = Folder::new(SAXPY);
    for command in [
        "compile k.loop -o",
        "compile k.loop --emit asm -o",
        "deps k.loop -o",
        "explain k.loop -o",
        "layout k.loop -o",
        "run k.loop a=1 x=1 y=1 -o",
        "bench k.loop a=1 n=1..2 --plot",
    ] {
        folder.stripmine(&format!("{command} ./k.loop")).refuses_usage("replace the source file");
    }
    folder.run("a=1 x=1 y=1 --save y=k.loop").refuses_usage("replace the source file");
    assert_eq!(folder.read("k.loop"), SAXPY.as_bytes());
    folder.stripmine("compile k.loop --emit loop -o k.loop").ok();
}

#[test]
fn the_extension_of_an_output_picks_its_format() {
    let folder = Folder::new(SAXPY);
    for (command, file, option) in [
        ("deps", "g.svg", "--format svg"),
        ("deps", "g.txt", "--format text"),
        ("deps --format dot", "g.json", ""),
        ("layout", "l.JSON", "--format json"),
        ("compile", "k.s", "--emit asm"),
        ("compile", "k.c", "--emit c"),
    ] {
        folder.stripmine(&format!("{command} k.loop -o {file}")).ok();
        let expected = folder.stripmine(format!("{command} k.loop {option}").trim_end()).ok();
        assert_eq!(folder.read(file), expected.as_bytes(), "{file}");
    }
    folder.stripmine("explain k.loop -o page.html").ok();
    assert!(folder.read("page.html").starts_with(b"<!"));
}

#[test]
fn data_in_the_place_of_the_source_is_named_as_such() {
    let folder = Folder::new(SAXPY);
    folder.write("x.npy", npy("'<f4'", "(1,)", &floats(&[1.0])));
    folder.stripmine("run x.npy").fails("x.npy holds data, not source");
}

#[test]
fn an_input_only_changes_when_it_is_named_as_an_output() {
    let folder = Folder::new(SAXPY);
    folder.write("y.bin", floats(&[1.0]));
    folder.run("a=1 x=1 y=y.bin").ok();
    assert_eq!(folder.read("y.bin"), floats(&[1.0]));
    folder.run("a=1 x=1 y=y.bin --save y=y.bin").ok();
    assert_eq!(folder.read("y.bin"), floats(&[2.0]));
}

#[test]
fn no_file_appears_unless_all_can() {
    let folder = Folder::new(SAXPY);
    folder.run("a=1 x=1 y=1 -o out.npz --save y=absent/y.npy").fails("cannot write absent/y.npy");
    assert_eq!(folder.files(), ["k.loop"]);
}

#[test]
fn a_source_can_come_from_standard_input() {
    let folder = Folder::new("");
    let mut command = folder.command(STRIPMINE, "run - a=2 x=1 y=1");
    let mut child = command.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().unwrap();
    let utf16: Vec<u8> =
        format!("\u{feff}{SAXPY}").encode_utf16().flat_map(u16::to_le_bytes).collect();
    child.stdin.take().unwrap().write_all(&utf16).unwrap();
    Outcome::from(child.wait_with_output().unwrap()).prints("y: f32[1] = [3.0]");
}

#[test]
fn a_closed_pipe_is_no_error() {
    let folder = Folder::new(SAXPY);
    for line in ["run k.loop a=1 x=1 y=1 -o out.npz", "compile k.loop --emit asm", "explain k.loop"]
    {
        let (reader, writer) = std::io::pipe().unwrap();
        drop(reader);
        let outcome =
            Outcome::from(folder.command(STRIPMINE, line).stdout(writer).output().unwrap());
        assert_eq!((outcome.status, &*outcome.stderr), (Some(0), ""));
    }
    assert_eq!(folder.files(), ["k.loop", "out.npz"]);
}

#[test]
fn colour_is_only_for_those_who_want_it() {
    let folder = Folder::new("kernel k() { oops; }");
    let has_colour = |variables: &[&str]| {
        let mut command = folder.command(STRIPMINE, "compile k.loop");
        command
            .envs(variables.iter().map(|name| (name, "1")))
            .output()
            .unwrap()
            .stderr
            .contains(&0x1b)
    };
    assert!(!has_colour(&[]));
    assert!(has_colour(&["CLICOLOR_FORCE"]));
    assert!(!has_colour(&["CLICOLOR_FORCE", "NO_COLOR"]));
}

#[test]
fn the_deepest_records_load_as_they_were_saved() {
    let records: String =
        (1..256).map(|it| format!("record R{it} {{ x: R{} }}\n", it - 1)).collect();
    let kernel = "record R0 { x: u8[2] }\nkernel k(r: mut R255[n]) -> i64 { return n; }";
    let folder = Folder::new(&(records + kernel));
    folder.run("n=3 r=zeros -o first.npz").ok();
    folder.run("--inputs first.npz -o second.npz").ok();
    assert_eq!(folder.read("second.npz"), folder.read("first.npz"));
}

#[cfg(unix)]
mod unix {
    use std::os::unix::fs::{PermissionsExt, symlink};
    use std::os::unix::process::ExitStatusExt;

    use super::*;

    #[test]
    fn a_full_disk_leaves_the_old_file() {
        let folder = Folder::new(SAXPY);
        folder.write("out.npz", "old");
        let script = "ulimit -f 8; exec \"$0\" run k.loop a=1 n=1M x=zeros y=zeros -o out.npz";
        folder.tool("sh", &format!("-c '{script}' '{STRIPMINE}'")).fails("cannot write out.npz");
        assert_eq!(folder.files(), ["k.loop", "out.npz"]);
        assert_eq!(folder.read("out.npz"), b"old");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn full_standard_output_is_an_error() {
        let folder = Folder::new(SAXPY);
        for line in ["run k.loop a=1 x=1 y=1", "run k.loop a=1 x=1 y=1 -o -", "deps k.loop"] {
            let full = fs::File::options().write(true).open("/dev/full").unwrap();
            let output = folder.command(STRIPMINE, line).stdout(full).output().unwrap();
            Outcome::from(output).fails("No space left on device");
        }
    }

    #[test]
    fn a_signal_leaves_no_temporary_file() {
        assert_eq!(after_signal("INT"), (Some(2), vec!["k.loop".into()]));
        assert_eq!(after_signal("TERM"), (Some(15), vec!["k.loop".into()]));
        assert_eq!(after_signal("HUP"), (None, vec!["k.loop".into(), "out.npz".into()]));
    }

    /// The signal that ended the command, and the files that it left.
    fn after_signal(signal: &str) -> (Option<i32>, Vec<String>) {
        let folder = Folder::new(SAXPY);
        // The first file is complete by the time that the second, standard output, has a byte.
        let line = "run k.loop a=1 n=8M x=zeros y=zeros -o out.npz --save y=-";
        let mut child = folder.command(STRIPMINE, line).stdout(Stdio::piped()).spawn().unwrap();
        let mut stdout = child.stdout.take().unwrap();
        stdout.read_exact(&mut [0]).unwrap();
        assert_eq!(folder.files().len(), 2);
        folder.tool("sh", &format!("-c 'kill -{signal} {}'", child.id())).ok();
        std::io::copy(&mut stdout, &mut std::io::sink()).unwrap();
        (child.wait().unwrap().signal(), folder.files())
    }

    #[test]
    fn a_link_to_a_missing_file_makes_that_file() {
        let folder = Folder::new(SAXPY);
        fs::create_dir(folder.path("sub")).unwrap();
        symlink("sub/next.bin", folder.path("link.bin")).unwrap();
        symlink("real.bin", folder.path("sub/next.bin")).unwrap();
        folder.run("a=1 x=1 y=1 --save y=link.bin").ok();
        assert_eq!(folder.read("sub/real.bin"), floats(&[2.0]));
        assert!(folder.path("link.bin").is_symlink());

        symlink("ring.bin", folder.path("ring.bin")).unwrap();
        folder.run("a=1 x=1 y=1 --save y=ring.bin").fails("cannot write ring.bin");
        assert!(folder.path("ring.bin").is_symlink());
    }

    #[test]
    fn a_replaced_file_keeps_its_link_and_permissions() {
        let folder = Folder::new(SAXPY);
        folder.write("real.bin", "old");
        fs::set_permissions(folder.path("real.bin"), fs::Permissions::from_mode(0o640)).unwrap();
        symlink("real.bin", folder.path("link.bin")).unwrap();
        folder.run("a=1 x=1 y=1 --save y=link.bin").ok();
        assert_eq!(folder.read("real.bin"), floats(&[2.0]));
        assert_eq!(
            fs::metadata(folder.path("real.bin")).unwrap().permissions().mode() & 0o777,
            0o640
        );

        fs::set_permissions(folder.path("real.bin"), fs::Permissions::from_mode(0o440)).unwrap();
        folder.run("a=1 x=1 y=5 --save y=real.bin").fails("real.bin: it is read-only");
        assert_eq!(folder.read("real.bin"), floats(&[2.0]));
    }

    #[test]
    fn perf_is_told_the_names_when_asked() {
        let folder = Folder::new(SAXPY);
        let mut command = folder.command(STRIPMINE, "run k.loop a=1 x=1 y=1 --perf-map");
        let child = command.stdout(Stdio::piped()).spawn().unwrap();
        let path = format!("/tmp/perf-{}.map", child.id());
        Outcome::from(child.wait_with_output().unwrap()).ok();
        let map = fs::read_to_string(&path).unwrap();
        fs::remove_file(path).unwrap();
        assert!(map.lines().any(|line| line.ends_with(" saxpy")), "{map}");
    }

    #[test]
    #[cfg(target_os = "linux")]
    fn an_array_is_held_once() {
        let folder = Folder::new("kernel k(x: mut u8[n]) { x[0] = 1; }");
        fs::File::create(folder.path("x.bin")).unwrap().set_len(64 << 20).unwrap();
        let script = "ulimit -d 100000; exec \"$0\" run k.loop x=x.bin -o out.npz";
        folder.tool("sh", &format!("-c '{script}' '{STRIPMINE}'")).ok();
        let script = script.replace("x=x.bin", "x=out.npz --verify");
        folder
            .tool("sh", &format!("-c '{script}' '{STRIPMINE}'"))
            .fails("not enough memory for `x`");
    }
}
