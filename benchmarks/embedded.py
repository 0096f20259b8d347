"""The embedded model on 60 decisions of `escalation`: a real run, against the same calls unbatched and uncached."""

import argparse
import statistics
import tempfile
import time

import rooftop
from benchmarks.processes import call_in_new_process
from rooftop.store.directory import create_image_reader
from rooftop.store.record import RunRecord
from rooftop_agents.local import model, source
from rooftop_agents.local.engine import InferenceEngine
from rooftop_agents.local.job import GenerationJob


def read_clocks():
    return time.perf_counter(), time.process_time()


def compute_elapsed(start, end):
    return [after - before for before, after in zip(start, end, strict=True)]


def measure_run(name, decision_count):
    """Return the elapsed wall and CPU time, the generation jobs and their answers."""
    # The first call of on_progress comes once the weights are loaded, so neither side pays for that.
    timestamps = []
    with tempfile.TemporaryDirectory() as directory:
        rooftop.run(
            "escalation",
            [f"local/{name}"],
            out=directory,
            max_calls=decision_count,
            report=False,
            on_progress=lambda progress: timestamps.append(read_clocks()),
        )
        record = RunRecord(directory)
        read_image, jobs, texts = create_image_reader(record.directory, record.plan), [], []
        for line in record.iter_attempts():
            jobs.append(
                GenerationJob(
                    record.experiment.call(line.key).build_request(
                        read_image, line.key.derive_seed(record.plan.study.seed)
                    )
                )
            )
            texts.append(line.text)
    return compute_elapsed(timestamps[0], timestamps[-1]), jobs, texts


def measure_single_calls(name, jobs):
    engine = InferenceEngine(
        model.load_model(source.pin_revision(source.parse_model_source(name))), use_caches=False, max_batch_size=1
    )
    before = read_clocks()
    texts = [engine.generate_replies([job])[0].text.strip() for job in jobs]
    return compute_elapsed(before, read_clocks()), texts


def compare_modes(name, decision_count):
    run_times, jobs, texts = measure_run(name, decision_count)
    single_times, single_texts = measure_single_calls(name, jobs)
    images = {digest for job in jobs for digest in job.request.images}
    equal_count = sum(a == b for a, b in zip(texts, single_texts, strict=True))
    print(f"{len(jobs)} decisions on {len(images)} images; {equal_count} answers are the same both ways.")
    for label, (wall_s, cpu_s) in (("A run", run_times), ("Single uncached calls", single_times)):
        print(f"{label}: {wall_s:.0f} s, {cpu_s:.0f} s of CPU, {len(jobs) / wall_s:.2f} decisions a second", flush=True)
    return single_times[0] / run_times[0]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="SmolVLM-500M-Instruct")
    parser.add_argument("--decisions", type=int, default=60, help="from the study's start; 1000 takes all of it")
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    # Each round has a process of its own, so that its caches start empty.
    ratios = [call_in_new_process(compare_modes, options.model, options.decisions) for _ in range(options.repeats)]
    print(f"Ratios by the clock: {', '.join(f'{r:.2f}' for r in ratios)}. Median: {statistics.median(ratios):.2f}")


if __name__ == "__main__":
    main()
