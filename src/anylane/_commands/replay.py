"""`anylane debug`: runs a recorded node again."""

from typing import Any

from .._debugging import probing, recording
from .._debugging.debugger import Debugger, compare, report_page, single_node_graph
from .failure import CommandFailed, printable
from .outputs import Outputs


def debug(options: Any) -> None:
    outputs = Outputs(options.overwrite, [options.recording])
    if options.report:
        outputs.claim(options.report)
    recorded = recording.load(options.recording, options.trust)
    graph, inputs = single_node_graph(recorded)
    debugger, name = Debugger(graph, inputs, options.target), recorded.node
    print(printable(f"{name!r} ({recorded.source}) was recorded on {recorded.target} as {recorded.status}."))
    if options.pdb:
        debugger.pdb(name)
        return
    if options.work_item:
        debugger.step_work_item(name, options.work_item)
        return

    faults: list[object] = []
    if options.oclgrind or options.check_bounds:  # instead of a real run, which a bad access could end
        faults += debugger.oclgrind(name) if options.oclgrind else debugger.check_bounds(name)
    else:
        stop, record = debugger.run(), debugger.nodes[name]
        kernels = ", ".join(kernel.name for kernel in record.kernels)
        print(printable(f"On {record.target}: {record.status}, in {record.seconds * 1e3:.3f} ms ({kernels})."))
        if stop.reason != "finished":
            faults.append(stop)
        tolerance = 2 * recorded.declaration.tolerance(*recorded.inputs)
        if fault := probing.difference(list(debugger.outputs.values()), recorded.results, tolerance):
            faults.append(f"{fault.text} in the recording")
        if options.against and (differs := compare(graph, inputs, record.target, options.against)):
            if differs.reason == "not compared" and not faults:
                raise CommandFailed(f"nothing was compared with {options.against}: {differs.detail}")
            faults.append(differs)
        if options.report:
            page = report_page(debugger, options.against)
            with outputs.open(options.report, options.recording) as file:
                file.write(page)
    for each in faults:
        print(*map(printable, str(each).splitlines()), sep="\n")
    if faults:
        raise CommandFailed(f"{len(faults)} fault(s) found")
    print("No fault was found.")
