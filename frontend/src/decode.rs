//! Bytes to text, for sources and for tables of data.

/// The text of a file in UTF-8, or in UTF-16 with a byte-order mark. The mark is dropped, and every
/// line ends in `\n`.
///
/// A byte that cannot be decoded becomes [`char::REPLACEMENT_CHARACTER`]. That does no harm in a
/// comment, so the reader of the text refuses it only where it would change a value.
pub fn decode(bytes: &[u8]) -> String {
    let (text, ..) = encoding_rs::UTF_8.decode(bytes);
    if text.contains('\r') { text.replace("\r\n", "\n").replace('\r', "\n") } else { text.into() }
}
