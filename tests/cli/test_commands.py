import json
import os
import pty
import shlex
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import pyarrow as pa
import pytest
from click.testing import CliRunner

import lowbow
from corpus import LOWBOW, command, messages, run, snapshot, tables, write
from lowbow.api import clusters
from lowbow.cli.commands import lowbow as commands
from lowbow.engine.journal import Journal


def invoke(line):
    return CliRunner().invoke(commands, shlex.split(line), catch_exceptions=False)


def test_run_prints_a_summary_whose_next_steps_work(news):
    done = invoke(f"run {news} --store 'my $tore'")
    assert done.exit_code == 0
    assert "120 with a curve, 0 skipped" in done.stdout
    assert "-NN on 40 test rows: accuracy" in done.stdout
    steps = done.stdout.split("Next:\n")[1].splitlines()
    said = [invoke(step.removeprefix("  lowbow ")).stdout.split()[1] for step in steps]
    assert said == ["report.html", "1,200", "40", "4"]


def test_json_goes_to_stdout_and_plain_progress_to_stderr(news):
    done = command("run", news, "--json", "--set", "curves.sigma=inf")
    summary = json.loads(done.stdout, parse_constant=pytest.fail)
    assert (summary["documents"], summary["skipped"], summary["tasks_reused"]) == (120, 0, 0)
    assert summary["tasks_run"] == sum(stage["tasks_run"] for stage in summary["stages"].values())
    assert summary["seconds"] > 0
    assert 0.5 < summary["evaluation"]["accuracy"] <= 1
    assert "neighbors: 3/3 tasks" in done.stderr
    assert not {"\x1b", "\r"} & set(done.stderr)


def test_a_terminal_gets_bars(news):
    ours, theirs = pty.openpty()
    environment = {**os.environ, "TERM": "xterm", "PYTHONUTF8": "1"}
    with subprocess.Popen([*LOWBOW, "run", news], stderr=theirs, stdout=subprocess.PIPE, env=environment) as process:
        os.close(theirs)
        screen = b""
        with suppress(OSError):
            while chunk := os.read(ours, 4096):
                screen += chunk
        assert b"with a curve" in process.stdout.read()
    os.close(ours)
    assert "━" * 10 in screen.decode()
    assert b"3/3" in screen


@pytest.mark.parametrize(("limit", "value"), [("SMALL_ROWS", 100), ("SMALL_FILES", 0)])
def test_a_small_job_runs_in_threads_and_a_large_one_starts_workers(news, limit, value, monkeypatch):
    assert "thread" in invoke(f"run {news} --store small").stderr
    monkeypatch.setattr(clusters, limit, value)
    assert "Dask worker" in invoke(f"run {news} --store large").stderr
    assert "Dask worker" not in invoke(f"run {news} --store large").stderr  # there is nothing to do
    assert tables(lowbow.open_store("small")) == tables(lowbow.open_store("large"))


def test_status(news):
    run(news)
    status = json.loads(invoke("status s.lowbow --json").stdout)
    assert (status["result"], status["documents"], status["run"]["state"]) == (1, 120, "done")
    assert f"{status['unknown_share']:.1%} of tokens unknown" in invoke("status s.lowbow").stdout
    invoke(f"run {news} --store s.lowbow --set vocabulary.min_df=1000")
    text = invoke("status s.lowbow").stdout
    assert "result 1" in text
    assert "has failed" in text
    assert "The vocabulary is empty" in text


BAD = [
    ("run absent.parquet", "absent.parquet does not exist"),
    ("run 'absent/*.parquet'", "absent does not exist"),
    ("run '*.pq'", "has no Parquet, CSV"),
    ("run s.lowbow", "is a lowbow store, not a corpus"),
    ("run body.parquet", 'body.parquet has no column "text". It has: id, body. Set corpus.text = "body".'),
    ("run news.parquet --set corpus.label=queue", 'news.parquet has no column "queue"'),
    ("run broken.parquet", "broken.parquet is damaged or is not Parquet"),
    (
        "run twice.parquet",
        r'The id "\x1b[2J\n" is in twice.parquet, row 0, and again in twice.parquet, row 1',
    ),
    ("run latin.parquet", "is not valid UTF-8"),
    ("run empty.parquet", "empty.parquet has no rows"),
    ("run blank.parquet", "The vocabulary is empty"),
    ("run news.parquet --set vocabulary.min_df=1000", "Lower min_df"),
    ("run news.parquet --set corpus.split=label", 'has the split "train". The split column holds'),
    ("run news.parquet --set corpus.split=false --set neighbors.queries=test", "needs a split column"),
    ("run news.parquet --set curves.sigma=-1", "curves.sigma cannot be -1"),
    ("run news.parquet --until curve", 'Did you mean "curves"?'),
    ("run news.parquet --until tokens --refit", "Drop one of them"),
    ("run news.parquet --workers 0", "cluster.workers cannot be 0"),
]


@pytest.mark.parametrize(("line", "message"), BAD)
def test_bad_input_gets_one_message_and_leaves_the_last_result(news, line, message):
    write("body.parquet", {"id": ["a"], "body": ["x"]})
    write("twice.parquet", {"id": ["\x1b[2J\n"] * 2, "text": ["x", "y"]})
    write("latin.parquet", {"text": [b"caf\xe9"]})
    write("empty.parquet", pa.table(messages(1))[:0])
    write("blank.parquet", {"text": ["", None, "?"]})
    Path("broken.parquet").write_bytes(Path(news).read_bytes()[:500])
    before, files = tables(lowbow.run(news, "s.lowbow")), snapshot("s.lowbow/manifests")
    done = invoke(f"{line} --store s.lowbow")
    assert (done.exit_code, done.stdout) == (2, "")
    assert done.stderr.splitlines()[-1].startswith("error: ")
    assert message in done.stderr.splitlines()[-1]
    assert (tables(lowbow.open_store("s.lowbow")), snapshot("s.lowbow/manifests")) == (before, files)


def test_a_corpus_refused_by_its_footer_makes_no_store():
    assert invoke(f"run {write('a.parquet', {'body': ['x']})}").exit_code == 2
    assert not Path("a.lowbow").exists()


def test_an_error_on_a_dask_worker_is_one_message_too():
    done = command("run", write("latin.parquet", {"text": [b"caf\xe9"]}), "--workers", 1)
    assert done.returncode == 2
    assert done.stderr.splitlines()[-1].startswith("error: ")
    assert len(done.stderr.splitlines()) == 2


def test_a_busy_store_exits_with_75(news):
    with Journal(Path("news.lowbow"), "run"):
        assert command("run", news).returncode == 75


def test_the_demo_needs_nothing_but_the_installation():
    summary = json.loads(command("demo", "--json").stdout)
    assert summary["documents"] > 800
    assert summary["evaluation"]["accuracy"] > 0.8
    again = command("demo").stdout
    assert "0 tasks run" in again
    assert "Nearest to linalg.svd" in again


@pytest.mark.parametrize(
    "code",
    ["import lowbow", "from lowbow.cli.commands import lowbow; lowbow(['--help'], standalone_mode=False)"],
)
def test_import_and_help_load_nothing_heavy(code):
    script = f"import sys; {code}; print({{'dask', 'numba', 'numpy', 'pyarrow', 'zarr'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True).endswith("set()\n")


@pytest.mark.parametrize(
    "code",
    [
        "import lowbow.cli, atexit; atexit.register(tell); lowbow.cli.main()",
        "import lowbow.cli, atexit; atexit.register(tell); sys.argv.append('--workers=1'); lowbow.cli.main()",
        "import lowbow.stages.preload, pyarrow; pyarrow.array([1]); tell()",
    ],
)
def test_a_run_and_a_worker_start_without_pandas(news, code):
    script = f"import sys; tell = lambda: print('pandas' in sys.modules); {code}; import pandas"
    assert subprocess.check_output([sys.executable, "-c", script, "run", news], text=True).endswith("False\n")


def test_a_second_run_of_the_command_needs_none_of_scipy(news):
    run(news, "first")
    script = """
import atexit, sys, lowbow.cli
atexit.register(lambda: print({"numba", "scipy.linalg", "scipy.sparse", "scipy.special"} & set(sys.modules)))
lowbow.cli.main()
"""
    assert subprocess.check_output([sys.executable, "-c", script, "run", news], text=True).endswith("{'numba'}\n")


def test_a_second_run_loads_its_kernels_without_the_rest_of_the_compiler(news):
    run(news, "first")
    script = f"import sys, lowbow; lowbow.run('{news}'); print({{'numba', 'numba.np.arraymath'}} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "{'numba'}\n"


def test_workers_that_turn_out_to_be_needless_leave_no_process_at_work():
    script = """
import atexit, psutil, lowbow.cli
atexit.register(lambda: print([child.wait(60) for child in children]))
children, job = [], lowbow.cli.commands._job
def spy(**options):
    children.append(psutil.Process().children()[-1])
    return job(**options)
lowbow.cli.commands._job = spy
lowbow.cli.main()
"""
    done = subprocess.run([sys.executable, "-c", script, "run", "no.parquet", "--workers=2"], capture_output=True)
    assert (done.returncode, done.stdout) == (2, b"[<Negsignal.SIGKILL: -9>]\n")


def test_twenty_newsgroups_on_two_workers(shared):
    done = command("run", shared("corpora/20news.parquet"), "--store", "news.lowbow", "--workers", 2)
    assert (done.returncode, done.stderr.splitlines()[0]) == (0, "Starting 2 Dask workers.")
    store = lowbow.open_store("news.lowbow")
    assert len(store.neighbors()) == 188_460
    assert store.status()["evaluation"]["scored"] == 7532
    assert store.status()["evaluation"]["accuracy"] > 0.75


@pytest.mark.parametrize("scratch", ["short", "long" * 30])
def test_workers_start_under_any_tmpdir_and_import_nothing_from_the_working_folder(news, scratch, tmp_path_factory):
    Path("yaml.py").write_text("raise SystemExit('imported')")
    folder = "/tmp" if scratch == "short" else str(tmp_path_factory.mktemp(scratch))
    environment = {**os.environ, "TMPDIR": folder, "PYTHONSAFEPATH": ""}
    script = Path(sys.executable).with_name("lowbow")  # `python -m` would itself look in the working folder
    arguments = [script, "run", news, "--workers", "1", "--until", "tokens"]
    done = subprocess.run(arguments, env=environment, capture_output=True, text=True, timeout=300)
    assert (done.returncode, "imported" in done.stderr) == (0, False)


def test_a_worker_announces_that_it_compiles(news):
    environment = {**os.environ, "NUMBA_CACHE_DIR": "empty"}
    assert "Compiling the kernel" in command("run", news, "--workers", 1, "--until", "curves", env=environment).stderr
