"""How often an experiment names a winner among simulated agents: `python -m benchmarks.experiments`.

Agents differ in how often they err and in how busy they are, each has good and bad days, and each is drawn into an
arm by itself. The verdict is read every day, and a run counts as soon as any day names a winner.
"""

import sys
from dataclasses import dataclass
from statistics import median

import click
import numpy as np

from registry.policy.experiments.evidence import ALPHA, Observed, compare


@dataclass(frozen=True)
class Fleet:
    agents: int = 40
    rate: float = 0.2
    """Of calls that go wrong, for the median agent."""
    spread: float = 0.35
    """The standard deviation of the logarithm of agents' rates. At 0.35, 19 in 20 are between half and double."""
    calls: float = 20
    """A day, for the median agent. One in six is 2.7 times as busy or more."""
    share: float = 0.5
    days: int = 28
    days_before: int = 0
    """For which the agents had been calling the tool."""


FLEETS = {
    "As assumed": Fleet(),
    "Agents alike": Fleet(spread=0),
    "Agents far apart (0.7)": Fleet(spread=0.7),
    "The same, with a week of history": Fleet(spread=0.7, days_before=7),
    "Rare errors (3%)": Fleet(rate=0.03),
    "Quiet agents (2 calls a day)": Fleet(calls=2),
    "A share of 20%": Fleet(share=0.2),
    "12 agents": Fleet(agents=12),
}


def first_winner(fleet: Fleet, factor: float, seed: int) -> tuple[str, int] | None:
    """The arm that is first named and on which day, if the variant's rate is `factor` times the control's."""
    chance, shape = np.random.default_rng(seed), (fleet.days_before + fleet.days, fleet.agents)
    in_variant = chance.random(fleet.agents) < fleet.share
    rates = fleet.rate * chance.lognormal(0, fleet.spread, fleet.agents) * chance.lognormal(0, 0.3, shape)
    calls = chance.poisson(fleet.calls * chance.lognormal(0, 1, fleet.agents), shape)
    rates = np.minimum(rates, 0.95)
    rates[fleet.days_before :, in_variant] *= factor
    before, during = np.split(np.stack([chance.binomial(calls, rates), calls], axis=2), [fleet.days_before])
    for day, sums in enumerate(during.cumsum(0), 1):
        agents = np.hstack([sums, before.sum(0)])
        control, variant = ([Observed(*it) for it in agents[arm].tolist()] for arm in (~in_variant, in_variant))
        if winner := compare(control, variant).lower_arm:
            return winner, day
    return None


def false_winners(fleet: Fleet, runs: int) -> float:
    return sum(first_winner(fleet, 1, seed) is not None for seed in range(runs)) / runs


def days_to_find_a_halving(fleet: Fleet, runs: int) -> list[int]:
    """One for each run that found it."""
    found = (first_winner(fleet, 0.5, 1_000_000 + seed) for seed in range(runs))
    return [day for arm, day in filter(None, found) if arm == "variant"]


@click.command()
@click.option("--runs", type=click.IntRange(10), default=1000, show_default=True)
def main(runs: int) -> None:
    """Exits 1 if equal wordings name a winner in over 5% of any fleet's runs."""
    click.echo("| Fleet | Equal wordings name a winner | A halved rate is found | Median day |\n|---|--:|--:|--:|")
    worst = 0.0
    for name, fleet in FLEETS.items():
        false, days = false_winners(fleet, runs), days_to_find_a_halving(fleet, runs)
        click.echo(f"| {name} | {false:.1%} | {len(days) / runs:.0%} | {median(days or [0]):.0f} |")
        worst = max(worst, false)
    sys.exit(worst > ALPHA)


if __name__ == "__main__":
    main()
