"""The default fit's policies and gains, on logs that it was not tuned on."""

from benchmarks.gains.scoring import Targets, chosen, gains_header, gains_row
from benchmarks.gains.untuned import NULL, SCENARIOS


def run():
    gains_header()
    for name in chosen(SCENARIOS):
        gains_row(name, SCENARIOS[name], Targets(most_proven=0.05 if name in NULL else None))
