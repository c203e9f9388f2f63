# %% [markdown]
# # From one tree to a forest
#
# A decision tree can learn a border of any shape, and that is its weakness: it learns the noise
# too. Here we cure that with many trees, and get an honest score for free on the way.
#
# Run this file with `python`, or open it as a notebook (VS Code, Spyder, or Jupyter with
# Jupytext). It needs no network, and saves its pictures in a folder `pictures`.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_diabetes, make_blobs, make_moons
from sklearn.model_selection import train_test_split

from dendrum import (
    BaggingClassifier,
    BaggingRegressor,
    DecisionTreeClassifier,
    DecisionTreeRegressor,
    OOBSearch,
    RandomForestClassifier,
    RandomForestRegressor,
    inspection,
    plot,
)

pictures = Path("pictures")
pictures.mkdir(exist_ok=True)

# %% [markdown]
# ## One tree
#
# A tree cuts the rows in two by asking about one feature, then cuts each part again, until every
# part holds a single class. Our data is made up, two noisy crescents, so we can draw as many
# fresh rows as we like to test on.

# %%
X, y = make_moons(300, noise=0.35, random_state=0)
X_test, y_test = make_moons(5000, noise=0.35, random_state=1)

tree = DecisionTreeClassifier(random_state=0).fit(X, y)
print(f"One tree: training {tree.score(X, y):.3f}, test {tree.score(X_test, y_test):.3f}")

# %% [markdown]
# It is perfect on what it has seen, and much worse on the rest. It is also fickle. Draw 300 rows
# from our 300 *with replacement*, a *bootstrap sample*, and a different tree grows each time.

# %%
random = np.random.default_rng(0)
figure, axes = plt.subplots(1, 3, figsize=(10.5, 3.2), layout="constrained", sharey=True)
for ax in axes:
    drawn = random.integers(len(X), size=len(X))
    member = DecisionTreeClassifier(random_state=0).fit(X[drawn], y[drawn])
    plot.decision_regions(member, X, y, ax=ax, resolution=200)
    ax.set_title(f"Never drawn: {1 - len(set(drawn)) / len(X):.0%} of the rows")
figure.savefig(pictures / "three_trees.png")

# %% [markdown]
# ## Bagging, pasting and the forest
#
# The three agree on the crescents and disagree on the slivers, so a vote keeps the first and
# drops the second. An ensemble pays off when its members are *diverse*, and each is *better than
# chance*. There are several ways to make them differ:
#
# - **Bagging** (Breiman, 1996) gives each member a bootstrap sample.
# - **Pasting** gives each a share of the rows, drawn *without* replacement.
# - A **random forest** (Breiman, 2001) bags trees, and lets each cut choose among only a few
#   features, drawn afresh.
#
# A bootstrap sample misses about 36.8% of the rows, since `(1 - 1/n)ⁿ` tends to `1/e`. So every
# row is new to a third of the members. Letting only those vote on it gives the *out-of-bag*
# (OOB) score: a test score that costs no test rows.

# %%
shared = {"n_estimators": 100, "oob_score": True, "random_state": 0}
ensembles = {
    "Bagging": BaggingClassifier(DecisionTreeClassifier(), **shared),
    "Pasting": BaggingClassifier(
        DecisionTreeClassifier(), bootstrap=False, max_samples=0.3, **shared
    ),
    "Random forest": RandomForestClassifier(**shared),
}

figure, axes = plt.subplots(2, 2, figsize=(9, 6.6), layout="constrained")
plot.decision_regions(tree, X, y, ax=axes[0, 0], resolution=200)
axes[0, 0].set_title(f"One tree: test {tree.score(X_test, y_test):.3f}")
for ax, (name, model) in zip(axes.flat[1:], ensembles.items(), strict=True):
    model.fit(X, y)
    title = f"{name}: test {model.score(X_test, y_test):.3f}, OOB {model.oob_score_:.3f}"
    plot.decision_regions(model, X, y, ax=ax, resolution=200).set_title(title)
    print(title)
figure.savefig(pictures / "ensembles.png")

# %% [markdown]
# All three beat the single tree. The OOB scores are near the test scores, though an estimate
# from 300 rows is itself uncertain by about 0.02.
#
# ## More features
#
# With two features, a forest has little to draw from. With ten, its trees differ much more than
# bagged ones do. Dendrum's ensembles average their members' probabilities; `voting="hard"` takes
# the textbook's majority vote. There are only 90 test rows here, so each is worth 0.011.

# %%
blobs = make_blobs(n_samples=300, n_features=10, centers=3, cluster_std=5, random_state=42)
X, X_test, y, y_test = train_test_split(*blobs, test_size=0.3, random_state=0)

tree = DecisionTreeClassifier(max_depth=10, random_state=0)
print(f"One tree: test {tree.fit(X, y).score(X_test, y_test):.3f}")
ensembles = {
    "Bagging": BaggingClassifier(tree, **shared),
    "Random forest": RandomForestClassifier(max_depth=10, **shared),
    "Pasted forest, majority vote": RandomForestClassifier(
        max_depth=10, bootstrap=False, max_samples=0.7, voting="hard", **shared
    ),
}
for name, model in ensembles.items():
    print(f"{name}: test {model.fit(X, y).score(X_test, y_test):.3f}, OOB {model.oob_score_:.3f}")

# %% [markdown]
# ### How many trees?
#
# More trees don't overfit: the vote only gets steadier. So the score climbs, then levels off.

# %%
sizes = [1, 3, 5, 10, 20, 50, 100, 200]
scores = [
    [
        RandomForestClassifier(size, random_state=seed).fit(X, y).score(X_test, y_test)
        for size in sizes
    ]
    for seed in range(10)
]
figure, ax = plt.subplots(figsize=(6, 3.6), layout="constrained")
ax.fill_between(sizes, np.min(scores, 0), np.max(scores, 0), alpha=0.2, label="range of 10 seeds")
ax.plot(sizes, np.mean(scores, 0), marker="o", label="mean")
ax.set(xscale="log", xlabel="Trees", ylabel="Test accuracy")
ax.set_xticks(sizes, map(str, sizes))
ax.legend(loc="lower right")
figure.savefig(pictures / "forest_size.png")

# %% [markdown]
# ## Regression
#
# To predict a number, a leaf answers with the mean of its rows, and the ensemble with the mean
# of its members. The score is R²: 1 is perfect, and 0 is no better than the overall mean.
#
# A full tree passes through every noisy point. Averaging calms it, and so does asking for
# several rows in each leaf, as the forest here does.


# %%
def noisy_wave(n_rows):
    x = random.uniform(0, 10, (n_rows, 1))
    return x, np.sin(x[:, 0]) + random.normal(0, 0.4, n_rows)


(X, y), (X_test, y_test) = noisy_wave(200), noisy_wave(5000)
regressors = {
    "One tree": DecisionTreeRegressor(random_state=0),
    "Bagging": BaggingRegressor(DecisionTreeRegressor(), **shared),
    "Pasting": BaggingRegressor(
        DecisionTreeRegressor(), bootstrap=False, max_samples=0.3, **shared
    ),
    "Forest, 5 rows a leaf": RandomForestRegressor(min_samples_leaf=5, **shared),
}

line = np.linspace(0, 10, 500)[:, None]
figure, axes = plt.subplots(2, 2, figsize=(9, 5.6), layout="constrained", sharex=True, sharey=True)
for ax, (name, model) in zip(axes.flat, regressors.items(), strict=True):
    title = f"{name}: test {model.fit(X, y).score(X_test, y_test):.3f}"
    if hasattr(model, "oob_score_"):
        title += f", OOB {model.oob_score_:.3f}"
    ax.scatter(X, y, s=8, color="silver")
    ax.plot(line, np.sin(line), color="#e69f00", linestyle="--", label="truth")
    ax.plot(line, model.predict(line), color="#0072b2", linewidth=1, label="prediction")
    ax.set_title(title)
    print(title)
axes[0, 0].legend(loc="lower left")
figure.savefig(pictures / "regression.png")

# %% [markdown]
# The noise itself caps the score at about 0.74, and the ensembles close much of the gap.
#
# ## What has a forest learnt?
#
# Out-of-bag rows answer more questions. Here are 442 real patients with diabetes (Efron, Hastie,
# Johnstone and Tibshirani, 2004), and the target is how far the disease has advanced a year
# later. First, which size of leaf suits them?

# %%
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
search = OOBSearch(RandomForestRegressor(random_state=0), {"min_samples_leaf": [1, 5, 20, 80]})
search.fit(X, y)

# %% [markdown]
# To see whether a column matters, shuffle it, and see how far each tree's OOB score falls.

# %%
inspection.oob_importance(search, X, y)

# %% [markdown]
# The body mass index and the blood test `s5` lead. *Partial dependence* shows how they act: it
# gives all the patients the same values of the two, and averages the predictions.

# %%
plot.partial_dependence(search, X, ["bmi", "s5"]).figure.savefig(pictures / "two_columns.png")

# %% [markdown]
# *SHAP values* explain one patient, by sharing out the gap between their prediction and the
# average one among the columns.

# %%
inspection.shap_values(search, X, row=0)

# %% [markdown]
# ## Try it
#
# 1. Bag `Adaline()` on the crescents. Why does the vote gain so little?
# 2. Use the OOB score alone to choose `min_samples_leaf` for the wave. Does the test score agree?
# 3. Ask the forest about `x = 15`. Why can't it go on with the wave?
