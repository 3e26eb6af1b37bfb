//! Random C functions: loops in many spellings, around integer arithmetic of mixed types.
//!
//! None does anything undefined under `-fwrapv`. Every counter stays within -8..48, every pointer
//! within its array, and a subscript is either a short sum of counters or masked.

use fastrand::Rng;

const TYPES: [&str; 9] = [
    "int",
    "int",
    "unsigned",
    "long",
    "unsigned long",
    "short",
    "unsigned short",
    "signed char",
    "unsigned char",
];
const COUNTER_TYPES: [&str; 7] =
    ["int", "int", "int", "unsigned", "long", "unsigned long", "short"];

/// `I` is the counter, `L` and `H` are the bounds, `S` is a step and `B` the body.
const LOOPS: [&str; 17] = [
    "for (I = L; I < H; I++) { B }",
    "for (I = L; I <= H; I += S) { B }",
    "for (I = L; H > I; I = S + I) { B }",
    "for (I = L; I + S <= H; I += S) { B }",
    "for (I = L; I < H && I < m + 9; ++I) { B }",
    "for (I = L; I < H && a[I] % 13; I++) { B }",
    "for (I = 0; I != H; ++I) { B }",
    "for (I = H; I > L; I--) { B }",
    "for (I = H + 4; I >= L + 4; I -= S) { B }",
    "for (I = H; I-- > 0;) { B }",
    "I = H; while (I--) { B }",
    "I = H + 1; while (--I) { B }",
    "I = L; while (I++ < H) { B }",
    "I = L; do { B } while (++I < H);",
    "I = H + 1; do { B } while (--I > L);",
    "for (I = L; ; I++) { if (I >= H) break; B }",
    "for (I = L, p = b + 200; I < H; I++, p -= 2) { x += *p; B }",
];

pub fn file(seed: u64, functions: usize) -> String {
    let mut generator = Generator { rng: Rng::with_seed(seed), depth: 0, labels: 0, walks: false };
    (0..functions).map(|index| generator.function(index)).collect()
}

/// Replaces some names and operators by others nearby, which mostly keeps the syntax and spoils the
/// types.
pub fn mangle(seed: u64, text: &str) -> String {
    let is_name = |c: char| c.is_alphanumeric() || c == '_';
    let code = text.lines().filter(|line| !line.starts_with('#')).collect::<Vec<_>>().join("\n");
    let pieces = code.split_inclusive(|c| !is_name(c));
    let halves = pieces.map(|piece| piece.split_at(piece.trim_end_matches(|c| !is_name(c)).len()));
    let mut words: Vec<&str> =
        halves.flat_map(<[_; 2]>::from).filter(|word| !word.is_empty()).collect();
    let kind = |word: &str| (word.starts_with(is_name), "+-*&<>=!".contains(word));
    let mut rng = Rng::with_seed(seed);
    for _ in 0..words.len() / 8 {
        let at = rng.usize(..words.len());
        let other = words[rng.usize(at.saturating_sub(100)..=at)];
        if kind(other) == kind(words[at]) && kind(other) != (false, false) {
            words[at] = other;
        }
    }
    words.concat()
}

struct Generator {
    rng: Rng,
    /// The number of loops around the current statement.
    depth: usize,
    labels: usize,
    /// Whether a loop around the current statement moves the pointer `p`.
    walks: bool,
}

impl Generator {
    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    fn function(&mut self, index: usize) -> String {
        let [a, b, x, y] = [(); 4].map(|()| self.pick(&TYPES));
        let [i, j, n] = [(); 3].map(|()| self.pick(&COUNTER_TYPES));
        let (count, body) = (self.rng.u8(..20), self.block());
        let tail = self.repetition();
        format!(
            "// args: n={count} m=3 q_len=9000\n\
             long f{index}({a} *a, {b} *b, int *q, {n} n, int m) {{\n\
             {x} x = 1; {y} y = 2; {i} i = 0; {j} j = 0; int k = 0; {b} *p = b;\n\
             {body}\n{tail}\nreturn x + 3 * y + 5 * i + 7 * j + 11 * (p - b);\n}}\n\n"
        )
    }

    fn block(&mut self) -> String {
        (0..self.rng.u8(1..4)).map(|_| self.statement()).collect::<Vec<_>>().join(" ")
    }

    fn statement(&mut self) -> String {
        let (value, subscript) = (self.expr(2), self.subscript());
        let op = self.pick(&["=", "=", "+=", "-=", "*=", "^=", "|="]);
        match self.rng.u8(..16) {
            0..3 if self.depth < 2 => self.repetition(),
            3 => format!("if ({value}) {{ {} }} else y++;", self.statement()),
            4 if self.depth > 0 => {
                format!(
                    "if (({value}) % 5 == 0) {};",
                    self.pick(&["break", "continue", "continue", "return y"])
                )
            }
            5 => {
                self.labels += 1;
                let label = self.labels;
                format!("if (({value}) & 1) goto l{label}; {} l{label}: ;", self.statement())
            }
            6 => format!(
                "switch (({value}) & 3) {{ case 0: x--; case 2: y ^= x; break; default: x *= 3; }}"
            ),
            7 => format!("*q++ = {value};"),
            8 => format!("k = {subscript}; b[k] {op} {value} + k;"),
            9..12 => format!("{} {op} {value};", self.pick(&["x", "y"])),
            _ => format!("{}[{subscript}] {op} {value};", self.pick(&["a", "b"])),
        }
    }

    fn repetition(&mut self) -> String {
        let template = self.pick(&LOOPS[..LOOPS.len() - usize::from(self.walks)]);
        let counter = ["i", "j"][self.depth];
        let lows = ["0", "0", "1", "m", "i / 2"];
        let highs = ["n", "n", "7", "n + m", "i + 1"];
        let choices = lows.len() - usize::from(self.depth == 0);
        let (low, high) = (self.pick(&lows[..choices]), self.pick(&highs[..choices]));
        let step = self.pick(&["1", "2", "3", "m"]);

        let walked = self.walks;
        (self.depth, self.walks) = (self.depth + 1, walked || template.contains("p -="));
        let body = self.block();
        (self.depth, self.walks) = (self.depth - 1, walked);
        let header = template.replace('I', counter).replace('L', low).replace('H', high);
        header.replace('S', step).replace('B', &body) + "\n"
    }

    fn subscript(&mut self) -> String {
        let forms = [
            "(x + y) & 127",
            "9",
            "(unsigned char)(i * 37)",
            "i",
            "2 * i + 1",
            "60 - i",
            "i / 2 + m",
            "i % 5",
            "i * m + j",
            "50 + j - i",
            "j",
        ];
        let known = [3, 8, forms.len()][self.depth];
        self.pick(&forms[..known]).to_owned()
    }

    fn expr(&mut self, depth: u8) -> String {
        if depth == 0 {
            return match self.rng.u8(..3) {
                0 => format!("{}[{}]", self.pick(&["a", "b"]), self.subscript()),
                1 => self.pick(&["x", "y", "i", "j", "n", "m"]).to_owned(),
                _ => self
                    .pick(&["0", "1", "-3", "200", "255u", "40000", "0x80000000", "5L", "'a'"])
                    .to_owned(),
            };
        }
        let [a, b] = [(); 2].map(|()| {
            let depth = self.rng.u8(..depth);
            self.expr(depth)
        });
        match self.rng.u8(..12) {
            0 => format!("({}){a}", self.pick(&TYPES)),
            1 => format!("{}({a})", self.pick(&["-", "~", "!"])),
            2 => format!("({a} {} {})", self.pick(&["<<", ">>", "/", "%"]), self.rng.u8(1..9)),
            3 => format!("({a} {} {b} ? {a} : {b})", self.pick(&["<", ">", "<=", ">="])),
            4 => format!("({a} < 0 ? 0 : {a} > 99 ? 99 : {a})"),
            5..8 => format!("({a} {} {b})", self.pick(&["<", "<=", "==", "!=", ">", "&&", "||"])),
            _ => format!("({a} {} {b})", self.pick(&["+", "-", "*", "&", "|", "^"])),
        }
    }
}
