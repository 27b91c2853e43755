"""Hits and explanations for people to read."""

from itertools import groupby
from math import inf
from typing import Any

from lowbow.cli.reports import line

Row = dict[str, Any]

START, WORDS, BAR = 100, 6, 20


def hits_report(hits: list[Row]) -> list[str]:
    lines = []
    for query, some in groupby(hits, lambda hit: hit.get("query_id")):
        lines += [] if query is None else [f"{query}:"]
        for hit in some:
            text = " ".join(hit["text"].split())
            lines += [
                f"{hit['rank']:>4}  {hit['distance']:.3f}  {hit['id']}",
                f"{'':13}{text[:START]}{'…' * (len(text) > START)}",
            ]
    return lines or ["No document is near."]


def explain_report(record: Row) -> list[str]:
    rows = record["samples"]
    lines = [f"{record['id']} (first) and {record['other_id']} (second) are {record['distance']:.3f} apart."]
    longest = max(row["distance"] for row in rows) or 1
    for row in rows:
        where = "the whole" if float(row["sigma"]) == inf else f"at {row['position']:.0%}"
        bar = "█" * round(BAR * row["distance"] / longest)
        about = f"sigma {float(row['sigma']):g}, weight {row['weight']:.0%}"
        lines += ["", f"{where:<13} {row['distance']:.3f} {bar:<{BAR}}  {about}"]
        for name, key in ("both", "shared"), ("first", "first"), ("second", "second"):
            lines += [line(name, ", ".join(f"{x['word']} {x['share']:.0%}" for x in row[key][:WORDS]))] * bool(row[key])
    return lines
