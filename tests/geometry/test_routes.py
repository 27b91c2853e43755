"""Which route a search takes, and how many pairs it measures there."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from blocking import block_of
from corpus import texts
from lowbow import LowbowVectorizer
from lowbow.geometry import routes, search
from lowbow.geometry.blocks import Route, search_leg

FORM = "dear customer your order {} has been shipped and will arrive within five working days thank you"


@pytest.fixture(autouse=True)
def every_search_is_large(monkeypatch):
    monkeypatch.setattr(routes, "TRIAL_WORK", 0)


def blocks_of(documents, joined=True, **settings):
    """One block twice, or the second half and the first."""
    curves = LowbowVectorizer(min_df=1, **settings).fit_transform(documents)
    made = [block_of(curves[rows], rows[0]) for rows in np.array_split(np.arange(len(curves)), 1 if joined else 2)]
    return made[-1], made[0]


def watch(held, streamed, threads=1):
    """Whether each leg in turn used the screen, and the share of all pairs that they measured. Checks the result."""
    legs, measured = {}, []

    def watched(held, streamed, k, leg, *rest, **more):
        share = search_leg(held, streamed, k, leg, *rest, **more)
        legs[id(leg)] = leg
        measured.append(share.measured)
        return share

    expected = search._search(held, streamed, 3, 1, [Route(np.float32, False)])
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(search, "search_leg", watched)
        for keys, plain in zip(search.search(held, streamed, 3, threads), expected, strict=True):
            assert_array_equal(keys, plain)
    pairs = len(held.places) * len(streamed.places) / (2 if held is streamed else 1)
    return [leg.route.screening for leg in legs.values()], sum(measured) / pairs


def test_a_search_takes_the_route_that_suits_its_documents(monkeypatch):
    monkeypatch.setattr(routes, "FIXED_POINT", True)

    def chosen(documents, **settings):
        block, _ = blocks_of(documents, **settings)
        return routes.choose_routes(block, block, 3)[0][:2]

    rng, topics = np.random.default_rng(0), texts(300, seed=1, words=20_000, longest=80)
    topical = [f"the {topics[doc % 300]} {text}" for doc, text in enumerate(texts(3000, words=20_000))]
    shuffled = [" ".join(f"w{word}" for word in rng.permutation(30)) for _ in range(3000)]
    strangers = [f"a{doc} b{doc // 2}" for doc in range(3000)]
    faintly_alike = [" ".join(f"w{word}" for word in rng.integers(300_000, size=1000)) for _ in range(400)]
    all_alike = [" ".join(f"w{word}" for word in rng.integers(5000, size=1500)) for _ in range(400)]
    books = [" ".join(f"w{doc % 40}x{word}" for word in rng.integers(9000, size=3000)) for doc in range(200)]
    assert chosen(topical) == chosen(strangers) == chosen(strangers, sigma=np.inf) == (np.uint16, True)
    assert chosen(faintly_alike) == (np.uint16, True)
    assert chosen(shuffled) == chosen(texts(3000), sigma=np.inf) == (np.uint16, False)
    assert chosen(all_alike) == (np.float32, False)
    assert chosen(books) == (np.float32, True)


def test_longer_documents_take_the_screen_though_it_leaves_more_to_measure(monkeypatch):
    """Each shares its words, in any order, with one in 40 of the others. The screen leaves all of those."""
    monkeypatch.setattr(routes, "FIXED_POINT", True)
    rng = np.random.default_rng(0)

    def screening(words):
        documents = [" ".join(f"w{doc % 40}x{word}" for word in rng.permutation(words)) for doc in range(1200)]
        block = block_of(LowbowVectorizer().fit_transform(documents), limit=1.5)
        return routes.choose_routes(block, block, 3)[0].screening

    assert [screening(40), screening(1500)] == [False, True]


def test_many_samples_make_a_smaller_search_worth_a_trial(monkeypatch):
    """They also make the blocks small, and the screen saves the most there."""
    monkeypatch.setattr(routes, "TRIAL_WORK", 100_000_000)
    documents = [f"a{doc} b{doc // 2}" for doc in range(1000)]
    first = [routes.choose_routes(*blocks_of(documents, samples=samples), 3)[0] for samples in (5, 23)]
    assert [route.screening for route in first] == [False, True]


@pytest.mark.parametrize("joined", [True, False])
def test_a_few_very_long_documents_are_not_all_measured(joined, monkeypatch):
    """They are too few for a trial. In 16 bits their bounds would be wider than the spread of their distances."""
    monkeypatch.setattr(routes, "TRIAL_WORK", np.inf)
    rng = np.random.default_rng(0)
    books = [" ".join(f"w{word}" for word in rng.integers(10_000, size=4000)) for _ in range(160)]
    assert watch(*blocks_of(books, joined))[1] < 0.2


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("joined", [True, False])
def test_a_search_leaves_a_route_on_which_its_trial_was_lucky(joined, threads):
    """The blank forms are near to all, and the trial meets them at once. The screen cannot tell the others apart."""
    orders = np.random.default_rng(0).integers(3000, size=8000)
    letters = [*[FORM.format("")] * 4, *(FORM.format(f"o{order}") for order in orders)]
    screened, measured = watch(*blocks_of(letters, joined), threads)
    assert screened == [True, False]
    assert measured < 0.25  # the screen alone measures nearly all


def test_a_search_keeps_to_a_costly_route_if_the_others_cost_more():
    """A third of the documents tie with each other, so every route measures those pairs."""
    screened, measured = watch(*blocks_of([f"a{doc} {'tie' if doc % 3 == 0 else ''}" for doc in range(3000)]))
    assert screened == [True, True]
    assert measured == pytest.approx(1 / 9, rel=0.01)


@pytest.mark.parametrize("threads", [1, 2])
@pytest.mark.parametrize("joined", [True, False])
def test_documents_that_share_few_words_do_not_measure_every_stranger(joined, threads):
    """The others have the same words, which rules out the screen. Every fifth has a word in common with two more."""
    rng = np.random.default_rng(0)
    documents = [" ".join(f"w{word}" for word in rng.permutation(30)) for _ in range(3000)]
    documents[::5] = [f"a{doc} b{doc % 200}" for doc in range(600)]
    screened, measured = watch(*blocks_of(documents, joined), threads)
    assert screened == [False, *[True] * (1 if joined else 2)]
    assert measured < 0.02  # of the 36% that such documents are in
