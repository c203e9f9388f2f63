from base64 import b64decode
from io import BytesIO

import numpy as np
import pytest
from matplotlib import pyplot
from matplotlib.animation import AbstractMovieWriter
from matplotlib.contour import ContourSet
from numpy.testing import assert_array_equal
from PIL import Image
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import NotFittedError
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from dendrum import Adaline, Perceptron, plot
from tests.reference.linear import iris

# Matplotlib 3.9 calls pyparsing by names that are deprecated.
pytestmark = pytest.mark.filterwarnings("error", "ignore:Adaline diverges", "ignore:.*deprecated")

X, y = iris()


def test_a_perceptron_shows_its_updates():
    ax = plot.learning_curve(Perceptron(eta=0.1, epochs=6).fit(X, y))
    assert ax.lines[0].get_xydata().T.tolist() == [[1, 2, 3, 4, 5, 6], [2, 2, 3, 2, 1, 0]]
    assert (ax.get_ylabel(), ax.get_yscale(), ax.get_legend()) == ("Updates", "linear", None)


def test_several_models_are_named():
    models = {"raw": Adaline(), "scaled": make_pipeline(StandardScaler(), Adaline())}
    ax = plot.learning_curve({name: model.fit(X, y) for name, model in models.items()})
    assert [text.get_text() for text in ax.get_legend().get_texts()] == ["raw", "scaled"]
    assert_array_equal(ax.lines[1].get_ydata(), models["scaled"][-1].losses_)
    assert (ax.get_ylabel(), ax.get_yscale()) == ("Loss", "linear")


@pytest.mark.parametrize("epochs", [20, 5000])
def test_a_loss_that_explodes_gets_a_log_scale(epochs):
    model = Adaline(eta=0.1, epochs=epochs).fit(X, y)
    ax = plot.learning_curve([Adaline().fit(X, y), model])
    ax.figure.draw_without_rendering()
    assert ax.get_yscale() == "log"
    assert ax.get_ylim()[0] < model.losses_[0] < 1e17 < ax.get_ylim()[1]


def test_the_scale_can_be_chosen():
    assert plot.learning_curve(Adaline(0.1).fit(X, y), log=False).get_yscale() == "linear"
    assert plot.learning_curve(Adaline().fit(X, y), log=True).get_yscale() == "log"


def test_what_has_no_history_is_refused():
    with pytest.raises(NotFittedError):
        plot.learning_curve(Adaline())
    with pytest.raises(ValueError, match="at least one model"):
        plot.learning_curve([])
    with pytest.raises(ValueError, match="DummyClassifier has no epochs"):
        plot.learning_curve(DummyClassifier().fit(X, y))
    with pytest.raises(ValueError, match="record=True"):
        plot.training_animation(Adaline().fit(X, y), X, y)


def outlines(ax):
    filled = [part for part in ax.collections if isinstance(part, ContourSet) and part.filled]
    return np.concatenate([region.get_paths()[0].vertices for region in filled])


def test_each_frame_shows_the_model_after_that_epoch():
    def fitted(epochs):
        return make_pipeline(StandardScaler(), Adaline(0.5, epochs, record=True)).fit(X, y)

    frames = []

    class Writer(AbstractMovieWriter):
        def setup(self, figure, *_):
            self.fig = figure

        def grab_frame(self, **_):
            frames.append(outlines(self.fig.axes[0]))

        def finish(self):
            pass

    model = fitted(3)
    plot.training_animation(model, X, y, resolution=40).save("unused", writer=Writer())
    assert len(frames) == 3
    for epochs, frame in enumerate(frames, 1):
        assert_array_equal(frame, outlines(plot.decision_regions(fitted(epochs), X, resolution=40)))
    assert_array_equal(model[-1].coef_, fitted(3)[-1].coef_)


def test_an_animation_plays_in_a_notebook_and_leaves_no_still():
    animation = plot.training_animation(
        Adaline(epochs=3, record=True).fit(X, y), X, y, resolution=9
    )
    picture = animation._repr_html_().split("data:image/gif;base64,")[1].removesuffix('">')
    assert Image.open(BytesIO(b64decode(picture))).n_frames == 3
    assert not pyplot.get_fignums()
