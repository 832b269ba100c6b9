"""Measuring the cases, in a process that is capped in time."""

import gc
import multiprocessing
import os
import signal
import time
import tracemalloc

from examples.benchmarks.features.cases import CASES

GROWTH, QUICK = 10, 0.25  # a run of up to that many seconds is repeated, and traced


def seconds(case, size):
    times = []
    while len(times) < 3 and sum(times) < QUICK:
        arguments = case.prepare(size)
        start = time.perf_counter()
        case.job(*arguments)
        times.append(time.perf_counter() - start)
    return min(times)


def peak_bytes(case, size):
    arguments = case.prepare(size)
    tracemalloc.start()
    try:
        case.job(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


def measure(number):
    case = CASES[number]
    case.job(*case.prepare(case.size))
    gc.collect()
    gc.freeze()  # or collections would walk the inputs that earlier cases have cached
    small, large = seconds(case, case.size), seconds(case, GROWTH * case.size)
    is_traced = large < QUICK and case.interface != "command"
    memory = peak_bytes(case, GROWTH * case.size) / peak_bytes(case, case.size) if is_traced else None
    return 1e3 * small, 1e3 * large, large / small, memory, ""


def serve(pipe, folder):
    os.setpgrp()  # so that a command which it has started ends with it
    os.chdir(folder)
    pipe.send("ready")
    while True:
        number = pipe.recv()
        try:
            pipe.send(measure(number))
        except Exception as error:  # one feature's failure must not hide the others' figures
            pipe.send(failure(f"{type(error).__name__}: {error}"))


def failure(reason):
    return None, None, None, None, " ".join(reason.split())[:100]


def results(numbers, folder, limit):
    """Measure in a worker, which is replaced when a case overruns or kills it."""
    context, pending = multiprocessing.get_context("spawn"), list(numbers)
    while pending:
        ours, theirs = context.Pipe()
        worker = context.Process(target=serve, args=(theirs, folder))
        worker.start()
        theirs.close()
        ours.recv()
        try:
            while pending:
                ours.send(pending.pop(0))
                if not ours.poll(limit):
                    yield failure(f"over {limit:g} s")
                    break
                yield ours.recv()
        except EOFError:
            yield failure("crashed")
        finally:
            os.killpg(worker.pid, signal.SIGKILL)
            worker.join()
