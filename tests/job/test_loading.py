import re
from pathlib import Path

import pytest

from lowbow import InputError
from lowbow.job.loading import load_job, parse_assignments


def load(*assignments, source="news.parquet"):
    return load_job(source, parse_assignments(assignments))


def test_values_are_toml_and_a_bare_word_is_a_string():
    job = load("curves.sigma=inf", "distance.metric=cosine", "tokens.ngram=[1, 2]", "distance.matrix = true")
    assert (job.curves.sigma, job.distance.metric, job.tokens.ngram, job.distance.matrix) == (
        1e999,
        "cosine",
        (1, 2),
        True,
    )
    assert [repr(load(f"vocabulary.max_df={text}").vocabulary.max_df) for text in ("2", "1.0")] == [
        "2",
        "1.0",
    ]


@pytest.mark.parametrize(
    ("assignment", "message"),
    [
        ("curves.sigm=1", 'There is no setting "curves.sigm". Did you mean "curves.sigma"?'),
        ("sigma=1", 'Did you mean "curves.sigma" or "segments.sigma"?'),
        ("neighbours.k=1", 'Did you mean "neighbors"?'),
        ("tokens.min_df=1", 'Did you mean "vocabulary.min_df"?'),
        ("distance.zzz=1", "The keys here are: metric, matrix."),
        ("curves=1", "curves is a section"),
        ("curves.sigma=0", "curves.sigma cannot be 0. It must be a number of at least 1e-6"),
        ("curves.sigma=nan", "curves.sigma cannot be nan"),
        ("curves.sigma=true", "curves.sigma cannot be true"),
        ("curves.smoothing=inf", "from 0 to 1000"),
        ("curves.samples=2.5", "a whole number from 1 to 1000"),
        ("curves={samples=1, positions='endpoints'}", "needs 2 or more samples"),
        ("curves.kernel=gauss", 'Did you mean "gaussian"?'),
        ("distance.metric=l1", "Use one of: fisher, hellinger, euclidean, cosine."),
        ("neighbors.k=0", "neighbors.k cannot be 0. It must be a whole number, 1 or more."),
        ("vocabulary.max_df=1.5", "their share from 0.0 to 1.0"),
        ("vocabulary={min_df=5, max_df=2}", "min_df = 5 is above max_df = 2"),
        ("tokens.ngram=[3, 1]", "runs backwards"),
        ("tokens.ngram=0", "a length from 1 to 16"),
        ("tokens.stem=englisch", 'no stemmer for "englisch". Did you mean "english"?'),
        ("tokens.stem=true", 'a language such as "english"'),
        ("tokens.stop_words=klingon", 'no stop words for "klingon"'),
        ("tokens={kind='char', stem='english'}", "work on words"),
        ("cluster.workers=0", "cluster.workers cannot be 0"),
        ("store=gs://bucket/x", "gs:// is a kind of URL that lowbow does not read"),
        ("store=s3://", "names no bucket"),
        ("cluster.queue=main", "Set cluster.kind"),
        ("cluster.queue='a b; c'", "a name of letters"),
        ("cluster.walltime=90", 'a time such as "90m"'),
        ("cluster.walltime='1:30'", 'a time such as "90m"'),
        ("cluster.memory=8", 'a size such as "8GB"'),
        ('cluster.directives=["a\\nb"]', "a list of single lines"),
        ("sigma", "is not KEY=VALUE"),
    ],
)
def test_an_impossible_setting_names_its_key_and_the_fix(assignment, message):
    with pytest.raises(InputError, match=re.escape(message)):
        load(assignment)


def test_paths_start_at_the_job_file_and_settings_override_it():
    Path("jobs").mkdir()
    text = '\ufeffstore = "out"\r\n[corpus]\r\npath = "a.parquet"\r\n[curves]\r\nsigma = 0.1\r\nsamples = 3\r\n'
    Path("jobs/a.TOML").write_bytes(text.encode())
    job = load("curves.sigma=0.3", source="jobs/a.TOML")
    assert (job.store, job.corpus.path) == (Path("jobs/out"), Path("jobs/a.parquet"))
    assert (job.curves.sigma, job.curves.samples) == (0.3, 3)


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (None, "Cannot read the job file a.toml"),
        (b"[corpus\n", "a.toml is not valid TOML.*line 1"),
        (b"# caf\xe9", "a.toml is not UTF-8"),
        (b"", "a.toml names no corpus"),
        (b"[curve]", 'a.toml: There is no setting "curve"'),
    ],
)
def test_a_bad_job_file_is_named(content, message):
    if content is not None:
        Path("a.toml").write_bytes(content)
    with pytest.raises(InputError, match=message):
        load(source="a.toml")


@pytest.mark.parametrize("source", ["data/news.parquet", "data/news/", "data/news/*/part-*.parquet"])
def test_the_store_is_named_after_the_corpus(source):
    assert load(source=source).store == Path("news.lowbow")


def test_settings_can_mend_a_job_file():
    Path("a.toml").write_text('corpus.path = "a.parquet"\ncurves = {positions = "endpoints", samples = 1}')
    assert load("curves.samples=3", source="a.toml").curves.samples == 3
