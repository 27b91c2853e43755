import numpy as np
import pytest

from lowbow import InputError, LowbowVectorizer, calculus, plots, simplex


def fitted(*texts):
    vectorizer = LowbowVectorizer(
        min_df=1, weighting="none", sigma=0.05, samples=50, positions="endpoints", kind="whitespace"
    )
    return vectorizer.fit_transform(texts), vectorizer.get_feature_names_out()


def test_a_curve_of_three_words_runs_between_the_corners_of_the_triangle():
    figure = plots.curve(*fitted("a a <b> <b> c c"))
    corners = {x.text: (x.x, x.y) for x in figure.layout.annotations}
    path = list(zip(figure.data[0].x, figure.data[0].y, strict=True))
    assert np.array([path[0], path[25], path[-1]]) == pytest.approx(
        np.array([corners[x] for x in ("a", "&lt;b&gt;", "c")]), abs=0.01
    )


def test_a_curve_of_more_words_shows_each_by_position_and_its_speed():
    curves, words = fitted("a a b b c c d d", "d e")
    lines = {x.name: x.y for x in plots.curve(curves[0], words).data}
    assert [max(lines, key=lambda word: lines[word][sample]) for sample in (6, 18, 31, 43)] == list("abcd")
    assert np.array([x.y for x in plots.speed(curves).data]) == pytest.approx(calculus.speed(curves))
    assert repr(curves) == "<Curves: 2 documents, 50 samples, 5 words; sigma 0.05>"
    with pytest.raises(InputError, match=r"curves\[0\]"):
        plots.curve(curves, words)


@pytest.mark.parametrize("metric", ["fisher", "euclidean"])
def test_contours_are_distances_from_the_centre(metric):
    centre, corner = np.array([0.2, 0.3, 0.5]), np.array([1.0, 0, 0])
    lines, dot = plots.contours(centre, metric).data
    assert lines.z[0, 0] == pytest.approx(
        simplex.distance(centre, corner) if metric == "fisher" else np.linalg.norm(centre - corner)
    )
    row, column = np.unravel_index(np.nanargmin(lines.z), lines.z.shape)
    assert (lines.x[column], lines.y[row]) == pytest.approx((dot.x[0], dot.y[0]), abs=0.01)
