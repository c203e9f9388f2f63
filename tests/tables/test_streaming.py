import json

import numpy as np
import pandas as pd
import pytest

from dendrum.schema.columns import Column
from dendrum.schema.schema import learn_schema
from dendrum.tables import blocks
from dendrum.tables.options import Options
from dendrum.tables.streaming import read_batches
from dendrum.tables.training import read_training
from tests.tables.messages import refused

TRAINING = """id,grade,size,sold,label
007,1,1.5,31/01/2024,yes
008,A,,01/02/2024,no
009,NA,3,02/02/2024,None
010,B,4,03/02/2024,no
"""
HEADERLESS = "yes, 39, Private\nno, 50, State\nno, 38, Private\n"


@pytest.fixture
def stream(save):
    """Learn from one text, then read another by the schema and the saved habits."""

    def batches(training, new, target="label", **options):
        table = read_training(save(training), target=target)
        schema, _ = learn_schema(table.frame[list(table.features)])
        layout = json.loads(json.dumps(table.layout))
        path = save(new, "new.csv") if isinstance(new, str) else new
        return schema, list(read_batches(path, schema.columns, layout, Options(**options), print))

    return batches


@pytest.mark.parametrize("block_cells", [1, 10, 1000])
def test_no_row_depends_on_its_batch(stream, save, monkeypatch, block_cells):
    table = read_training(save(TRAINING), target="label")
    _, matrix = learn_schema(table.frame[list(table.features)])
    monkeypatch.setattr(blocks, "BLOCK_CELLS", block_cells)
    schema, batches = stream(TRAINING, TRAINING)
    np.testing.assert_array_equal(np.vstack([schema.encode(b.features) for b in batches]), matrix)
    assert [cell for b in batches for cell in b.text("ID")] == ["007", "008", "009", "010"]
    assert [line for b in batches for line in b.lines] == [2, 3, 4, 5]


@pytest.mark.parametrize(
    "new",
    [
        "grade,size,sold\n1,2.5,01/02/2024\n",
        "SOLD;extra;Size;Grade\n2024-02-01;x;2,5;1.0\n",
        "New flats\n\ngrade,size,sold\n1,2.5,01/02/2024\n",
        "011,1,2.5,01/02/2024,yes\n",
        "011,1,2.5,01/02/2024\n",
        "1,2.5,01/02/2024\n",
    ],
)
def test_one_row_is_typed_by_the_model(stream, new):
    _, (batch,) = stream(TRAINING, new)
    assert batch.features.to_dict("records") == [
        {"grade": "1", "size": 2.5, "sold": pd.Timestamp("2024-02-01")}
    ]


def test_gaps_and_unseen_levels(stream):
    schema, (batch,) = stream(TRAINING, "grade,size,sold\nNA,,\n?,NA,\nZ,,\n")
    with pytest.warns(UserWarning, match="1 row"):
        matrix = schema.encode(batch.features)
    assert schema.columns[0].levels[int(matrix[0, 0])] == "NA"
    # Training had "NA" and no gaps, so a gap is what became of that level.
    assert matrix[1, 0] == matrix[0, 0]
    assert np.isnan(matrix).sum() == 7


@pytest.mark.parametrize(
    "new",
    ["|title\nno., 25, State\n", "25, State\n", "no, 25, State,\n", "age,work\n25,State\n"],
)
def test_no_header_with_or_without_the_target(stream, new):
    _, (batch,) = stream(HEADERLESS, new, target=1)
    assert batch.features.to_dict("records") == [{"column_2": 25, "column_3": "State"}]


def test_a_row_of_words_is_data_if_training_had_no_header(stream):
    _, (batch,) = stream("y,n,a\nn,n,b\ny,y,a\n", "y,n\n", target=-1)
    assert len(batch.features) == 1


def test_labels_are_spelt_as_the_classes(stream):
    _, (batch,) = stream(HEADERLESS, "No., 1, a\n?, 2.0, a\nmaybe, 1, a\n", target=1)
    assert batch.labels(1, ["no", "yes"]).dropna().tolist() == ["no", "maybe"]
    assert batch.labels(2, np.array([1, 2])).tolist() == [1, 2, 1]
    assert batch.numbers("column_2").tolist() == [1, 2, 1]


@pytest.mark.parametrize(
    ("new", "message"),
    [
        ("grade,sise,sold\nA,1,\n", "'sise' meant to be 'size'"),
        ("grade,size,sold\nA,1,\nA,big,\n", "'big' on line 3"),
        ("grade,size,sold\nA,1,01/31/2024\n", "--date-order"),
        ("grade,size,sold\nA,5%,\n", "'5%' on line 2"),
        ("1,2\n", "2 columns.*needs 3 or 4 or 5"),
    ],
)
def test_new_data_that_does_not_fit(stream, new, message):
    with refused(message):
        stream(TRAINING, new)


def test_a_header_alone_gives_an_empty_batch(stream):
    _, (batch,) = stream(TRAINING, "grade,size,sold\n")
    assert batch.features.shape == (0, 3)


def test_the_decimal_mark_is_remembered(stream):
    _, (batch,) = stream("a;label\n1,5;x\n1.000,5;y\n", "a;b\n2.000;z\n")
    assert batch.features["a"].tolist() == [2000]


def test_parquet_after_text(stream, tmp_path):
    new = pd.DataFrame({"size": [2], "grade": [1.0], "sold": pd.to_datetime(["2024-02-01"])})
    new.to_parquet(tmp_path / "new.parquet")
    _, (batch,) = stream(TRAINING, tmp_path / "new.parquet")
    assert batch.features.iloc[0].tolist() == ["1", 2, pd.Timestamp("2024-02-01")]


def test_models_made_in_python(save):
    columns = [Column("ok", "numeric"), Column("n", "categorical", (1, 2))]
    (batch,) = read_batches(save("n,ok\n2,True\n1.0,0\n1,\n"), columns)
    np.testing.assert_array_equal(batch.features.astype(float), [[1, 2], [0, 1], [np.nan, 1]])
    (batch,) = read_batches(save("1,2\n3,4\n"), [Column(None, "numeric")] * 2, notify=print)
    assert batch.features.to_numpy().tolist() == [[1, 2], [3, 4]]


def test_rows_are_read_only_as_they_are_needed(save, monkeypatch):
    monkeypatch.setattr(blocks, "BLOCK_CELLS", 100)
    path = save("a,b\n" + "1,2\n" * 500 + "ragged\n")
    batches = read_batches(path, [Column("a", "numeric")])
    assert len(next(batches).features) == 50
    with refused("line 502"):
        list(batches)
