"""AutoForest on free text, beside TF-IDF and scikit-learn's default forest.

FOLDER needs sms_spam.parquet. The figures are means over five splits of 75% to 25%, and the times
are CPU seconds on one thread.
"""

import argparse
import time
from pathlib import Path

import numpy as np
import pandas as pd
from sklearn.compose import make_column_transformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.metrics import roc_auc_score
from sklearn.pipeline import make_pipeline
from threadpoolctl import threadpool_limits

from benchmarks.measure import describe_setup, print_table
from benchmarks.tables import read_frame
from dendrum import AutoForestClassifier

MODELS = {
    "AutoForest": lambda seed: AutoForestClassifier(random_state=seed),
    "TF-IDF and scikit-learn's forest": lambda seed: make_pipeline(
        make_column_transformer((TfidfVectorizer(), 0)), RandomForestClassifier(random_state=seed)
    ),
}


def measure(name: str, frame: pd.DataFrame, seed: int) -> tuple[float, float, float]:
    """The test ROC AUC and accuracy, and the time to fit."""
    order = np.random.default_rng(seed).permutation(len(frame))
    train, test = (frame.iloc[rows] for rows in np.split(order, [round(0.75 * len(frame))]))
    start = time.process_time()
    model = MODELS[name](seed).fit(train.iloc[:, :-1], train.iloc[:, -1])
    seconds, X, y = time.process_time() - start, test.iloc[:, :-1], test.iloc[:, -1]
    return roc_auc_score(y, model.predict_proba(X)[:, 1]), model.score(X, y), seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, metavar="FOLDER")
    frame = read_frame("sms_spam", parser.parse_args().folder)
    print(describe_setup("scikit-learn"))
    rows = []
    with threadpool_limits(1):
        for name in MODELS:
            measure(name, frame[:200], 0)  # The first fit of a kind also loads its code.
            auc, accuracy, seconds = np.mean([measure(name, frame, seed) for seed in range(5)], 0)
            rows.append([name, f"{auc:.3f}", f"{accuracy:.3f}", f"{seconds:.2f}"])
    print_table("sms_spam", ["model", "ROC AUC", "accuracy", "seconds to fit"], rows)


if __name__ == "__main__":
    main()
