"""Stop words and stemmers, by the name of their language."""

from lowbow.errors import InputError, choices


def stop_words_of(language: str) -> list[str]:
    """English has scikit-learn's list, which is what its users expect. The others are the stop-words package's."""
    if language == "english":
        from sklearn.feature_extraction.text import ENGLISH_STOP_WORDS

        return sorted(ENGLISH_STOP_WORDS)
    import stop_words

    if language not in stop_words.AVAILABLE_LANGUAGES:
        advice = choices(language, sorted(stop_words.AVAILABLE_LANGUAGES))
        raise InputError(f'There are no stop words for "{language}". {advice} A list of words works too.')
    return sorted(stop_words.get_stop_words(language))


def check_stemmer(language: str) -> None:
    import Stemmer

    if language not in Stemmer.algorithms():
        raise InputError(f'Snowball has no stemmer for "{language}". {choices(language, Stemmer.algorithms())}')


def stems(words: list[str], language: str) -> list[str]:
    import Stemmer

    stemmed = Stemmer.Stemmer(language, 0).stemWords(words)  # the words are distinct, so no cache
    return [stem or word for stem, word in zip(stemmed, words, strict=True)]
