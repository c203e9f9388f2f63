# %% [markdown]
# # The Perceptron and Adaline
#
# Two learners from around 1960 draw a straight line between two kinds of flower. One learns
# from its mistakes; the other rolls down a slope. Between them they hold most of the ideas that
# neural networks still run on.
#
# Run this file with `python`, or open it as a notebook (VS Code, Spyder, or Jupyter with
# Jupytext). It needs no network, and saves its pictures in a folder `pictures`.

# %%
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dendrum import Adaline, Perceptron, plot

pictures = Path("pictures")
pictures.mkdir(exist_ok=True)

# %% [markdown]
# ## The flowers
#
# The Iris table (Anderson, 1935; Fisher, 1936) measures 50 flowers of each of three species.
# We take two species and two measurements, so that everything fits in a picture.

# %%
iris = load_iris(as_frame=True)
flowers = iris.data[["sepal length (cm)", "petal length (cm)"]]
species = iris.target_names[iris.target]
X, y = flowers[:100], species[:100]

figure, ax = plt.subplots(figsize=(5, 3.6), layout="constrained")
for name, color, marker in [("setosa", "#0072b2", "o"), ("versicolor", "#e69f00", "s")]:
    ax.scatter(*X[y == name].to_numpy().T, color=color, marker=marker, label=name)
ax.set(xlabel=X.columns[0], ylabel=X.columns[1])
ax.legend()
figure.savefig(pictures / "iris.png")

# %% [markdown]
# ## The Perceptron
#
# A *unit* has a weight for each measurement, `w`, and a bias, `b`. Its *net input* for a flower
# `x` is `w·x + b`, and it answers 1 (versicolor) if that is at least 0, else 0 (setosa).
#
# The weights start small and random. Then the Perceptron looks at one flower after another:
#
#     step = eta * (target - output)
#     w += step * x
#     b += step
#
# A right answer changes nothing. A wrong one moves the line towards putting that flower on its
# proper side. One pass over all the flowers is an *epoch*, and `eta` is the *learning rate*.

# %%
perceptron = Perceptron(eta=0.1, epochs=10).fit(X, y)
print("Updates in each epoch:", perceptron.errors_)
print("w =", perceptron.w_.round(3), " b =", perceptron.b_.round(3))

figure, (left, right) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
plot.learning_curve(perceptron, ax=left)
plot.decision_regions(perceptron, X, y, ax=right)
figure.savefig(pictures / "perceptron.png")

# %% [markdown]
# After ten updates, no flower is left on the wrong side. That is guaranteed to happen, sooner
# or later, whenever some line separates the classes. The Perceptron stops at the first such
# line it meets, however close that passes to a flower.
#
# ### When no line will do
#
# Versicolor and the third species, virginica, overlap. Now the mistakes never end, the line
# never comes to rest, and `fit` warns of it. The weights after the last epoch are a matter of
# luck. It is better to keep their average, or the best that were seen.

# %%
overlapping = StandardScaler().fit_transform(flowers[50:]), species[50:]
for keep in ("last", "average", "best"):
    model = Perceptron(keep=keep, shuffle=True).fit(*overlapping)
    print(f"keep={keep!r}: accuracy {model.score(*overlapping):.2f}")

# %% [markdown]
# ## Adaline
#
# The Perceptron learns only *that* it was wrong. Adaline learns *by how much*: it compares the
# target with the net input itself, before that is turned into an answer.
#
#     error = target - (w·x + b)
#     w += eta * mean(error * x)
#     b += eta * mean(error)
#
# The means run over all the flowers, and the answer is 1 from a net input of 0.5 upwards. Each
# update goes straight down the slope of the *loss*, `mean(error²) / 2`, which is shaped like a
# bowl. This is *gradient descent*, and all depends on the length of the stride. We try three.
# The first is too long on purpose: read its warning.

# %%
too_fast = Adaline(eta=0.1, epochs=20).fit(X, y)
too_slow = Adaline(eta=0.0001, epochs=20).fit(X, y)
standardised = make_pipeline(StandardScaler(), Adaline(eta=0.5, epochs=20)).fit(X, y)

adalines = {
    "eta = 0.1: diverges": too_fast,
    "eta = 0.0001: crawls": too_slow,
    "eta = 0.5, standardised: converges": standardised,
}
figure, axes = plt.subplots(1, 3, figsize=(11, 3.3), layout="constrained")
for ax, (title, model) in zip(axes, adalines.items(), strict=True):
    plot.learning_curve(model, ax=ax).set_title(title, fontsize=11)
    print(f"{title}, accuracy {model.score(X, y):.2f}")
figure.savefig(pictures / "adaline_losses.png")

# %% [markdown]
# Mind the scales. On the left, each stride jumps across the bowl and lands higher than it
# began. In the middle, twenty epochs take off a tenth of the loss. On the right, the loss is
# nearly gone after five. The regions tell the same story.

# %%
figure, axes = plt.subplots(2, 2, figsize=(9, 6.6), layout="constrained")
models = {"Perceptron": perceptron} | {f"Adaline, {name}": one for name, one in adalines.items()}
for ax, (title, model) in zip(axes.flat, models.items(), strict=True):
    plot.decision_regions(model, X, y, ax=ax).set_title(title)
figure.savefig(pictures / "regions.png")

# %% [markdown]
# ### Why standardising matters
#
# The third rate is the highest of all, and yet it is safe. To *standardise* a column is to
# subtract its mean and divide by its standard deviation, and that changes the shape of the bowl.
#
# How sharply the bowl curves in each direction is given by the eigenvalues of
# `[X 1]ᵀ[X 1] / n`. The sharpest, λ, sets the speed limit: descent is stable only for
# `eta < 2 / λ`. The gentlest sets how long the journey takes.

# %%
for name, columns in {"Raw": X, "Standardised": StandardScaler().fit_transform(X)}.items():
    inputs = np.column_stack([columns, np.ones(len(X))])
    gentlest, *_, sharpest = np.linalg.eigvalsh(inputs.T @ inputs / len(X))
    print(
        f"{name}: stable for eta < {2 / sharpest:#.3g}; "
        f"the sharpest curve is {sharpest / gentlest:,.0f} times the gentlest"
    )

# %% [markdown]
# The raw bowl is a ravine: a stride that is safe across it gets nowhere along it. The
# standardised one is far rounder, so one rate suits every direction.
#
# With `record=True` a model keeps each epoch's weights, and we can watch it learn.

# %%
watched = make_pipeline(StandardScaler(), Adaline(eta=0.3, epochs=18, record=True)).fit(X, y)
animation = plot.training_animation(watched, X, y)
animation.save(pictures / "learning.gif", writer="pillow", dpi=80)
animation  # noqa: B018

# %% [markdown]
# ### Without the guesswork
#
# By default `eta="auto"` standardises the columns itself, and finds the rate for each step. With
# `batch_size`, Adaline updates after every few flowers, and so never quite comes to rest; a batch
# of 1 is Widrow and Hoff's own rule.
# Shuffle then, since this table is sorted by species. And `solver="exact"` skips the descent,
# and solves for the bottom of the bowl.

# %%
scaled = StandardScaler().fit_transform(X)
descents = {
    name: Adaline(epochs=20, batch_size=size, shuffle=True).fit(scaled, y)
    for name, size in {"all rows": None, "batches of 10": 10, "row by row": 1}.items()
}
(bottom,) = Adaline(solver="exact").fit(scaled, y).losses_

ax = plot.learning_curve(descents, log=True)
ax.axhline(bottom, color="grey", linestyle="--", zorder=0)
ax.set_title(f"Three ways down to the least loss, {bottom:.4f}")
ax.figure.savefig(pictures / "batches.png")

# %% [markdown]
# ## More than two classes
#
# With three species, each gets a unit that learns to tell it from the rest, and the unit with
# the highest net input wins.

# %%
averaged = Perceptron(keep="average", shuffle=True)
three_ways = make_pipeline(StandardScaler(), averaged).fit(flowers, species)
ax = plot.decision_regions(three_ways, flowers, species)
ax.set_title(f"Three units: accuracy {three_ways.score(flowers, species):.2f}")
ax.figure.savefig(pictures / "three_species.png")

# %% [markdown]
# The borders are still straight. For borders that bend, go on to `trees_to_forests.py`.
#
# ## Try it
#
# 1. Fit Adaline on the raw flowers with `eta=0.049` and `eta=0.05`. What do the curves do?
# 2. Give the Perceptron XOR: `X = [[0, 0], [0, 1], [1, 0], [1, 1]]`, `y = [0, 1, 1, 0]`. Then
#    add the product of the two columns as a third.
# 3. Put Adaline in the Perceptron's place for the three species. Which species suffers, and why?
