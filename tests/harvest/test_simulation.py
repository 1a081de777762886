"""A few of the histories that simulation.py plays by the thousand."""

from contextlib import closing

import pytest

from removed_rules import REMOVALS
from simulation import Simulation
from sushi_bridge.months import rules as months

FIRST_SEEDS = range(10)
RARE_CASES = [198, 293, 338, 348, 396, 653, 1290, 3232, 3310, 3428, 6783, 7385, 8166, 10887]
NEEDING_A_RULE = sorted({seed for seed, _ in REMOVALS.values()})


@pytest.fixture
def simulation(tmp_path):
    with closing(Simulation(tmp_path)) as opened:
        yield opened


@pytest.mark.parametrize("seeds", [FIRST_SEEDS, RARE_CASES, NEEDING_A_RULE])
def test_no_history_gives_a_false_count_or_zero(simulation, seeds):
    for seed in seeds:
        simulation.play(seed)
    assert simulation.seen["right months"] > 500


def test_the_simulation_notices_a_gateway_that_takes_empty_for_zero(simulation, monkeypatch):
    monkeypatch.setattr(months, "RULES", months.RULES[-1:])
    with pytest.raises(AssertionError, match=r"History \d+: \w+ for .* has .* in .*, not "):
        for seed in FIRST_SEEDS:
            simulation.play(seed)


@pytest.mark.parametrize("rule", REMOVALS)
def test_the_simulation_notices_each_rule_that_is_taken_out(simulation, monkeypatch, rule):
    seed, patch = REMOVALS[rule]
    monkeypatch.setattr(*patch)
    with pytest.raises(AssertionError, match=f"History {seed}: "):
        simulation.play(seed)
