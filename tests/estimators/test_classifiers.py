import pickle
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from scipy import optimize, special
from sklearn.base import clone
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.svm import SVC

import lowbow
from corpus import TOPICS, messages, openings, run, texts, write
from lowbow import InputError, LowbowVectorizer, pairwise_distances, simplex
from lowbow.analysis import classifier
from lowbow.estimators import margins
from lowbow.geometry import neighbors
from lowbow.geometry.features import features, mean_curve

MODELS = [
    (lowbow.CurveNeighborsClassifier(), {}),
    (lowbow.CurveNeighborsClassifier(7, vote="distance"), {"k": 7, "vote": "distance"}),
    (lowbow.CurveSVC(), {"model": "svm"}),
    (lowbow.CurveSVC("laplace"), {"model": "svm", "svm_kernel": "laplace"}),
    (lowbow.CurveSVC("diffusion", C=5), {"model": "svm", "svm_kernel": "diffusion", "C": 5}),
    (lowbow.CurveLogisticRegression(), {"model": "logistic"}),
    (lowbow.CurveDensityClassifier(), {"model": "density"}),
    (lowbow.CurveDensityClassifier("gaussian"), {"model": "gaussian"}),
]
each_model = pytest.mark.parametrize(("model", "settings"), MODELS, ids=str)

CORPUS = openings(180)
TEXTS, LABELS, TRAIN = np.array(CORPUS["text"]), np.array(CORPUS["label"]), np.array(CORPUS["split"]) == "train"


@pytest.fixture(scope="module")
def curves():
    return LowbowVectorizer().fit_transform(messages(90)["text"])


@each_model
def test_it_learns_word_order_survives_pickling_and_agrees_with_the_pipeline(model, settings, cut_small):
    fitted = pickle.loads(
        pickle.dumps(make_pipeline(LowbowVectorizer(), clone(model)).fit(TEXTS[TRAIN], LABELS[TRAIN]))
    )
    assert fitted.score(TEXTS[~TRAIN], LABELS[~TRAIN]) > 0.85
    cut_small()
    store = lowbow.run(write("c.parquet", CORPUS), settings={"evaluate": settings})
    assert store.predictions()["predicted"].to_pylist() == fitted.predict(TEXTS[~TRAIN]).tolist()
    assert fitted.predict(["unheard"]) == [max(TOPICS, key=LABELS[TRAIN].tolist().count)]
    if hasattr(model, "predict_proba"):
        shares = fitted.predict_proba([*TEXTS[~TRAIN], "unheard"])
        assert shares.sum(axis=1) == pytest.approx(1)
        assert shares[:-1].max(axis=1) == pytest.approx(store.predictions()["score"].to_numpy(), abs=1e-3)


@each_model
def test_it_takes_several_labels_a_row_as_the_pipeline_does(model, settings):
    matrix = np.stack([LABELS == "cats", LABELS != "fish", np.ones(len(LABELS), bool)], axis=1).astype(int)
    fitted = make_pipeline(LowbowVectorizer(), clone(model)).fit(TEXTS[TRAIN], matrix[TRAIN])
    assert fitted.score(TEXTS[~TRAIN], matrix[~TRAIN]) > 0.75
    lists = [np.flatnonzero(row).tolist() for row in matrix]
    store = lowbow.run(write("c.parquet", {**CORPUS, "label": lists}), settings={"evaluate": settings})
    assert store.predictions()["predicted"].to_pylist() == [
        np.flatnonzero(x).tolist() for x in fitted.predict(TEXTS[~TRAIN])
    ]


@each_model
def test_without_a_split_no_row_is_predicted_from_its_own_label(model, settings):
    labels = [*np.random.default_rng(0).choice(["a", "b"], 150), None, None, "a"]
    write("c.parquet", {"text": [*texts(152), ""], "label": labels})
    scores = run("c.parquet", evaluate={**settings, "baselines": True})["evaluation"]
    assert scores["accuracy"] < 0.65
    assert scores["compared"][0]["accuracy"] == pytest.approx(scores["accuracy"])
    assert lowbow.open_store("s.lowbow").predictions()["predicted"].is_valid().to_pylist()[-3:] == [True, True, False]


def test_a_grid_search_finds_that_order_matters_and_passes_labels_to_the_vectorizer():
    grid = {"lowbowvectorizer__sigma": [np.inf, 0.2], "curvesvc__C": np.array([1.0, 4.0])}
    pipeline = make_pipeline(LowbowVectorizer(label_power=0.5), lowbow.CurveSVC())
    search = GridSearchCV(pipeline, grid, cv=2, scoring="roc_auc", error_score="raise").fit(TEXTS, LABELS == "cats")
    assert (search.best_params_["lowbowvectorizer__sigma"], search.best_score_ > 0.95) == (0.2, True)


def test_votes_and_machines_agree_with_scikit_learn(curves):
    y, d = np.array(messages(90)["label"]) == "cats", pairwise_distances(curves).astype(float)

    def dudani(distances):
        return distances.max(axis=1, keepdims=True) - distances

    theirs = KNeighborsClassifier(5, metric="precomputed", weights=dudani).fit(d[:60, :60], y[:60])
    ours = lowbow.CurveNeighborsClassifier(5, vote="distance").fit(curves[:60], y[:60])
    assert ours.predict_proba(curves[60:]) == pytest.approx(theirs.predict_proba(d[60:, :60]), abs=2e-3)
    for kernel, gram in ("diffusion", np.exp(-0.7 * d**2)), ("laplace", np.exp(-0.7 * d)):
        theirs = SVC(kernel="precomputed", C=3).fit(gram[:60, :60], y[:60]).decision_function(gram[60:, :60])
        ours = lowbow.CurveSVC(kernel, C=3, gamma=0.7).fit(curves[:60], y[:60])
        assert ours.decision_function(curves[60:]) == pytest.approx(theirs, abs=5e-3)


def test_machines_that_are_fitted_at_once_are_the_same():
    many, labels = LowbowVectorizer().fit_transform(texts(3000)), np.random.default_rng(0).integers(4, size=3000)
    with ThreadPoolExecutor(4) as pool:
        fits = list(pool.map(lambda _: lowbow.CurveSVC().fit(many, labels).decision_function(many[:20]), range(4)))
    assert all(np.array_equal(fits[0], other) for other in fits)


def test_features_give_the_bhattacharyya_kernel(curves):
    x, dense = features(curves[:9], "fisher"), curves[:9].toarray()
    assert (x @ x.T).toarray() == pytest.approx(np.cos(simplex.distance(dense[:, None], dense)).mean(axis=2), abs=1e-6)


def test_a_diffusion_kernel_that_is_not_positive_definite_is_shifted_and_says_so():
    small = LowbowVectorizer(min_df=1, weighting="none").fit_transform(rows := texts(200, words=10, longest=6))
    lowest = np.linalg.eigvalsh(np.exp(-0.3 * pairwise_distances(small).astype(float) ** 2))[0]
    with pytest.warns(UserWarning, match="not positive definite"):
        shift = lowbow.CurveSVC("diffusion", gamma=0.3).fit(small, ["w0" in x for x in rows]).shift_
    assert 0.01 < -lowest <= shift < -2 * lowest
    assert np.linalg.eigvalsh(np.exp(-0.3 * pairwise_distances(small).astype(float)))[0] > -1e-4


def test_logistic_odds_are_the_arc_to_a_great_circle():
    few = LowbowVectorizer(min_df=1, sigma=np.inf).fit_transform(rows := texts(80, words=3, longest=12))
    y, x = np.array([row.count("w0") > row.count("w1") for row in rows]), features(few, "fisher").toarray()[:, :3]

    def odds(point):
        return np.linalg.norm(point[:3]) * np.arcsin(x @ point[:3] / np.linalg.norm(point[:3])) + point[3]

    def cost(point):
        return point[:3] @ point[:3] / 2 - 10 * special.log_expit(np.where(y, 1, -1) * odds(point)).sum()

    best = optimize.minimize(cost, np.array([1.0, -1, 0, 0])).x
    assert lowbow.CurveLogisticRegression(C=10).fit(few, y).decision_function(few) == pytest.approx(
        odds(best), abs=0.05
    )
    amounts = np.random.default_rng(0).normal(size=len(x))
    point = np.append(w := x.T @ amounts, 0.3)
    value, slope = margins.logistic_cost(np.where(y, 1, -1), 10, True, np.c_[[amounts, x @ w], [0.3, 0.3]])
    assert value == pytest.approx(cost(point))
    assert np.append(x.T @ slope[:-1], slope[-1]) == pytest.approx(optimize.approx_fprime(point, cost), rel=1e-4)


def test_densities_follow_their_definitions(curves):
    y, d = np.array(messages(90)["label"]), pairwise_distances(curves[60:], curves[:60]).astype(float)
    masses = np.exp(-9 * d**2) @ (y[:60, None] == TOPICS)
    shares = lowbow.CurveDensityClassifier(gamma=9).fit(curves[:60], y[:60]).predict_proba(curves[60:])
    assert shares == pytest.approx(masses / masses.sum(axis=1, keepdims=True), abs=1e-4)
    scores = lowbow.CurveDensity(gamma=9).fit(curves[:60]).score_samples(curves[60:])
    assert scores == pytest.approx(np.log(masses.sum(axis=1) / 60), abs=1e-3)
    assert mean_curve(curves).toarray()[0] == pytest.approx(simplex.frechet_mean(curves.toarray()), abs=1e-6)


@pytest.mark.parametrize("model", ["density", "gaussian"])
def test_a_density_is_unsure_of_random_labels(model):
    rows, labels = texts(500), np.random.default_rng(0).integers(2, size=400)
    fitted = make_pipeline(LowbowVectorizer(), lowbow.CurveDensityClassifier(model)).fit(rows[:400], labels)
    assert fitted.predict_proba(rows[400:]).max(axis=1).mean() < 0.7


@pytest.mark.parametrize("model", ["density", "gaussian"])
def test_a_document_in_another_order_is_an_outlier(model):
    usual = TEXTS[LABELS == "cats"]
    fitted = make_pipeline(LowbowVectorizer(weighting="none"), lowbow.CurveDensity(model)).fit(usual[10:])
    scores = fitted.score_samples([*usual[:10], " ".join(usual[0].split()[::-1]), "unheard"])
    assert scores.argsort()[:2].tolist() == [11, 10]


@pytest.mark.parametrize(("model", "settings"), MODELS[2:], ids=str)
def test_a_model_refuses_more_than_its_limit(model, settings, curves, monkeypatch, news):
    limit = {"laplace": "MOST_GRAM_ROWS", "diffusion": "MOST_GRAM_ROWS", "density": "MOST_DENSITY_ROWS"}
    monkeypatch.setattr(classifier, limit.get(settings.get("svm_kernel", settings["model"]), "MOST_VALUES"), 50)
    with pytest.raises(InputError, match="at most 50 "):
        clone(model).fit(curves, messages(90)["label"])
    with pytest.raises(InputError, match="at most 50 "):
        run(news, evaluate=settings)
    assert not Path("s.lowbow/receipts/neighbors").exists()


@pytest.mark.parametrize(
    ("model", "what"), [("logistic", "classes x words x samples"), ("density", "classes x training")]
)
def test_too_many_classes_are_refused_before_the_search(model, what, monkeypatch):
    columns = {"text": [f"w{row} w{row + 1}" for row in range(100)], "label": [f"c{row}" for row in range(100)]}
    monkeypatch.setattr(classifier, "MOST_VALUES", 20_000 if model == "logistic" else 2000)
    with pytest.raises(InputError, match=what):
        run(write("c.parquet", columns), evaluate__model=model)
    assert Path("s.lowbow/receipts/curves").exists()
    assert not Path("s.lowbow/receipts/neighbors").exists()


def test_bad_arguments_are_refused(curves):
    y, fitted = messages(90)["label"], lowbow.CurveSVC().fit(curves, messages(90)["label"])
    for call, message in [
        (lambda: lowbow.CurveSVC().fit(TEXTS, LABELS), "Expected curves"),
        (lambda: lowbow.CurveSVC().fit(curves, y[1:]), "89 labels for 90"),
        (lambda: lowbow.CurveSVC().fit(curves, np.linspace(0, 1, 90)), "continuous"),
        (lambda: lowbow.CurveSVC("difusion").fit(curves, y), 'mean "diffusion"'),
        (lambda: lowbow.CurveNeighborsClassifier(0).fit(curves, y), "1 or more"),
        (lambda: lowbow.CurveDensityClassifier("svm").fit(curves, y), "no density"),
        (lambda: fitted.predict(LowbowVectorizer().fit_transform(TEXTS)), "same fitted"),
        (lambda: LowbowVectorizer(label_power=1).fit(TEXTS), "from labels"),
    ]:
        with pytest.raises(InputError, match=message):
            call()
    with pytest.raises(NotFittedError):
        lowbow.CurveSVC().predict(curves)


def test_the_neighbours_are_laid_out_once_until_k_or_the_metric_changes(curves, monkeypatch):
    copied, labels = curves[[*[0] * 12, *range(90)]], np.arange(102) % 5
    model, laid_out, embed = lowbow.CurveNeighborsClassifier(2).fit(copied, labels), [], neighbors.embed
    size = len(pickle.dumps(model))
    monkeypatch.setattr(neighbors, "embed", lambda some, metric: laid_out.append(len(some)) or embed(some, metric))
    for change in {}, {"k": 9}, {"metric": "euclidean"}:
        expected = clone(model).set_params(**change).fit(copied, labels).predict_proba(curves[:4])
        laid_out.clear()
        model.set_params(**change)
        assert np.array_equal([model.predict_proba(curves[[row]])[0] for row in range(4)], expected)
        assert sum(count > 1 for count in laid_out) == 1
    assert len(pickle.dumps(model)) < 1.1 * size
