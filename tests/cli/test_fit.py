from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import dendrum

MODELS = ["forest", "extra-trees", "tree", "perceptron", "adaline"]


def test_json_says_what_was_decided_and_has_the_out_of_bag_score(run, penguins):
    laid = pd.date_range("2020-01-01", periods=344).to_series().sample(frac=1, random_state=0)
    penguins.assign(laid=laid.to_numpy()).to_csv("t.csv")
    result = run("fit t.csv --target SEX --drop year --json -o model")
    summary = result.json
    assert summary["features"] == {
        **dict.fromkeys(["species", "island"], "categorical"),
        **dict.fromkeys(penguins.columns[2:6], "numeric"),
        "laid": "datetime",
    }
    assert summary["ignored"] == {"Unnamed: 0": "saved row index", "year": "dropped on request"}
    assert (summary["task"], summary["metric"]) == ("classification", "accuracy")
    assert (summary["rows"], summary["dropped_rows"]) == (333, 11)
    assert "11 rows with no target" in result.err
    assert "100/100" in result.err
    assert summary["score"] == dendrum.load("model").oob_score_
    assert summary["baseline"] == pytest.approx(168 / 333)


def test_the_summary_reads_as_text(run):
    out = run("fit penguins.csv --target body_mass_g --trees 20").out
    for words in ("regression", "342 (dropped 2 with no target)", "island", "R²", "Baseline"):
        assert words in out


@pytest.mark.parametrize("model", MODELS)
def test_a_saved_model_predicts_on_a_raw_frame(run, penguins, model):
    summary = run(f"fit penguins.csv --target species --model {model} -o model --json").json
    assert summary["score"] > 0.9
    expected = dendrum.load("model").predict(penguins)
    assert (expected == penguins.species).mean() > 0.95
    assert run("predict model penguins.csv").frame.prediction.tolist() == expected.tolist()


@pytest.mark.parametrize("model", MODELS)
def test_scores_are_honest_on_noise_and_on_groups(run, model):
    random = np.random.default_rng(0)
    frame = pd.DataFrame(random.normal(size=(120, 60))).add_prefix("x")
    frame = frame.assign(y=random.choice(["a", "b"], 120), who=[f"p{i}" for i in range(120)])
    frame.to_csv("once.csv", index=False)
    pd.concat([frame] * 3).to_csv("thrice.csv", index=False)
    flags = f"--target y --model {model} --json"
    # A model that had met the rows would get nearly all of them right.
    assert run(f"fit once.csv {flags}").json["score"] < 0.75
    grouped = run(f"fit thrice.csv {flags} --groups who").json
    assert grouped["score"] < 0.75
    assert grouped["ignored"] == {"who": "used as groups"}


def test_flags_reach_the_model(run, penguins):
    frame = penguins.dropna().assign(w=np.arange(333) % 3)
    frame.to_csv("t.csv", index=False)
    flags = (
        "--trees 30 --max-depth 3 --max-features 0.5 --class-weight balanced --criterion entropy"
    )
    summary = run(f"fit t.csv --target sex --weights w --seed 7 {flags} --json").json
    forest = dendrum.RandomForestClassifier(
        30, max_depth=3, max_features=0.5, class_weight="balanced", criterion="entropy"
    ).set_params(random_state=7, oob_score=True)
    frame = frame[frame.w > 0]
    forest.fit(frame.drop(columns=["sex", "w"]), frame.sex, frame.w)
    assert (summary["rows"], summary["score"]) == (222, pytest.approx(forest.oob_score_))


def test_the_seed_is_fixed_and_threads_change_nothing(run):
    fit = "fit penguins.csv --target body_mass_g --trees 20 --json"
    assert run(fit).out == run(f"{fit} --jobs 1").out
    assert run(fit).json["score"] != run(f"{fit} --seed 1").json["score"]


def test_tuning_saves_the_winner(run):
    summary = run("fit penguins.csv --target sex --tune --trees 40 -o model --json").json
    assert summary["parameters"].items() <= dendrum.load("model").get_params().items()
    assert "min_samples_leaf" in summary["parameters"]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y\n1,a\n2,a\n", "only one value"),
        ("y\n1\n2\n", "only the target"),
        ("id,y\n" + "".join(f"k{i},{i % 2}\n" for i in range(30)), "'id': identifier"),
        ("x,y\n" + "".join(f"{i % 7},name{i}\n" for i in range(30)), "like a name"),
    ],
)
def test_a_table_with_nothing_to_learn_is_refused(run, text, cause):
    Path("t.csv").write_text(text)
    assert cause in run("fit t.csv --target y").error


def test_compare_tests_all_models_on_the_same_folds_as_fit(run):
    result = run("compare penguins.csv --target sex --trees 10 --folds 3 --json").json
    models = {entry["model"]: entry for entry in result["models"]}
    assert set(models) == {"baseline", "auto", *MODELS}
    assert models["baseline"]["score"] < 0.55 < 0.8 < models["forest"]["score"]
    alone = run("fit penguins.csv --target sex --model tree --folds 3 --json").json
    assert models["tree"]["score"] == alone["score"]
    assert models["tree"]["spread"] == np.std(models["tree"]["fold_scores"], ddof=1)


def test_compare_leaves_linear_models_out_of_a_regression(run):
    result = run("compare penguins.csv --target body_mass_g --trees 10")
    assert "Random forest" in result.out
    assert "Adaline" not in result.out
    assert "Adaline" in result.err


def test_identifiers_and_slices_are_shown_on_request(run, penguins):
    frame = penguins.assign(contact=[f"p{row}@zoo.example" for row in penguins.index])
    frame.to_csv("t.csv", index=False)
    frame.assign(year=frame.year + 3).to_csv("new.csv", index=False)
    for command in ("fit t.csv --target body_mass_g --trees 30 -o m", "evaluate m new.csv"):
        for flags, n_shown in (("", 0), ("--id contact", 10)):
            result = run(f"{command} --report r.html --by sex --json {flags}").json
            assert Path("r.html").read_text(encoding="utf-8").count("@zoo") == n_shown
            assert [one["value"] for one in result["slices"]] == ["female", "male", "(missing)"]
            errors, sizes = ([one[key] for one in result["slices"]] for key in ("mae", "rows"))
            assert np.average(errors, weights=sizes) == pytest.approx(result["metrics"]["mae"])
        assert "needs --report" in run(f"{command} --id contact").error
        assert "at most 200 slices" in run(f"{command} --by contact").error
