//! A short view of an array.

use crate::{Element, Value};

use super::{View, type_name};

/// About how many scalars a view may have before the middle of each dimension is left out.
const BUDGET: u64 = 64;

/// `y: f32[3] = [6.0, 9.0, 12.0]`, with one line for each row or record of a larger array.
pub fn named(name: &str, array: View) -> String {
    let head = format!("{name}: {} =", type_name(array.element, array.shape));
    let is_record = array.element.as_scalar().is_none();
    let edge = match array.shape.len() {
        _ if array.length() <= BUDGET && !is_record => BUDGET,
        0 | 1 if !is_record => 4,
        0..=2 => 3,
        _ => 1,
    };
    if array.bytes.is_empty() || array.shape.len() + usize::from(is_record) < 2 {
        return format!("{head} {}\n", one_line(array, edge));
    }
    format!("{head} [\n    {},\n]\n", items(array, edge).join(",\n    "))
}

fn one_line(array: View, edge: u64) -> String {
    match (array.shape, array.element) {
        ([], Element::Scalar(ty)) => Value::read(*ty, array.bytes).to_string(),
        ([], Element::Record(record)) => {
            let fields = record.fields.iter().map(|field| {
                let bytes = &array.bytes[field.offset as usize..][..field.size as usize];
                let view = View { element: &field.element, shape: &field.shape, bytes };
                format!("{}: {}", field.name, one_line(view, edge))
            });
            format!("{{{}}}", fields.collect::<Vec<_>>().join(", "))
        }
        _ if array.bytes.is_empty() => "[]".to_owned(),
        _ => format!("[{}]", items(array, edge).join(", ")),
    }
}

/// The first and the last `edge` items of the outermost dimension.
fn items(array: View, edge: u64) -> Vec<String> {
    let (extent, shape) = (array.shape[0], &array.shape[1..]);
    let stride = array.bytes.len() / extent as usize;
    let item = |k: u64| {
        let bytes = &array.bytes[k as usize * stride..][..stride];
        one_line(View { shape, bytes, ..array }, edge)
    };
    if extent <= 2 * edge + 1 {
        return (0..extent).map(item).collect();
    }
    let (first, last) = ((0..edge).map(item), (extent - edge..extent).map(item));
    first.chain(["…".to_owned()]).chain(last).collect()
}
