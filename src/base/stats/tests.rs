//! Intervals and tails, compared with SciPy's values and with direct summation.

use super::{Rate, compute_required_sample_size};

const LARGE_TRIAL_COUNT: u64 = 10_000_000_000;

#[track_caller]
fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!((actual - expected).abs() <= tolerance * expected, "actual {actual}, expected {expected}");
}

/// Returns the binomial probability mass function for 1, 2, 3, … trials.
fn generate_distributions(p: f64) -> impl Iterator<Item = Vec<f64>> {
    std::iter::successors(Some(vec![1.0 - p, p]), move |last| {
        let after_failure = last.iter().chain(&[0.0]);
        let after_success = [0.0].iter().chain(last);
        Some(
            after_failure
                .zip(after_success)
                .map(|(after_failure, after_success)| after_failure * (1.0 - p) + after_success * p)
                .collect(),
        )
    })
}

#[test]
fn intervals_match_scipy() {
    for (hits, trials, low, high, tolerance) in [
        (1, 50, 0.000_506_227_983_040_829, 0.106_469_545_711_499_93, 1e-10),
        (3, LARGE_TRIAL_COUNT, 6.186_721_229e-11, 8.767_273_067e-10, 1e-3),
        (LARGE_TRIAL_COUNT / 50, LARGE_TRIAL_COUNT, 0.019_997_256_139_350_49, 0.020_002_744_138_510_158, 1e-10),
        (LARGE_TRIAL_COUNT / 2, LARGE_TRIAL_COUNT, 0.499_990_200_130_078_5, 0.500_009_799_869_921_6, 1e-10),
    ] {
        let actual = Rate { hits, trials }.compute_interval(0.95);
        assert_near(actual.0, low, tolerance);
        assert_near(actual.1, high, tolerance);
    }
}

#[test]
fn intervals_for_no_successes_and_all_successes_match_the_closed_form() {
    for trials in [1, 7, 1000, 10_000_000, LARGE_TRIAL_COUNT] {
        let bound = -(0.005f64.ln() / trials as f64).exp_m1();
        let none = Rate { hits: 0, trials }.compute_interval(0.99);
        let all = Rate { hits: trials, trials }.compute_interval(0.99);
        assert_eq!((none.0, all.1), (0.0, 1.0));
        assert_near(none.1, bound, 1e-3);
        assert_near(1.0 - all.0, bound, 1e-3);
    }
    assert_eq!(Rate::default().compute_interval(0.95), (0.0, 1.0));
}

#[test]
fn tails_are_sums_of_the_distribution() {
    for p in [0.0, 0.003, 0.2, 0.5, 0.97, 1.0] {
        for probabilities in generate_distributions(p).take(60) {
            for hits in 0..probabilities.len() {
                let rate = Rate { hits: hits as u64, trials: probabilities.len() as u64 - 1 };
                assert_near(rate.compute_upper_tail(p), probabilities[hits..].iter().sum(), 1e-9);
                assert_near(rate.compute_lower_tail(p), probabilities[..=hits].iter().sum(), 1e-9);
            }
        }
    }
}

#[test]
fn tails_of_a_huge_sample_match_scipy() {
    assert_near(
        Rate { hits: 200_005_000, trials: LARGE_TRIAL_COUNT }.compute_upper_tail(0.02),
        0.360_502_066_510_980_8,
        1e-6,
    );
    assert_near(
        Rate { hits: 199_900_000, trials: LARGE_TRIAL_COUNT }.compute_lower_tail(0.02),
        4.552_733_547_436_788e-13,
        1e-6,
    );
}

#[test]
fn required_sample_is_the_smallest_with_power_above_one_half() {
    for (allowed, false_alarm) in [(0.02, 0.01), (0.05, 0.05), (0.1, 0.001), (0.25, 0.01), (0.5, 0.01), (0.9, 0.05)] {
        let has_power = |(null, doubled): (Vec<f64>, Vec<f64>)| {
            let critical_count =
                (0..=null.len()).find(|&hits| null[hits..].iter().sum::<f64>() <= false_alarm).unwrap();
            doubled[critical_count..].iter().sum::<f64>() > 0.5 + 1e-12
        };
        let first = generate_distributions(allowed)
            .zip(generate_distributions(f64::min(2.0 * allowed, 1.0)))
            .position(has_power)
            .unwrap();
        assert_eq!(compute_required_sample_size(allowed, false_alarm), first as u64 + 1, "{allowed} at {false_alarm}");
    }
    assert_eq!(compute_required_sample_size(0.0, 0.01), 1);
    assert_eq!(compute_required_sample_size(1.0, 0.01), u64::MAX);
    assert_near(
        compute_required_sample_size(1e-12, 0.01) as f64,
        1e9 * compute_required_sample_size(1e-3, 0.01) as f64,
        1e-3,
    );
}

#[test]
fn rate_is_displayed_as_0_or_100_percent_only_if_exact() {
    let format_rate = |hits, trials| Rate { hits, trials }.to_string();
    assert_eq!(format_rate(1, 50), "2.0% (1 of 50; 95% interval 0.05% to 10.6%)");
    assert_eq!(format_rate(0, 50), "0% (0 of 50; 95% interval 0% to 7.1%)");
    assert_eq!(format_rate(99_999, 100_000), "99.999% (99999 of 100000; 95% interval 99.994% to 99.99997%)");
    assert_eq!(format_rate(0, 0), "unknown (0 of 0)");
}
