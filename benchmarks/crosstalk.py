"""Measure split-channel attribution on two-party calls with simulated leaks. It runs only the VAD."""

import argparse
from pathlib import Path

from common import print_header, print_row

from tests.support.crosstalk import CONDITIONS, measure_condition, read_calls


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True, help="a directory with calls/ and rooms/")
    parser.add_argument("--split", default="validation", help="the speakers whose turns are scored")
    parser.add_argument("--calls", type=int, help="the maximum number of calls")
    parser.add_argument("--conditions", nargs="+", choices=CONDITIONS, default=list(CONDITIONS))
    arguments = parser.parse_args()
    calls = read_calls(arguments.data, arguments.split, arguments.calls)
    print_header("Leak", "Calls", "Turns", "Leaked turns", "Turns kept")
    for name in arguments.conditions:
        score = measure_condition(calls, CONDITIONS[name], arguments.data)
        rates = f"{score.leaked_fraction:.1%}", f"{score.kept_fraction:.1%}"
        print_row(name, len(calls), score.turn_count, *rates)


if __name__ == "__main__":
    main()
