# %% [markdown]
# # Change one import
#
# This is an ordinary analysis with a random forest: a search, importances, partial dependence,
# SHAP values, a picture of a tree, and a model for a server. Only one line names the library.
# Make it `from sklearn.ensemble import RandomForestRegressor`, and the rest runs as it is.
#
# Run this file with `python`, or open it as a notebook (VS Code, Spyder, or Jupyter with
# Jupytext). It needs `pip install shap treelite`, and saves its pictures in a folder `pictures`.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import pandas as pd
import shap
import treelite
from sklearn.datasets import load_diabetes
from sklearn.inspection import PartialDependenceDisplay, permutation_importance
from sklearn.model_selection import GridSearchCV, train_test_split
from sklearn.tree import export_text, plot_tree

from dendrum import RandomForestRegressor

pictures = Path("pictures")
pictures.mkdir(exist_ok=True)


def save(name):
    plt.savefig(pictures / name, dpi=100, bbox_inches="tight")


# %% [markdown]
# ## Fit and tune
#
# The table has 442 patients with diabetes (Efron, Hastie, Johnstone and Tibshirani, 2004). The
# target is how far the disease has advanced a year later, and `s1` to `s6` are blood tests.

# %%
X, y = load_diabetes(return_X_y=True, as_frame=True, scaled=False)
X_train, X_test, y_train, y_test = train_test_split(X, y, random_state=1)

forest = RandomForestRegressor(50, max_features=0.5, oob_score=True, random_state=0)
search = GridSearchCV(forest, {"min_samples_leaf": [3, 10]}, cv=3).fit(X_train, y_train)
forest = search.best_estimator_
print(f"R²: out of bag {forest.oob_score_:.2f}, test {forest.score(X_test, y_test):.2f}")

# %% [markdown]
# ## Which columns matter, and how?

# %%
shuffled = permutation_importance(forest, X_test, y_test, random_state=0)
importances = pd.DataFrame(
    {"impurity": forest.feature_importances_, "permutation": shuffled.importances_mean}, X.columns
)
print(importances.nlargest(3, "impurity").round(2))

PartialDependenceDisplay.from_estimator(forest, X_train, ["bmi", "s5"], method="recursion")
save("dependence.png")

# %% [markdown]
# ## Why each prediction?
#
# A row's SHAP values and the average prediction add up to that row's prediction.

# %%
explanation = shap.TreeExplainer(forest)(X_test)
totals = explanation.base_values + explanation.values.sum(axis=1)
print(f"SHAP's largest error: {abs(totals - forest.predict(X_test)).max():.6f}")

plt.figure()
shap.plots.beeswarm(explanation, show=False)
save("beeswarm.png")

# %% [markdown]
# ## One of the trees

# %%
print(export_text(forest.estimators_[0], feature_names=list(X), max_depth=1))

plt.figure(figsize=(11, 5))
plot_tree(forest.estimators_[0], feature_names=list(X), max_depth=2, filled=True, fontsize=9)
save("tree.png")

# %% [markdown]
# ## A model for the server
#
# Treelite's form of a forest can be compiled to C.

# %%
served = treelite.gtil.predict(treelite.sklearn.import_model(forest), X_test.to_numpy("float32"))
print(f"Treelite's largest error: {abs(served.ravel() - forest.predict(X_test)).max():.4f}")
