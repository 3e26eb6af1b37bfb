//! Random C functions whose counters, bounds, steps, temporaries and subscripts have all the integer
//! types, and values around the places where those wrap.
//!
//! A function may overflow a signed number, leave its arrays or run for ever. It is first run under
//! gcc's sanitizer, with macros that check each subscript (`S`) and count the iterations (`T`). Only a
//! function that passes is tested.

use fastrand::Rng;
use stripmine_ir::{Scalar, Value};

use super::peer;

const SCREEN: &str = r#"
#include <setjmp.h>
#include <signal.h>
#include <stdio.h>
static sigjmp_buf out;
static int fuel;
static void stop(int signal) { siglongjmp(out, 1); }
#define T if (--fuel < 0) stop(0)
#define S(e) ({ __auto_type at = (e); if (at < 0 || at >= 64) stop(0); at; })
#define TRY(number, call) \
    signal(SIGILL, stop); signal(SIGTRAP, stop); fuel = 2000; \
    if (!sigsetjmp(out, 1)) { unsigned y[64] = {0}; call; if (fuel < 2000 || number % 4 == 0) printf("%d\n", number); }
"#;

/// With their widths, and whether they are signed.
const TYPES: [(&str, u32, bool); 12] = [
    ("int", 32, true),
    ("int", 32, true),
    ("unsigned", 32, false),
    ("unsigned", 32, false),
    ("unsigned", 32, false),
    ("long", 64, true),
    ("unsigned long", 64, false),
    ("unsigned long", 64, false),
    ("unsigned long", 64, false),
    ("short", 16, true),
    ("unsigned short", 16, false),
    ("unsigned char", 8, false),
];

/// `I` is the counter, `L` and `H` are the bounds, `S` is a step, `D` an offset and `B` the body.
const LOOPS: [&str; 24] = [
    "for (I = L; I < H; I++) { B }",
    "for (I = L; I < H; I++) { B }",
    "for (I = L; I <= H; I++) { B }",
    "for (I = L; I != H; I++) { B }",
    "for (I = L; I < H; I += S) { B }",
    "for (I = L; I <= H; I += S) { B }",
    "for (I = L; I != H; I += S) { B }",
    "for (I = L; I + D < H; I++) { B }",
    "for (I = L; I - D < H; I++) { B }",
    "for (I = L; I + S <= H; I += S) { B }",
    "for (I = L; H - I > 0; I++) { B }",
    "for (I = L; I - L < H - L; I++) { B }",
    "for (I = L; I < H && I < c; I++) { B }",
    "for (I = L; I < H && x[I & 63] % 7; I++) { B }",
    "for (I = H; I > L; I--) { B }",
    "for (I = H; I >= L; I -= S) { B }",
    "for (I = H; I < c; I--) { B }",
    "for (I = H; I-- > L;) { B }",
    "for (I = L, k = H; I < k; I++, k--) { B }",
    "I = H - L; while (I--) { B }",
    "I = L; do { B } while (++I < H);",
    "I = H; do { B } while (--I != L);",
    "for (I = L; ; I += S) { if (I >= H) break; B }",
    "I = L; for (int more = I < H; more; more = ++I < H) { B }",
];

/// A file of those among `count` functions whose behaviour C defines. Most that run no iteration are
/// left out too.
pub fn file(seed: u64, count: usize) -> String {
    let mut generator = Generator { rng: Rng::with_seed(seed), depth: 0 };
    let data = Vec::from_iter((0..64).map(|_| generator.rng.u32(..).to_string())).join(",");
    let functions = Vec::from_iter((0..count).map(|index| generator.function(index)));

    let mut screen = format!("{SCREEN}const unsigned x[] = {{{data}}};\n");
    screen.extend(functions.iter().map(|function| function.text.as_str()));
    screen += "int main(void) {\n";
    for (index, Function { values, .. }) in functions.iter().enumerate() {
        let values = values.map(|value| format!("{}ul", value as u64)).join(", ");
        screen += &format!("TRY({index}, f{index}(x, y, {values}))\n");
    }
    screen += "}\n";
    // gcc folds some overflows away before its sanitizer sees them, so the run that wraps must pass too.
    let trapping = "-fsanitize=signed-integer-overflow -fsanitize-undefined-trap-on-error";
    let [trapping, wrapping] = [trapping, "-fwrapv"].map(|flags| peer::run_program(&screen, flags));
    let passed = trapping.lines().filter(|index| wrapping.lines().any(|other| other == *index));

    let mut file = "#define T\n#define S(e) (e)\n\n".to_owned();
    for index in passed {
        let Function { text, values: [a, b, c, d, s] } =
            &functions[index.parse::<usize>().unwrap()];
        file += &format!(
            "// args: a={a} b={b} c={c} d={d} s={s} x={data} x_len=64 y=zeros y_len=64\n{text}"
        );
    }
    file
}

struct Function {
    text: String,
    /// Of the parameters `a`, `b`, `c`, `d` and `s`.
    values: [i128; 5],
}

struct Generator {
    rng: Rng,
    /// The number of loops around the current statement.
    depth: usize,
}

impl Generator {
    fn pick<T: Copy>(&mut self, choices: &[T]) -> T {
        choices[self.rng.usize(..choices.len())]
    }

    /// `a` and `b` lie close together, so that a loop from one to the other is short.
    fn function(&mut self, index: usize) -> Function {
        let usual = self.pick(&TYPES);
        let [a, b, c, d, s, i, j, k, t] =
            [(); 9].map(|()| if self.rng.u8(..5) < 2 { usual } else { self.pick(&TYPES) });
        let corners: [i128; 7] = [0, 0, 0, 1 << 31, 1 << 32, 1 << 63, 1 << 64];
        let corner = self.pick(&corners);
        let low = corner + self.rng.i128(-6..3) * i128::from(corner != 0 || self.rng.bool());
        let values = [
            ("a", a, low),
            ("b", b, low + self.rng.i128(-2..20)),
            ("c", c, self.pick(&corners) + self.rng.i128(-3..12)),
            ("d", d, self.rng.i128(-3..5)),
            ("s", s, self.pick(&[1, 1, 2, 3, 4, 0, -1, -2])),
        ];
        let parameters = values.map(|(name, (ty, ..), _)| format!("{ty} {name}")).join(", ");
        let values = values.map(|(_, (_, bits, is_signed), value)| {
            Value::integer(Scalar::integer(bits, is_signed), value).as_i128()
        });
        let (body, [i, j, k, t]) = (self.repetition(), [i, j, k, t].map(|(ty, ..)| ty));
        let text = format!(
            "unsigned long f{index}(const unsigned *x, unsigned *y, {parameters}) {{\n\
             {i} i = 0; {j} j = 0; {k} k = d; {t} t = 0; unsigned long r = 0;\n\
             {body}return r + 3ul * i + 5ul * j + 7ul * k + 11ul * t;\n}}\n\n"
        );
        Function { text, values }
    }

    fn repetition(&mut self) -> String {
        let counter = ["i", "j"][self.depth];
        let bounds = [
            ("a", "b"),
            ("a", "b"),
            ("0", "b - a"),
            ("0", "b"),
            ("d", "b - a"),
            ("a + d", "b - 1"),
            ("1", "20"),
            ("-d", "c"),
            ("x[0] % 4", "x[1] % 16"),
            ("i", "b"),
            ("i + 1", "b"),
            ("a", "i"),
            ("0", "i - a"),
        ];
        let (low, high) = self.pick(&bounds[..bounds.len() - 4 * (1 - self.depth)]);
        let (step, offset) =
            (self.pick(&["s", "s", "2", "3", "4u"]), self.pick(&["d", "d", "1", "2u"]));
        let header =
            self.pick(&LOOPS).replace('I', counter).replace('S', step).replace('D', offset);
        self.depth += 1;
        let body = (0..self.rng.u8(1..4)).map(|_| self.statement(counter)).collect::<String>();
        self.depth -= 1;
        let header = header.replace('L', &format!("({low})")).replace('H', &format!("({high})"));
        header.replace('B', &format!("T; {body}")) + "\n"
    }

    fn statement(&mut self, counter: &str) -> String {
        let (position, other) = (self.position(counter), self.position(counter));
        match self.rng.u8(..14) {
            0..3 if self.depth < 2 => self.repetition(),
            3 => format!("t = {position}; r += x[S(t)];"),
            4 => format!("t = {counter} * 2654435761u; t %= 7; y[S(t)]++;"),
            5 => {
                format!("if ({position} {} {other}) r += {counter};", self.pick(&["<", ">=", "=="]))
            }
            6 => format!("t = {position}; if (t >= 0 && t < 9) y[S(t)] ^= r;"),
            7 => format!("k += {}; r += x[S(k)];", self.pick(&["1", "s", "2u"])),
            8 => format!("if (x[S({position})] % 16 == 0) {};", self.pick(&["break", "return k"])),
            9 => format!("{{ const unsigned *p = x + S({position}); r += *p; }}"),
            10 => format!("r = 3 * r + {counter};"),
            11 => format!("y[S({position})] += x[S({other})];"),
            _ => format!("r += x[S({position})];"),
        }
    }

    /// Something that is often a valid subscript.
    fn position(&mut self, counter: &str) -> String {
        let forms = [
            "I",
            "I - a",
            "I - a",
            "I + d",
            "I - a + d",
            "b - I",
            "b - 1 - I",
            "(I - a) * 2 + 1",
            "(I - a) * s",
            "(i - a) * 3 + j",
            "(I - a) / 2",
            "(I + d) % 5",
            "I & 31",
            "I >> 28 & 15",
            "I % 7u",
            "I < b ? I - a : 0",
            "(unsigned char)I / 4",
            "I - a + x[2] % 8",
        ];
        format!("({})", self.pick(&forms).replace('I', counter))
    }
}
