import math

import pytest
from scipy import stats

from synthetic_ct.evaluation.statistics import equivalence_test, paired_t_test, spread


def test_the_spread_leaves_out_undefined_values():
    assert spread([1, math.nan, 3]) == (2, pytest.approx(2**0.5), 2)


def test_the_paired_test_matches_scipy_on_the_complete_pairs():
    first, second = [80, 95, 70, 88], [84, 96, 77, 90]
    assert paired_t_test([*first, math.nan], [*second, 5]) == pytest.approx(
        stats.ttest_rel(first, second).pvalue
    )


@pytest.mark.parametrize("differences", [[0.2, -0.1, 0.5, 0.3], [-1.2, -0.7, -1.5]])
def test_tost_is_the_larger_of_two_one_sided_tests(differences):
    sides = (
        stats.ttest_1samp(differences, -1, alternative="greater"),
        stats.ttest_1samp(differences, 1, alternative="less"),
    )
    assert equivalence_test(differences, 1) == pytest.approx(max(side.pvalue for side in sides))


def test_too_few_cases_or_no_difference_prove_nothing():
    assert math.isnan(equivalence_test([0.0], 1))
    assert math.isnan(paired_t_test([1, 2], [1, 2]))
