//! Pointers of C that are null, lie inside their arrays, reach past a struct or are `restrict`.

use zip::CompressionMethod;

use crate::files::npz;
use crate::import::with_c;
use crate::support::npy;

const POINTERS: &str = "
struct table { int n; float v[1]; };
struct queue { int n; float v[2]; };
struct options { float gain; const float *bias; };
float trailing(int n, const struct table *t) { float s = t->n; for (int i = 0; i < n; i++) s += t->v[i]; return s; }
float longer(int n, const struct queue *q) { float s = 0; for (int i = 0; i < n; i++) s += q->v[i]; return s; }
float declared(int n, const float x[2]) { float s = 0; for (int i = 0; i < n; i++) s += x[i]; return s; }
void from_above(int n, int pitch, unsigned char *row) { for (int i = 0; i < n; i++) row[i] += row[i - pitch]; }
int strided(int n, int stride, const int *p) { int s = 0; for (int i = 0; i < n; i++) s += p[i * stride]; return s; }
void stencil(int n, const int *x, int *y) { for (int i = 1; i < n; i++) y[i] = x[i - 1] + x[n - 1]; }
void optional(int n, float *x, const float add[n]) { for (int i = 0; i < n; i++) x[i] = 2 * x[i] + (add ? add[i] : 0); }
float gain(const struct options *o) { return o ? o->gain : 1; }
void swap_parts(float *restrict re, float *restrict im, int n) {
    for (int i = 0; i < n; i++) { float t = re[2 * i]; re[2 * i] = im[2 * i]; im[2 * i] = t; }
}
double pool[4];
void fold_down(const double *restrict upper) { for (int t = 0; t < 2; t++) pool[t] = 0.75 * upper[t]; }
void trace(void);
void advance(int *restrict line) {
    int *ahead = line;
    trace();
    for (int t = 0; t < 2; t++) line[t] = ahead[t + 1] * 5;
}
";

#[test]
fn a_pointer_may_be_null_if_the_function_tests_that() {
    with_c(POINTERS, |folder| {
        let run = |line: &str| folder.stripmine(&format!("run k.c --verify --kernel {line}"));
        run("optional n=2 x=1,2 add=10,20").prints("x: f32[2] = [12.0, 24.0]");
        run("optional n=2 x=1,2 add=null").prints("x: f32[2] = [2.0, 4.0]");
        run("optional n=2 x=1,2 add=zeros add_len=0").prints("x: f32[2] = [2.0, 4.0]");
        run("optional n=2 x=null add=1,2").fails("`x` cannot be null");
        run("gain o_gain=3").prints("return0: f32 = 3.0");
        run("gain o_gain=3 o_is_null=true").prints("return0: f32 = 1.0");
        let bench = "bench k.c --kernel optional n=64 x_len=64 add=null --against cc --time 0.01";
        folder.stripmine(bench).ok();
    });
}

#[test]
fn a_pointer_may_lie_inside_its_array() {
    with_c(POINTERS, |folder| {
        let run = |line: &str| folder.stripmine(&format!("run k.c --verify --kernel {line}"));
        run("from_above n=2 pitch=2 row=1,2,10,20 row_at=2").prints("row: u8[4] = [1, 2, 11, 22]");
        run("strided n=3 stride=-2 p=1,2,3,4,5 p_at=4").prints("return0: i32 = 9");
        run("strided n=3 stride=-2 p=1,2,3,4,5").fails("the subscript that it points at as `p_at`");
        run("strided n=4 stride=-2 p=1,2,3,4,5 p_at=4").fails("index -2 is out of bounds");
        let bench = "bench k.c --kernel from_above n=64 pitch=64 row_len=128 row_at=64";
        folder.stripmine(&format!("{bench} --against cc --time 0.01")).ok();

        let header = folder.stripmine("compile k.c --emit header").ok();
        assert!(header.contains("uint8_t *row, int64_t row_at, int64_t row_len)"), "{header}");
        assert!(!header.contains("x_at") && !header.contains("p_at"), "{header}");
        let header = folder.stripmine("compile k.c --emit header --param p_at").ok();
        assert!(header.contains("const int32_t *p, int64_t p_at"), "{header}");
        folder.stripmine("compile k.c --param z_at").fails("no kernel can have a parameter `z_at`");
    });
}

#[test]
fn an_array_may_be_longer_than_declared() {
    with_c(POINTERS, |folder| {
        let run = |line: &str| folder.stripmine(&format!("run k.c --verify --kernel {line}"));
        run("trailing n=3 't=[(10,[1])]' t_v=1,2,3").prints("return0: f32 = 16.0");
        run("longer n=2 'q=[(0,[1,2])]'").prints("return0: f32 = 3.0");
        run("longer n=3 'q=[(0,[1,2])]'").fails("pass it as `q_v`");
        run("longer n=3 'q=[(0,[1,2])]' q_v=1,2,4").prints("return0: f32 = 7.0");
        run("declared n=3 x=1,2").fails("add `x_len=LENGTH`");
        run("declared n=3 x=1,2,4 x_len=3").prints("return0: f32 = 7.0");
    });
}

#[test]
fn restrict_pointers_may_share_an_array() {
    with_c(POINTERS, |folder| {
        let run = |line: &str| folder.stripmine(&format!("run k.c --verify --kernel {line}"));
        run("swap_parts n=2 re=1,2,3,4 im=@re+1 im_len=3")
            .prints("re: f32[4] = [2.0, 1.0, 4.0, 3.0]\nim: f32[3] = [1.0, 4.0, 3.0]");
        run("fold_down pool=0,0,4,8 upper=@pool+2 upper_len=2")
            .prints("pool: f64[4] = [3.0, 6.0, 4.0, 8.0]");
        run("advance_22 line=1,2,3 ahead=@line ahead_len=3").prints("line: i32[3] = [10, 15, 3]");
    });
}

#[test]
fn a_caller_in_c_passes_such_pointers_as_they_are() {
    const MAIN: &str = r#"
        #include <stdio.h>
        #include <stdlib.h>
        #include "k.h"
        int main(void) {
            float x[100] = {1}, sum = 0;
            int status = optional(100, x, NULL, 100, 100);
            table *t = calloc(1, sizeof *t + 99 * sizeof(float));
            float *v = t->v;
            v[99] = 5;
            status += trailing(100, t, v, 1, 100, &sum);
            printf("%d %g %g\n", status, x[0], sum);
        }"#;
    with_c(POINTERS, |folder| {
        folder.write("main.c", MAIN);
        folder.stripmine("compile k.c -o k.o").ok();
        folder.stripmine("compile k.c -o k.h").ok();
        folder.tool("cc", "main.c k.o -lm -o main").ok();
        folder.tool("./main", "").prints("0 2 5");
    });
}

#[test]
fn a_struct_that_is_passed_by_value_is_a_copy() {
    const SOURCE: &str = "
        typedef struct { float re, im; } pair;
        void square(pair a, pair *to) { to->re = a.re * a.re - a.im * a.im; to->im = 2 * a.re * a.im; }
        typedef struct { int v[100000]; } row;
        void shift(row a, row *to) { for (int i = 1; i < 100000; i++) to->v[i] = a.v[i - 1]; }";
    const MAIN: &str = r#"
        #include <stdio.h>
        #include "k.h"
        int main(void) {
            static row r = {{1, 2, 3}};
            pair z = {3, 2};
            int status = square(&z, &z, 1) + shift(&r, &r, 1);
            printf("%d %g %g %d\n", status, z.re, z.im, r.v[3]);
        }"#;
    with_c(SOURCE, |folder| {
        folder.write("main.c", MAIN);
        folder.stripmine("compile k.c -o k.o").ok();
        folder.stripmine("compile k.c -o k.h").ok();
        folder.tool("cc", "main.c k.o -lm -o main").ok();
        folder.tool("./main", "").prints("0 5 12 3");
    });
}

#[test]
fn a_pointer_that_was_set_to_null_equals_no_other() {
    const SOURCE: &str = "
        int chosen(int *x, int c) { int *p = x; if (c) p = 0; return p == x; }
        int copied(int *x, int c) { int *p = 0; if (c) p = x; int *q = p; return q != x; }
        int later(int *x) { int *p = x, s = 0; for (int i = 0; i < 2; i++) { s += p == x; p = 0; } return s; }
        int above(int *x) { int *last = 0; for (int *p = x; p != x + 2; p++) if (*p > 1) last = p; return *last; }
        int walk(int *x, int n) { int *p = 0, *end = 0, s = 0; end = x + n; for (p = x; p != end; p++) s += *p; p = 0; return s; }";
    with_c(SOURCE, |folder| {
        let run = |line: &str| folder.stripmine(&format!("run k.c x=1,2 --kernel {line}"));
        for line in ["chosen c=1", "copied c=0", "later"] {
            run(line).fails("it tests a pointer that it may have set to null");
        }
        run("above").prints("return0: i32 = 2");
        run("walk n=2").prints("return0: i32 = 3");
    });
}

#[test]
fn an_added_parameter_gives_way_to_a_variable_of_its_name() {
    const SOURCE: &str = "
        int before(const int *x, int x_at) { return x[-1] + x_at; }
        int local(const int *x) { int x_at = x[0]; return x[-1] + x_at; }
        int last(const int x[2], int x_len) { return x[x_len - 1]; }
        int flag(const int *x, int x_is_null) { return x ? x[0] + x_is_null : 7; }";
    with_c(SOURCE, |folder| {
        let run = |line: &str| folder.stripmine(&format!("run k.c x=1,2,4 --kernel {line}"));
        run("before x_at=10 x_at_2=2").prints("return0: i32 = 12");
        run("local x_at=2").prints("return0: i32 = 6");
        run("last x_len=3 x_len_2=3").prints("return0: i32 = 4");
        run("flag x_is_null=1").prints("return0: i32 = 2");
        folder.stripmine("run k.c --kernel last x=1,2 x_len=3").fails("add `x_len_2=LENGTH`");
        let text = folder.stripmine("import k.c --kernel last").ok();
        assert!(text.contains("x: i32[2], x_len: i32"), "{text}");
    });
}

#[test]
fn a_struct_that_holds_pointers_may_end_in_a_longer_array() {
    const SOURCE: &str = "
        struct one { const int *at; int v[1]; };
        struct two { const int *at; int v[2]; };
        int first(const struct one *t) { return t->v[*t->at]; }
        int second(const struct two *t) { return t->v[*t->at]; }";
    with_c(SOURCE, |folder| {
        let run = |line: &str| folder.stripmine(&format!("run k.c t_at=2, t_v=1,2,4 {line}"));
        run("--kernel first").prints("return0: i32 = 4");
        run("--kernel second t_v_len=3").prints("return0: i32 = 4");
    });
}

#[test]
fn an_archive_of_inputs_may_name_an_added_parameter() {
    const SOURCE: &str = "int at(const int *p, int i) { return p[i]; }";
    with_c(SOURCE, |folder| {
        let position = npy("'<i8'", "()", &2i64.to_le_bytes());
        folder.write("all.npz", npz(CompressionMethod::Stored, &[("p_at", position)]));
        folder.stripmine("run k.c p=1,2,4 i=0 --inputs all.npz").prints("return0: i32 = 4");
    });
}
