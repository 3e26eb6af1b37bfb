//! Random affine loop nests, whose subscripts stay in bounds while the sizes are small.

use fastrand::Rng;

/// Has the sizes `n` and `m`. Its bounds and subscripts use them only if it is `symbolic`.
pub fn kernel(seed: u64, symbolic: bool) -> String {
    let mut writer = Writer { rng: Rng::with_seed(seed), symbolic, vars: Vec::new(), left: 3 };
    let (before, nest, after) = (writer.maybe(), writer.for_loop(), writer.maybe());
    format!(
        "record R {{ p: i32, q: i32[400] }}
kernel k(a: mut i32[400], b: mut i32[400, 400], r: mut R[400], s: u8[n, m]) {{
    let mut t: i32 = 0;
    {before} {nest} {after}
}}"
    )
}

struct Writer {
    rng: Rng,
    symbolic: bool,
    vars: Vec<&'static str>,
    /// The number of statements still to write, beyond one for each block.
    left: usize,
}

impl Writer {
    fn one_in(&mut self, odds: usize) -> bool {
        self.rng.usize(..odds) == 0
    }

    fn pick<'a>(&mut self, choices: &[&'a str]) -> &'a str {
        choices[self.rng.usize(..choices.len())]
    }

    fn maybe(&mut self) -> String {
        if self.left == 0 || !self.one_in(4) {
            return String::new();
        }
        self.left -= 1;
        self.statement()
    }

    fn block(&mut self) -> String {
        format!("{{ {} {} {} }}", self.maybe(), self.statement(), self.maybe())
    }

    fn statement(&mut self) -> String {
        match self.rng.usize(..16) {
            0..7 if self.vars.len() < 2 || (self.vars.len() < 3 && self.one_in(5)) => {
                self.for_loop()
            }
            7 | 8 if self.left > 0 => {
                self.left -= 1;
                let branch = format!("if {} {}", self.condition(), self.block());
                if self.one_in(2) { branch } else { format!("{branch} else {}", self.block()) }
            }
            9 if !self.vars.is_empty() && self.one_in(3) => {
                format!("if {} {{ continue; }} {}", self.condition(), self.statement())
            }
            10 => format!("t = {} + {};", self.place(), self.pick(&["t", "1"])),
            11 => format!("let u = {}; {} = u + t;", self.place(), self.place()),
            12 => format!("{} += 1;", self.place()),
            _ => format!("{} = {};", self.place(), self.place()),
        }
    }

    fn for_loop(&mut self) -> String {
        let (low, high) = (self.bound("max", 0), self.bound("min", 3));
        let var = ["i", "j", "k"][self.vars.len()];
        let range = match self.rng.usize(..8) {
            0 => format!("{high}..={low} step -1"),
            1 => format!("{high}..{low} step -2"),
            2 => format!("{low}..={high} step {}", self.rng.usize(2..=3)),
            _ => format!("{low}..{high}"),
        };
        self.vars.push(var);
        let body = self.block();
        self.vars.pop();
        format!("for {var} in {range} {body}")
    }

    fn bound(&mut self, extreme: &str, base: i32) -> String {
        let plain = match self.symbolic && base > 0 {
            true => self.pick(&["n", "m", "n - 1"]).to_owned(),
            false => (base + self.rng.i32(-1..=2)).to_string(),
        };
        let Some(outer) = self.rng.choice(self.vars.clone()) else { return plain };
        match self.rng.usize(..6) {
            0 => format!("{outer} + {}", self.rng.i32(0..=1)),
            1 => format!("{extreme}({plain}, {outer} + {})", base - 1),
            _ => plain,
        }
    }

    fn affine(&mut self) -> String {
        let mut sum = self.pick(&["0", "0", "1", "-1", "2"]).to_owned();
        let main = self.rng.usize(..self.vars.len().max(1));
        for (depth, var) in self.vars.clone().into_iter().enumerate() {
            if (depth == main) != self.one_in(5) {
                sum += &format!(
                    " {}{var}",
                    self.pick(&["+ ", "+ ", "+ ", "+ ", "- ", "+ 2 * ", "- 3 * "])
                );
            }
        }
        if self.symbolic && self.one_in(10) { sum + " + n" } else { sum }
    }

    fn subscript(&mut self) -> String {
        let index = self.affine();
        let index = match self.rng.usize(..24) {
            0 | 1 => {
                format!("({index}) {}", self.pick(&["/ 2", "/ 3", "% 2", "% 3", ">> 1"]))
            }
            2 => format!("{}({index}, {})", self.pick(&["min", "max"]), self.affine()),
            3 => format!("{}({index})", self.pick(&["abs", "3 & "])),
            _ => index,
        };
        format!("200 + ({index})")
    }

    fn place(&mut self) -> String {
        match self.rng.usize(..9) {
            0..4 => format!("a[{}]", self.subscript()),
            4..7 => format!("b[{}, {}]", self.subscript(), self.subscript()),
            7 => format!("r[{}].p", self.subscript()),
            _ => format!("r[{}].q[{}]", self.subscript(), self.subscript()),
        }
    }

    fn condition(&mut self) -> String {
        let (left, op) = (self.affine(), self.pick(&["<", "<=", "==", "!=", ">"]));
        match self.rng.usize(..8) {
            0 | 1 => format!("({left}) % 2 {op} 0"),
            2 => format!("{left} {op} 1 {} ({})", self.pick(&["&&", "||"]), self.condition()),
            _ => format!("{left} {op} {}", self.affine()),
        }
    }
}
