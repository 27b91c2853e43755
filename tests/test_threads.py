import subprocess
import sys
import threading
from pathlib import Path

import pytest

from lowbow import LowbowError
from lowbow.engine.runner import Runner
from lowbow.engine.task import Stage
from lowbow.engine.workers import in_threads
from lowbow.threads import threaded_map
from tasks import echo

# Ctrl-C comes just as the main thread has taken a lock for the n-th time, and the threads need those locks too.
INTERRUPTED = """
import signal, sys, threading, time
from lowbow import interrupts
from lowbow.threads import threaded_map
interrupts.interrupt_once()
enter = threading.Condition.__enter__
def interrupted(condition):
    global left
    taken = enter(condition)
    if threading.get_ident() == threading.main_thread().ident and (left := left - 1) == 0:
        signal.raise_signal(signal.SIGINT)
    return taken
threading.Condition.__enter__ = interrupted
for moment in range(1, 100):
    left, interrupts._first = moment, None
    try:
        threaded_map(time.sleep, [0.01] * 3, 2)
    except KeyboardInterrupt:
        continue
    assert left > 0
    sys.exit(print(moment))
"""

NESTED = """
import signal, threading
from lowbow.interrupts import interrupt_once, postponed
def step():
    with postponed():
        pass
    print("step")
interrupt_once()
try:
    with postponed():
        signal.raise_signal(signal.SIGINT)
        step()
        (thread := threading.Thread(target=step)).start()
        thread.join()
        signal.raise_signal(signal.SIGINT)
        print("whole")
except KeyboardInterrupt:
    print("interrupted")
"""


def output(script):
    script = "import signal; signal.signal(signal.SIGINT, signal.SIG_DFL)" + script  # a background job ignores it
    return subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, timeout=60, check=True).stdout


def test_answers_keep_their_order_though_the_first_comes_last():
    second = threading.Event()

    def square(number):
        assert second.wait(60) if number == 0 else not second.set()
        return number**2

    assert threaded_map(square, range(4), 2) == [0, 1, 4, 9]


def test_the_error_is_that_of_the_first_item_that_fails():
    with pytest.raises(ValueError, match="'b'"):
        threaded_map(int, ["1", "b", "c"], 3)


def test_a_thread_that_cannot_start_is_explained():
    task = Stage("test", 1).task(Path("store"), echo, 1)
    before = threading.stack_size(1 << 60)  # more than any machine has
    try:
        with pytest.raises(LowbowError, match="ulimit -u"):
            threaded_map(abs, [1, 2], 2)
        with Runner(in_threads(None, 2), []) as runner, pytest.raises(LowbowError, match="ulimit -u"):
            runner.one(task)
    finally:
        threading.stack_size(before)


def test_an_interrupt_at_any_lock_leaves_no_thread_waiting():
    assert int(output(INTERRUPTED)) > 6


def test_an_interrupt_waits_for_the_outermost_step_of_the_main_thread():
    assert output(NESTED).split() == ["step", "step", "whole", "interrupted"]
