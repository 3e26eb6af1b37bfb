//! Tables of text, as NumPy, pandas and spreadsheets write them.

use crate::support::{Folder, Outcome, npy};

const RECORDS: &str = "record Tag { on: bool, id: u8 } record P { at: f32[2], tag: Tag }";

/// Loads `x.csv` and then `pick` as a parameter of type `ty`.
fn load(ty: &str, table: impl AsRef<[u8]>, pick: &str) -> Outcome {
    let folder = Folder::new(&format!("{RECORDS} kernel show(x: mut {ty}) {{}}"));
    folder.write("x.csv", table);
    folder.run(&format!("--interpret 'x=x.csv{pick}'"))
}

/// The values that were loaded, on one line.
#[track_caller]
fn values(ty: &str, table: impl AsRef<[u8]>, pick: &str) -> String {
    let shown = load(ty, table, pick).ok();
    shown
        .split_once("= ")
        .unwrap()
        .1
        .trim()
        .replace(",\n]", "]")
        .replace(",\n    ", ", ")
        .replace("\n    ", "")
}

#[test]
fn a_vector_is_a_column_or_a_row() {
    for table in [
        "1.5\n2.5\n3.5\n",
        "\u{feff}1.5\r\n\r\n2.5\r\n  \r\n3.5",
        "1.5\r2.5\r3.5\r",
        "1.5,2.5,3.5\n",
        "  1.5   2.5 3.5 \n",
        "1,5;2,5;3,5",
        "# unit price\n1.500000000000000000e+00\n#9\n2.5 # a note, too\n  # more\n+3.5E0\n# end",
        "unit price\n1.5\n2.5\n3.5\n",
        "Preis\n1,5\n2,50\n3,5\n",
        "\"1,5\"\n\"2,5\"\n\"3,5\"\n",
        ",0\n0,1.5\n1,2.5\n2,3.5\n",
        "\"\",\"x\"\n\"a\",1.5\n\"b\",2.5\n\"c\",3.5\n",
        ";;\n;x;\n;1,5;\n;2,5\n;3,5;;\n;;\n;;\n",
    ] {
        assert_eq!(values("f32[n]", table, ""), "[1.5, 2.5, 3.5]", "{table:?}");
    }
    assert_eq!(values("i32[n]", "0\n5\n3\n", ""), "[0, 5, 3]");
}

#[test]
fn a_matrix_has_any_separator() {
    for table in [
        "1.5,-2\n3,4000\n",
        "1.5, -2\n3, 4e3\n",
        "a b\n 1.5   -2\n   3 4000\n",
        "a\tb\t\n1.5\t-2\t\n3\t4000\t\n",
        "a, net;b\n1,5;−2\n3;4.000\n",
        "sep=;\n1,5;-2\n3;4\u{a0}000,0\n",
        "1.5;-2\n3;4'000\n",
        "\"a\",\"b\nc\"\n\"1.5\",\"-2\"\n\"3\",\"4,000\"\n",
        ",0,1\n0,1.5,-2.0\n1,3.0,4000.0\n",
        "\ta\tb\n2024-01-01\t1.5\t-2\n2024-01-02\t3\t4000\n",
    ] {
        assert_eq!(values("f64[h, w]", table, ""), "[[1.5, -2.0], [3.0, 4000.0]]", "{table:?}");
    }
    assert_eq!(values("i8[h, w]", "0,1\n2,3\n", ""), "[[0, 1], [2, 3]]");
    assert_eq!(values("i8[h, w]", "# data\n0,1\n1,0\n", ""), "[[0, 1], [1, 0]]");
}

#[test]
fn columns_are_picked_by_name_or_number() {
    let table = "item,unit price,a:b,2024\n\"x, \"\"y\"\"\",1.5,2,3\n\"#1\n# z\",4.5,5,6\n";
    assert_eq!(values("f32[n]", table, ":unit price"), "[1.5, 4.5]");
    assert_eq!(values("f32[n]", table, ":a:b"), "[2.0, 5.0]");
    assert_eq!(values("u8[h, w]", table, ":2024,a:b"), "[[3, 2], [6, 5]]");
    assert_eq!(values("u8[n]", "ann,1\nbob,2\n", ":1"), "[1, 2]");
    assert_eq!(values("u8[n]", "# made today\n# a b\n1 2\n3 4\n", ":b"), "[2, 4]");
    assert_eq!(values("u8[n]", "A ,B \n1,2\n3,4\n", ":b"), "[2, 4]");
    load("u8[n]", "a,b\n1,2\n", "").fails("write `x.csv:COLUMN`, with `a`, `b`, or a number");
    load("u8[n]", "a,b\n1,2\n", ":c").fails("it has no column `c`");
    load("u8[n]", "Title,\n,\na,b\n1,2\n", ":b").fails("line 3: `b` stands here, but a header");
    load("u8[n]", "a,b\n1,2\n", ":2").fails("it has no column `2`");
    load("u8[n]", "a,a\n1,2\n", ":a").fails("it has several columns `a`");
}

#[test]
fn other_encodings_load_or_are_named() {
    let text = "\u{feff}Größe\tPreis\r\n1\t1.234,5\r\n2\t7\r\n";
    for order in [u16::to_le_bytes, u16::to_be_bytes] {
        let bytes: Vec<u8> = text.encode_utf16().flat_map(order).collect();
        assert_eq!(values("f32[n]", &bytes, ":Preis"), "[1234.5, 7.0]");
        assert_eq!(values("u8[n]", &bytes, ":Größe"), "[1, 2]");
    }
    let latin1 = b"Gr\xf6\xdfe;Preis\n1;2,5\n1\xa0000;3\n";
    assert_eq!(values("f32[n]", latin1, ":Preis"), "[2.5, 3.0]");
    load("f32[n]", latin1, ":Größe").fails("its header is not UTF-8");
    load("f32[n]", latin1, ":0").fails("save the file as UTF-8");
}

#[test]
fn values_are_exact_or_rounded_once() {
    // Through `f64`, this would be a tie, and round down to 1.
    assert_eq!(values("f32[n]", "1.00000005960464478\n", ""), "[1.0000001]");
    assert_eq!(values("f32[n]", "NaN\n-inf\nInfinity\n-0\n", ""), "[nan, -inf, inf, -0.0]");
    assert_eq!(values("bool[n]", "True\nFALSE\n1.0e+00\n0\n", ""), "[true, false, true, false]");
    let integers = "18446744073709551615\n1.8446744073709551614e+19\n-0.0\n1,200\n300e-2\n";
    assert_eq!(
        values("u64[n]", format!("n\n{integers}"), ""),
        "[18446744073709551615, 18446744073709551614, 0, 1200, 3]"
    );
    for (ty, cell, message) in [
        ("i32", "2.5", "`2.5` is not a whole number"),
        ("i32", "1e-400", "is not a whole number"),
        ("i32", "nan", "`nan` is not a valid i32"),
        ("i32", "True", "`True` is not a valid i32"),
        ("u8", "256", "`256` does not fit u8"),
        ("u8", "-1", "`-1` does not fit u8"),
        ("i64", "1e400", "`1e400` does not fit i64"),
        ("f32", "1e39", "`1e39` does not fit f32"),
        ("bool", "2", "`2` does not fit bool"),
    ] {
        load(&format!("{ty}[n]"), format!("1\n{cell}\n"), "").fails(message);
    }
}

#[test]
fn a_cell_that_is_no_number_is_an_error_with_its_line() {
    for (table, pick, message) in [
        ("# c\n\n1\n\n# d\nabc\n", "", "x.csv: line 6: `abc` is not a valid f32"),
        ("a,b\n\"x\ny\",1\nz,\n", ":b", "line 4, column `b`: the cell is empty"),
        ("a,b\n1,2\n,\n3,4\n", ":a", "line 3, column `a`: the cell is empty"),
        ("x\n1.5\n\"\"\n", "", "line 3: the cell is empty"),
        ("NA\n1\n", "", "line 1: `NA` is not a valid f32"),
        ("1O\n1\n", "", "line 1: `1O`"),
        ("x\n5%\n", "", "line 2: `5%`"),
        ("x\n1.5kg\n", "", "line 2: `1.5kg`"),
        ("a;b\n12,34,5;1\n", ":a", "line 2, column `a`: `12,34,5`"),
        ("ann,\nbob,2\n", ":1", "line 1, column 1: the cell is empty"),
        ("a,b\n1,2\n3\n", ":a", "line 3: it has 1 cell, but line 1 has 2"),
        ("a,b\n1,2\n3,4,5\n", ":a", "line 3: it has 3 cells, but line 1 has 2"),
        ("a,b\n1,\"x\n2,y\n", ":a", "line 2: a quotation does not end"),
        ("", "", "it has no rows"),
        ("hello\n", "", "it has no rows"),
    ] {
        load("f32[n]", table, pick).fails(message);
    }
}

#[test]
fn nothing_ambiguous_is_guessed() {
    for (ty, table, pick, message) in [
        ("f32[n]", "x\n1,234\n5\n", "", "line 2: `1,234` could be 1234 or 1.234"),
        ("f32[n]", "a;b\n1.234;1\n", ":a", "`1.234` could be 1.234 or 1234"),
        ("f32[n]", "a\tb\n1.234\t2,5\n", ":a", "`1.234` could be 1.234 or 1234"),
        ("i32[n]", "1.000\n2\n", "", "`1.000` could be 1.000 or 1000"),
        ("f32[h, w]", "1.5;2\n2,5;3\n", "", "`2,5` has another decimal mark than `1.5` on line 1"),
        ("f32[n]", "1,5\n2,5\n", "", "if the commas are decimal, put a name above"),
        ("f32[n]", "2\n1,5\n", "", "one column with decimal commas"),
        ("f32[n]", "1,5\n", "", "`1,5` could be two numbers or one"),
        ("f32[h, w]", "Title\n1,5\n2,5\n", "", "line 2: it has 2 cells"),
        ("f32[h, w]", "0,1\n0.5,1.5\n", "", "line 1: it could be data, or the column numbers"),
        ("f32[n]", "0\n0.5\n1.0\n", "", "line 1: it could be data, or the column numbers"),
        ("f32[n]", "time,7\n1,2\n", ":1", "line 1: `time` could be the name of a column"),
        ("f32[n]", "about 1.5\n2\n", "", "line 1: `about 1.5` could be the name of a column"),
        ("f32[h, w]", "0 1\n0.5 1.5\n", "", "line 1: it could be data, or the column numbers"),
        ("f32[n]", "1\n#N/A\n2\n", "", "line 2: `#N/A` could start a comment or a row"),
        ("f32[n]", "a,b\n#DIV/0!,1\n2,3\n", ":b", "line 2: `#DIV/0!` could start"),
        ("f32[n]", "id,b\n#7,1\nx,3\n", ":b", "line 2: `#7` could start"),
        ("f32[n]", "a,b\nx,1\ny,2\nTotal,3\n", ":b", "line 4: `Total` could be data"),
    ] {
        load(ty, table, pick).fails(message);
    }
    assert_eq!(values("f32[n]", "1.234\n2.345\n", ""), "[1.234, 2.345]");
    assert_eq!(values("f32[n]", "a;b\n1.234;2,5\n", ":a"), "[1234.0]");
    assert_eq!(values("f32[n]", "x\n1,234\n0,125\n", ""), "[1.234, 0.125]");
}

#[test]
fn a_record_is_a_row() {
    for (table, pick) in [
        ("1.5 2 true 7\n", ""),
        (",tag.id,note,at[1],at[0],tag.on\n0,7,hello,2,1.5,True\n", ""),
        ("# tag.on,tag.id,at[0],at[1]\n1,7,1.5,2\n", ""),
        ("id;x;y;on\n7;1,5;2;TRUE\n", ":x,y,on,id"),
    ] {
        let expected = "{at: [1.5, 2.0], tag: {on: true, id: 7}}";
        assert_eq!(values("P[n]", table, pick), format!("[{expected}]"));
        assert_eq!(values("P", table, pick), expected);
    }
    load("Tag[n]", "id,off\n1,1\n", "").fails("it has no column `on`");
    load("Tag[n]", "1,1,1\n", "").fails("it gives 3 columns for on, id");
    load("Tag[n]", "1\n", "").fails("it has 1 column, but `Tag` has 2 values");
}

#[test]
fn a_scalar_is_one_cell() {
    let folder = Folder::new("kernel k(a: f64) -> f64 { a }");
    folder.write("a.csv", "gain,bias\n0.1,2\n");
    folder.run("a=a.csv:gain -o b.csv").prints("return0: f64 = 0.1");
    folder.run("a=b.csv").prints("return0: f64 = 0.1");
    folder.run("a=a.csv").fails("it has 1 row of 2 values, not one f64");
}

#[test]
fn more_dimensions_need_a_comment() {
    assert_eq!(values("u8[a, b, c]", "# shape: (2, 1, 2)\n1,2\n3,4\n", ""), "[[[1, 2]], [[3, 4]]]");
    load("u8[a, b, c]", "1,2\n3,4\n", "").fails("`# shape: (2, 3, 4)`");
    for shape in ["(2, 2, 1)", "(3, 1, 2)", "(0, 1, 2)"] {
        load("u8[a, b, c]", format!("# shape: {shape}\n1,2\n3,4\n"), "").fails("its comment gives");
    }
}

/// Saves what `arguments` give as tables, and expects the same `.npy` file from each of those.
fn assert_reads_back(folder: &Folder, arguments: &str) {
    folder.run(&format!("--interpret {arguments} -o a.npy --save x=a.csv --save x=a.tsv")).ok();
    for table in ["a.csv", "a.tsv"] {
        folder.run(&format!("--interpret x={table} -o b.npy")).ok();
        let text = String::from_utf8(folder.read(table)).unwrap();
        assert!(folder.read("b.npy") == folder.read("a.npy"), "{arguments}:\n{text}");
    }
}

#[test]
fn saved_tables_read_back_to_the_same_shape() {
    for element in ["f32", "i64", "u8", "bool", "P"] {
        for (extents, all_sizes) in [
            ("a", &["a=0", "a=1", "a=2", "a=9"][..]),
            ("a, b", &["a=0 b=3", "a=3 b=0", "a=1 b=2", "a=3 b=1", "a=3 b=4"]),
            ("a, b, c", &["a=2 b=3 c=2"]),
        ] {
            let folder =
                Folder::new(&format!("{RECORDS} kernel k(x: mut {element}[{extents}]) {{}}"));
            for sizes in all_sizes {
                assert_reads_back(&folder, &format!("{sizes} x=random"));
            }
        }
    }
    let folder = Folder::new("kernel k(x: mut i32[h, w]) {}");
    assert_reads_back(&folder, "x=[[0,1],[1,0]]");
    folder.run("x=[[1,2],[3,4]] -o table:-").prints("1,2\n3,4");
    let folder = Folder::new(&format!("{RECORDS} kernel k(x: mut P) {{}}"));
    folder.run("x=([1,2],(true,3)) -o table:-").prints("at[0],at[1],tag.on,tag.id\n1.0,2.0,true,3");
}

#[test]
fn saved_floats_read_back_to_the_same_bits() {
    for (ty, descr, size, fraction_bits) in [("f32", "'<f4'", 4, 23), ("f64", "'<f8'", 8, 52)] {
        let folder = Folder::new(&format!("kernel k(x: mut {ty}[n]) {{}}"));
        let (sign, quiet) = (1u64 << (8 * size - 1), 1u64 << (fraction_bits - 1));
        let infinity = sign - 2 * quiet;
        let corners = [0, 1, infinity - 1, infinity, infinity + 1, infinity + quiet, sign - 1];
        let mut rng = fastrand::Rng::with_seed(1);
        let all = corners.into_iter().chain((0..5000).map(|_| rng.u64(..sign)));
        let bytes: Vec<u8> = (all.flat_map(|bits| [bits, bits | sign]))
            .flat_map(|bits| bits.to_le_bytes()[..size].to_vec())
            .collect();
        folder.write("x.npy", npy(descr, &format!("({},)", bytes.len() / size), &bytes));
        assert_reads_back(&folder, "x=x.npy");
    }
}
