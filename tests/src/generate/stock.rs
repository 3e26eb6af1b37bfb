//! The names that a generated body may use without declaring them. A kernel gets those that it uses.

use super::Generator;

/// Each with the form of its argument, where random values would not do.
const PARAMETERS: &[(&str, &str)] = &[
    ("k: $T", ""),
    ("flag: bool", ""),
    ("d: i64", "$(0..70 ? -3..70 ? 0..6)"),
    ("e: i64", "$(1..5 ? 1..5 ? 1..5 ? -1..3)"),
    ("x: $T[n]", ""),
    ("y: $T[n]", ""),
    ("w: $U[n]", ""),
    ("a: mut $(restrict ? ? ? ? ? ? ? ) $T[n]", ""),
    ("b: $(mut ? out) $T[n]", ""),
    ("c: mut $U[n]", ""),
    ("wide: mut $W[n]", ""),
    ("long: $T[8 * n + 8]", ""),
    ("spread: mut $T[8 * n + 8]", ""),
    ("group: $T[n, $G]", ""),
    ("groups: mut $T[n, $G]", ""),
    ("shorter: mut $T[max(n - 2, 0)]", ""),
    ("evens: $T[(n + 1) / 2]", ""),
    ("lower: mut $T[max((h - 1) * m + min(h, m), 0) * min(h, 1)]", ""),
    ("upper: mut $T[min(h, m) * m]", ""),
    ("banded: mut $T[max(h * (m + 2) - 1, 0)]", ""),
    ("pitched: mut $T[((h - 1) * abs(e) * m + m) * min(h, 1)]", ""),
    ("cell: mut $T[1]", ""),
    ("mask: bool[n]", ""),
    ("marks: mut bool[n]", ""),
    ("bitmap: mut u8[(n + 7) / 8]", ""),
    ("idx: $I[n]", "$(random:0:m ? random:0:m ? sorted:0:m)"),
    ("order: i32[n]", "perm"),
    ("wild: i32[n]", "random:-2:$(m ? 50)"),
    ("starts: i32[h + 1]", "sorted:0:n"),
    ("tiny: $T[64]", ""),
    ("items: mut Item[n]", ""),
    ("state: mut Outer", ""),
    ("row: $T[m]", ""),
    ("bins: mut $T[m]", ""),
    ("column: $T[h]", ""),
    ("sums: mut $T[h]", ""),
    ("p: $T[h, m]", ""),
    ("q: mut $T[h, m]", ""),
    ("o: mut $T[h, m]", ""),
    ("turned: mut $T[m, h]", ""),
    ("square: mut $T[m, m]", ""),
    ("left: $T[h, l]", ""),
    ("right: $T[l, m]", ""),
    ("image: $T[h + 2, m + 3]", ""),
    ("cube: $T[l, h, m]", ""),
    ("block: mut $T[l, h, m]", ""),
    ("rotated: mut $T[m, l, h]", ""),
];

const SIZES: &[(&str, &str)] = &[
    ("n", "$(0..70 ? 0..150 ? 0..300 ? 0..700)"),
    ("m", "$(0..12 ? 1..45 ? 1..80)"),
    ("h", "$(0..7 ? 0..20 ? 0..40)"),
    ("l", "0..10"),
];

/// These are declared first and returned last.
const RESULTS: &[(&str, &str, &str)] = &[
    ("r", "$T", "$(0 ? k ? $lit($T))"),
    ("s", "$T", "$(0 ? 1 ? $lit($T))"),
    ("t", "$U", "$lit($U)"),
    ("total", "$W", "$(0 ? $lit($W))"),
    ("at", "i64", "$(-1 ? 0)"),
    ("count", "i64", "0"),
    ("found", "bool", "$(false ? true ? flag)"),
];

/// An item may use those after it.
const ITEMS: &[(&str, &str)] = &[
    ("Outer", "record Outer { tag: u8, inner: Item, values: $T[37], sum: $T }"),
    (
        "Item",
        "$(packed ? ? ) record Item { $(pad: u8, ? ? ) first: $T, second: $T, other: $U,
         $(gap: $T, ? ? ) pair: $T[2] }",
    ),
    ("TABLE", "const TABLE: $T[16] = [$repeat(4, $lit($T), #, $lit($T), 1#,)];"),
    ("blend", "fn blend(u: $T, v: $U) -> $T {\n$use(u: $T, v: $U)$blending\n}"),
    (
        "first_match",
        "fn first_match(v: $T[z], key: $T) -> i64 {
         for j in 0..z { if v[j] $cmp key { return j; } }\n-1\n}",
    ),
    (
        "update",
        "kernel update(by: $T, v: mut $T[z]) -> $T {\n$use(v[j]: $T, by: $T, j: i64)
         let mut last = by;\nfor j in 0..z { last = v[j]; v[j] = $expr($T); }\nreturn last;\n}",
    ),
];

fn mentions(text: &str, name: &str) -> bool {
    text.split(|c: char| !c.is_alphanumeric() && c != '_').any(|word| word == name)
}

impl Generator {
    /// The whole case around `body`, in which `RETURN` returns the results as they stand.
    pub(super) fn kernel_around(&mut self, body: &str) -> String {
        let results: Vec<_> = RESULTS.iter().filter(|result| mentions(body, result.0)).collect();
        let mut declared = String::new();
        for (name, ty, value) in &results {
            declared += &self.expand(&format!("let mut {name}: {ty} = {value};\n"));
        }
        let names: Vec<_> = results.iter().map(|result| result.0).collect();
        let types: Vec<_> = results.iter().map(|result| self.expand(result.1)).collect();
        let (arrow, exit) = match results.len() {
            0 => (String::new(), "return;".to_owned()),
            1 => (format!(" -> {}", types[0]), format!("return {};", names[0])),
            _ => (format!(" -> ({})", types.join(", ")), format!("return ({});", names.join(", "))),
        };
        let last = if results.is_empty() { "" } else { &exit };
        let body = format!("{declared}{body}{last}").replace("RETURN", &exit);

        let (parameters, arguments) = self.signature(&body);
        let fast = if self.fast { "@fast\n" } else { "" };
        let mut text = format!(
            "// args: {arguments}\n{fast}kernel generated({parameters}){arrow} {{\n{body}\n}}\n"
        );
        for (name, item) in ITEMS {
            if mentions(&text, name) {
                text = text + &self.expand(item) + "\n";
            }
        }
        indented(&text)
    }

    fn signature(&mut self, body: &str) -> (String, String) {
        let (mut parameters, mut arguments) = (Vec::new(), Vec::new());
        for (declaration, form) in PARAMETERS {
            let (name, _) = declaration.split_once(':').expect("a typed parameter");
            if mentions(body, name) {
                parameters.push(self.expand(declaration));
                if !form.is_empty() {
                    arguments.push(format!("{name}={}", self.expand(form)));
                }
            }
        }
        let so_far = format!("{} {} {body}", parameters.join(" "), arguments.join(" "));
        for (size, form) in SIZES.iter().filter(|size| mentions(&so_far, size.0)) {
            let mut extents = parameters.iter().flat_map(|text| text.split(['[', ',', ']']));
            if !extents.any(|extent| extent.trim() == *size) {
                parameters.push(format!("{size}: i64"));
            }
            arguments.push(format!("{size}={}", self.expand(form)));
        }
        (parameters.join(", "), arguments.join(" "))
    }
}

/// Lays out what the templates left ragged.
fn indented(text: &str) -> String {
    let (mut result, mut depth) = (String::new(), 0);
    for line in text.lines().filter(|line| !line.trim().is_empty()) {
        let line = line.split_whitespace().collect::<Vec<_>>().join(" ");
        result += &format!("{}{line}\n", "    ".repeat(depth - usize::from(line.starts_with('}'))));
        depth = depth + line.matches('{').count() - line.matches('}').count();
    }
    result
}
