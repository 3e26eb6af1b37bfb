//! One call on several threads.

use std::cell::Cell;

use stripmine::{Error, Kernel, Options};

fn with_threads(threads: usize, source: &str) -> Kernel {
    Options::new().threads(threads).compile(source).unwrap()
}

fn is_shared(kernel: &Kernel, position: usize) -> bool {
    let mut loops = kernel.plan().lowered.loops.iter().filter(|report| report.depth == 0);
    loops.nth(position).unwrap().remarks.iter().any(|remark| remark.pass == "parallelize")
}

#[test]
fn phases_give_the_same_bits_on_any_number_of_threads() {
    let source = "kernel k(x: f32[n], y: out f32[n], z: out f32[n]) {
        for i in 0..n {
            let mut sum: f32 = 0.0;
            for j in 0..=i { sum += x[j] / (1.0 + x[i] * x[i]); }
            y[i] = sum;
        }
        for i in 1..n { y[i] += 0.5 * y[i - 1]; }
        for i in 3..n { for j in 0..n { z[i] += y[j] * x[i]; } }
    }";
    let x: Vec<f32> = (0..1537).map(|k| (k as f32).sin()).collect();
    let results = [1, 2, 5].map(|threads| {
        let (kernel, mut y, mut z) =
            (with_threads(threads, source), vec![0f32; 1537], vec![0f32; 1537]);
        assert_eq!([0, 1, 2].map(|at| is_shared(&kernel, at)), [threads > 1, false, threads > 1]);
        kernel.run((&x[..], &mut y[..], &mut z[..])).unwrap();
        [y, z].concat().into_iter().map(f32::to_bits).collect::<Vec<u32>>()
    });
    assert!(results[0] == results[1] && results[0] == results[2]);
    assert_ne!(results[0].last(), Some(&0));
}

#[test]
fn arguments_that_overlap_run_in_order() {
    let kernel = with_threads(
        3,
        "kernel k(x: u32[n], y: mut u32[n]) { for i in 0..n { y[i] = x[i] + 1; } }",
    );
    let mut data = vec![0u32; 1 << 20];
    let cells = Cell::from_mut(&mut data[..]).as_slice_of_cells();
    kernel.run((&cells[..cells.len() - 1], &cells[1..])).unwrap();
    assert!(data.iter().copied().eq(0..1 << 20));
}

#[test]
fn a_fault_on_any_thread_ends_the_call() {
    let source =
        "kernel k(at: i32[n], x: u8[m], y: out u8[n]) { for i in 0..n { y[i] = x[at[i]]; } }";
    let (kernel, mut y) = (with_threads(4, source), vec![0u8; 1 << 20]);
    for position in [0, 600_000, (1 << 20) - 1] {
        let mut at = vec![1i32; 1 << 20];
        at[position] = 77;
        let Err(Error::Runtime(error)) = kernel.run((&at[..], &[3u8, 4], &mut y[..])) else {
            panic!("the subscript at {position} is out of bounds");
        };
        assert!(error.to_string().contains("77"), "{error}");
    }
}

/// The text of the optimized program.
fn optimized(kernel: &Kernel) -> String {
    stripmine_ir::loops::print::kernel(&kernel.plan().optimized.fast)
}

#[test]
fn a_wavefront_of_tiles_keeps_its_lanes_and_its_bits() {
    let source = "kernel k(a: u8[n], b: u8[m], cost: mut i32[n + 1, m + 1]) {
        for i in 1..=n {
            for j in 1..=m {
                let swap = cost[i - 1, j - 1] + (a[i - 1] != b[j - 1]) as i32;
                cost[i, j] = min(swap, min(cost[i - 1, j], cost[i, j - 1]) + 1);
            }
        }
    }";
    let text = |length: usize, seed: usize| (0..length).map(|k| (k * k / seed % 4) as u8).collect();
    let (a, b): (Vec<u8>, Vec<u8>) = (text(1100, 7), text(1900, 11));
    let [alone, shared] = [1, 3].map(|threads| {
        let kernel = with_threads(threads, source);
        let mut cost: Vec<i32> = (0..1101 * 1901).map(|at| at / 1901 + at % 1901).collect();
        kernel.run((&a[..], &b[..], &mut cost[..])).unwrap();
        (cost, optimized(&kernel).matches("@ivdep").count())
    });
    assert!(alone.0 == shared.0);
    assert_eq!(shared.1, 2 * alone.1);
}

#[test]
fn reductions_give_the_same_results_on_any_number_of_threads() {
    let source = "kernel k(x: f32[n]) -> (i64, f32, i64) {
        let mut count = 0;
        let mut best = -inf;
        let mut at = -1;
        for i in 0..n {
            if x[i] < 0.0 { count += 1; }
            if x[i] > best { best = x[i]; at = i; }
        }
        return (count, best, at);
    }";
    let x: Vec<f32> = (0..3_000_000).map(|k| (k % 1000 - 250) as f32).collect();
    for threads in [1, 2, 7] {
        let kernel = with_threads(threads, source);
        assert_eq!(is_shared(&kernel, 0), threads > 1);
        assert_eq!(kernel.call::<(i64, f32, i64)>([&x[..]]).unwrap(), (750_000, 749.0, 999));
    }
}

#[test]
fn calls_from_several_threads_share_one_pool() {
    let source =
        "kernel k(x: u32[n]) -> u32 { let mut s = 0; for i in 0..n { s += x[i] * 3; } return s; }";
    let (kernel, x) = (with_threads(3, source), vec![1u32; 1 << 21]);
    std::thread::scope(|scope| {
        for _ in 0..4 {
            scope.spawn(|| {
                (0..8).for_each(|_| assert_eq!(kernel.call::<u32>([&x[..]]).unwrap(), 3 << 21))
            });
        }
    });
}

#[test]
fn a_loop_on_one_thread_says_why() {
    let source = "kernel k(x: mut f32[n], at: i32[n], y: out f32[n, n]) -> f32 {
        let mut sum: f32 = 0.0;
        for i in 1..n { x[i] += x[i - 1]; }
        for i in 0..n { sum += x[i]; }
        for i in 0..n { if x[i] < 0.0 { break; } x[i] *= 2.0; }
        for i in 0..n { while x[i] > x[at[i]] { y[i, 0] += 1.0; } }
        for i in 0..min(n, 100) { y[i, i] = 1.0; }
        for i in 0..n { for j in 0..n { for p in 0..n { y[i, j] += x[p]; } } }
        return sum;
    }";
    let reasons = |threads| -> Vec<Option<String>> {
        let loops = with_threads(threads, source).explain().loops;
        loops.into_iter().map(|it| it.one_thread).collect()
    };
    let expected = [
        "`x[i - 1]` reads what `x[i]` wrote",
        "left in `sum`",
        "left early",
        "never end",
        "does not count",
        "too little work",
    ];
    let given = reasons(2);
    for (reason, text) in given.iter().zip(expected) {
        assert!(reason.as_ref().is_some_and(|it| it.contains(text)), "{reason:?} lacks {text}");
    }
    assert_eq!(given[expected.len()..], [None, None, None]);
    assert!(reasons(1).iter().all(Option::is_none));
}
