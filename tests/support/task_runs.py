"""Runs scripts that a test writes, in place of a trace."""

import io

from harness import pattern

from eidola_par.mpi.comm import MpiComm
from eidola_par.results.destination import Destination
from eidola_par.results.reader import Results
from eidola_par.results.writer import write_results
from eidola_par.runtime.setup.partition import Partition
from eidola_par.runtime.simulation import Simulation
from eidola_par.scenario.load import load_scenario
from eidola_par.tasks.graph import Application, ScriptWriter
from eidola_par.tasks.lowering import lower_tasks

US = 10**6
BYTE_PS = 20
LINK = {"bandwidth": "50 GB/s", "latency": "1 us", "packet": "4096 B", "header": "0 B"}


def mesh(gpus):
    return {"topology": "full-mesh", "gpus": gpus, "link": LINK}


def run_tasks(
    write, machine, *, mpi=None, owners=None, tuning=None, faults=(), timeline=False, **simulation
):
    """`write` gets a ScriptWriter and a GPU."""
    mpi = mpi or MpiComm()
    source = {"machine": machine, "workload": pattern("ring"), "simulation": simulation}
    source |= {"faults": list(faults), "record": {"timeline": timeline}}
    scenario = load_scenario({"version": 1, **source})

    def tasks_of(gpu):
        writer = ScriptWriter(f"gpu{gpu}.txt")
        write(writer, gpu)
        return writer.finish()

    def lower(context):
        tasks = {gpu: tasks_of(gpu) for gpu in context.gpus.tolist()}
        return lower_tasks(Application(tasks=tasks, description="tasks"), context, tuning or {})

    outcome = Simulation(scenario, Partition(scenario, mpi, owners=owners), lower).run()
    content = write_results(outcome, Destination(None), mpi, 0.0)
    return Results(io.BytesIO(mpi.from_root(lambda: content)), "results")
