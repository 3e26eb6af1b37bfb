//! Linking into memory, and the life of the pages.

use stripmine_ir::CmpOp;
use stripmine_ir::vector::Edge;
use stripmine_jit::Error;

use super::*;

#[test]
fn calls_functions_and_the_library_and_reads_tables() {
    for target in runnable_targets() {
        // A kernel that is named after a library function still calls the library's.
        for name in ["kernel", "calloc", "fma"] {
            let mut frame = [7, 0, 0];
            assert_eq!(run(&uses_every_symbol(name), &target, &mut frame), 0);
            assert_eq!(frame, [7, 1007, 56f64.to_bits()]);
        }
    }
}

#[test]
fn runs_a_loop_with_block_parameters_at_every_effort() {
    for padding in [0, 5000] {
        let fibonacci = function(&[Type::I64], |b, params| {
            let n = b.load(Type::I64, slot(params[0], 0), None);
            (0..padding).for_each(|_| b.store(slot(params[0], 0), n, None));
            let (zero, one, done) = (b.int(0), b.int(1), b.new_block(&[Type::I64]));
            let header = b.start_loop(&[zero, zero, one]);
            let [i, current, next] = b.params(header).try_into().unwrap();
            let finished = b.compare(CmpOp::Ge, i, n);
            b.exit_if(finished, Edge::new(done, [current]));
            let (i, sum) = (b.binary(BinOp::Add, i, one), b.binary(BinOp::Add, current, next));
            b.jump(Edge::new(header, [i, next, sum]));
            b.end_loop();
            b.start(done);
            b.store(slot(params[0], 1), b.params(done)[0], None);
        });
        let mut frame = [50, 0];
        run(&module("fibonacci", [fibonacci]), &host(), &mut frame);
        assert_eq!(frame[1], 12_586_269_025);
    }
}

#[test]
fn compares_floats_at_an_unaligned_address() {
    for (target, lane) in
        runnable_targets().iter().flat_map(|t| [(t, Scalar::F32), (t, Scalar::F64)])
    {
        for op in CmpOp::ALL {
            let ty = Type::new(lane, 16 / lane.bytes());
            let entry = function(&[Type::I64], |b, params| {
                let [x, y] =
                    [1, 3].map(|offset| b.load(ty, slot(params[0], 0).advanced(offset), None));
                let mask = b.emit(Op::Compare(op, x, y), ty.with_scalar(lane.signed()));
                b.store(slot(params[0], 0), mask, None);
            });
            let mut frame = [0; 3];
            run(&module("compare", [entry]), target, &mut frame);
            assert_eq!(frame[0] == u64::MAX, matches!(op, CmpOp::Eq | CmpOp::Le | CmpOp::Ge));
        }
    }
}

/// Each pattern is regular in its own way, so that many have an instruction of their own.
#[test]
fn shuffles_move_the_lanes_that_they_name() {
    let bytes: [u8; 32] = std::array::from_fn(|k| k as u8 + 1);
    for lane in [Scalar::U8, Scalar::U16, Scalar::U32, Scalar::U64] {
        let (size, lanes) = (lane.bytes() as usize, 16 / lane.bytes());
        let rules: [&dyn Fn(u32, u32) -> u32; 7] = [
            &|k, n| k % 2 * lanes + k / 2 + n * lanes / 2,
            &|k, n| 2 * k + n,
            &|k, n| k % 2 * lanes + k / 2 * 2 + n,
            &|k, n| k + n,
            &|k, n| k ^ n,
            &|_, n| n,
            &|k, n| 3 * k + n,
        ];
        let patterns = rules.iter().flat_map(|rule| {
            (0..2 * lanes).map(|n| (0..lanes).map(|k| rule(k, n) % (2 * lanes)).collect())
        });
        let patterns: Vec<Vec<u32>> = patterns.collect();
        let entry = function(&[Type::I64], |b, params| {
            let sources = [0, 2].map(|k| b.load(Type::new(lane, lanes), slot(params[0], k), None));
            for (k, pattern) in (2..).zip(&patterns) {
                let shuffled = b.shuffle(&sources, pattern.iter().copied());
                b.store(slot(params[0], 2 * k), shuffled, None);
            }
        });
        let module = module("shuffles", [entry]);
        for target in runnable_targets() {
            let mut frame: Vec<u64> =
                bytes.as_chunks().0.iter().copied().map(u64::from_le_bytes).collect();
            frame.resize(4 + 2 * patterns.len(), 0);
            run(&module, &target, &mut frame);
            for (pattern, words) in patterns.iter().zip(frame[4..].chunks(2)) {
                let expected =
                    pattern.iter().flat_map(|&from| &bytes[from as usize * size..][..size]);
                let found = words.iter().flat_map(|word| word.to_le_bytes());
                assert!(found.eq(expected.copied()), "{pattern:?} of {lane}");
            }
        }
    }
}

#[test]
fn tables_and_stack_slots_are_aligned() {
    let entry = function(&[Type::I64], |b, params| {
        let slots = [3, 200_000].map(|bytes| Op::SlotAddress(b.new_slot(bytes)));
        let tables = [0, 1, 2].map(|id| Op::TableAddress(TableId(id)));
        for (index, op) in (0..).zip(slots.into_iter().chain(tables)) {
            let address = b.emit(op, Type::I64);
            b.store(slot(params[0], index), address, None);
        }
    });
    let mut module = module("addresses", [entry]);
    module.tables = [1, 0, 70_000].into_iter().map(|size| vec![1; size].into()).collect();
    let mut frame = [1; 5];
    run(&module, &host(), &mut frame);
    assert_eq!([frame[0] % 16, frame[1] % 16, frame[2] % 64, frame[3] % 64, frame[4] % 64], [0; 5]);
}

#[test]
fn refuses_instructions_that_the_cpu_lacks() {
    let best = Target::x86(X86Level::Avx512Bytes).with_os(host().os);
    let foreign = if host().arch == Arch::X86_64 { Target::aarch64() } else { best.clone() };
    let module = uses_every_symbol("kernel");
    assert!(matches!(Code::new(&module, &foreign), Err(Error::UnsupportedCpu(_))));
    assert_eq!(Code::new(&module, &best).is_ok(), host().level == best.level);
}

#[test]
fn an_illegal_instruction_is_an_error() {
    let entry = function(&[Type::I64], |b, params| {
        let wide = b.load(Type::new(Scalar::F32, 8), slot(params[0], 0), None);
        b.store(slot(params[0], 1), wide, None);
    });
    let error = Code::new(&module("kernel", [entry]), &host()).unwrap_err();
    assert!(error.to_string().contains("f32x8"), "{error}");
}

#[test]
fn code_is_shared_between_threads() {
    let code = Code::new(&uses_every_symbol("kernel"), &host()).unwrap();
    let call = |x| {
        let mut frame = [x, 0, 0];
        // SAFETY: the module touches three slots.
        unsafe { code.call(frame.as_mut_ptr()) };
        frame[1]
    };
    let results = std::thread::scope(|scope| {
        [1, 2].map(|x| scope.spawn(move || call(x))).map(|thread| thread.join().unwrap())
    });
    assert_eq!(results, [1001, 1002]);
    std::thread::spawn(move || drop(code)).join().unwrap();
}

#[cfg(target_os = "linux")]
#[test]
fn pages_are_executable_but_not_writable_and_go_when_dropped() {
    let hex = |text: &str| usize::from_str_radix(text, 16).unwrap();
    let mappings = || -> Vec<(std::ops::Range<usize>, String)> {
        let parse = |line: &str| {
            let fields: Vec<&str> = line.split(['-', ' ']).collect();
            (hex(fields[0])..hex(fields[1]), line.split(' ').nth(1).unwrap().to_owned())
        };
        std::fs::read_to_string("/proc/self/maps").unwrap().lines().map(parse).collect()
    };
    let module = uses_every_symbol("kernel");
    let code = Code::new(&module, &host()).unwrap();
    let map = code.perf_map();
    let lines: Vec<Vec<&str>> = map.lines().map(|line| line.split(' ').collect()).collect();
    assert_eq!([lines[0][2], lines[1][2]], ["kernel", "kernel.helper.1"]);
    let home = mappings().into_iter().find(|(range, _)| range.contains(&hex(lines[0][0])));
    assert_eq!(home.unwrap().1, "r-xp");

    // Other tests map code too, but only a few pieces at a time.
    let executable = || mappings().iter().filter(|(_, rights)| rights == "r-xp").count();
    let before = executable();
    (0..300).for_each(|_| drop(Code::new(&module, &host()).unwrap()));
    assert!(executable() < before + 150);
}
