"""The errors that lowbow raises on purpose. Each message gives the cause and the fix."""

from collections.abc import Iterable
from difflib import get_close_matches


class LowbowError(Exception):
    """The work could not be done."""

    exit_status = 1


class InputError(LowbowError, ValueError):
    """The corpus, a setting or an argument is at fault."""

    exit_status = 2


class StoreBusyError(LowbowError):
    """Another driver holds the store."""

    exit_status = 75


def listing(names: Iterable[object], most: int = 40) -> str:
    """Names joined by commas, cut short after `most` of them."""
    words = [str(name) for name in names]
    rest = f" and {len(words) - most:,} more" if len(words) > most else ""
    return ", ".join(words[:most]) + rest


def choices(wrong: object, right: Iterable[str]) -> str:
    """The sentence that follows a wrong name: the nearest right one, or else all of them."""
    names = list(right)
    close = get_close_matches(str(wrong).lower(), names, n=1, cutoff=0.7)
    return f'Did you mean "{close[0]}"?' if close else f"Use one of: {listing(names)}."


def clause(error: BaseException) -> str:
    """A library's message, fit to stand inside a sentence of ours."""
    return " ".join(str(error).split()).rstrip(".")


def unreadable(path: object, error: Exception) -> InputError:
    """For a file of the corpus."""
    cause = getattr(error, "strerror", None) or error
    return InputError(f"Cannot read {path}: {cause}. Restore it, or take it out of the corpus.")
