"""The snippets in the docs run, and their tables agree with the code. `.ci/run` runs the two set-up commands."""

import re
import shlex
import tomllib
from pathlib import Path

import pytest

import lowbow
from corpus import command
from lowbow.job.loading import load_job
from lowbow.job.schema import Job

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]


def snippets(language):
    pattern = rf"^```{language}\n(.*?)^```"
    return [x for page in PAGES for x in re.findall(pattern, page.read_text("utf-8"), re.DOTALL | re.MULTILINE)]


@pytest.mark.parametrize("number", range(len(snippets("python"))))
def test_python_snippets_run(news, number, capsys):
    lowbow.run(news)
    exec(snippets("python")[number], {})
    assert capsys.readouterr().out


def test_commands_run(news):
    """Those in `console` blocks need a service, and the tests of `workflows` run their files."""
    lines = [line for snippet in snippets("sh") for line in snippet.splitlines() if line.startswith("lowbow ")]
    for line in lines:
        done = command(*shlex.split(line)[1:])
        assert done.returncode == 0, done.stderr
    assert len(Path("neighbors.csv").read_text().splitlines()) == 1 + 120 * 20


def test_the_job_file_runs(news):
    cluster, job = snippets("toml")
    Path("job.toml").write_text(job + cluster)
    assert load_job("job.toml", {}).cluster.kind == "slurm"
    Path("job.toml").write_text(job)
    assert len(lowbow.run("job.toml").neighbors()) == 120 * 20


def test_every_key_is_listed_with_its_default():
    page = (ROOT / "docs/job-file.md").read_text("utf-8").split("## Keys")[1].split("## ")[0]
    listed = dict(re.findall(r"^\| `([\w.]+)` \| `?(.*?)`? ?\|", page, re.MULTILINE))
    sections = {name: value for name, value in Job().model_dump().items() if isinstance(value, dict)}
    assert set(listed) == {"store", *(f"{name}.{key}" for name, keys in sections.items() for key in keys)}
    stated = {key: tomllib.loads(f"x = {text}")["x"] for key, text in listed.items() if text}
    assert len(stated) > 20
    assert load_job("a.parquet", stated) == load_job("a.parquet", {})


def test_links_lead_somewhere():
    for page in PAGES:
        for target, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text("utf-8")):
            text = (page.parent / (target or page.name)).read_text("utf-8", "replace")  # it may be a picture
            headings = re.findall(r"^#+ (.*)", text, re.MULTILINE)
            assert not anchor or anchor in [heading.lower().replace(" ", "-").replace(",", "") for heading in headings]
