import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st
from sklearn import metrics
from sklearn.preprocessing import MultiLabelBinarizer

from lowbow.analysis import labels
from lowbow.analysis.scores import confusion, score
from lowbow.analysis.voting import vote

LISTS = pa.large_list(pa.string())


def elect(known, neighbors):
    classes, many = labels.classes_of(known), labels.are_lists(known)
    votes = vote(np.array(neighbors, np.int32), labels.encode(known, classes), many)
    return labels.decode(votes.winners, classes, ~np.isnan(votes.scores), many).to_pylist(), votes.scores


def test_the_majority_wins_and_a_tie_goes_to_the_nearer():
    rows = [[0, 2, 3, -1], [2, 0, 1, 3], [0, 2, 3, 1], [4, 0, 2, 3], [-1] * 4]
    winners, scores = elect(pa.array(["a", "a", "b", "b", "c"]), rows)
    assert winners == ["b", "b", "a", "b", None]
    np.testing.assert_allclose(scores, [2 / 3, 0.5, 0.5, 0.5, np.nan])


def test_each_class_of_a_list_is_its_own_vote():
    known = pa.array([["a", "b", "b"], ["a"], [], ["c"]], LISTS)
    winners, scores = elect(known, [[0, 1, 2], [0, 3, -1], [3, 0, -1], [2, -1, -1], [-1] * 3])
    assert winners == [["a"], ["a", "b"], ["c"], [], None]
    np.testing.assert_allclose(scores, [2 / 3, 0.5, 0.5, 1, np.nan])


def encoded(pairs, kind):
    classes = pa.array(list("abcd"))
    return [labels.encode(pa.array(side, kind), classes) for side in zip(*pairs, strict=True)]


@given(st.lists(st.tuples(st.sampled_from("abc"), st.sampled_from("bcd")), min_size=1))
@pytest.mark.filterwarnings("ignore::UserWarning")
def test_scores_of_single_labels_are_those_of_scikit_learn(pairs):
    truth, said = zip(*pairs, strict=True)
    overall, per_class = score(*encoded(pairs, pa.string()), np.ones(len(pairs), bool))
    assert overall["accuracy"] == pytest.approx(metrics.accuracy_score(truth, said))
    assert overall["macro_f1"] == pytest.approx(metrics.f1_score(truth, said, average="macro"))
    expected = metrics.precision_recall_fscore_support(truth, said, average=None, zero_division=0)
    np.testing.assert_allclose([per_class[name] for name in ("precision", "recall", "f1", "support")], expected)
    matrix = np.zeros((4, 4))
    for cell in confusion(*encoded(pairs, pa.string())).to_pylist():
        matrix[cell["label"], cell["predicted"]] = cell["count"]
    np.testing.assert_array_equal(matrix, metrics.confusion_matrix(truth, said, labels=list("abcd")))


@given(st.lists(st.tuples(*[st.lists(st.sampled_from("abcd"))] * 2)))
def test_scores_of_lists_are_those_of_scikit_learn(pairs):
    pairs = [(["a", "b"], ["c", "d"]), *pairs]
    truth, said = (MultiLabelBinarizer(classes=list("abcd")).fit_transform(side) for side in zip(*pairs, strict=True))
    overall, _ = score(*encoded(pairs, LISTS), np.ones(len(pairs), bool))
    expected = {f"{mean}_f1": metrics.f1_score(truth, said, average=mean) for mean in ("macro", "micro")}
    assert overall == pytest.approx({"accuracy": metrics.accuracy_score(truth, said), **expected})


def test_confusion_of_lists_pairs_what_was_missed_with_what_was_said_instead():
    cells = confusion(*encoded([(["a", "b"], ["a", "c"]), (["b"], []), ([], ["d"])], LISTS))
    assert [tuple(cell.values()) for cell in cells.to_pylist()] == [
        (-1, 3, 1),
        (0, 0, 1),
        (1, -1, 1),
        (1, 2, 1),
    ]
