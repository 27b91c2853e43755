"""Turn a public corpus's own archive into the Parquet file that these jobs and the benchmarks read.

python convert.py webkb webkb-data.gtar.gz webkb.parquet
python convert.py reuters reuters21578.tar.gz reuters21578.parquet
python convert.py 20news 20news-bydate.tar.gz 20news.parquet

docs/papers.md says where to get each. All three are older than UTF-8, and are read as Latin-1.
"""

import argparse
import html
import re
import tarfile
from collections.abc import Iterator
from html.parser import HTMLParser
from pathlib import PurePosixPath

import pyarrow as pa
import pyarrow.parquet as pq

Row = dict[str, object]


class Visible(HTMLParser):
    """A page's words, without tags, comments, scripts and styles."""

    def __init__(self, page: str) -> None:
        super().__init__()
        self.words: list[str] = []
        self.feed(page.replace("<![", "<!"))  # a malformed marked section would stop the parser
        self.close()

    def handle_data(self, data: str) -> None:
        if self.cdata_elem not in ("script", "style"):
            self.words += data.split()


def webkb(path: PurePosixPath, content: str) -> Iterator[Row]:
    """webkb/LABEL/UNIVERSITY/ADDRESS. Most pages start with the server's header."""
    if len(path.parts) == 4 and path.parts[0] == "webkb":
        page = re.sub(r"\A(?:HTTP/.*\n)?(?:[\w -]+:.*\n)+\s*\n", "", content)
        row = {"id": "/".join(path.parts[1:]), "university": path.parts[2], "label": path.parts[1]}
        yield {**row, "text": " ".join(Visible(page).words)}


def reuters(path: PurePosixPath, content: str) -> Iterator[Row]:
    """The stories of the ModApte split, each as its title and its body."""

    def inside(tag: str, markup: str) -> list[str]:
        return re.findall(rf"<{tag}\b[^>]*>(.*?)</{tag}>", markup, re.DOTALL)

    stories = re.findall(r"<REUTERS (.*?)>(.*?)</REUTERS>", content, re.DOTALL) if path.suffix == ".sgm" else []
    for opening, story in stories:
        about = dict(re.findall(r'(\w+)="(.*?)"', opening))
        if about["TOPICS"] == "YES" and about["LEWISSPLIT"] in ("TRAIN", "TEST"):
            pieces = inside("TITLE", story) + inside("BODY", story) or inside("TEXT", story)
            topics = list(dict.fromkeys(inside("D", "".join(inside("TOPICS", story)))))
            text = "\n\n".join(html.unescape(piece).strip() for piece in pieces)
            yield {"id": about["NEWID"], "split": about["LEWISSPLIT"].lower(), "topics": topics, "text": text}


def news(path: PurePosixPath, content: str) -> Iterator[Row]:
    """20news-bydate-SPLIT/GROUP/NUMBER."""
    if len(path.parts) == 3 and path.parts[0].startswith("20news-bydate-"):
        split = path.parts[0].removeprefix("20news-bydate-")
        yield {
            "id": "/".join([split, *path.parts[1:]]),
            "split": split,
            "label": path.parts[1],
            "text": content.strip(),
        }


READERS = {"webkb": webkb, "reuters": reuters, "20news": news}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus", choices=READERS)
    parser.add_argument("archive")
    parser.add_argument("out")
    given, files = parser.parse_args(), {}
    try:
        with tarfile.open(given.archive) as archive:
            for member in archive:
                if member.isfile() and (file := archive.extractfile(member)):
                    files[PurePosixPath(member.name)] = file.read().decode("latin-1").replace("\r\n", "\n")
    except (OSError, EOFError, tarfile.TarError) as error:
        parser.error(f"Cannot read {given.archive}: {' '.join(str(error).split())}. Download it again.")
    rows = [row for path in sorted(files) for row in READERS[given.corpus](path, files[path])]
    if not rows:
        parser.error(f"{given.archive} holds no document of {given.corpus}. Give that corpus's own archive.")
    pq.write_table(pa.Table.from_pylist(rows), given.out, row_group_size=1000)
    print(f"Wrote {len(rows):,} documents to {given.out}")


if __name__ == "__main__":
    main()
