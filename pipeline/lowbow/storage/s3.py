"""Objects on S3, through s3fs. Credentials and the endpoint come from the AWS variables and files alone."""

import errno
import io
import logging
import time
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from functools import cache, partial
from typing import IO, Any

from lowbow.errors import LowbowError
from lowbow.interrupts import is_abandoned
from lowbow.threads import Answer

log = logging.getLogger(__name__)

OUTAGE_SECONDS = 120
"""How long to keep asking a bucket that has answered this process before."""

WHOLE_BYTES = 16 << 20
"""An object up to this size is fetched with one request."""

AHEAD_BYTES = 2 << 20
"""A larger one is fetched in ranges, each this much longer than its reader asks for."""

CONNECTIONS = 32
"""A task reads a few files each of several parts at once. botocore would let ten through."""

_PASSING = {"ConditionalRequestConflict", "RequestTimeout"}

_answered: set[str] = set()


class UnreachableError(LowbowError):
    """The server gave no answer."""


@cache
def _filesystem() -> Any:
    import s3fs

    # Others change the store while we look. With concurrency, s3fs asks for an object's size before each read.
    options = {"use_listings_cache": False, "skip_instance_cache": True, "max_concurrency": 1}
    filesystem = s3fs.S3FileSystem(config_kwargs={"max_pool_connections": CONNECTIONS}, **options)
    filesystem.loop.set_exception_handler(_report_unless_cut_off)
    return filesystem


def _report_unless_cut_off(loop: Any, context: dict[str, Any]) -> None:
    """When a connection breaks, aiohttp may drop a failed task, and asyncio would print its traceback.

    The request itself fails too, and that is reported.
    """
    from aiohttp import ClientError

    if not isinstance(context.get("exception"), ClientError | ConnectionError):
        loop.default_exception_handler(context)


@dataclass(frozen=True)
class Url:
    """An object, or the start that some objects' keys share. It is spelled and joined like a `Path`."""

    path: str  # bucket/key

    def __str__(self) -> str:
        return f"s3://{self.path}"

    def __truediv__(self, name: str) -> "Url":
        return Url(f"{self.path}/{name}")

    @property
    def name(self) -> str:
        return self.path.rpartition("/")[2]

    @property
    def parent(self) -> "Url":
        return Url(self.path.rpartition("/")[0] or self.path)

    def absolute(self) -> "Url":
        return self


def _ask(url: Url, method: str, *arguments: Any, **options: Any) -> Any:
    return _patiently(url, lambda: getattr(_filesystem(), method)(*arguments, **options))


def _patiently(url: Url, request: Callable[..., Answer], *arguments: Any) -> Answer:
    bucket, deadline = url.path.partition("/")[0], time.monotonic() + OUTAGE_SECONDS
    while True:
        try:
            with _explained(url):
                answer = request(*arguments)
            _answered.add(bucket)
            return answer
        except UnreachableError:
            if is_abandoned():
                raise
            if bucket not in _answered or time.monotonic() > deadline:
                _answered.discard(bucket)  # so that tidying up does not wait as long again
                raise
            log.warning("The server of s3://%s does not answer. Trying for %s seconds.", bucket, OUTAGE_SECONDS)
            time.sleep(1)


@contextmanager
def _explained(url: Url) -> Iterator[None]:
    """botocore's own messages may quote a key or a signed request, so none is passed on."""
    from aiohttp import ClientError
    from botocore import exceptions

    try:
        yield
    except (exceptions.ConnectionError, exceptions.HTTPClientError, exceptions.IncompleteReadError, ClientError):
        raise _unreachable(url) from None
    except exceptions.ParamValidationError:
        raise LowbowError(f"{url} is no valid address on S3. Check the name of the bucket.") from None
    except exceptions.BotoCoreError as error:
        raise LowbowError(
            f"Cannot sign in to read or write {url} ({type(error).__name__}). "
            "Set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE, for the driver and every worker."
        ) from None
    except OSError as error:
        response = getattr(error.__cause__, "response", None)
        if not response:
            if isinstance(error, TimeoutError | ConnectionError):
                raise _unreachable(url) from None
            raise
        code, status = response["Error"].get("Code"), response["ResponseMetadata"].get("HTTPStatusCode", 0)
        if (status >= 500 and status != 501) or status in (408, 429) or code in _PASSING:
            raise _unreachable(url) from None
        if status == 403 or isinstance(error, PermissionError):
            raise LowbowError(f"S3 refused access to {url} ({code}). Check the credentials and the policy.") from None
        if number := {404: errno.ENOENT, 412: errno.EEXIST, 501: errno.ENOSYS}.get(status):
            raise OSError(number, f"S3 answered {code}", str(url)) from None
        raise LowbowError(
            f"S3 refused a request for {url} ({code}). Check the credentials, "
            "AWS_DEFAULT_REGION and the bucket's settings."
        ) from None
    except ValueError as error:
        if not str(error).startswith("Invalid endpoint"):
            raise
        raise LowbowError("AWS_ENDPOINT_URL is no URL. Write it as https://HOST:PORT.") from None


def _unreachable(url: Url) -> UnreachableError:
    return UnreachableError(
        f"The server of {url} does not answer. Check the server, the network and AWS_ENDPOINT_URL, then run again."
    )


def read(url: Url) -> bytes:
    return bytes(_ask(url, "cat_file", url.path))


def fetch(url: Url) -> tuple[bytes, str]:
    """Its content and its ETag, from one answer. s3fs would give them from two."""
    from fsspec.asyn import sync

    bucket, _, key = url.path.partition("/")

    async def take(body: Any) -> bytes:
        with closing(body):
            return bytes(await body.read())

    def request() -> tuple[bytes, str]:
        answer = _filesystem().call_s3("get_object", Bucket=bucket, Key=key)
        _answered.add(bucket)  # so that a body that is cut off is asked for again
        return sync(_filesystem().loop, take, answer["Body"]), answer["ETag"]

    return _patiently(url, request)


def read_start(url: Url, size: int) -> bytes:
    return bytes(_ask(url, "cat_file", url.path, start=0, end=size))


@contextmanager
def opened(url: Url, size: int) -> Iterator[IO[bytes]]:
    if size <= WHOLE_BYTES:
        yield io.BytesIO(read(url))
        return
    with _ask(url, "open", url.path, cache_type="readahead", block_size=AHEAD_BYTES) as file:
        file.cache.fetcher = partial(_patiently, url, file.cache.fetcher)
        yield file


def write(url: Url, data: bytes, mode: str = "overwrite") -> None:
    """With `mode="create"`, an object that is there already gives a FileExistsError."""
    _ask(url, "pipe_file", url.path, bytes(data), mode=mode)


def upload(url: Url, file: str) -> None:
    _ask(url, "put_file", file, url.path)


def describe(url: Url) -> dict[str, Any]:
    """An object's `ContentLength` and `ETag`."""
    bucket, _, key = url.path.partition("/")
    return dict(_ask(url, "call_s3", "head_object", Bucket=bucket, Key=key))


def below(url: Url, deep: bool) -> dict[str, dict[str, Any]]:
    """The `Size` and `ETag` of objects, by their names below `url`. Unless `deep`, a folder is an empty entry."""
    bucket, _, key = url.path.partition("/")
    prefix, found = key and f"{key}/", dict[str, dict[str, Any]]()
    request: dict[str, Any] = {"Bucket": bucket, "Prefix": prefix, "Delimiter": "" if deep else "/"}
    while True:
        try:
            page = _ask(url, "call_s3", "list_objects_v2", **request)
        except FileNotFoundError:  # the bucket
            return {}
        found |= {x["Key"][len(prefix) :]: x for x in page.get("Contents", ()) if not x["Key"].endswith("/")}
        found |= {x["Prefix"][len(prefix) : -1]: {} for x in page.get("CommonPrefixes", ())}
        if not page.get("IsTruncated"):
            return found
        request["ContinuationToken"] = page["NextContinuationToken"]


def remove(url: Url) -> None:
    _ask(url, "rm_file", url.path)
