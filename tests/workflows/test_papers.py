import io
import subprocess
import sys
import tarfile
from pathlib import Path

import pyarrow.parquet as pq
import pytest

import lowbow

PAPERS = Path(__file__).parents[2] / "workflows/papers"


def convert(corpus, files):
    with tarfile.open("a.tar.gz", "w:gz") as archive:
        for name, text in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(text)
            archive.addfile(member, io.BytesIO(text.encode("latin-1")))
    line = [sys.executable, PAPERS / "convert.py", corpus, "a.tar.gz", "out.parquet"]
    done = subprocess.run(line, capture_output=True, text=True)
    return done.stderr if done.returncode else [list(row.values()) for row in pq.read_table("out.parquet").to_pylist()]


def test_web_pages_lose_their_header_and_markup():
    page = (
        "Date: today\r\nContent-type: text/html\r\n\r\n<TITLE>Café</TITLE><!WA0><![x]><script>no</script>A &amp; <b>B"
    )
    assert convert("webkb", {"webkb/course/misc/http:^^x": page}) == [
        ["course/misc/http:^^x", "misc", "course", "Café A & B"]
    ]


def test_reuters_keeps_the_modapte_stories():
    def story(number, used, split, text):
        topics = "<TOPICS><D>tea</D><D>tea</D></TOPICS><PLACES><D>uk</D></PLACES>"
        return f'<REUTERS TOPICS="{used}" LEWISSPLIT="{split}" NEWID="{number}">\n{topics}\n{text}</TEXT>\n</REUTERS>\n'

    stories = [
        story(1, "YES", "TRAIN", "<TEXT>&#2;<TITLE>TEA &lt;T></TITLE><DATELINE>X -</DATELINE><BODY>Up.\n&#3;</BODY>"),
        story(2, "YES", "TEST", '<TEXT TYPE="UNPROC">&#2;Raw'),
        story(3, "NO", "TRAIN", "<TEXT>"),
        story(4, "YES", "NOT-USED", "<TEXT>"),
    ]
    rows = convert("reuters", {"reut2-000.sgm": "".join(stories), "README.txt": stories[0]})
    assert rows == [["1", "train", ["tea"], "TEA <T>\n\nUp."], ["2", "test", ["tea"], "Raw"]]


def test_messages_take_their_split_and_group_from_their_path():
    files = {"20news-bydate-test/sci.space/7": "Orbit\n"}
    assert convert("20news", files) == [["test/sci.space/7", "test", "sci.space", "Orbit"]]
    assert "holds no document of webkb" in convert("webkb", files)


@pytest.mark.parametrize("job", sorted(x.name for x in PAPERS.glob("*.toml")))
def test_the_fisher_geometry_beats_the_euclidean_in_each_figure(job, shared):
    corpus = shared("corpora/reuters21578.parquet" if "reuters" in job else "corpora/webkb.parquet")
    fewer = {"evaluate.C": 100} if "models" in job else {"curves.sigma": 0.2} if "reuters" in job else {}
    store = lowbow.run(PAPERS / job, "s.lowbow", settings={"corpus.path": str(corpus), "evaluate.repeats": 2, **fewer})
    accuracy = {row["method"]: row["accuracy"] for row in store.status()["evaluation"]["compared"]}
    assert accuracy["Fisher bag of words"] > accuracy["tf Euclidean"] > 0.5
