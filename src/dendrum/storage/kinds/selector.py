"""`ShadowSelector`, which keeps the importances of its rounds and none of their forests."""

import numpy as np

from dendrum.estimators.selection.selector import FittedSelector
from dendrum.storage.checks import Fields, State, require
from dendrum.storage.layout import Layout
from dendrum.storage.schema import describe_schema, restore_schema


def _describe(record: FittedSelector, for_pickle: bool) -> State:
    return {
        "columns": describe_schema(record.schema),
        "importances": record.importances,
        "shadows": record.shadows,
        "bar": record.bar,
        "confirmed": record.confirmed,
    }


def _restore(state: Fields) -> FittedSelector:
    schema, shadows = restore_schema(state), state.finite("shadows", None)
    require(len(shadows), "a selector has had no rounds")
    importances = state.finite("importances", len(shadows), len(schema.columns))
    confirmed = state.array("confirmed", np.bool_, len(schema.columns))
    return FittedSelector(schema, importances, shadows, state.get("bar", float), confirmed)


SELECTOR = Layout("selector", FittedSelector, _describe, _restore)
