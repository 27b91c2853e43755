"""Write one night of made-up support tickets, to try the nightly job on.

python workflows/sample_tickets.py s3://tickets/incoming DAY

Day 1 has 200 tickets with their queues. Each later day has 20 without, and gives the day before its queues.
"""

import random
import sys

import fsspec
import pyarrow as pa
import pyarrow.parquet as pq

PROBLEMS = {
    "billing": ["my card was charged twice", "the invoice shows the wrong tax", "the refund has not reached my bank"],
    "login": ["the password reset mail never comes", "my account is locked", "the sign-in code is rejected"],
    "shipping": ["the parcel is a week late", "the courier left a damaged box", "the tracking number is unknown"],
}
OPENINGS = ["Hello,", "Good morning,", "This is my second message:", "Sorry to bother you, but"]
ENDINGS = ["Please help.", "What can I do?", "I need this solved today.", "Thank you."]


def tickets(day: int) -> list[dict[str, str | None]]:
    rng, rows = random.Random(day), []
    for number in range(200 if day == 1 else 20):
        queue = rng.choice(list(PROBLEMS))
        text = f"{rng.choice(OPENINGS)} {' and '.join(rng.sample(PROBLEMS[queue], 2))}. {rng.choice(ENDINGS)}"
        rows.append({"id": f"T{day}-{number}", "text": text, "queue": queue})
    return rows


def write(folder: str, day: int) -> None:
    rows = tickets(1) if day == 1 else [{**row, "queue": None} for row in tickets(day)]
    rows += tickets(day - 1) if day > 2 else []
    schema = pa.schema(dict.fromkeys(["id", "text", "queue"], pa.string()))
    with fsspec.open(f"{folder}/day={day:04}/tickets.parquet", "wb") as file:
        pq.write_table(pa.Table.from_pylist(rows, schema), file)


if __name__ == "__main__":
    write(sys.argv[1], int(sys.argv[2]))
