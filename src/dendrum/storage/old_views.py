"""A ``tree_`` that an earlier release pickled by itself, apart from its model."""

from typing import Any

from dendrum.interop.tree_view import TreeView
from dendrum.model.stored.fields import Fields, State
from dendrum.model.stored.forests import restore_forest
from dendrum.model.stored.migrations import upgrade
from dendrum.model.stored.schema import restore_schema

# The fields of a column's "spelling", in the order in which the second release pickled them.
_RULES = "decimal unit time clock date_order last_year missing drop_strays exact_levels"


def restore_view(trees: State, columns: list[dict[str, Any]]) -> TreeView:
    """The view, from the plain values that `dendrum._old_pickles` has made of its arguments."""
    for column in columns:
        if "spelling" in column:
            rules = dict(zip(_RULES.split(), column["spelling"], strict=True))
            column["spelling"] = rules | {"missing": list(rules["missing"])}
    state = Fields(upgrade("trees", {"columns": columns, "trees": trees}, {}, 2), pickled=True)
    schema, n_classes = restore_schema(state), tuple(filter(None, trees["n_classes"]))
    return TreeView(restore_forest(state.part("trees"), schema.n_levels, n_classes), schema)
