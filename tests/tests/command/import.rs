//! C files: the preprocessor, what becomes a kernel, what is left out, and `import`.

use crate::support::{Folder, Outcome, STRIPMINE, installed, repository};

/// Runs `test` in a folder that holds `k.c`, if there is a preprocessor.
pub fn with_c(text: &str, test: impl FnOnce(&Folder)) {
    if installed("cc") {
        let folder = Folder::new("");
        folder.write("k.c", text);
        test(&folder);
    }
}

#[track_caller]
fn assert_has(text: &str, parts: &[&str]) {
    parts.iter().for_each(|part| assert!(text.contains(part), "no `{part}` in:\n{text}"));
}

const SCALE: &str = "#include <stdio.h>
#include \"factor.h\"
void scale(float *x, int n) {
    for (int i = 0; i < n; i++) x[i] = TIMES(x[i]) + offset(x, i);
}";

#[test]
fn headers_are_found_beside_the_file_and_through_options() {
    with_c("", |folder| {
        std::fs::create_dir_all(folder.path("my src; x/in c")).unwrap();
        folder.write(
            "my src; x/k.c",
            [&b"\xef\xbb\xbf"[..], SCALE.replace('\n', "\r\n").as_bytes()].concat(),
        );
        folder.write("my src; x/factor.h", "#include <more.h>\n#define TIMES(x) ((x) * FACTOR)\n");
        folder.write(
            "my src; x/in c/more.h",
            "static float offset(float *x, int i) { return x[i + SHIFT]; }",
        );
        let line = "run 'my src; x/k.c' x=1,2 n=2";
        folder.stripmine(line).fails("more.h");
        let line = format!("{line} -I 'my src; x/in c' -D 'FACTOR=(1 + 1)'");
        folder.stripmine(&format!("{line} -DSHIFT=0")).prints("x: f32[2] = [3.0, 6.0]");
        // A fault in a function of a header is reported at the call.
        folder.stripmine(&format!("{line} -DSHIFT=1")).fails("k.c:4:54");
        folder.stripmine(&format!("{line} -D=1")).refuses_usage("the name of a macro");
    });
}

#[test]
fn says_so_when_there_is_no_preprocessor() {
    let folder = Folder::new("");
    folder.write("k.c", "void f(void) {}");
    let mut command = folder.command(STRIPMINE, "explain k.c");
    let outcome: Outcome = command.env("PATH", "").env_remove("CC").output().unwrap().into();
    outcome.fails("needs a C preprocessor");
}

#[test]
fn a_fault_points_at_the_users_own_text() {
    let text = "#include <math.h>\n#define N 3\n#line 90 \"other.y\"\n\
                void f(int *a) {\n\t/* é */ a[0] = N + isnan(1.0) +   a[N];\n}";
    with_c(text, |folder| {
        let outcome = folder.stripmine("run k.c a=1,2,3");
        assert_has(&outcome.stderr, &["k.c:5:36", " ^^^^\n", "index 3 is out of bounds for `a`"]);
    });
}

const PROGRAM: &str = "#include <stdio.h>
float data[100], limit;
double report(int n, float *extra) {
    int i, at = -1; double sum = 0, t;
    for (int round = 0; round < 3; round++) {
        for (i = 0; i < n; i++) { t = data[i]; sum += t * t; }
        for (i = 0; i < n; i++) if (data[i] > limit) { at = i; goto found; }
found:  printf(\"%d\", at);
    }
#pragma scop
    for (i = 0; i < n; i++) *extra++ = 0;
    for (i = 0; i < n; i++) data[i] = 1;
#pragma endscop
    return sum + *extra;
}";

#[test]
fn the_largest_parts_of_other_functions_become_kernels() {
    with_c(PROGRAM, |folder| {
        let outcome = folder
            .stripmine("import k.c")
            .notes("k.c:5: a loop in `report` is not translated: it calls `printf`");
        let signatures = [
            "kernel report_6(data: f32[100], n: i32, sum: f64) -> f64 {",
            "kernel report_7(data: f32[100], limit: f32, n: i32, at: i32) -> i32 {",
            "kernel report_11(data: mut f32[100], n: i32, extra: mut f32[extra_len]) -> i64 {",
        ];
        assert_has(&outcome.ok(), &signatures);
        let sum = folder.stripmine("run k.c --kernel report_6 data=iota n=4 sum=0.5").ok();
        assert_has(&sum, &["14.5"]);
        folder.stripmine("run k.c --kernel report").fails("it calls `printf`");
        folder
            .stripmine("run k.c --kernel other")
            .fails("choose from report_6, report_7, report_11");

        let text = folder.stripmine("explain k.c --simd off").ok();
        assert!(
            text.ends_with("\n5 loops: 0 vectorized, 4 left scalar, 1 not translated\n"),
            "{text}"
        );
        let json = folder.stripmine("explain k.c --format json").json();
        assert_eq!(json["kernels"][0]["loops"][0]["line"], 6);
        assert_eq!(
            (&json["not_translated"][1]["line"], &json["not_translated"][1]["reason_line"]),
            (&5.into(), &8.into())
        );
        assert_eq!(
            folder.stripmine("deps k.c --format json").json()["kernels"][0]["name"],
            "report_6"
        );
    });
}

#[test]
fn what_has_no_translation_is_refused_with_the_reason() {
    let cases = [
        ("void f(double **m) { m[0] = m[1]; }", "stores a pointer in memory"),
        ("void f(double **m) { **m++ = 1; }", "`m` is an array of pointers"),
        ("void f(double **m, int n) { while (n--) m[n][0] = 1; }", "its subscript may vary"),
        ("void f(int **m, int *k) { m[*k][0] = 1; m[*k][1] = 2; }", "its subscript may vary"),
        ("int *u, *w; void f(void) { int *t = u; u = w; w = t; }", "points `u` elsewhere"),
        ("struct s { int *p; }; void f(struct s *x) { x->p = 0; }", "points `x_p` elsewhere"),
        ("int f(int k) { k = ++k % 8; return k; }", "C leaves undefined"),
        ("int f(int (*g)(int)) { return g != 0; }", "`g` is a pointer to a function"),
        ("int f(int *a, int *b, int c) { return *(c ? a : b); }", "pointers into two arrays"),
        ("int f(int n) { return n ? f(n - 1) : 0; }", "`f` is recursive"),
        ("int f(int n) { again: if (--n) goto again; return n; }", "goes backwards"),
        ("int f(int *a, int *b, int c) { if (c) a = b; return *a; }", "either of two arrays"),
        (
            "void f(int *a, int *b) { int *p = a; for (;;) { *p = 1; p = b; } }",
            "moves from one array",
        ),
        (
            "int f(int *a, int c) { int *p = 0; if (c) p = a; return p ? 1 : 2; }",
            "may have set to null",
        ),
        ("long f(int *a) { int b[2]; return a - b; }", "different arrays"),
        ("long f(int *a) { return (long)a; }", "converts a pointer to `i64`"),
        ("int f(double *a) { return *(char *)a; }", "views `a` as"),
        ("int f(volatile int *a) { return *a; }", "`volatile`"),
        ("double f(long double x) { return x; }", "`long double`"),
        ("int f(unsigned __int128 x) { return x; }", "128-bit"),
        ("union u { int i; float x; }; int f(union u *p) { return p->i; }", "a union"),
        (
            "struct s { int a : 3, b; }; int f(struct s *p) { return (++p)->b; }",
            "cannot be laid out",
        ),
        (
            "struct s { char a; int b __attribute__((aligned(16))); }; int f(struct s *p) { return (++p)->b; }",
            "cannot be laid out",
        ),
        (
            "typedef int odd __attribute__((aligned(1))); struct s { char a; odd b; }; int f(struct s *p) { return (++p)->a; }",
            "cannot be laid out",
        ),
        (
            "struct s { struct { int x; }; }; int f(struct s *p) { return p->x; }",
            "anonymous member",
        ),
        ("typedef int v __attribute__((vector_size(16))); void f(v *p) { p[0] += 1; }", "a vector"),
        (
            "int f(int n) { union { int i; char c; } v = {n}; return v.c; }",
            "a union of anything but",
        ),
        ("int f(int (*g)(int)) { return g(1); }", "through a pointer"),
        (
            "void f(int n, int *a) { switch (n) { case 0: do { case 1: *a++ = 0; } while (n--); } }",
            "`case` inside",
        ),
        ("void f(void) { __asm__(\"nop\"); }", "assembly"),
        ("int f(int n) { return n +* ; }", "`;` is unexpected"),
    ];
    let long_sum = format!("int f(int n) {{ return n{}; }}", " + n".repeat(9000));
    let deep = format!("int f(int n) {{ return {}n{}; }}", "(".repeat(9000), ")".repeat(9000));
    let doubling: String = (1..40)
        .map(|k| format!("static int g{k}(int n) {{ return g{0}(n) + g{0}(n + 1); }}", k - 1))
        .collect();
    let huge = format!(
        "static int g0(int n) {{ return n; }} {doubling} int f(int n) {{ return g39(n); }}"
    );
    let nested = |open: &str, close: &str| {
        format!("int f(int n) {{ {}int{}; }}", open.repeat(40), close.repeat(40))
    };
    let retries = [
        nested("++ ", ""),
        nested("-- - (int) ", ""),
        nested("sizeof(int[", "])"),
        nested("_Alignof(int[", "])"),
        nested("struct { int (*p)(", "); }"),
    ];
    let retries = retries.iter().map(|text| (&**text, "more than 10 deep"));
    let limits = [
        (&*long_sum, "more than 8000 tokens"),
        (&deep, "more than 256 deep"),
        (&huge, "too large"),
    ];

    let all = cases.into_iter().chain(limits).chain(retries);
    // Each gets names of its own and a line of its own.
    let rename = |(line, (text, _)): (usize, (&str, &str))| {
        let tagged = text.replace("struct s", &format!("struct s{line}"));
        tagged.replace(" f(", &format!(" f{line}(")) + "\n"
    };
    with_c(&(1..).zip(all.clone()).map(rename).collect::<String>(), |folder| {
        let outcome = folder.stripmine("import k.c -o k.loop");
        for (line, (_, reason)) in (1..).zip(all) {
            let reason = reason.replace("`f`", &format!("`f{line}`"));
            let mut notes = outcome
                .stderr
                .lines()
                .filter(|note| note.starts_with(&format!("note: k.c:{line}: ")));
            assert!(
                notes.any(|note| note.contains(&reason)),
                "no `{reason}` in:\n{}",
                outcome.stderr
            );
        }
    });
}

#[test]
fn the_deepest_syntax_that_is_accepted_fits_the_stack() {
    let sum = format!("int sum(int n) {{ return n{}; }}\n", " ^ n + 1".repeat(1900));
    let signs = format!("int signs(int n) {{ return {}n; }}\n", "~ - ".repeat(1900));
    let chain =
        format!("int chain(int n) {{ {} return 0; }}\n", "if (n) return 1; else ".repeat(900));
    with_c(&(sum + &signs + &chain), |folder| {
        folder.stripmine("run k.c --kernel signs n=1900 --interpret").prints("return0: i32 = 0");
        folder
            .stripmine("import k.c")
            .notes("`chain` as a whole is not translated: its blocks nest");
    });
}

#[test]
fn structs_that_hold_pointers_become_one_parameter_for_each_member() {
    let text = "typedef struct { int rows, cols; unsigned char *data; long total; } Grid;
        void add(Grid *g, Grid unused) {
            for (int i = 0; i < g->rows * g->cols; i++) g->total += g->data[i];
        }
        struct size { int n; };
        void clear(const struct size *s, char *bytes) { for (int i = 0; i < s->n; i++) bytes[i] = 0; }
        void stop_early(int *n, int *a) { for (int i = 0; i < *n; i++) a[i] = 1; }";
    with_c(text, |folder| {
        let parts = [
            "kernel add(g_rows: i32, g_cols: i32, g_data: u8[g_data_len], g_total: i64) -> i64 {",
            "kernel clear(s: size[s_len], bytes: mut i8[bytes_len]) {",
        ];
        assert_has(&folder.stripmine("import k.c").ok().replace("u8[bytes", "i8[bytes"), &parts);
        let report = folder.stripmine("explain k.c --kernel clear --verbose").ok();
        assert_has(&report, &["1 vectorized", "`s` and `bytes` do not overlap"]);
        // The first store changes the bound.
        assert_has(
            &folder.stripmine("run k.c --kernel stop_early a=3,0,0 n=@a n_len=1").ok(),
            &["[1, 0, 0]"],
        );
    });
}

#[test]
fn a_row_that_a_loop_stays_in_becomes_a_parameter() {
    let text = "typedef struct { int cols; float **data; } Matrix;
        void smooth(float **a, Matrix *m, int n) {
            for (int i = 1; i < n; i++)
                for (int j = 0; j < m->cols; j++) a[i][j] += a[i - 1][j] * m->data[i][j] + a[i][j];
        }
        void mix(short *restrict *planes, int ***cube, int n) {
            for (int i = 0; i < n; i++) planes[0][i] = planes[1][i] + cube[n][2][i] + cube[2][n][i];
        }";
    with_c(text, |folder| {
        let rows = "a_i=1,2 a_i_minus_1=3,4 m_data_i=5,6";
        folder
            .stripmine(&format!("run k.c --kernel smooth_4 m_cols=2 {rows}"))
            .prints("a_i: f32[2] = [17.0, 28.0]");
        folder
            .stripmine("run k.c --kernel mix planes_0=0 planes_1=1 cube_n_2=20 cube_2_n=300 n=1")
            .prints("planes_0: i16[1] = [321]");
        folder.stripmine("import k.c").notes("k.c:3: a loop in `smooth` is not translated");
    });
}

#[test]
fn a_pointer_that_a_loop_sets_is_a_result() {
    let text = "int *find(int *a, int n, int key) {
        int *p;
        for (p = a; p < a + n; p++) if (*p == key) break;
        return p;
    }";
    with_c(text, |folder| {
        folder.stripmine("run k.c --kernel find_3 a=5,6,7,8 n=4 key=7").prints("return0: i64 = 2");
    });
}

#[test]
fn advice_is_in_terms_of_c() {
    let text = "
        float sum(float *a, int n) { float s = 0; while (n--) s += *a++; return s; }
        void spread(float *a, int *at, int n) { for (int i = 0; i < n; i++) a[i] = a[at[i]] / (a[i] + 1) / 3; }";
    with_c(text, |folder| {
        let advice = ["add `--fast-math` if", "`#pragma GCC ivdep`"];
        assert_has(&folder.stripmine("explain k.c --format json").ok(), &advice);
    });
}

#[test]
fn a_second_pointer_into_an_array_is_a_subscript() {
    let text = "int sum(const int *p, const int *end) { int s = 0; while (p < end) s += *p++; return s; }
        typedef struct { const char *next, *end; } Reader;
        long skip(Reader *r) { while (r->next != r->end && *r->next == 32) r->next++; return r->end - r->next; }
        void flip(int *first, int *last) { for (; last > first; first++, last--) { int t = *first; *first = *last; *last = t; } }";
    with_c(text, |folder| {
        folder.stripmine("run k.c --kernel sum p=1,2,3,4 end_at=3").prints("return0: i32 = 6");
        folder.stripmine("run k.c --kernel sum p=1,2 end_at=3").fails("out of bounds");
        let skipped = folder.stripmine("run k.c --kernel skip r_next=32,32,7,32,9 r_end_at=5");
        skipped.prints("return0: i64 = 3\nreturn1: i64 = 2");
        folder
            .stripmine("run k.c --kernel flip first=1,2,3,4 last_at=2")
            .prints("first: i32[4] = [3, 2, 1, 4]");
    });
}

#[test]
fn structs_with_pointers_and_unions_can_be_in_arrays() {
    let text = "typedef struct { char tag; float *pixels; union { short a[3]; int b; } u; int count; } Plane;
        int total(const Plane *p, int n) { int s = 0; while (n--) s += p++->count; return s + sizeof *p; }
        void clear(Plane *p, int c) { for (int i = 0; i < p[c].count; i++) p[c].pixels[i] = 0; }
        void all(Plane *p, int n) { for (int c = 0; c < n; c++) *p[c].pixels = 0; }";
    with_c(text, |folder| {
        let words = [[0, 0, 0, 0, 0, 0, 5, 0], [0, 0, 0, 0, 0, 0, 7, 0]];
        folder.write(
            "p.bin",
            words.concat().into_iter().flat_map(i32::to_le_bytes).collect::<Vec<_>>(),
        );
        folder.stripmine("run k.c --kernel total p=p.bin n=2").prints("return0: i32 = 44");
        let cleared = folder.stripmine("run k.c --kernel clear c=1 p_c_count=2 p_c_pixels=1,2,3");
        cleared.prints("p_c_pixels: f32[3] = [0.0, 0.0, 3.0]");
        folder.stripmine("import k.c").notes("it loads a pointer from the array `p`");
    });
}

#[test]
fn the_users_own_function_is_the_judge() {
    let text = "#include <math.h>
        typedef struct { float x, y; } Point;
        struct Size { int w; char *unit; };
        typedef struct { struct Size *size; const short *next; int history[3]; } Image;
        int elsewhere(void), calls, table[4];
        int other(void) { return elsewhere(); }
        static Point all(Image *image, Point by, const float *maybe) {
            for (int i = 0; i < image->size->w; i++) table[i & 3] += *image->next++;
            image->history[1] = ++calls;
            return (Point){by.y, maybe ? *maybe : 0};
        }
        float root(float x) { return expf(x); }
        int shifted(int x) {
        #ifdef __PIE__
            return x;
        #else
            return x + 1;
        #endif
        }
        int loop(int *x) { int s = elsewhere(); for (int i = 0; i < 4; i++) s += x[i]; return s; }";
    with_c(text, |folder| {
        let all = "k.c --kernel all image_size_w=5 image_next=1,2,3,4,5 image_history=7,8,9 calls=1 table=1,1,1,1 by=random";
        for maybe in ["null", "2.5"] {
            folder
                .stripmine(&format!("run {all} maybe={maybe} --verify"))
                .notes("the same bits as the C function");
        }
        folder.stripmine(&format!("bench {all} maybe=1 --time 0 --against 'cc -O1'")).ok();
        folder.stripmine("run k.c --kernel root x=0.3 --verify").notes("the C function");
        folder
            .stripmine("run k.c --kernel loop_20 x=1,2,3,4 s=0 --verify")
            .notes("compared with its translation");

        // The preprocessor's idea of this function is not that of a compiler with `-fPIC`.
        let mut verify = folder.command(STRIPMINE, "run k.c --kernel shifted x=1 --verify");
        let outcome: Outcome = verify.env("CC", "cc -fPIE").output().unwrap().into();
        outcome.fails("`return0` is 1, but the C function gives 2");
        let mut bench =
            folder.command(STRIPMINE, "bench k.c --kernel shifted x=1 --time 0 --against 'cc -O1'");
        Outcome::from(bench.env("CC", "cc -fPIE").output().unwrap()).fails("the results differ");
    });
}

#[test]
fn an_exit_is_one_more_result() {
    let text = r#"#include <assert.h>
        #include <stdio.h>
        int half(int n) { assert(n > 0); return n / 2; }
        _Noreturn void die(const char *why, ...);
        int find(int *x, int n) {
            const int key = 3 + 4;
            puts("looking");
            for (int i = 0; i < n; i++) {
                if (x[i] == key) return 10 * i;
                if (x[i] < 0) { fputs("negative", stderr); die("at %d", i); }
                if (x[i] == 0) goto done;
            }
            puts("none");
            done: return -1;
        }"#;
    with_c(text, |folder| {
        let results = |line: &str| {
            let output = folder.stripmine(&format!("run k.c --kernel {line}")).ok();
            output.lines().map(|it| it.rsplit(' ').next().unwrap()).collect::<Vec<_>>().join(" ")
        };
        assert_eq!(
            ["half n=6", "half n=0", "half n=6 -D NDEBUG"].map(results),
            ["3 0", "0 1", "3"]
        );
        let searches =
            ["1,2,7", "1,-2,7", "1,0,7", "1,2,3"].map(|x| results(&format!("find_8 n=3 x={x}")));
        assert_eq!(searches, ["1 20", "2 0", "3 0", "0 0"]);
    });
}

#[test]
fn a_view_of_bytes_gets_a_warning() {
    let text = "float first(char *blob) { return *(float *)(blob + 1); }";
    with_c(text, |folder| {
        let outcome =
            folder.stripmine("run k.c blob=0,0,0,32,64").notes("so these accesses run unaligned");
        assert_has(&outcome.ok(), &["2.5"]);
    });
}

#[test]
fn import_never_replaces_its_input_and_writes_nothing_without_a_kernel() {
    with_c("int puts(const char *); void f(void) { puts(\"\"); }", |folder| {
        folder.stripmine("import k.c -o ./k.c").refuses_usage("would replace the C file");
        folder.stripmine("import k.c -o out.loop").fails("nothing in k.c can be translated");
        assert_eq!(folder.files(), ["k.c", "k.loop"]);
    });
}

#[test]
fn the_manual_shows_what_import_prints() {
    with_c(&std::fs::read_to_string(repository("examples/import/blur.c")).unwrap(), |folder| {
        let manual = std::fs::read_to_string(repository("docs/importing-c.md")).unwrap();
        let outcome = folder.stripmine("import k.c");
        let notes = outcome.stderr.replace("k.c:", "examples/import/blur.c:");
        assert_has(&manual, &[&(notes + &outcome.stdout)]);
    });
}

#[test]
fn c_is_planned_as_its_twin_in_the_loop_language_is() {
    with_c("", |folder| {
        let plans = ["c", "loop"].map(|extension| {
            let file = repository(&format!("examples/import/twins.{extension}"));
            let json = folder
                .stripmine(&format!("explain '{}' --simd 256 --format json", file.display()))
                .json();
            let loops = json["kernels"]
                .as_array()
                .unwrap()
                .iter()
                .flat_map(|it| it["loops"].as_array().unwrap());
            loops.map(|it| (it["vectorized"].clone(), it["lanes"].clone())).collect::<Vec<_>>()
        });
        assert_eq!(plans[0], plans[1]);
        assert_eq!(plans[0].iter().filter(|(vectorized, _)| *vectorized == true).count(), 12);
    });
}

#[test]
fn the_extension_may_be_a_capital() {
    with_c("", |folder| {
        folder.write("ONE.C", "int one(void) { return 1; }");
        folder.stripmine("run ONE.C").prints("return0: i32 = 1");
    });
}

#[test]
fn a_second_definition_is_left_out() {
    with_c("int one(void) { return 1; }\nint one(void) { return 2; }", |folder| {
        folder.stripmine("run k.c").notes("it is defined twice").prints("return0: i32 = 1");
    });
}

#[test]
fn a_pasted_character_is_named() {
    with_c("void\u{a0}clear(float *x) { x[0] = 0; }", |folder| {
        folder.stripmine("compile k.c").notes("is U+00A0, not ASCII");
    });
}
