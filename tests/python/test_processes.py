import multiprocessing
import signal
import subprocess
import sys

import pytest
from conftest import bodies, run

import sluice


def start(program):
    program = "import itertools, sluice\nstream = sluice.open('events')\n" + program
    child = subprocess.Popen(
        [sys.executable, "-c", program], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert child.stdout.readline(), child.stderr.read()
    return child


@pytest.mark.parametrize("wait", [
    "list(stream.read(follow=True))",
    "list(stream.consumer('c', follow=True))",
    "stream.append_many(itertools.repeat(b''))",
])
def test_ctrl_c_is_answered(wait):
    child = start(f"import signal\nsignal.signal(signal.SIGINT, signal.default_int_handler)\n"
                  f"stream.append('x')\nprint(flush=True)\n{wait}")
    child.send_signal(signal.SIGINT)
    assert "KeyboardInterrupt" in child.communicate(timeout=60)[1]


def test_what_was_confirmed_survives_a_kill():
    child = start("while True: print(stream.append('x').offset, flush=True)")
    confirmed = [int(child.stdout.readline()) for _ in range(20)]
    child.kill()
    child.communicate()
    with sluice.open("events") as stream:
        assert stream.append("after").offset > confirmed[-1]


def test_a_reader_needs_no_lock_and_a_second_writer_is_told():
    child = start("stream.append('x')\nprint(flush=True)\nlist(stream.read(follow=True))")
    try:
        with sluice.open("events") as stream:
            assert bodies(stream.read()) == [b"x"]
            with pytest.raises(sluice.InUseError, match=str(child.pid)):
                stream.append("y")
    finally:
        child.kill()
        child.communicate()


def test_a_forked_child_is_refused_and_can_open_its_own(stream):
    stream.append_many(["a", "b"])
    records = iter(stream.read())
    record = next(records)
    consumer = stream.consumer("c")

    def in_child():
        for use in (lambda: stream.append("x"), stream.read, lambda: record.body,
                    lambda: record.view, lambda: next(records), lambda: next(consumer)):
            with pytest.raises(sluice.ForkedError):
                use()
        assert bodies(sluice.open("events").read()) == [b"a", b"b"]
        with sluice.open("own") as own:
            own.append("from the child")

    child = multiprocessing.get_context("fork").Process(target=in_child)
    child.start()
    child.join(60)
    assert child.exitcode == 0
    assert stream.append("c").offset == 2
    assert bodies(sluice.open("own").read()) == [b"from the child"]


def test_the_interpreter_ends_cleanly_beside_busy_threads():
    assert run(sys.executable, "-c", """
import sluice, threading, time
stream = sluice.open('events')
stream.append('x')
threading.Thread(target=lambda: list(stream.read(follow=True)), daemon=True).start()
threading.Thread(target=lambda: list(iter(stream.compact, None)), daemon=True).start()
time.sleep(0.1)
print('done')""") == "done\n"


def open_new(path):
    with sluice.open(path) as stream:
        return stream.partitions


def test_processes_may_make_one_stream_at_the_same_time():
    with multiprocessing.get_context("fork").Pool(4) as pool:
        assert pool.map(open_new, [f"new-{n // 4}" for n in range(16)], 1) == [1] * 16
