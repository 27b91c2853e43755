"""Precision and recall of near copies among real documents with seeded edits, beside MinHash.

python benchmarks/duplicates.py

Thresholds are chosen on one draw of documents from each corpus, and scored on another.
"""

from collections.abc import Callable

import numpy as np
from datasketch import MinHash
from numpy.typing import NDArray

import corpora
from lowbow import LowbowVectorizer, pairwise_distances
from lowbow.api.duplicates import NEAR

DOCUMENTS, EACH = 2000, 100

Words = list[str]


def edits(rng: np.random.Generator) -> dict[str, Callable[[Words, Words], Words]]:
    """Each takes a document and a stranger. The last two make documents that are not near copies."""

    def replaced(share: float) -> Callable[[Words, Words], Words]:
        return lambda own, other: [rng.choice(other) if rng.random() < share else word for word in own]

    def tenth(own: Words) -> tuple[Words, Words, Words]:
        start = rng.integers(len(own) - len(own) // 10)
        return own[:start], own[start : start + len(own) // 10], own[start + len(own) // 10 :]

    return {
        "2% of words replaced": replaced(0.02),
        "10% replaced": replaced(0.1),
        "a tenth cut out": lambda own, _: (x := tenth(own))[0] + x[2],
        "a tenth moved to the end": lambda own, _: (x := tenth(own))[0] + x[2] + x[1],
        "a tenth added at the start": lambda own, other: other[: len(own) // 10] + own,
        "half shared": lambda own, other: own[: len(own) // 2] + (other * 99)[: len(own) // 2],
        "half replaced": replaced(0.5),
    }


def minhash_distances(documents: list[Words], size: int) -> NDArray[np.float64]:
    shingles = ([" ".join(x[i : i + size]).lower().encode() for i in range(len(x) - size + 1)] for x in documents)
    signs = np.array([x.hashvalues for x in MinHash.bulk(shingles, num_perm=128)])
    return np.array([(signs != row).mean(axis=1) for row in signs])


def draw(texts: list[str], seed: int) -> dict[str, tuple[NDArray, NDArray, NDArray]]:
    """By method: the distances of the copies [edit, copy], of the decoys, and of the pairs of different documents."""
    rng, long = np.random.default_rng(seed), [x for text in texts if 30 <= len(x := text.split()) <= 2000]
    documents = [long[x] for x in np.random.default_rng(0).permutation(len(long))[seed::2][:DOCUMENTS]]
    # The corpora have near copies of their own, which nobody labelled. Those that share half their words are left out.
    overlapping = np.triu(minhash_distances(documents, 1) <= 0.5, 1).any(axis=0)
    documents = [x for x, out in zip(documents, overlapping, strict=True) if not out]
    count, changes = len(documents), list(edits(rng).values())
    originals = np.arange(EACH * len(changes))
    documents += [changes[x // EACH](documents[x], documents[-1 - x]) for x in originals]

    curves = LowbowVectorizer().fit_transform([" ".join(x) for x in documents])
    matrices = {"lowbow": pairwise_distances(curves)} | {
        f"MinHash, {n}": minhash_distances(documents, n) for n in (1, 3)
    }
    found = {}
    for method, matrix in matrices.items():
        edited = matrix[originals, count + originals].reshape(-1, EACH)
        found[method] = edited[:-2], edited[-2:], matrix[np.triu_indices(count, 1)]
    return found


def scores(draws: list[tuple[NDArray, NDArray, NDArray]], limit: float) -> tuple[float, float, float]:
    hits, decoys, others = (sum(int((x[kind] <= limit).sum()) for x in draws) for kind in range(3))
    precision, recall = hits / max(1, hits + decoys + others), hits / sum(x[0].size for x in draws)
    return 2 * precision * recall / max(1e-9, precision + recall), precision, recall


def main() -> None:
    choosing, scoring = ([draw(corpora.texts(name), seed) for name in corpora.FILES] for seed in (0, 1))
    print("Method | Threshold | F1 | Precision | Recall | Recall by edit | Decoys taken")
    for method in choosing[0]:
        best = max(np.arange(0.05, 1.2, 0.05).round(2), key=lambda x: scores([own[method] for own in choosing], x))
        for limit in sorted({best, NEAR if method == "lowbow" else best}):
            draws = [own[method] for own in scoring]
            shares = [(np.hstack([x[kind] for x in draws]) <= limit).mean(axis=1).round(2) for kind in (0, 1)]
            print(
                method,
                f"{limit}{' (best)' * int(limit == best)}",
                *np.round(scores(draws, limit), 3),
                *shares,
                sep=" | ",
            )


if __name__ == "__main__":
    main()
