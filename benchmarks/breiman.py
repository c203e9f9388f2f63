"""Table 2 of L. Breiman (2001), Random Forests, Machine Learning 45(1), run again.

Each repeat holds out a random tenth of the rows, and grows one forest that tries one feature a
split and one that tries int(log2(features) + 1). "Selection" is the one with the lower out-of-bag
error. Dendrum's trees have a vote each, as in the paper; scikit-learn can only average them.
FOLDER must hold the paper's tables from the UCI repository, under the names in `PAPER`.
"""

import math

import numpy as np

from benchmarks.libraries import DENDRUM, SKLEARN, make_forest
from benchmarks.measure import describe_setup, print_table
from benchmarks.tables import load_tables, table_parser

# Test errors in percent, of selection and of a single feature.
PAPER = {
    "glass": (20.6, 21.2),
    "breast_cancer": (2.9, 2.7),
    "diabetes": (24.2, 24.3),
    "sonar": (15.9, 18.0),
    "vowel": (3.4, 3.3),
    "ionosphere": (7.1, 7.5),
    "vehicle": (25.8, 26.4),
    "german_credit_numeric": (24.4, 26.2),
    "image": (2.1, 2.7),
    "ecoli": (12.8, 13.0),
    "votes": (4.1, 4.6),
    "liver": (25.1, 24.7),
}


def errors(library: str, table, seed: int, options) -> list[float]:
    """One repeat's test errors in percent, of selection and of a single feature."""
    train, test = table.split(seed, test_share=0.1)
    settings = {"n_estimators": options.trees, "oob_score": True, "random_state": seed}
    if library == DENDRUM:
        settings |= {"voting": "hard", "n_jobs": options.threads}
    single, several = (
        make_forest(library, True, max_features=tried, **settings).fit(train.X, train.y)
        for tried in (1, int(math.log2(table.X.shape[1]) + 1))
    )
    selected = max(several, single, key=lambda forest: forest.oob_score_)
    return [100 * (1 - test.score(forest.predict(test.X))) for forest in (selected, single)]


def rows(libraries: list[str], options):
    figures = []
    for table in load_tables(options):
        ours = [
            np.mean([errors(library, table, seed, options) for seed in range(options.repeats)], 0)
            for library in libraries
        ]
        figures.append(np.array([PAPER[table.name], *ours]))
        yield [table.name, *(f"{error:.1f}" for error in figures[-1].flat)]
    means = np.mean(figures, axis=0)
    yield ["**mean**", *(f"{error:.2f}" for error in means.flat)]
    yield ["above the paper", "", "", *(f"{gap:+.2f}" for gap in (means[1:] - means[0]).flat)]


def main() -> None:
    parser = table_parser(__doc__)
    parser.add_argument("--peers", nargs="*", choices=[SKLEARN], default=[], help="takes minutes")
    parser.add_argument("--repeats", type=int, default=100)
    parser.add_argument("--trees", type=int, default=100)
    parser.add_argument("--threads", type=int, default=2)
    options = parser.parse_args()
    options.tables = options.tables or list(PAPER)
    if options.folder is None or not set(options.tables) <= set(PAPER):
        parser.error(f"give a FOLDER with the paper's tables, which are {', '.join(PAPER)}")

    print(describe_setup(*options.peers))
    libraries = [DENDRUM, *options.peers]
    kinds = ("selection", "one feature")
    header = ["table", *(f"{name}: {kind}" for name in ["paper", *libraries] for kind in kinds)]
    title = f"Test error in percent of {options.trees} trees, the mean of {options.repeats} splits"
    print_table(title, header, rows(libraries, options))
    print("\nThe paper's figures were read in others' transcriptions of it, not in the paper.")


if __name__ == "__main__":
    main()
