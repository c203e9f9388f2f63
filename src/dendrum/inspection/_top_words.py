"""The words that an AutoForest has learnt from its columns of free text."""

from typing import TYPE_CHECKING

from dendrum._parameters import check_integer
from dendrum.estimators.auto.estimators import AutoForest
from dendrum.inspection._models import fitted
from dendrum.model.holder import record_of

if TYPE_CHECKING:
    import pandas as pd


def top_words(model: AutoForest, n: int = 10) -> "pd.DataFrame":
    """The words that count most for each class, or for a high and a low target.

    Parameters
    ----------
    model : AutoForest
        Fitted on a table with free text.
    n : int, default=10
        The most words for each text column and each class or direction.

    Returns
    -------
    pandas.DataFrame
        Each row has the text's ``column``, the class or direction that it points ``towards``, the
        ``word`` or pair of words, and its ``weight``. Weights can be compared within a column.

    Examples
    --------
    >>> import pandas as pd
    >>> from dendrum import AutoForestRegressor
    >>> reviews = [f"{word} {number}" for word in ("great", "awful") for number in range(20)]
    >>> model = AutoForestRegressor(text_features=["review"], random_state=0)
    >>> model = model.fit(pd.DataFrame({"review": reviews}), [5] * 20 + [1] * 20)
    >>> top_words(model, 1)[["towards", "word"]]
      towards   word
    0  higher  great
    1   lower  awful
    """
    import pandas as pd

    record = record_of(fitted(model, "top_words", AutoForest))
    if not record.texts:
        raise ValueError("This model has no column of free text. Name one in text_features.")
    rows = [
        (column, towards, *word)
        for column, sides in record.top_words(check_integer("n", n, 1)).items()
        for towards, words in sides.items()
        for word in words.items()
    ]
    return pd.DataFrame(rows, columns=["column", "towards", "word", "weight"])
