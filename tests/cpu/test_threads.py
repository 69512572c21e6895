"""How many threads there are, and that they change no result."""

import os
import time

import numpy as np
import pytest

import anylane as al
from anylane._hardware import cores
from support import workload
from support.machine import linux_only, python

V1 = "4:cpu,cpuacct:/docker/abc\n3:memory:/docker/abc\n"


@pytest.mark.parametrize(
    ("groups", "files", "expected"),
    [
        ("0::/\n", {"cpu.max": "200000 100000\n"}, 2),
        ("0::/\n", {"cpu.max": "50000 100000\n"}, 1),
        ("0::/\n", {"cpu.max": "max 100000\n"}, 32),
        ("0::/pod/box\n", {"pod/cpu.max": "300000 100000\n", "pod/box/cpu.max": "max 100000\n"}, 3),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "200000\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 2),
        (V1, {"cpu,cpuacct/cpu.cfs_quota_us": "-1\n", "cpu,cpuacct/cpu.cfs_period_us": "100000\n"}, 32),
        ("4:cpuacct,cpu:/\n", {"cpu,cpuacct/cpu.cfs_quota_us": "2000\n", "cpu,cpuacct/cpu.cfs_period_us": "1000\n"}, 2),
        ("nonsense", {"cpu.max": "0 0"}, 32),
    ],
)
def test_a_container_quota_limits_32_cores(tmp_path, monkeypatch, groups, files, expected):
    for name, text in {"proc/self/cgroup": groups, **{f"sys/fs/cgroup/{n}": t for n, t in files.items()}}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text)
    monkeypatch.setattr(os, "sched_getaffinity", lambda pid: set(range(32)), raising=False)
    monkeypatch.setattr(cores, "available", lambda real=cores.available: real(str(tmp_path)))
    al.set_num_threads(None)
    assert al.get_num_threads() == expected


@linux_only
def test_affinity_of_one_core():
    script = """
        import os, anylane as al
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        print(al.get_num_threads())
    """
    assert python(script).stdout == "1\n"


def test_setting_the_count(monkeypatch):
    monkeypatch.setenv("ANYLANE_NUM_THREADS", "5")
    al.set_num_threads(None)
    assert al.get_num_threads() == 5
    al.set_num_threads(np.int64(3))
    assert al.get_num_threads() == 3
    for bad in (0, -1, 2.0, "2", True, 10**6):
        with pytest.raises(al.ValidationError, match="set_num_threads"):
            al.set_num_threads(bad)
    monkeypatch.setenv("ANYLANE_NUM_THREADS", "many")
    al.set_num_threads(None)
    with pytest.raises(al.ValidationError, match=r"ANYLANE_NUM_THREADS.*'many'"):
        al.get_num_threads()


def test_the_thread_count_changes_no_bit(target):
    a = np.random.default_rng(0).random((301, 517), np.float32)
    results = set()
    for count in (1, 2, 3, 7):
        al.set_num_threads(count)
        results.add((workload.mixed(), al.gemm(a, a, trans_b=True).tobytes()))
    assert len(results) == 1


@linux_only
def test_workers_share_the_work_and_then_sleep():
    script = """
        import os, time, numpy as np, anylane as al
        def thread_ticks():
            return {t: sum(map(int, open(f"/proc/self/task/{t}/stat").read().rsplit(")")[1].split()[11:13]))
                    for t in os.listdir("/proc/self/task")}
        a = np.ones((1000, 1000), np.float32)
        al.set_num_threads(1)
        al.gemm(a, a)
        before = thread_ticks()
        al.set_num_threads(3)
        def workers():
            return [ticks for thread, ticks in thread_ticks().items() if thread not in before]
        for _ in range(1000):
            al.gemm(a, a)
            if all(workers()):
                break
        time.sleep(0.2)
        idle = workers()
        time.sleep(0.3)
        print(len(idle), all(idle), workers() == idle)
    """
    assert python(script).stdout == "2 True True\n"


def test_workers_wake_after_sleeping():
    al.set_num_threads(4)
    expected = workload.quick()
    for pause in np.linspace(0, 0.001, 200):
        time.sleep(pause)
        assert workload.quick() == expected


@linux_only
def test_eight_threads_and_then_a_forked_pool():
    script = """
        import multiprocessing, threading
        from concurrent.futures import ThreadPoolExecutor
        import anylane as al
        from support.workload import mixed
        al.set_num_threads(3)
        seeds = list(range(8)) * 12
        with ThreadPoolExecutor(8) as pool:
            threaded = list(pool.map(mixed, seeds))
            busy = [pool.submit(mixed, seed) for seed in seeds]  # so that the fork happens in mid-run
            with multiprocessing.get_context("fork").Pool(3) as processes:
                forked = processes.map_async(mixed, seeds).get(120)
        al.set_num_threads(1)
        serial = list(map(mixed, seeds))
        print(threaded == serial, forked == serial, [job.result() for job in busy] == serial, len(set(serial)))
    """
    assert python(script).stdout == "True True True 8\n"


@linux_only
def test_a_caller_that_sleeps_on_a_slow_worker_is_woken():
    """Eight threads share one core, so the caller often outwaits its spin. Its sleep has no timeout."""
    script = """
        import os, numpy as np, anylane as al
        os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
        image = np.random.default_rng(0).integers(0, 256, (2000, 2000), np.uint8)
        al.set_num_threads(1)
        expected = al.median_blur(image, 5)
        al.set_num_threads(8)
        assert all(np.array_equal(al.median_blur(image, 5), expected) for _ in range(100))
    """
    python(script)
