"""A few of the histories that simulation.py plays by the thousand."""

from contextlib import closing

import pytest

from simulation import Simulation
from sushi_bridge.months import rules as months

# Those from 198 on are rare cases, in which a gateway can give a false zero or keep a month back.
SEEDS = [*range(20), 198, 293, 338, 348, 396, 523, 653, 1290, 3310, 3428, 7385, 8166, 9882, 10887]


@pytest.fixture
def simulation(tmp_path):
    with closing(Simulation(tmp_path)) as opened:
        yield opened


def test_no_history_gives_a_false_count_or_zero(simulation):
    for seed in SEEDS:
        simulation.play(seed)
    assert simulation.seen["right months"] > 1000


def test_the_simulation_notices_a_gateway_that_takes_empty_for_zero(simulation, monkeypatch):
    monkeypatch.setattr(months, "RULES", months.RULES[-1:])
    with pytest.raises(AssertionError, match=r"History \d+: \w+ for .* has .* in .*, not "):
        for seed in SEEDS:
            simulation.play(seed)
