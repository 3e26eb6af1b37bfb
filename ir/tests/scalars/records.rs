use std::mem::offset_of;

use stripmine_ir::Scalar::*;
use stripmine_ir::{Element, Record};

fn record(packed: bool, fields: &[(Element, &[u64])]) -> Option<Record> {
    let members =
        fields.iter().map(|(element, shape)| (String::new(), element.clone(), shape.to_vec()));
    Record::new("R".to_owned(), packed, members)
}

fn of(scalars: &[(stripmine_ir::Scalar, u64)], packed: bool) -> Record {
    let fields =
        scalars.iter().map(|(ty, length)| (Element::Scalar(*ty), std::slice::from_ref(length)));
    record(packed, &fields.collect::<Vec<_>>()).unwrap()
}

/// The offsets, then the size and the alignment.
fn layout(record: &Record) -> Vec<usize> {
    let offsets = record.fields.iter().map(|field| field.offset);
    offsets.chain([record.size, record.align]).map(|bytes| bytes as usize).collect()
}

#[test]
fn padding_goes_before_a_field_and_at_the_end() {
    let edge = [(I32, 4), (U64, 1), (U64, 1), (I32, 1)];
    assert_eq!(layout(&of(&edge, false)), [0, 16, 24, 32, 40, 8]);
    assert_eq!(layout(&of(&edge, true)), [0, 16, 24, 32, 36, 1]);
    let doubles = of(&[(U32, 1), (I32, 1), (U32, 1), (U32, 1024), (F64, 1024)], false);
    assert_eq!(doubles.fields[4].offset, 4112);
    let words = of(&[(U32, 1), (I32, 1), (U32, 1), (U8, 1026), (U32, 512)], false);
    assert_eq!(words.fields[4].offset, 1040);
}

#[test]
fn nested_records_are_laid_out_as_repr_c() {
    #[repr(C)]
    struct Inner(f64, bool);
    #[repr(C, packed)]
    struct Tight(u8, u32);
    #[repr(C)]
    struct Outer(u8, [[Inner; 3]; 2], i8, Tight, u16);

    let inner = Element::Record(of(&[(F64, 1), (Bool, 1)], false).into());
    let tight = Element::Record(of(&[(U8, 1), (U32, 1)], true).into());
    let [byte, short] = [U8, U16].map(Element::Scalar);
    let fields: [(_, &[u64]); 5] =
        [(byte.clone(), &[]), (inner, &[2, 3]), (byte, &[]), (tight, &[]), (short, &[])];
    let expected = [
        offset_of!(Outer, 0),
        offset_of!(Outer, 1),
        offset_of!(Outer, 2),
        offset_of!(Outer, 3),
        offset_of!(Outer, 4),
        size_of::<Outer>(),
        align_of::<Outer>(),
    ];
    assert_eq!(layout(&record(false, &fields).unwrap()), expected);
}

#[test]
fn a_record_that_no_memory_could_hold_is_refused() {
    assert_eq!(record(false, &[(Element::Scalar(F64), &[1 << 46])]), None);
    assert_eq!(record(false, &[(Element::Scalar(F64), &[1 << 40, 1 << 40])]), None);
}
