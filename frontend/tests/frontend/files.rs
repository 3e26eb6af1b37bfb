//! Files as people save them.

use stripmine_frontend::decode;

use crate::support::{compile, errors};

const TEXT: &str = "// größe\nkernel k() {\n\treturn; }";

#[test]
fn every_encoding_gives_the_same_text() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let marked = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
    let files: [Vec<u8>; 5] = [
        TEXT.into(),
        TEXT.replace('\n', "\r").into(),
        marked.clone().into(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
    ];
    for file in files {
        assert_eq!(decode(&file), TEXT, "{file:?}");
    }
    assert_eq!(decode(&[0xff, 0xfe, b'a', 0, b'b']), "a\u{fffd}");
}

#[test]
fn text_that_was_not_decoded_compiles_too() {
    assert_eq!(compile("\u{feff}kernel k() {\r\n} // 向量 “x”\r\n/* ∑ */").kernels.len(), 1);
    assert!(compile("").kernels.is_empty());
}

#[test]
fn pasted_characters_are_named_and_cause_no_other_error() {
    let found = errors("kernel k(x: f32)\u{a0}-> f32 { x − 1 }");
    assert!(found.contains("non-breaking space (U+00A0)"), "{found}");
    assert!(
        found.contains("Unicode minus sign (U+2212)") && found.contains("replace `−` with `-`")
    );
    assert_eq!(found.matches("error:").count(), 2, "{found}");
    assert!(errors("const A: u8 = b‘a’;").contains("smart quote (U+2018)"));
}

#[test]
fn a_byte_that_is_not_utf8_may_stand_only_in_a_comment() {
    let commented = decode(b"// gr\xf6\xdfe \xe9\nkernel a() {} /* \xe9*/ kernel b() {}");
    assert_eq!(compile(&commented).kernels.len(), 2);
    for (file, message) in [
        (&b"const A: u8 = b'\xe9';"[..], "a byte in this literal is not UTF-8"),
        (b"const A: u8[2] = b\"a\xe9\";", "a byte in this literal is not UTF-8"),
        (b"const A: i8 = \x961;", "save the file as UTF-8"),
        (b"k\0e\0r\0", "save the file as UTF-8"),
    ] {
        let found = errors(&decode(file));
        assert!(found.contains(message), "{found}");
    }
}
