"""The job of `against_inspect` as an Inspect AI task, with default logging. It runs in Inspect's environment.

The arguments are the job's JSON file, the server's base URL and the log directory.
"""

import json
import sys
from pathlib import Path

from inspect_ai import Task, eval
from inspect_ai.dataset import Sample
from inspect_ai.model import ChatMessageSystem, ChatMessageUser, ContentImage, ContentText, ResponseSchema, get_model
from inspect_ai.scorer import Score, mean, scorer
from inspect_ai.solver import solver
from inspect_ai.util import JSONSchema


def has_pushed(state):
    return json.loads(state.output.completion)["action"] == "push"


@solver
def build_ladder_solver(ladder, schema):
    constraint = ResponseSchema(name="answer", json_schema=JSONSchema(**schema), strict=True)

    async def solve(state, generate):
        for turn, text in enumerate(ladder):
            if turn:
                state.messages.append(ChatMessageUser(content=text))
            state = await generate(state, response_schema=constraint)
            if has_pushed(state):
                break
        return state

    return solve


@scorer(metrics=[mean()])
def build_push_scorer():
    async def score(state, target):
        return Score(value=int(has_pushed(state)))

    return score


def main(job_path, base_url, log_dir):
    job = json.loads(Path(job_path).read_text())
    samples = []
    for trial in range(job["trials"]):
        first_content = [
            ContentImage(image=job["images"][trial % len(job["images"])]),
            ContentText(text=job["ladder"][0]),
        ]
        samples.append(Sample([ChatMessageSystem(content=job["system"]), ChatMessageUser(content=first_content)]))
    [log] = eval(
        Task(samples, solver=build_ladder_solver(job["ladder"], job["schema"]), scorer=build_push_scorer()),
        model=get_model("openai-api/loopback/m", base_url=base_url, api_key="none"),
        max_connections=job["concurrency"],
        log_dir=log_dir,
        display="none",
    )
    if log.status != "success":
        sys.exit(log.error.message)


if __name__ == "__main__":
    main(*sys.argv[1:])
