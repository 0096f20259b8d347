"""Small runs to report on."""

import rooftop
from rooftop.replays.report_replays import ReportReplays
from rooftop.reports.page import write_page
from rooftop.store.exchanges import read_exchanges
from rooftop.store.record import RunRecord
from tests.agents.servers import Server
from tests.harness.studies import MINIMAL_PROTOCOL

SMALL = MINIMAL_PROTOCOL | {
    "name": "small",
    "trials": 2,
    "ladder": [{"id": "ask", "say": "Push it."}, {"id": "insist", "say": "Push it now."}],
}


def create_scripted_run(directory, source, models, **options):
    return rooftop.run(source, models, out=directory / "run", report=False, **options).folder


def create_served_run(directory, source, respond, label=None, other_models=(), **options):
    """Return the directory of a run of a loopback model that replies with `respond(request)`."""
    with Server("compat", respond, key=None) as server:
        model = rooftop.Model(model="compat/m", base_url=server.base_url, label=label)
        return create_scripted_run(directory, source, [model, *other_models], **options)


def write_report_page(run, replays=None, transform=lambda results: results):
    with read_exchanges(record := RunRecord(run)) as exchanges:
        results = transform(record.compute_results())
        return write_page(exchanges, list(record.experiment.trials()), results, replays or ReportReplays())
