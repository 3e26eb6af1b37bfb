//! `stripmine layout`, and what a layout promises.

use serde_json::json;

use crate::support::Folder;

const RECORDS: &str = "
record Edge { faces: i32[4], head: u64, tail: u64, reverse: i32 }
packed record Wire { faces: i32[4], head: u64, tail: u64, reverse: i32 }
record Wide { a: i32, b: u32, c: f32, words: u32[1024], doubles: f64[1024] }
record Odd { a: i32, b: u32, c: f32, bytes: u8[1026], words: u32[512] }";

#[test]
fn records_are_laid_out_as_in_c() {
    let layout = Folder::new(RECORDS).stripmine("layout k.loop --format json").json();
    let summary = |record: &serde_json::Value| {
        let last = record["fields"].as_array().unwrap().last().unwrap();
        json!([
            record["name"],
            record["size"],
            record["align"],
            last["name"],
            last["offset"],
            last["size"]
        ])
    };
    let records: Vec<_> = layout["records"].as_array().unwrap().iter().map(summary).collect();
    let expected = [
        json!(["Edge", 40, 8, "reverse", 32, 4]),
        json!(["Wire", 36, 1, "reverse", 32, 4]),
        json!(["Wide", 12304, 8, "doubles", 4112, 8192]),
        json!(["Odd", 3088, 4, "words", 1040, 2048]),
    ];
    assert_eq!(records, expected);
}

#[test]
fn the_table_shows_padding() {
    let outcome =
        Folder::new("record R { tag: u8, weight: f64, count: u16 }").stripmine("layout k.loop");
    assert_eq!(outcome.stderr, "");
    outcome.prints(
        "record R: size 24, align 8, 13 bytes of padding
  offset  size  align  field
       0     1      1  tag: u8
       1     7         (padding)
       8     8      8  weight: f64
      16     2      2  count: u16
      18     6         (padding)",
    );
}

#[test]
fn packed_fields_that_are_misaligned_get_a_warning() {
    let folder = Folder::new("packed record P { tag: u8, value: u16, end: u8 }");
    folder
        .stripmine("layout k.loop")
        .notes("`P.value` is misaligned: its offset, 1, is not a multiple of 2");
    let outcome = Folder::new(RECORDS)
        .stripmine("layout k.loop")
        .notes("`Wire.head` is misaligned in an array");
    assert_eq!(outcome.stderr.matches("warning").count(), 2, "{}", outcome.stderr);
}

#[test]
fn writing_one_field_never_changes_its_neighbours() {
    for (packed, size, offset) in [("", 16, 2), ("packed", 11, 1)] {
        let folder = Folder::new(&format!(
            "{packed} record R {{ tag: u8, count: u16, weight: f64 }}
             kernel clear(r: mut R[n]) {{ for i in 0..n {{ r[i].count = 0; }} }}"
        ));
        let mut record = vec![0xff; size];
        folder.write("r.bin", record.repeat(100));
        folder.run("r=r.bin --misalign 3 --save r=r.bin").ok();
        record[offset..offset + 2].fill(0);
        assert_eq!(folder.read("r.bin"), record.repeat(100));
    }
}
