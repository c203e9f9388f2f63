import numpy as np
import pandas as pd
import pytest


@pytest.fixture(scope="session")
def mixed():
    """A frame with gaps, a category and an ordered one, and a number that depends on them all."""
    random = np.random.default_rng(0)
    size, age = random.normal(size=(2, 200))
    color, grade = random.integers(12, size=200), random.integers(3, size=200)
    y = size * (1 + color % 2) + age + grade + random.normal(size=200) / 4
    frame = pd.DataFrame(
        {
            "size": np.where(random.random(200) < 0.15, np.nan, size),
            "color": [None if code == 0 else f"c{code}" for code in color],
            "age": age,
            "grade": pd.Categorical.from_codes(grade, ["low", "mid", "high"], ordered=True),
        }
    )
    return frame, y


@pytest.fixture(scope="session")
def weights():
    return np.random.default_rng(1).choice([0, 0.5, 1, 3], 200)
