import numpy as np
import pytest
from scipy import special
from sklearn.linear_model import LogisticRegression
from sklearn.svm import LinearSVC

import lowbow
from corpus import texts, topical
from lowbow import LowbowVectorizer
from lowbow.analysis.classifier import HIGHEST_C, Classifier
from lowbow.analysis.labels import from_pairs
from lowbow.estimators import descent, margins, models
from lowbow.geometry import hinge
from lowbow.geometry.features import features
from lowbow.geometry.gram import make_gram
from lowbow.threads import threaded_map

CLASSES = 19  # more than any vector has lanes
CORPUS = topical(300, topics=CLASSES)
MEMBERS = CORPUS["topic"][:, None] == np.arange(CLASSES)

each_geometry = pytest.mark.parametrize(
    ("metric", "settings"),
    [
        ("hellinger", {}),
        ("euclidean", {"sigma": np.inf}),
        ("cosine", {"samples": 9, "smoothing": 1e-4}),
    ],
    ids=str,
)


@each_geometry
def test_the_gram_matrix_is_that_of_the_features(metric, settings):
    curves = LowbowVectorizer(**settings).fit_transform(CORPUS["text"])
    x, gram = features(curves, metric), make_gram(curves, metric)
    amounts = np.random.default_rng(0).normal(size=(len(curves), 3))
    assert np.transpose(gram.times(list(amounts.T))) == pytest.approx(x @ (x.T @ amounts), abs=1e-5)
    assert gram.combine(amounts) == pytest.approx(x.T @ amounts, abs=1e-5)


@each_geometry
@pytest.mark.parametrize(
    ("ours", "theirs"),
    [
        *((Classifier("svm", C=C), LinearSVC(C=C, dual=False, tol=1e-9)) for C in (0.1, 10, 30)),
        (Classifier("logistic", C=100), LogisticRegression(C=100, solver="newton-cg", tol=1e-9)),
    ],
    ids=["svm-0.1", "svm-10", "svm-30", "logistic"],
)
def test_linear_models_agree_with_scikit_learn(metric, settings, ours, theirs):
    curves = LowbowVectorizer(**settings).fit_transform(CORPUS["text"])
    x, (coefficients, intercepts) = (
        features(curves, metric),
        margins.fit_linear(ours, metric, curves[:200], MEMBERS[:200]),
    )
    for code in 0, 9, 18:
        expected = theirs.fit(x[:200], MEMBERS[:200, code]).decision_function(x)
        assert x @ coefficients[:, code] + intercepts[code] == pytest.approx(expected, abs=0.03, rel=0.01)


@pytest.mark.parametrize("model", [Classifier("svm", C=1), Classifier("logistic", C=100)], ids=["svm", "logistic"])
def test_a_class_is_fitted_alike_in_any_lane_and_any_company(model):
    curves = LowbowVectorizer().fit_transform(CORPUS["text"])
    coefficients, intercepts = margins.fit_linear(model, "fisher", curves, MEMBERS)
    for codes in [18], [9, 0, 5]:
        some, theirs = margins.fit_linear(model, "fisher", curves, MEMBERS[:, codes])
        assert np.array_equal(some, coefficients[:, codes])
        assert np.array_equal(theirs, intercepts[codes])


@pytest.mark.parametrize(
    "model",
    [
        *(Classifier("svm", svm_kernel=kernel, C=1) for kernel in ("bhattacharyya", "laplace")),
        Classifier("logistic", C=100),
    ],
    ids=["svm", "kernel", "logistic"],
)
def test_threads_share_the_classes_and_fit_the_same_model(model, monkeypatch):
    curves, shared = LowbowVectorizer().fit_transform(CORPUS["text"]), []
    rows, codes = np.nonzero(MEMBERS)
    labels = from_pairs(rows << 32 | codes, len(MEMBERS))
    for module in margins, hinge:
        monkeypatch.setattr(module, "threaded_map", lambda *x: shared.append(min(len(x[1]), x[2])) or threaded_map(*x))
    alone, together = (models.fit(model, "fisher", curves, labels, CLASSES, True, threads) for threads in (1, 2))
    assert shared == [1, 2]
    assert np.array_equal(alone.coefficients, together.coefficients)
    assert np.array_equal(alone.intercepts, together.intercepts)


@pytest.mark.parametrize("strength", [1e-3, 100, 1e6])
@pytest.mark.parametrize("text", ["same", "the same words"])
def test_rows_that_differ_only_in_their_labels_get_the_classes_shares(text, strength):
    curves = LowbowVectorizer().fit_transform([text] * 50)
    fitted = lowbow.CurveLogisticRegression(C=strength).fit(curves, [1] * 10 + [0] * 40)
    assert fitted.predict_proba(curves[:1])[0] == pytest.approx([0.8, 0.2], abs=0.01)


def test_the_svm_settles_on_rows_that_are_alike_but_for_their_labels():
    curves = LowbowVectorizer(min_df=1).fit_transform(texts(400, words=3, longest=4))
    x, y = features(curves, "fisher"), np.random.default_rng(0).random(400) < 0.3
    expected = LinearSVC(C=HIGHEST_C, dual=False, tol=1e-9).fit(x, y).decision_function(x)
    assert lowbow.CurveSVC(C=HIGHEST_C).fit(curves, y).decision_function(curves) == pytest.approx(expected, abs=0.01)


def test_a_short_history_finds_the_same_odds(monkeypatch):
    curves, y = LowbowVectorizer().fit_transform(CORPUS["text"]), CORPUS["topic"] % 2
    expected = lowbow.CurveLogisticRegression().fit(curves, y).predict_proba(curves)[:, 1]
    monkeypatch.setattr(descent, "HISTORY_ROWS", 0)
    odds = lowbow.CurveLogisticRegression().fit(curves, y).decision_function(curves)
    assert special.expit(odds) == pytest.approx(expected, abs=2e-3)
