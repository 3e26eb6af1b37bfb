//! Files as people save them.

use stripmine_frontend::decode;

use crate::support::{compile, errors};

const TEXT: &str = "// größe\nkernel k() {\n\treturn; }";

#[test]
fn every_encoding_gives_the_same_text() {
    let utf16 =
        |text: &str, bytes: fn(u16) -> [u8; 2]| text.encode_utf16().flat_map(bytes).collect();
    let marked = format!("\u{feff}{}", TEXT.replace('\n', "\r\n"));
    let files: [Vec<u8>; 8] = [
        TEXT.into(),
        TEXT.replace('\n', "\r").into(),
        marked.clone().into(),
        TEXT.chars().map(|character| character as u8).collect(),
        utf16(&marked, u16::to_le_bytes),
        utf16(&marked, u16::to_be_bytes),
        utf16(TEXT, u16::to_le_bytes),
        utf16(TEXT, u16::to_be_bytes),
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
    assert!(errors(&decode(b"const A: u8 = b\x91a\x92;")).contains("smart quote (U+2018)"));
}
