//! Data files as NumPy and people save them, and as they get damaged.

use std::io::{Cursor, Write};

use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

use crate::support::{Folder, SAXPY, floats, npy, npy_with};

const SHOW: &str = "kernel show(x: mut f32[n]) {}";
const ONE_TWO: &str = "x: f32[2] = [1.0, 2.0]";

fn one_two() -> Vec<u8> {
    npy("'<f4'", "(2,)", &floats(&[1.0, 2.0]))
}

pub fn npz(method: CompressionMethod, entries: &[(&str, Vec<u8>)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, bytes) in entries {
        zip.start_file(
            format!("{name}.npy"),
            SimpleFileOptions::default().compression_method(method),
        )
        .unwrap();
        zip.write_all(bytes).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

#[test]
fn every_version_and_byte_order_loads() {
    let folder = Folder::new(SHOW);
    for version in 1..=3 {
        for (order, data) in
            [('<', floats(&[1.0, 2.0])), ('>', [1f32, 2.0].map(f32::to_be_bytes).concat())]
        {
            let header =
                format!("{{\"shape\": (2L,), 'fortran_order': False, 'descr': '{order}f4'}}");
            folder.write("x.npy", npy_with(version, &header, &data));
            folder.run("x=x.npy").prints(ONE_TWO);
        }
    }
}

#[test]
fn fortran_order_is_transposed() {
    let folder = Folder::new("kernel show(x: mut u8[a, b, c]) {}");
    let header = "{'descr': '|u1', 'fortran_order': True, 'shape': (2, 3, 2), }";
    folder.write("x.npy", npy_with(1, header, &[0, 6, 2, 8, 4, 10, 1, 7, 3, 9, 5, 11]));
    folder.run("x=x.npy --save x=x.bin").ok();
    assert_eq!(folder.read("x.bin"), (0..12).collect::<Vec<u8>>());
    folder.write("x.npy", npy_with(1, &header.replace('3', "0"), &[]));
    folder.run("x=x.npy").prints("x: u8[2, 0, 2] = []");
}

#[test]
fn archives_give_arrays_by_key_or_by_name() {
    let folder = Folder::new(SAXPY);
    let a = npy("'<f8'", "()", &2f64.to_le_bytes());
    for method in [CompressionMethod::Stored, CompressionMethod::Deflated] {
        let entries =
            [("a", a.clone()), ("x", one_two()), ("y", one_two()), ("notes", b"text".to_vec())];
        folder.write("all.npz", npz(method, &entries));
        folder.run("--inputs all.npz").prints("y: f32[2] = [3.0, 6.0]");
        folder.run("--inputs all.npz a=1 y=zeros").prints("y: f32[2] = [1.0, 2.0]");
        folder.run("a=all.npz x=all.npz:y y=all.npz").prints("y: f32[2] = [3.0, 6.0]");
    }
    folder.run("a=1 x=all.npz:w y=1").fails("`x`: all.npz has no array `w`");
    folder.run("a=all.npz:x x=1 y=1").fails("`a`: all.npz:x holds an array, not one f32");
    folder.write("a.npy", npy("'<f8'", "()", &0.1f64.to_le_bytes()));
    folder.run("a=a.npy x=1 y=1").fails("`a`: a.npy holds f64, not f32");
}

#[test]
fn raw_files_are_little_endian_elements() {
    let folder = Folder::new("kernel show(x: mut u16[h, 2]) {}");
    for (file, name) in [("x.bin", "x.bin"), ("x.RAW", "x.RAW"), ("x.csv", "raw:x.csv")] {
        folder.write(file, b"a\0b\0c\0d\0");
        folder
            .run(&format!("x={name}"))
            .prints("x: u16[2, 2] = [\n    [97, 98],\n    [99, 100],\n]");
    }
    folder
        .run("x=x.bin h=3")
        .fails("`x` must have the shape [h, 2] = [3, 2], but it has 4 elements");
    folder.write("x.bin", b"abc");
    folder.run("x=x.bin").fails("`x`: x.bin has 3 bytes, which is no whole number of u16");
}

#[test]
fn a_file_of_unknown_format_is_read_only_as_the_user_says() {
    let folder = Folder::new(SHOW);
    for name in ["x.dat", "x.json", "x"] {
        folder.write(name, "1.0\n2.0\n");
        folder.run(&format!("x={name}")).fails(&format!(
            "write `table:{name}` for numbers as text, or `raw:{name}` for little-endian f32"
        ));
        folder.run(&format!("x=table:{name}")).prints(ONE_TWO);
        folder.write(name, floats(&[1.0, 2.0]));
        folder.run(&format!("x=raw:{name}")).prints(ONE_TWO);
    }
    folder.run("x=absent.dat").fails("cannot read absent.dat");
    folder.run("x=absent.csv:price").fails("cannot read absent.csv:");
    folder.write("x.csv", floats(&[1.0, 2.0]));
    folder.run("x=x.csv").fails("x.csv: it is not text");
}

#[test]
fn a_numpy_file_under_a_raw_name_is_refused() {
    let folder = Folder::new(SHOW);
    folder.write("x.bin", one_two());
    folder.run("x=x.bin").fails("x.bin is named as a raw file, but starts as a .npy file");
    folder.write("x.bin", b"PK\x03\x04");
    folder.run("x=x.bin").fails("starts as a .npz file");
    folder.run("x=raw:x.bin --save x=y.bin").ok();
    assert_eq!(folder.read("y.bin"), b"PK\x03\x04");
}

#[test]
fn bytes_take_any_file_as_it_is_but_a_csv_or_tsv() {
    let folder = Folder::new("kernel show(x: mut u8[n]) {}");
    for name in ["x.txt", "x.json", "x", "x.csv", "x.tsv"] {
        folder.write(name, "7\n");
    }
    for name in ["x.txt", "x.json", "x", "raw:x.csv"] {
        folder.run(&format!("x={name} --save x={name}")).prints("x: u8[2] = [55, 10]");
    }
    for name in ["x.csv", "x.tsv", "table:x.txt", "table:x:0"] {
        folder.run(&format!("x={name}")).prints("x: u8[1] = [7]");
    }
}

#[test]
fn odd_paths_are_paths() {
    let folder = Folder::new(SHOW);
    for name in [
        "a b=c:d.npy",
        "2024,01.npy",
        "[old].npy",
        "é.NPY",
        "x.npz:y.npy",
        "sorted:1.npy",
        "@1.npy",
    ] {
        folder.write(name, one_two());
        folder.run(&format!("'x={name}' '--save=x=new {name}'")).prints(ONE_TWO);
        assert_eq!(folder.read(&format!("new {name}")), one_two());
    }
    folder.write(
        "a:b c.npz",
        npz(CompressionMethod::Stored, &[("k:1", one_two()), ("other", vec![])]),
    );
    folder.run("'x=a:b c.npz:k:1'").prints(ONE_TWO);
    folder.write("my k=1:2.loop", SHOW);
    folder.stripmine("run 'my k=1:2.loop' x=1,2").prints(ONE_TWO);
    for quoted in ["\"a b=c:d.npy\"", "“a b=c:d.npy”"] {
        folder.write("k.loop", format!("// args: x={quoted}\n{SHOW}"));
        folder.run("").prints(ONE_TWO);
    }
}

#[test]
fn another_type_is_refused_with_the_way_to_convert_it() {
    let folder = Folder::new(SHOW);
    folder.write("x.npy", npy("'<f8'", "(1,)", &[0; 8]));
    folder
        .run("x=x.npy")
        .fails("`x`: x.npy holds f64, not f32\nhelp: convert it with `array.astype(np.float32)`");
    folder.write("x.npy", npy("'<c8'", "(1,)", &[0; 8]));
    folder.run("x=x.npy").fails("holds NumPy's type `c8`, not f32");
    for descr in ["'|O'", "[('a', '|O')]"] {
        folder.write("x.npy", npy(descr, "(1,)", b"\x80\x04N."));
        folder.run("x=x.npy").fails("`x`: x.npy holds pickled Python objects");
    }
}

#[test]
fn a_file_cut_anywhere_is_one_clear_error() {
    let folder = Folder::new(SHOW);
    let archive = npz(CompressionMethod::Deflated, &[("x", one_two())]);
    for (name, whole) in [("x.npy", one_two()), ("x.npz", archive)] {
        for length in [0, 3, 7, 9, 40, whole.len() - 5, whole.len() - 3] {
            folder.write(name, &whole[..length]);
            let outcome = folder.run(&format!("x={name} -o out.npz"));
            assert!(outcome.stderr.starts_with("error: `x`: "), "{outcome:?}");
            outcome.fails("truncated");
        }
    }
    assert_eq!(folder.files(), ["k.loop", "x.npy", "x.npz"]);
}

#[test]
fn headers_are_not_believed() {
    let folder = Folder::new(SHOW);
    for (file, message) in [
        (npy("'<f4'", "(1000000000000,)", &[0; 8]), "too few for the shape [1000000000000]"),
        (npy("'<f4'", "(4611686018427387904,)", &[]), "truncated"),
        (npy("'<f4'", "(-1,)", &[]), "header is damaged"),
        (npy(&"[".repeat(30_000), "(1,)", &[]), "header is damaged"),
        (b"\x93NUMPY\x02\0\xff\xff\xff\xff".to_vec(), "header claims to be 4294967295 bytes"),
        (b"\x93NUMPY\x09\0\0\0".to_vec(), "version is 9"),
        (b"1.0, 2.0, 3.0\n".to_vec(), "not in NumPy's .npy format"),
    ] {
        folder.write("x.npy", file);
        folder.run("x=x.npy").fails(message);
    }
}

#[test]
fn a_flipped_bit_in_an_archive_is_noticed() {
    let folder = Folder::new(SHOW);
    let mut archive = npz(CompressionMethod::Stored, &[("x", one_two())]);
    let data = archive.windows(8).position(|window| window == floats(&[1.0, 2.0])).unwrap();
    archive[data] ^= 1;
    folder.write("x.npz", archive);
    folder.run("x=x.npz").fails("`x`: cannot read x.npz:x");
}

#[test]
fn structured_arrays_load_when_their_offsets_match() {
    let folder = Folder::new("record Pair { tag: u8, at: i16[2] } kernel show(x: mut Pair[n]) {}");
    let aligned = "[('tag', '|u1'), ('', '|V1'), ('at', '<i2', (2,))]";
    let expected = npy(aligned, "(1,)", &[7, 0xee, 1, 0, 2, 0]);
    folder.write("x.npy", npy(&aligned.replace('<', ">"), "(1,)", &[7, 0xee, 0, 1, 0, 2]));
    folder.run("x=x.npy -o out.npy").prints("x: Pair[1] = [\n    {tag: 7, at: [1, 2]},\n]");
    assert_eq!(folder.read("out.npy"), expected);

    for (from, to, message) in [
        ("('', '|V1'), ", "", "has the field `at` at offset 1, but `Pair` has it at 2"),
        ("'<i2'", "'<u2'", "holds u16 in the field `at`, not i16"),
        ("(2,)", "(1,)", "has the shape [1] for the field `at`, not [2]"),
        ("'tag'", "'kind'", "has no field `tag`, but a field `kind`"),
        ("'tag'", r#"'it\'s "é"\\'"#, r#"a field `it\'s ""#),
        ("('tag'", "(\"it's\", '<U3'), ('tag'", "has a field `it's`, which `Pair` lacks"),
        ("('', '|V1')", "('more', '|u1')", "has a field `more`, which `Pair` lacks"),
        ("))]", ")), ('', '|V2')]", "the padding after the field `at` differs"),
    ] {
        folder.write("x.npy", npy(&aligned.replace(from, to), "(1,)", &[0; 32]));
        let outcome = folder.run("x=x.npy");
        assert!(
            outcome.stderr.contains("np.dtype([('tag', '|u1'), ('at', '<i2', (2,))], align=True)")
        );
        outcome.fails(message);
    }
}

#[test]
fn a_field_with_an_accent_is_named_in_either_encoding() {
    let folder = Folder::new("record R { cafe: u8 } kernel show(x: R[n]) {}");
    let header = "{'descr': [('café', '|u1')], 'fortran_order': False, 'shape': (1,), }";
    let latin1 = npy_with(1, &header.replace('é', "?"), &[0]);
    let latin1 = latin1.into_iter().map(|byte| if byte == b'?' { 0xe9 } else { byte }).collect();
    for file in [latin1, npy_with(3, header, &[0; 2])] {
        folder.write("x.npy", file);
        folder.run("x=x.npy").fails("has no field `cafe`, but a field `café`");
    }
}
