"""Planted faults are traced to the right node and line."""

import contextlib
import io
import json
import os
import re
import subprocess
import zipfile
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import anylane as al
from anylane._commands.main import main
from anylane._debugging import probing
from anylane._debugging.interpreter import Interpreter
from anylane._debugging.recording import load
from anylane.debug import Debugger, compare, replay
from support import faults
from support.declared import OPERATORS, as_tuple, by_size
from support.faults import IMAGE, graph, line_of
from support.machine import linux_only, python, require_program

INPUTS = {"x": IMAGE}
COMMAND = "import sys; from anylane._commands.main import main; sys.exit(main())"


def stopped_before(fault, target=None):
    debugger = Debugger(graph(fault), INPUTS, target)
    debugger.break_at("planted")
    assert debugger.run().reason == "breakpoint"
    return debugger


def test_stepping_breaking_reading_and_replacing(target):
    debugger = stopped_before("none")
    assert [record.status for record in debugger.nodes.values()] == ["done", "pending", "pending"]
    assert_array_equal(debugger["before"], IMAGE + 1)
    with pytest.raises(al.ValidationError, match="'planted' has not been computed"):
        debugger["planted"]
    record = debugger.step().node
    assert (record.name, record.target, record.kernels[0].name) == ("planted", target, "double_it")
    assert record.seconds > 0 and re.fullmatch(r"faults.py:\d+", record.source)
    assert debugger.run().reason == "finished"
    assert_array_equal(debugger.outputs["y"], IMAGE + 1)

    debugger["before"] = -IMAGE
    debugger.break_when(lambda record, result: result.min() < -90)
    assert not debugger.outputs
    assert [debugger.run().reason for _ in range(3)] == ["breakpoint", "condition", "finished"]
    assert_array_equal(debugger["y"], -IMAGE)
    with pytest.raises(al.ValidationError, match="before: expected float32"):
        debugger["before"] = IMAGE[1:]


def test_the_first_nan(target):
    g = al.Graph()
    x = al.subtract(g.input("x", IMAGE.shape, "float32"), 19)
    g.output("y", al.add(al.divide(x, x).named("ratio"), 1))
    debugger = Debugger(g, INPUTS)
    stop = debugger.run()
    assert (stop.reason, stop.node.name, stop.index) == ("nan", "ratio", (2, 3))
    assert debugger.run().reason == Debugger(g, INPUTS, stop_on_nan=False).run().reason == "finished"


@pytest.mark.parametrize("on", ["cpu", "opencl"])
def test_an_unwritten_row(opencl, on):
    stop = Debugger(graph("unwritten"), INPUTS, on).run()
    assert (stop.reason, stop.node.name, stop.index) == ("unwritten", "planted", (3, 0))
    assert "8 of 48" in str(stop)


def test_a_result_that_looks_like_the_fill_is_written():
    g = al.Graph()
    g.output("y", g.input("x", (256,), "uint8"))
    assert Debugger(g, {"x": np.arange(256, dtype=np.uint8)}).run().reason == "finished"


def test_a_kernel_that_differs_from_its_reference(opencl):
    stop = compare(graph("wrong"), INPUTS, "opencl", "reference")
    assert (stop.reason, stop.node.name, stop.index) == ("differs", "planted", (2, 5))
    assert "45.0 against 44.0" in stop.detail
    assert compare(graph("none"), INPUTS, "cpu", "opencl") is None
    with pytest.raises(AssertionError, match=r"double_it on opencl.*\(2, 5\)"):
        al.testing.check(faults.double_it, IMAGE, fault="wrong")


def test_an_overrun_on_the_cpu():
    (finding,) = stopped_before("overrun").check_bounds("planted")
    assert (finding.file, finding.line) == (faults.__file__, line_of(Path(faults.__file__).read_text(), "# overrun"))
    assert "48 of a buffer of 48" in finding.message
    assert stopped_before("none").check_bounds("planted") == []


@pytest.mark.parametrize("name", OPERATORS)
@pytest.mark.slow
def test_built_in_kernels_run_as_plain_python(name):
    operator = getattr(al, name)
    for example in by_size(name, 400)[:2]:
        given = operator.schema.bind(example.args, example.options)
        declaration, expected = operator.schema.declare(given), as_tuple(operator(*example.args, **example.options))
        build = Interpreter(al.current_target())
        outcome = probing.run_into(
            declaration, build, operator.schema.inputs(given), list(map(np.zeros_like, expected))
        )
        tolerance = 2 * declaration.tolerance(*operator.schema.inputs(given))
        assert probing.difference(outcome.results, expected, tolerance) is None


def test_pdb(monkeypatch, capsys):
    debugger = stopped_before("none")
    monkeypatch.setattr("sys.stdin", io.StringIO("next\np 'seen', width, float(src[9])\ncontinue\n"))
    debugger.pdb("planted")
    assert re.search(r"(?s)faults.py\(\d+\)kernel\(\).*\('seen', 8, 10.0\)", capsys.readouterr().out)


@linux_only
@pytest.mark.parametrize(("fault", "kind"), [("overrun", "invalid write"), ("race", "race"), ("uninitialised",) * 2])
def test_oclgrind_names_the_line(fault, kind):
    require_program("oclgrind")
    (finding,) = stopped_before(fault).oclgrind("planted")
    assert (finding.kind, finding.file, finding.line) == (kind, "<source>", line_of(faults.OPENCL, f"// {fault}"))
    assert fault != "overrun" or finding.work_item == (7, 5, 0)


@linux_only
def test_printf_passes_through_and_a_work_item_can_be_stepped(opencl, capfd):
    require_program("oclgrind")
    debugger = stopped_before("talk", "opencl")
    assert debugger.oclgrind("planted") == []
    assert capfd.readouterr().out == "five is 6\n"
    script = "import anylane as al; from support.faults import *; double_it(IMAGE, fault='talk', target='opencl')"
    assert python(script).stdout == "five is 5\n"
    assert "value = 24" in debugger.step_work_item("planted", (3, 1), ["next"] * 4 + ["print value"])


@pytest.fixture
def recording(tmp_path):
    debugger = Debugger(graph("unwritten"), INPUTS)
    debugger.save(debugger.run().node.name, path := tmp_path / "fault.npz")
    return path


def test_a_recording_replays_its_fault(recording, capsys):
    stop = replay(recording).run()
    assert (stop.reason, stop.node.name, stop.index) == ("unwritten", "planted", (3, 0))
    assert main(["debug", str(recording), "--against", "reference", "--report", f"{recording}.html"]) == 1
    assert re.search(r"unwritten at node 'planted' \(faults.py:\d+.*first \(3, 0\)", capsys.readouterr().out)
    assert main(["debug", str(recording), "--check-bounds"]) == 0
    elsewhere = python(COMMAND, "debug", recording, status=1)
    assert "there is no operator 'double_it': install the package" in elsewhere.stderr


def test_recordings_of_built_in_and_opencl_nodes_replay_elsewhere(opencl, tmp_path):
    g = al.Graph()
    x = al.resize(g.input("x", IMAGE.shape, "float32"), (6, 8), border="constant", border_value=np.float32([np.nan]))
    kernel = al.extend.OpenCLKernel(faults.OPENCL, "double_it", options="-Dtalk=0")
    g.output("y", kernel(al.convert_depth(x, np.float32, offset=1), x.spec, al.extend.Local(8)))
    debugger = Debugger(g, INPUTS)
    assert debugger.run().reason == "finished"
    for name in debugger.nodes:
        debugger.save(name, tmp_path / "node")
        assert "No fault was found" in python(COMMAND, "debug", tmp_path / "node", "--trust").stdout


def test_opencl_source_in_a_recording_runs_only_if_trusted(opencl, tmp_path, capsys):
    g = al.Graph()
    x = g.input("x", IMAGE.shape, "float32")
    kernel = al.extend.OpenCLKernel(faults.OPENCL, "double_it", options="-Dtalk=0")
    g.output("y", kernel(x, x.spec, al.extend.Local(8)).named("doubled"))
    path = tmp_path / "node"
    Debugger(g, INPUTS).save("doubled", path)
    assert replay(path, trusted=True).run().reason == "finished"
    with pytest.raises(al.ValidationError, match=r"holds OpenCL source.*trusted=True"):
        replay(path)
    assert main(["debug", str(path)]) == 1 and "--trust" in capsys.readouterr().err


@linux_only
@pytest.mark.parametrize(
    ("flags", "typed", "status", "printed"),
    [
        (["--oclgrind"], "", 1, f"<source>:{line_of(faults.OPENCL, '// overrun')}: Invalid write"),
        (["--check-bounds"], "", 1, "out of bounds: elements 48"),
        (["--work-item", "3", "1"], "next\nnext\nnext\nprint i\nquit\n", 0, "i = 11"),
    ],
)
def test_kernel_tools_from_the_command(tmp_path, monkeypatch, capfd, flags, typed, status, printed):
    require_program("oclgrind")
    stopped_before("overrun").save("planted", tmp_path / "fault")
    monkeypatch.setattr("sys.stdin", io.StringIO(typed))
    assert main(["debug", str(tmp_path / "fault"), *flags]) == status
    assert printed in capfd.readouterr().out


def rewritten(path, change):
    with np.load(path) as archive:
        arrays = dict(archive)
    description = json.loads(arrays["recording"].tobytes())
    change(description, arrays)
    np.savez(path, **arrays | {"recording": np.frombuffer(json.dumps(description).encode(), np.uint8)})


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (lambda d, a: d.update(version=3), "it has version 3, and this anylane reads up to 2"),
        (lambda d, a: d.update(operator="os.system"), "there is no operator"),
        (lambda d, a: a.update(input0=IMAGE[1:]), "do not match"),
        (lambda d, a: a.update(input0=np.array([{}])), "damaged"),
        (lambda d, a: a.pop("result0"), "damaged"),
        (lambda d, a: d["arguments"].update(fault={"eval": ["1"]}), "damaged"),
    ],
)
def test_a_changed_recording_is_refused(recording, change, message):
    rewritten(recording, change)
    with pytest.raises(al.ValidationError, match=f"cannot replay .*{message}"):
        replay(recording)


def test_a_damaged_recording_gets_one_line(recording, capsys):
    good = recording.read_bytes()
    at = good.index((IMAGE + 1).tobytes())
    assert zipfile.is_zipfile(recording)
    for bad in (b"", good[:100], good[:-30], good[:at] + b"\1" + good[at + 1 :]):
        recording.write_bytes(bad)
        assert main(["debug", str(recording)]) == 1
        assert re.fullmatch(r"anylane: cannot replay .*damaged.*\n", capsys.readouterr().err)


def test_no_damage_crashes_the_reader_of_recordings(recording):
    good, rng, opened = recording.read_bytes(), np.random.default_rng(0), 0
    junk = [None, -1, 1e99, "x", [], [[0]], {}, {"Spec": [[10**30], "uint8"]}, {"array": [[1], "O"]}, {"bytes": [0]}]
    for turn in range(400):
        data = np.frombuffer(good, np.uint8).copy()
        data[rng.integers(0, len(data), turn % 2 * 2)] = rng.integers(256)
        recording.write_bytes(data.tobytes())
        if not turn % 2:

            def change(description, arrays):
                part = description["arguments"] if rng.random() < 0.3 else description
                part[rng.choice(list(part))] = junk[rng.integers(len(junk))]

            rewritten(recording, change)
        with contextlib.suppress(al.ValidationError):
            opened += bool(load(recording, trusted=False))
    assert 0 < opened < 400


HOSTILE = "<script>document.title='run'</script><img src=x>"


@pytest.fixture
def report(opencl, tmp_path):
    debugger = Debugger(graph("wrong", HOSTILE), INPUTS)
    assert debugger.run().reason == "finished"
    debugger.report(tmp_path / "run.html", against="opencl")
    debugger.trace(tmp_path / "trace.json")
    return tmp_path / "run.html"


def test_the_report_and_the_trace(report):
    page = report.read_text("utf-8")
    assert (page.count('alt="thumbnail"'), page.count('alt="difference"'), page.count("<rect")) == (4, 1, 4)
    assert "<script" not in page and not re.search(r'(src|href)="(?!data:|#)', page)
    events = [
        event for event in json.loads(report.with_name("trace.json").read_text())["traceEvents"] if event["ph"] == "X"
    ]
    assert [event["name"] for event in events] == ["before", HOSTILE, "after"]
    assert 0 == events[0]["ts"] < events[0]["dur"] == events[1]["ts"]


@linux_only
def test_in_a_browser_a_name_stays_text(report, tmp_path):
    flags = ["--headless", "--disable-gpu", "--no-first-run", "--disable-background-networking", "--disable-sync"]
    flags += ["--disable-component-update", "--disable-quic", f"--user-data-dir={tmp_path / 'profile'}"]
    if os.geteuid() == 0:
        flags.append("--no-sandbox")
    command = [require_program("chromium"), *flags, "--dump-dom", report.as_uri()]
    dom = subprocess.run(command, capture_output=True, text=True, timeout=120).stdout
    assert "<title>anylane run</title>" in dom and "<script" not in dom
    assert "<h2>&lt;script&gt;document.title='run'&lt;/script&gt;&lt;img src=x&gt;</h2>" in dom
