import argparse

from benchmarks import team
from benchmarks.team.truth import tally


def main() -> None:
    parser = argparse.ArgumentParser(description=team.__doc__.splitlines()[0])
    parser.add_argument("--sequences", type=int, default=3000)
    parser.add_argument("--first", type=int, default=0, help="the number of the first sequence")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--fault", choices=team.FAULTS)
    parser.add_argument("--folder", help="where the suites go; a RAM disk is much faster")
    options = parser.parse_args()
    try:
        team.play(options.sequences, options.seed, options.fault, options.folder, options.first)
    finally:
        print(", ".join(f"{count:,} {name}" for name, count in tally.items()))


main()
