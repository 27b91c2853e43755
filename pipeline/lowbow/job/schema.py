"""Every key of a job. A key's description says what it takes, and is quoted when a value is refused."""

import codecs
import re
from collections.abc import Mapping
from itertools import product
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    InstanceOf,
    PrivateAttr,
    field_validator,
    model_validator,
)

from lowbow.analysis.classifier import Classifier, ModelName, SvmKernel
from lowbow.analysis.segmentation import Method, Segmenter
from lowbow.analysis.voting import Vote
from lowbow.errors import InputError, choices, listing
from lowbow.geometry.kernels import Kernel, Positions, Sample, even_samples
from lowbow.geometry.kinds import Metric
from lowbow.job import quantities
from lowbow.storage.files import expanded, locate
from lowbow.storage.formats import Decoding
from lowbow.storage.s3 import Url
from lowbow.storage.weights import SUFFIXES
from lowbow.text.languages import check_stemmer, stop_words_of
from lowbow.text.tokenizer import Kind, Tokenizer

WEIGHTINGS = ("idf", "none", "volume")

MOST_EXAMPLES = 200_000
"""Training rows of one point on a learning curve, which one task holds."""


def _column(value: Any) -> Any:
    return "" if value is False else str(value) if type(value) is int else value


def _path(value: Any) -> Any:
    return locate(value) if isinstance(value, str) and value and "\0" not in value else value


def is_address(scheduler: str) -> bool:
    """As tcp://host:8786 and host:8786 are. Anything else is a file."""
    return "://" in scheduler or bool(re.fullmatch(r"[^/]+:[0-9]+", scheduler))


OffIfFalse = BeforeValidator(lambda value: None if value is False else value)
Count = Annotated[int, Field(ge=1, lt=2**63, description="a whole number, 1 or more")]
Limit = Annotated[Count | None, OffIfFalse, Field(description="a whole number, 1 or more, or false for no limit")]
Column = Annotated[str | None, BeforeValidator(_column), Field(description="a column's name, or false for none")]
Location = Annotated[Path | InstanceOf[Url] | None, BeforeValidator(_path), Field(description="a path or an s3:// URL")]
Flag = Annotated[bool, Field(description="true or false")]
Frequency = Annotated[
    Annotated[int, Field(ge=0)] | Annotated[float, Field(ge=0, le=1)],
    Field(description="a whole number of documents, or their share from 0.0 to 1.0"),
]
Seconds = Annotated[int, Field(ge=1)]
AsDuration = BeforeValidator(quantities.seconds), Field(description='a time such as "90m", "4h" or "04:00:00"')
Name = Annotated[
    Annotated[str, Field(pattern=r"^[A-Za-z0-9_][A-Za-z0-9_.,:@/+-]*$")] | None,
    BeforeValidator(lambda value: None if value is False else str(value) if type(value) is int else value),
    Field(description="a name of letters, digits and _.,:@/+-, or false"),
]
Lines = Annotated[
    list[Annotated[str, Field(pattern=r"^[^\n\r\x00]*$")]],
    BeforeValidator(lambda value: [value] if isinstance(value, str) else value),
    Field(description="a list of single lines"),
]
Sigma = Annotated[
    float,
    BeforeValidator(lambda value: float("inf") if value == "inf" else value),
    Field(ge=1e-6, description="a number of at least 1e-6, or inf for the plain bag of words"),
]
Power = Annotated[float, Field(ge=0, le=10, description="a number from 0 to 10")]
Seed = Annotated[int, Field(ge=0, lt=2**63, description="a whole number, 0 or more")]
Scale = Annotated[
    Annotated[float, Field(ge=1e-6, le=1e6)] | None,
    OffIfFalse,
    Field(description="a number from 1e-6 to 1e6, or false for the default"),
]
GramLength = Annotated[int, Field(ge=1, le=16)]


class Section(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", frozen=True, defer_build=True)


class CorpusSettings(Section):
    path: Location = None
    text: Annotated[str, BeforeValidator(_column), Field(min_length=1, description="a column's name")] = "text"
    id: Column = None
    label: Column = None
    split: Column = None
    on_duplicate_id: Literal["error", "last"] = "error"
    on_invalid_utf8: Literal["error", "replace"] = "error"
    encoding: Annotated[str, Field(description='the name of an encoding, such as "cp1252"')] = "utf-8"

    @field_validator("encoding")
    @classmethod
    def _check_encoding(cls, name: str) -> str:
        try:
            "a".encode(name)
        except (LookupError, ValueError):
            raise InputError(f'There is no text encoding "{name}". Try "utf-8", "cp1252" or "utf-16".') from None
        return codecs.lookup(name).name

    def decoding(self) -> Decoding:
        return Decoding(self.text, self.encoding, self.on_invalid_utf8 == "replace")


class TokenSettings(Section):
    kind: Kind = "word"
    ngram: Annotated[
        tuple[GramLength, GramLength],
        BeforeValidator(lambda n: (n, n) if isinstance(n, int) else tuple(n) if isinstance(n, list) else n),
        Field(description="a length from 1 to 16, or a range such as [1, 2]"),
    ] = (1, 1)
    lowercase: Flag = True
    stop_words: Annotated[
        list[str] | None, Field(description='a language such as "english", a list of words, or false')
    ] = None
    stem: Annotated[str | None, OffIfFalse, Field(description='a language such as "english", or false')] = None
    max_tokens: Limit = None

    @field_validator("stop_words", mode="before")
    @classmethod
    def _list_stop_words(cls, value: Any) -> Any:
        if isinstance(value, str):
            return stop_words_of(value.lower())
        return None if value is False else list(value) if isinstance(value, tuple | set | frozenset) else value

    @field_validator("stem")
    @classmethod
    def _check_stem(cls, language: str | None) -> str | None:
        if language is None:
            return None
        check_stemmer(language.lower())
        return language.lower()

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.ngram[0] > self.ngram[1]:
            raise InputError(f"ngram = {list(self.ngram)} runs backwards. Put the shorter length first.")
        if self.kind == "char" and (self.stop_words or self.stem):
            raise InputError('stop_words and stem work on words, not on kind = "char". Remove them, or change kind.')
        return self

    def tokenizer(self) -> Tokenizer:
        stop_words = tuple(sorted(set(self.stop_words or ())))
        return Tokenizer(self.kind, self.ngram, self.lowercase, stop_words, self.stem, self.max_tokens)


class VocabularySettings(Section):
    min_df: Frequency = 2
    max_df: Frequency = 1.0
    max_size: Limit = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if type(self.min_df) is type(self.max_df) and self.min_df > self.max_df:
            raise InputError(f"min_df = {self.min_df} is above max_df = {self.max_df}. Lower one or raise the other.")
        return self


class SampleSettings(Section):
    mu: Annotated[float, Field(ge=0, le=1)] = 0.5
    sigma: Sigma
    weight: Annotated[float, Field(ge=1e-6, le=1e6)] = 1.0


class CurveSettings(Section):
    kernel: Kernel = "gaussian"
    sigma: Sigma = 0.2
    samples: Annotated[
        Annotated[int, Field(ge=1, le=1000)] | Annotated[list[SampleSettings], Field(min_length=1, max_length=1000)],
        Field(description="a whole number from 1 to 1000, or a list such as [{mu = 0, sigma = 0.1, weight = 1}]"),
    ] = 5
    positions: Positions = "midpoints"
    smoothing: Annotated[float, Field(ge=0, le=1000, description="a number from 0 to 1000")] = 0.0
    weighting: Annotated[
        str,
        BeforeValidator(lambda value: str(value) if isinstance(value, Path) else value),
        Field(description='"idf", "none", "volume" or the path of a file'),
    ] = "idf"
    idf_power: Power = 2.0
    label_power: Power = 0.0

    @field_validator("weighting")
    @classmethod
    def _check_weighting(cls, name: str) -> str:
        if name in WEIGHTINGS:
            return name
        if Path(name).suffix.lower() not in SUFFIXES or "://" in name or "\0" in name:
            raise InputError(
                f'"{name}" is no weighting, and no file on a disk that ends in {listing(SUFFIXES)}. '
                + choices(name, WEIGHTINGS)
            )
        return str(expanded(name).absolute())

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.positions == "endpoints" and self.samples == 1:
            raise InputError('positions = "endpoints" needs 2 or more samples. Raise samples, or use "midpoints".')
        return self

    def sampling(self) -> tuple[Sample, ...]:
        if isinstance(self.samples, int):
            return even_samples(self.kernel, self.sigma, self.samples, self.positions)
        total = sum(sample.weight for sample in self.samples)
        return tuple(Sample(self.kernel, x.mu, x.sigma, x.weight / total) for x in self.samples)

    def power(self) -> float:
        """The power of idf that weighs the words, or that inverse volume starts from. No weighting is power 0."""
        return self.idf_power if self.weighting in ("idf", "volume") else 0.0

    def file(self) -> Path | None:
        return None if self.weighting in WEIGHTINGS else Path(self.weighting)


class DistanceSettings(Section):
    metric: Metric = "fisher"
    matrix: Flag = False


class SegmentSettings(Section):
    method: Method = "fit"
    penalty: Annotated[float, Field(ge=0, le=1000, description="a number from 0 to 1000")] = 2.5
    sigma: Annotated[float, Field(ge=0.005, le=1, description="a number from 0.005 to 1")] = 0.04
    stored: Flag = False

    def segmenter(self, tokens: TokenSettings) -> Segmenter:
        return Segmenter(tokens.tokenizer(), self.method, self.penalty, self.sigma)


class NeighborSettings(Section):
    k: Count = 10
    method: Literal["exact", "approximate"] = "exact"
    recall: Annotated[float, Field(gt=0, le=1, description="a share above 0 and up to 1, such as 0.9")] = 0.9
    seed: Seed = 0
    queries: Literal["all", "test", "unlabeled"] = "all"
    against: Literal["all", "train"] = "all"


class EvaluateSettings(Section):
    model: ModelName = "knn"
    k: Count = 10
    vote: Vote = "equal"
    svm_kernel: SvmKernel = "bhattacharyya"
    C: Scale = None
    gamma: Scale = None
    tune: Annotated[bool | None, Field(description="true or false")] = None
    classes: Annotated[
        Count | Annotated[list[str | int | bool], Field(min_length=1)] | None,
        OffIfFalse,
        Field(description="a list of classes, a number of the most frequent ones, or false"),
    ] = None
    train_sizes: Annotated[
        list[Annotated[int, Field(ge=1, le=MOST_EXAMPLES)]],
        BeforeValidator(lambda value: [value] if type(value) is int else value),
        Field(max_length=100, description=f"a list of up to 100 whole numbers from 1 to {MOST_EXAMPLES:,}"),
    ] = Field(default_factory=list)
    repeats: Annotated[int, Field(ge=1, le=1000, description="a whole number from 1 to 1000")] = 1
    balanced: Flag = False
    baselines: Annotated[bool | None, Field(description="true or false")] = None
    seed: Seed = 0

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.repeats > 1 and not (self.train_sizes or self.balanced):
            raise InputError("repeats would each train on the same rows. Set train_sizes or balanced too.")
        return self

    def classifier(self) -> Classifier:
        if self.model == "knn":
            return Classifier("knn", self.k, self.vote)
        if self.model == "logistic":
            return Classifier("logistic", C=self.C or 100.0)
        if self.model != "svm":
            return Classifier(self.model, gamma=self.gamma)
        if self.svm_kernel == "bhattacharyya":
            return Classifier("svm", svm_kernel=self.svm_kernel, C=self.C or 1.0)
        return Classifier("svm", svm_kernel=self.svm_kernel, C=self.C or 10.0, gamma=self.gamma)


class ClusterSettings(Section):
    kind: Literal["local", "slurm", "pbs", "lsf", "sge"] = "local"
    workers: Annotated[
        Annotated[int, Field(ge=1, le=10_000)] | None, OffIfFalse, Field(description="a whole number from 1 to 10,000")
    ] = None
    scheduler: Annotated[
        Annotated[str, Field(min_length=1)] | None,
        OffIfFalse,
        Field(description='an address such as "tcp://host:8786", the path of a scheduler file, or false'),
    ] = None
    wait: Annotated[Seconds, *AsDuration] = 3600
    min_workers: Annotated[
        Annotated[int, Field(ge=0)] | None, OffIfFalse, Field(description="a whole number, 0 or more, or false")
    ] = None
    queue: Name = None
    account: Name = None
    cores: Count = 1
    memory: Annotated[
        Annotated[int, Field(ge=1)] | None, BeforeValidator(quantities.size), Field(description='a size such as "8GB"')
    ] = None
    walltime: Annotated[Seconds, *AsDuration] = 4 * 3600
    driver_walltime: Annotated[Seconds | None, *AsDuration] = None
    interface: Name = None
    setup: Lines = Field(default_factory=list)
    directives: Lines = Field(default_factory=list)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.scheduler and (self.workers or self.kind != "local"):
            other = "workers" if self.workers else "kind"
            raise InputError(f"{other} and scheduler are both set, and a job runs in one place. Drop one of them.")
        if self.kind == "local" and (self.workers or 0) > 1024:
            raise InputError(f"workers = {self.workers} is above 1024, the limit on one machine. Lower it.")
        default = {
            name for name, field in type(self).model_fields.items() if getattr(self, name) in (field.default, [])
        }
        batch = sorted(self.model_fields_set - default - {"workers", "scheduler", "wait"})
        if batch and "kind" not in self.model_fields_set:
            raise InputError(f'{batch[0]} is for a batch system, and none is named. Set cluster.kind, as to "slurm".')
        if self.kind == "local":
            return self
        if (self.min_workers or 0) > (self.workers or self.cores):
            raise InputError(f"min_workers = {self.min_workers} is above workers. Lower one or raise the other.")
        if self.memory and self.memory < self.cores << 29:
            raise InputError("memory is for a whole job, and leaves a core less than 512 MB. Give each core 2 GB.")
        if self.kind == "sge" and self.cores > 1 and not any(line.startswith("-pe ") for line in self.directives):
            raise InputError(f'SGE needs a parallel environment for cores. Add "-pe NAME {self.cores}" to directives.')
        return self


class Job(Section):
    store: Location = None
    corpus: CorpusSettings = Field(default_factory=CorpusSettings)
    tokens: TokenSettings = Field(default_factory=TokenSettings)
    vocabulary: VocabularySettings = Field(default_factory=VocabularySettings)
    curves: CurveSettings = Field(default_factory=CurveSettings)
    distance: DistanceSettings = Field(default_factory=DistanceSettings)
    neighbors: NeighborSettings = Field(default_factory=NeighborSettings)
    segments: SegmentSettings = Field(default_factory=SegmentSettings)
    evaluate: EvaluateSettings = Field(default_factory=EvaluateSettings)
    cluster: ClusterSettings = Field(default_factory=ClusterSettings)
    _sweep: dict[str, list[Any]] = PrivateAttr(default_factory=dict)

    @property
    def sweep(self) -> dict[str, list[Any]]:
        """The keys that were given several values. The sections hold the first of each."""
        return self._sweep

    def choices(self) -> list[dict[str, Any]]:
        """Each combination of those."""
        return [dict(zip(self.sweep, values, strict=True)) for values in product(*self.sweep.values())]

    def changed(self, settings: Mapping[str, Any]) -> Self:
        """With other values, which are known to be valid, for some dotted keys."""
        job = self
        for key, value in settings.items():
            home, name = key.split(".")
            section = getattr(job, home)
            section = type(section).model_validate({**section.model_dump(exclude_unset=True), name: value})
            job = job.model_copy(update={home: section})
        return job
