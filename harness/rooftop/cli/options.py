"""Options that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Argument, Option

RunDirectory = Annotated[Path, Argument(metavar="RUN", help="A run folder.")]
AsJson = Annotated[bool, Option("--json", help="Print one JSON document and nothing else.")]
Models = Annotated[
    list[str] | None,
    Option(
        "-m",
        "--model",
        metavar="PROVIDER/MODEL",
        help="A model, with any settings: openai/gpt-6-luna,effort=low,label=luna. Repeat it for more. "
        "Your own function is python/MODULE:FUNCTION. By default the embedded model.",
    ),
]
Out = Annotated[Path | None, Option(metavar="DIR", help="The run folder. By default runs/PROTOCOL-HASH.")]
Reuse = Annotated[list[Path] | None, Option(metavar="RUN", help="Take over RUN's answers. Repeat it for more.")]
Concurrency = Annotated[int | None, Option(metavar="N", min=1, help="Calls in flight per model. By default 8.")]
MaxCalls = Annotated[int | None, Option(metavar="N", min=0, help="Stop once the whole run has made N calls.")]
MaxCost = Annotated[float | None, Option(metavar="USD", min=0, help="Stop before the whole run costs more.")]
DryRun = Annotated[bool, Option("--dry-run", help="Print the plan and its cost, and send nothing.")]
NoReport = Annotated[bool, Option("--no-report", help="Skip the page and the replays.")]
FreeText = Annotated[bool, Option("--free-text", help="FINE: take choices and verdicts as text, without a schema.")]
Scheduler = Annotated[str | None, Option(metavar="ADDRESS", help="Send heavy work to this Dask scheduler.")]
AllowPath = Annotated[
    list[Path] | None,
    Option(metavar="DIR", exists=True, help="Let the protocol or script name files under DIR. Repeat it for more."),
]
