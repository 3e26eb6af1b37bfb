//! Every operation on sets agrees with enumerating a small box.

use fastrand::Rng;
use stripmine_analysis::sets::{Bounds, Linear, Set, Unknown};

const REACH: i64 = 4;

/// A set of three variables, and its points.
struct Case {
    set: Set,
    points: Vec<[i64; 3]>,
}

fn cube() -> impl Iterator<Item = [i64; 3]> {
    let axis = || -REACH..=REACH;
    axis().flat_map(move |x| axis().flat_map(move |y| axis().map(move |z| [x, y, z])))
}

fn linear(rng: &mut Rng, steepest: i64) -> Linear {
    Linear::new(rng.i64(-12..=12), [(); 3].map(|()| rng.i64(-steepest..=steepest)))
}

/// The intersection of rows, each of which is not negative.
fn all(rows: impl IntoIterator<Item = Linear>) -> Set {
    rows.into_iter()
        .fold(Set::universe(), |set, row| set.intersect(&Set::not_negative(row)).unwrap())
}

fn case(rng: &mut Rng) -> Case {
    let faces = (0..3).flat_map(|v| [1, -1].map(|s| Linear::variable(v).scaled(s, REACH).unwrap()));
    let mut case = Case { set: all(faces), points: cube().collect() };
    let steepest = [1, 3, 7][rng.usize(..3)];
    for _ in 0..rng.usize(1..=4) {
        let (a, b) = (linear(rng, steepest), linear(rng, steepest));
        let (shape, width) = (rng.usize(..6), rng.i64(..=2).rem_euclid(3));
        case.points.retain(|point| {
            let (a, b) = (a.at(point).unwrap(), b.at(point).unwrap());
            [a == 0, a >= 0 || b == 0, (0..=width).contains(&a), a >= 0][shape.min(3)]
        });
        let part = match shape {
            0 => Set::zero(a),
            1 => Set::not_negative(a).union(Set::zero(b)),
            // A thin slab is where the shadows differ.
            2 => all([a.scaled(-1, width).unwrap(), a]),
            _ => Set::not_negative(a),
        };
        case.set = case.set.intersect(&part).unwrap();
    }
    case
}

fn cases(count: u64) -> impl Iterator<Item = (Case, Rng)> {
    (0..count).map(Rng::with_seed).map(|mut rng| (case(&mut rng), rng))
}

#[test]
fn samples_are_members_and_only_empty_sets_have_none() {
    let mut empty = 0;
    for (Case { set, points }, _) in cases(800) {
        match set.sample().unwrap() {
            Some(point) => assert!(points.iter().any(|p| p[..] == point), "{point:?} in {set:?}"),
            None => assert_eq!(points, [[0; 3]; 0], "{set:?}"),
        }
        empty += usize::from(points.is_empty());
    }
    assert!((150..1350).contains(&empty), "{empty} sets are empty");
}

#[test]
fn bounds_are_the_extreme_values() {
    for (Case { set, points }, mut rng) in cases(400) {
        let expr = linear(&mut rng, 3);
        let values = || points.iter().map(|point| expr.at(point).unwrap());
        let expected = Bounds { least: values().min(), greatest: values().max() };
        assert_eq!(set.bounds(&expr), Ok((!points.is_empty()).then_some(expected)), "{set:?}");
    }
}

#[test]
fn projections_are_exact_and_their_covers_hold_them() {
    for (Case { set, points }, _) in cases(150) {
        let line = set.project_out([1, 2]).unwrap();
        let cover = line.cover().unwrap();
        for x in -REACH - 1..=REACH + 1 {
            let expected = points.iter().any(|point| point[0] == x);
            assert_eq!(line.contains(&[x, 99, -99]), Ok(expected), "{x} in {set:?}");
            let holds = |rows: &Vec<Linear>| rows.iter().all(|row| row.at(&[x]).unwrap() >= 0);
            assert!(!expected || cover.iter().any(holds), "{x} in {cover:?}");
        }
    }
}

#[test]
fn differences_and_intersections_of_projections_are_exact() {
    for (first, mut rng) in cases(80) {
        let second = case(&mut rng);
        let rest = first.set.clone().subtract(&second.set).unwrap();
        let is_left = |point: &[i64; 3]| !second.points.contains(point);
        assert_eq!(rest.is_empty(), Ok(!first.points.iter().any(is_left)));
        for point in first.points.iter().step_by(37) {
            assert_eq!(rest.contains(point), Ok(is_left(point)));
        }
        let common = first.set.sample_within(std::slice::from_ref(&second.set)).unwrap();
        let mut shared = first.points.iter().filter(|point| !is_left(point));
        match common {
            Some(common) => assert!(shared.any(|point| point[..] == common)),
            None => assert_eq!(shared.next(), None),
        }
        let [a, b] = [&first, &second].map(|case| case.set.project_out([1, 2]).unwrap());
        let both = a.intersect(&b).unwrap();
        for x in -REACH..=REACH {
            let has = |case: &Case| case.points.iter().any(|point| point[0] == x);
            assert_eq!(both.contains(&[x]), Ok(has(&first) && has(&second)));
        }
    }
}

/// Pugh's example has rational points but no integer one, and needs the splinters to tell.
#[test]
fn the_omega_nightmare_is_empty() {
    let rows = [(-27, [11, 13]), (45, [-11, -13]), (10, [7, -9]), (4, [-7, 9])];
    assert_eq!(all(rows.map(|(constant, row)| Linear::new(constant, row))).is_empty(), Ok(true));
}

#[test]
fn a_symbolic_size_leaves_one_side_unbounded() {
    // 16 <= i < n
    let set = all([Linear::new(-16, [1]), Linear::new(-1, [-1, 1])]);
    assert_eq!(
        set.bounds(&Linear::variable(1)),
        Ok(Some(Bounds { least: Some(17), greatest: None }))
    );
    assert_eq!(set.sample(), Ok(Some(vec![16, 17])));
}

#[test]
fn overflow_and_a_spent_budget_are_unknown() {
    let huge = i64::MAX / 2;
    let rows = [[huge, 1 - huge], [1 - huge, huge - 5], [-7, 11 - huge]];
    assert_eq!(all(rows.map(|row| Linear::new(-1, row))).is_empty(), Err(Unknown));

    let mut rng = Rng::with_seed(1);
    let dense = (0..60).map(|_| Linear::new(-1, [(); 20].map(|()| rng.i64(-1..=1))));
    assert_eq!(all(dense).is_empty(), Err(Unknown));
}
