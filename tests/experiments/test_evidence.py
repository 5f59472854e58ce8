import pytest

from benchmarks.experiments import Fleet, days_to_find_a_halving, false_winners
from registry.policy.experiments import evidence
from registry.policy.experiments.variants import Variant


def compare(*arms):
    return evidence.compare(*([evidence.Observed(*it) for it in arm] for arm in arms))


@pytest.mark.parametrize("fleet", [Fleet(days=10), Fleet(days=10, spread=0.7, share=0.3, days_before=7)])
def test_equal_wordings_seldom_name_a_winner_though_looked_at_daily(fleet):
    assert false_winners(fleet, runs=200) <= 0.05


def test_a_halved_error_rate_is_found_among_forty_agents():
    assert len(days_to_find_a_halving(Fleet(days=14), runs=100)) >= 90


def test_agents_that_always_erred_more_do_not_count_against_their_arm():
    careless, careful = [(60, 100, 60, 100), (50, 100, 50, 100)] * 5, [(10, 100, 10, 100), (20, 100, 20, 100)] * 5
    assert compare(careless, careful).lower_arm is None
    assert compare(*([it[:2] for it in arm] for arm in (careless, careful))).lower_arm == "variant"


def test_one_busy_agent_decides_nothing():
    usual = [(4, 20)] * 10
    assert compare([*usual, (90_000, 100_000)], usual).lower_arm is None
    assert compare([(5000, 10_000)] * 2, [(0, 10_000)] * 2).low is None


def test_the_traffic_that_is_said_to_be_needed_decides_a_difference_that_stays():
    control, variant = [(3, 10), (2, 10), (4, 10)] * 3, [(2, 10), (1, 10), (2, 10)] * 3
    found = compare(control, variant)
    assert found.lower_arm is None
    times = int(found.agent_growth) + 1
    assert compare(control * times, variant * times).lower_arm == "variant"


def test_arms_without_a_single_error_still_have_an_interval():
    found = compare([(0, 20)] * 10, [(0, 20)] * 10)
    assert found.low < 0 < found.high


def test_the_share_is_kept_and_each_experiment_draws_anew():
    one, other = (
        {number for number in range(2000) if Variant((), (), 0.25, salt).arm_of(f"agent:{number}") == "variant"}
        for salt in "ab"
    )
    assert 440 < len(one) < 560
    assert 90 < len(one & other) < 160
