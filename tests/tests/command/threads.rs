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
