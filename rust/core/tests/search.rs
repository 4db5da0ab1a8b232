//! The search equals brute force, on every instruction set that this processor can run.

use cfmatch_core::cancel::Cancel;
use cfmatch_core::error::Error;
use cfmatch_core::metric::{Metric, Norm};
use cfmatch_core::points::Points;
use cfmatch_core::search::{
    InstructionSet, Pair, Request, Rules, Side, greedy, opposite_arm_knn, search, search_eligible,
};
use fearless_simd::Simd;
use proptest::prelude::*;
use proptest::sample::select;

fn instruction_sets() -> Vec<InstructionSet> {
    let best = InstructionSet::new();
    #[cfg(target_arch = "x86_64")]
    let sets = [
        best.as_sse2().map(Simd::level),
        best.as_sse4_2().map(Simd::level),
        best.as_avx2().map(Simd::level),
        best.as_avx512().map(Simd::level),
    ];
    #[cfg(not(target_arch = "x86_64"))]
    let sets = [Some(fearless_simd::dispatch!(best, simd => Simd::level(simd)))];
    sets.into_iter().flatten().collect()
}

#[derive(Debug, Clone)]
struct Case {
    values: Vec<f64>,
    dim: usize,
    arm: Vec<bool>,
    metric: Metric,
    /// The scale of the coordinates.
    unit: f64,
}

impl Case {
    fn points(&self) -> Points<'_> {
        Points::new("z", &self.values, self.dim).unwrap()
    }

    fn rows(&self, side: bool) -> Vec<usize> {
        (0..self.arm.len()).filter(|&row| self.arm[row] == side).collect()
    }

    fn side(&self, side: bool) -> Vec<f64> {
        self.rows(side).into_iter().flat_map(|row| self.points().row(row)).copied().collect()
    }

    fn distance(&self, a: usize, b: usize) -> f64 {
        self.metric.distance(self.points().row(a), self.points().row(b))
    }

    /// The other arm's distances and rows, nearest and then earliest first.
    fn brute_force(&self, row: usize) -> Vec<(f64, usize)> {
        let others = self.rows(!self.arm[row]).into_iter();
        let mut all: Vec<_> = others.map(|other| (self.distance(row, other), other)).collect();
        all.sort_by(|a, b| a.0.total_cmp(&b.0));
        all
    }

    fn requests(&self, k: usize, slack: f64) -> impl Iterator<Item = Request> {
        let request = Request::new(k, self.metric.clone(), slack);
        instruction_sets()
            .into_iter()
            .map(move |instructions| Request { instructions, ..request.clone() })
    }

    fn smaller_arm(&self) -> usize {
        self.rows(false).len().min(self.rows(true).len())
    }
}

/// Ways to shape a uniform draw from 0 to 1.
const SHAPES: [fn(f64) -> f64; 8] = [
    |u| u,
    |u| (u * 2.0).floor(),
    |u| (u * 12.0).floor() * 0.1,
    |u| ((u - 0.5) * 3.1).tan(),
    // Differences that only f64 can see.
    |u| (u * 4.0).floor() + u * 1e-9,
    |u| if u < 0.9 { 0.0_f64.copysign(u - 0.5) } else { u },
    |u| (80.0 * (u - 0.5)).exp(),
    |u| u * u,
];

fn cases() -> impl Strategy<Value = Case> {
    let size =
        (prop_oneof![2..40_usize, 40..900_usize], prop_oneof![4 => 1..5_usize, 1 => 5..40_usize]);
    size.prop_flat_map(|(rows, dim)| {
        let draws =
            (prop::collection::vec(0.0..1.0, rows * dim), prop::collection::vec(0.0..1.0, rows));
        let weights = prop::collection::vec(select(vec![0.0, 1.0, 0.3, 7.0, 1e-9, 1e9]), dim);
        let metric = (select(vec![Norm::L1, Norm::L2]), prop::option::of(weights));
        let unit = select(vec![1.0, 1.0, 1.0, 1e100, 1e-160, 1e-310]);
        let offset = select(vec![0.0, 0.0, 1e9, -1e15]);
        let arms = (select(vec![0.0, 0.05, 0.3, 0.5, 1.0]), select(vec![0.0, 0.0, 3.0, 1e7]));
        (draws, metric, 0..SHAPES.len(), unit, offset, arms).prop_map(
            move |((draws, lots), (norm, weights), shape, unit, offset, (share, gap))| {
                let mut arm: Vec<bool> = lots.iter().map(|&lot: &f64| lot < share).collect();
                (arm[0], arm[1]) = (false, true);
                let place = |(at, &draw)| {
                    let at: usize = at;
                    (SHAPES[shape](draw) + offset + if arm[at / dim] { gap } else { 0.0 }) * unit
                };
                let values = draws.iter().enumerate().map(place).collect();
                let metric = Metric::new(norm, weights.as_deref(), dim).unwrap();
                Case { values, dim, arm, metric, unit }
            },
        )
    })
}

fn counts() -> impl Strategy<Value = usize> {
    prop_oneof![4 => 1..12_usize, 2 => 12..70_usize, 1 => Just(usize::MAX)]
}

/// A stratum and one caliper value for each row of a `Case`, by side.
struct Ruled {
    points: [Vec<f64>; 2],
    strata: [Vec<i64>; 2],
    values: [Vec<f64>; 2],
    width: [f64; 1],
    dim: usize,
}

impl Ruled {
    fn new(case: &Case, strata: usize, width: f64) -> Self {
        let rows = [true, false].map(|side| case.rows(side));
        Self {
            points: [true, false].map(|side| case.side(side)),
            strata: rows.clone().map(|rows| rows.iter().map(|row| (row % strata) as i64).collect()),
            values: rows.map(|rows| rows.iter().map(|row| (row * 7 % 23) as f64 * 0.1).collect()),
            width: [width],
            dim: case.dim,
        }
    }

    fn rules(&self) -> Rules<'_> {
        let [queries, donors] = [0, 1].map(|side| Side {
            points: Points::new("z", &self.points[side], self.dim).unwrap(),
            strata: &self.strata[side],
            values: &self.values[side],
        });
        Rules { queries, donors, widths: &self.width }
    }

    /// Every allowed pair, by query, then distance, then donor.
    fn pairs(&self, metric: &Metric) -> Vec<Pair> {
        let Rules { queries, donors, .. } = self.rules();
        let mut pairs = Vec::new();
        for i in 0..queries.points.len() {
            for j in (0..donors.points.len()).filter(|&j| queries.strata[i] == donors.strata[j]) {
                if (queries.values[i] - donors.values[j]).abs() <= self.width[0] {
                    let distance = metric.distance(queries.points.row(i), donors.points.row(j));
                    pairs.push(Pair { query: i as u32, donor: j as u32, distance });
                }
            }
        }
        pairs.sort_by_key(|pair| (pair.query, pair.distance.to_bits()));
        pairs
    }
}

fn rules() -> impl Strategy<Value = (usize, f64)> {
    (select(vec![1, 1, 2, 40]), select(vec![0.0, 0.3, 1.0, f64::INFINITY]))
}

proptest! {
    #![proptest_config(ProptestConfig { failure_persistence: None, cases: 128, max_shrink_iters: 200, ..ProptestConfig::default() })]

    #[test]
    fn greedy_equals_a_scan_of_all_pairs(
        case in cases(), (strata, width) in rules(), k in 1..4_usize, closest_first: bool,
    ) {
        let ruled = Ruled::new(&case, strata, width);
        let mut pairs = ruled.pairs(&case.metric);
        if closest_first {
            pairs.sort_by_key(|pair| pair.distance.to_bits());
        }
        let (mut expected, mut used) = (Vec::new(), vec![false; case.arm.len()]);
        for _ in 0..k {
            let mut served = vec![false; case.arm.len()];
            for pair in &pairs {
                if !served[pair.query as usize] && !used[pair.donor as usize] {
                    (served[pair.query as usize], used[pair.donor as usize]) = (true, true);
                    expected.push(*pair);
                }
            }
        }
        expected.sort_by_key(|pair| (pair.query, pair.distance.to_bits(), pair.donor));
        for request in case.requests(k, 0.0) {
            let found = greedy(&ruled.rules(), &request, closest_first, &Cancel::default())?;
            prop_assert!(found == expected, "on {:?}", request.instructions);
        }
    }

    #[test]
    fn the_eligible_search_equals_brute_force(case in cases(), (strata, width) in rules(), k in counts()) {
        let ruled = Ruled::new(&case, strata, width);
        let pairs = ruled.pairs(&case.metric);
        for request in case.requests(k, 0.0) {
            let found = search_eligible(&ruled.rules(), &request, 0.0, &Cancel::default())?;
            let mut expected = vec![Vec::new(); found.start.len()];
            for own in pairs.chunk_by(|a, b| a.query == b.query) {
                let radius = own[k.min(own.len()) - 1].distance;
                let list = &mut expected[own[0].query as usize];
                let near = own.iter().take_while(|pair| pair.distance <= radius);
                list.extend(near.map(|pair| (pair.distance.to_bits(), found.donor_group[pair.donor as usize])));
                list.sort_unstable();
                list.dedup();
            }
            for (query, list) in expected.into_iter().enumerate() {
                let stretch = found.start[query] as usize..found.stop[query] as usize;
                let listed = stretch.map(|at| (found.distances[at].to_bits(), found.groups[at]));
                prop_assert!(listed.eq(list), "on {:?}", request.instructions);
            }
        }
    }

    #[test]
    fn the_dense_form_equals_brute_force(case in cases(), k in counts()) {
        let k = k.min(case.smaller_arm());
        let best = |row| case.brute_force(row).into_iter().take(k).map(|(d, at)| (d, at as i64));
        let (distances, indices): (Vec<_>, Vec<_>) = (0..case.arm.len()).flat_map(best).unzip();
        for request in case.requests(k, 0.0) {
            let table = opposite_arm_knn(case.points(), &case.arm, &request, &Cancel::default())?;
            prop_assert!(table.distances == distances, "distances on {:?}", request.instructions);
            prop_assert!(table.indices == indices, "indices on {:?}", request.instructions);
        }
    }

    #[test]
    fn slack_bounds_every_rank(case in cases(), k in counts(), slack in select(vec![1e-9, 0.01, 0.3, 50.0])) {
        let (k, slack) = (k.min(case.smaller_arm()), slack * case.unit);
        let truth: Vec<_> = (0..case.arm.len()).map(|row| case.brute_force(row)).collect();
        for request in case.requests(k, slack) {
            let table = opposite_arm_knn(case.points(), &case.arm, &request, &Cancel::default())?;
            for (row, (found, distances)) in table.indices.chunks(k).zip(table.distances.chunks(k)).enumerate() {
                let hits: Vec<_> = distances.iter().zip(found).collect();
                prop_assert!(hits.is_sorted_by(|a, b| a < b));
                for (&(&distance, &other), best) in hits.iter().zip(&truth[row]) {
                    prop_assert!(case.arm[other as usize] != case.arm[row]);
                    prop_assert_eq!(distance, case.distance(row, other as usize));
                    prop_assert!(distance <= best.0 + slack);
                }
            }
        }
    }

    #[test]
    fn the_ragged_form_equals_brute_force(case in cases(), k in counts(), tolerance in select(vec![0.0, 1e-12, 0.05])) {
        let tolerance = tolerance * case.unit;
        let (queries, donors, donor_rows) = (case.side(true), case.side(false), case.rows(false));
        let queries = Points::new("queries", &queries, case.dim)?;
        let donors = Points::new("donors", &donors, case.dim)?;
        let truth: Vec<_> = case.rows(true).into_iter().map(|row| case.brute_force(row)).collect();
        for request in case.requests(k, 0.0) {
            let found = search(queries, donors, &request, tolerance, &Cancel::default())?;
            let group_of = |row| found.donor_group[donor_rows.binary_search(&row).unwrap()];
            for (query, all) in truth.iter().enumerate() {
                let radius = all[k.min(all.len()) - 1].0 + tolerance;
                let near = all.iter().take_while(|hit| hit.0 <= radius);
                let mut expected: Vec<_> = near.map(|hit| (hit.0, group_of(hit.1))).collect();
                expected.sort_by(|a, b| a.partial_cmp(b).unwrap());
                expected.dedup();
                let stretch = found.start[query] as usize..found.stop[query] as usize;
                let listed: Vec<_> = stretch.map(|at| (found.distances[at], found.groups[at])).collect();
                prop_assert_eq!(listed, expected, "on {:?}", request.instructions);
            }
        }
    }
}

#[test]
fn a_cancelled_search_stops() {
    let (points, cancel) = (Points::new("z", &[0.0, 1.0], 1).unwrap(), Cancel::default());
    let request = Request::new(1, Metric::new(Norm::L1, None, 1).unwrap(), 0.0);
    cancel.request();
    assert_eq!(opposite_arm_knn(points, &[false, true], &request, &cancel), Err(Error::Cancelled));
    assert_eq!(search(points, points, &request, 0.0, &cancel), Err(Error::Cancelled));
}
