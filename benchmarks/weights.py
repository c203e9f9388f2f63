"""What class weights do for a rare class on skewed tables, beside scikit-learn."""

import numpy as np
from sklearn import ensemble
from sklearn.metrics import recall_score

import dendrum
from benchmarks.measure import describe_setup, print_table
from benchmarks.tables import Table, load_tables, table_parser

SKEWED = ("bank_marketing",)
N_SPLITS = 2


def measure(table: Table, class_weight: object, rare: int, seed: int) -> list[float]:
    train, test = table.split(seed, test_share=0.5)
    settings = {"class_weight": class_weight, "random_state": seed, "n_jobs": 2}
    ours = dendrum.RandomForestClassifier(oob_score=True, **settings).fit(train.X, train.y)
    theirs = ensemble.RandomForestClassifier(**settings).fit(train.X, train.y)
    found = ours.predict(test.X), theirs.predict(test.X)
    drawn = [np.bincount(rows, minlength=len(train.y)) > 0 for rows in ours.estimators_samples_]
    return [
        *(recall_score(test.y == rare, labels == rare) for labels in found),
        *(recall_score(test.y, labels, average="macro") for labels in found),
        test.score(found[0]),
        ours.oob_score_,
        1 - np.mean(drawn, axis=0)[train.y == rare].mean(),
    ]


def compare(table: Table) -> list[list[str]]:
    sizes = np.bincount(table.y)
    rare, rows = int(sizes.argmin()), []
    heavy = {label: 100 if label == rare else 1 for label in range(len(sizes))}
    for name, weight in [("none", None), ("balanced", "balanced"), ("rare x100", heavy)]:
        means = np.mean([measure(table, weight, rare, seed) for seed in range(N_SPLITS)], axis=0)
        title = f"{table.name} ({sizes[rare] / sizes.sum():.0%})"
        rows.append([title, name, *(f"{mean:.3f}" for mean in means)])
    return rows


def main() -> None:
    tables = load_tables(table_parser(__doc__, max_rows=10_000).parse_args(), SKEWED)
    print(describe_setup("scikit-learn"))
    header = ["Table (rare class)", "Weights", "Rare recall", "scikit-learn's"]
    header += ["Balanced accuracy", "scikit-learn's", "Accuracy", "OOB accuracy", "Rare rows OOB"]
    rows = (row for table in tables if table.classify for row in compare(table))
    print_table("Class weights", header, rows)


if __name__ == "__main__":
    main()
