"""Time every public feature on a generated input, and on one that is ten times as large.

    python -m examples.benchmarks.features [PATTERN] [--seconds LIMIT]

Each run starts from a fresh engine, so planning counts. Times are the best of up to three runs, after one
that loads code. Peak memory is what `tracemalloc` sees, for the cases that are quick enough to trace.
"""

import argparse
import re
import tempfile

from tabulate import tabulate
from tqdm import tqdm

from examples.benchmarks.features.cases import CASES
from examples.benchmarks.features.timing import GROWTH, results

HEADERS = ("feature", "interface", "sizes", "small, ms", "large, ms", "ratio", "memory ratio", "")


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument(
        "pattern", nargs="?", default="", help="a regular expression for feature or interface"
    )
    parser.add_argument("--seconds", type=float, default=40, help="the limit for all runs of one case")
    options = parser.parse_args()
    chosen = {n: c for n, c in enumerate(CASES) if re.search(options.pattern, f"{c.feature} {c.interface}")}
    with tempfile.TemporaryDirectory() as folder:
        figures = list(tqdm(results(chosen, folder, options.seconds), total=len(chosen), disable=None))
    rows = [
        (case.feature, case.interface, f"{case.size:,} / {GROWTH * case.size:,} {case.unit}", *own)
        for case, own in zip(chosen.values(), figures, strict=True)
    ]
    print(tabulate(rows, HEADERS, "github", floatfmt=",.1f"))


if __name__ == "__main__":
    main()
