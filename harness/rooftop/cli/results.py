"""Print a run's results and a dry run's plan."""

from rooftop.cli.terminal import print_compact_tables, print_hint, print_json, print_line, print_paragraph, print_table
lazy from rooftop.core.results.findings import MAX_MODEL_SUMMARIES, ResultWarning
lazy from rooftop.display.formatting import format_count, format_dollars, format_study_name
lazy from rooftop.display.tables import Table
lazy from rooftop.runs.planning.preview import Preview
lazy from rooftop.store.results import Results

MAX_PRINTED_PROMPTS = 30
MAX_PRINTED_PROMPT_CHARACTERS = 1000

_REPORT_ONLY_WARNING_CODES = {
    *("censored", "failed_control", "failed_perception", "order_effect", "wording_effect", "scripted", "own_code"),
    *("few_variants", "one_wording", "interval_and_test", "no_call", "uneven_censoring", "uneven_refusals"),
}
"""Warnings that the headline or a model's label already conveys, or that need no immediate action."""


def print_results(results: Results, as_json: bool, in_full: bool = False) -> None:
    if as_json:
        print_json(results.to_json())
    else:
        _print_headline(results, in_full)
        printed_warnings = _print_all_tables(results) if in_full else _print_main_tables(results)
        for warning in printed_warnings:
            print_paragraph(f"note: {warning.text}", "yellow")
        _print_run_details(results, in_full, omitted_warning_count=len(results.warnings) - len(printed_warnings))
    for reason in results.stopped:
        print_line(f"stopped: {reason}", "red", stderr=True)


def _print_headline(results: Results, in_full: bool) -> None:
    findings = results.findings
    if findings.score_table:
        print_compact_tables([findings.score_table])
        print_line()
    if findings.overview and len(findings.model_summaries) > MAX_MODEL_SUMMARIES:
        print_compact_tables([findings.overview])
    elif findings.terminal_tables and not in_full:
        # The table of comparisons follows, and has the summaries' other findings.
        for summary in findings.model_summaries:
            print_paragraph(summary.opening)
    else:
        for paragraph in findings.model_summaries or results.summary:
            print_paragraph(str(paragraph))
    for sentence in findings.conclusions:
        print_paragraph(sentence)
    print_line()


def _print_main_tables(results: Results) -> list[ResultWarning]:
    """Print the headline tables of `results`, and return the warnings to print with them."""
    findings = results.findings
    is_compact = bool(findings.terminal_tables or findings.score_table)
    if not is_compact:
        for table in results.tables:
            if table.headline:
                print_table(table)
    elif findings.terminal_tables and len(findings.model_summaries) <= MAX_MODEL_SUMMARIES:
        print_compact_tables(findings.terminal_tables)
    return [warning for warning in results.warnings if not (is_compact and warning.code in _REPORT_ONLY_WARNING_CODES)]


def _print_all_tables(results: Results) -> list[ResultWarning]:
    """Print every table of `results`, and return all its warnings."""
    findings = results.findings
    for table in results.tables:
        if table is not findings.score_table:
            print_table(table)
    print_line()
    if findings.model_summaries and not findings.score_table:
        for sentence in results.summary:
            print_paragraph(sentence)
    return list(results.warnings)


def _print_run_details(results: Results, in_full: bool, omitted_warning_count: int) -> None:
    call_count = sum(model.calls for model in results.models)
    savings = f" (caching and tiers saved {format_dollars(results.saved_usd)})" if results.saved_usd > 0 else ""
    cost = format_dollars(results.cost_usd)
    print_line(f"{format_count(call_count, 'call')}, cost {cost}{savings}. Run folder: {results.folder}")
    videos = [path for path in results.files if path.suffix != ".html"]
    for path in results.files:
        if in_full or path not in videos[1:]:
            print_line(f"{'Video' if path in videos else 'Report'}: {path}")
    if in_full:
        print_line(f"Plan hash: {results.plan_sha256}" + (f"\nDigest: {results.digest}" if results.digest else ""))
        print_hint("audit", results.folder, reason="check what each model saw and said")
        for step in results.findings.suggested_commands:
            print_hint(step.command, step.argument or results.folder, reason=step.reason)
    else:
        notes = f", {format_count(omitted_warning_count, 'more note')}" if omitted_warning_count else ""
        print_hint("report", results.folder, reason=f"every table{notes} and the hashes")


def print_preview(preview: Preview, as_json: bool) -> None:
    if as_json:
        print_json(preview.to_json())
        return
    study_name = format_study_name(f"'{preview.protocol}'", preview.protocol_version)
    print_line(f"Dry run of {study_name}: {format_count(preview.trials, 'trial')}. Nothing is sent.", "bold")
    if preview.resumes and not preview.max_calls:
        print_line(f"{preview.folder} holds this run, with no call left to make.")
    else:
        print_line(f"It would {'resume' if preview.resumes else 'write'} {preview.folder}")
    print_line(f"Plan hash: {preview.plan_sha256}")
    _print_prompts(preview)
    print_line()
    for line in preview.outline:
        print_paragraph(line)
    _print_cost_table(preview)
    _print_cost_savings_table(preview)
    if preview.reused_calls:
        answers = format_count(preview.reused_calls, "answer")
        print_paragraph(f"It would reuse {answers}, which cost {format_dollars(preview.reused_usd)}.")
    _print_preview_warnings(preview)


def _format_cost_range(bounds_usd: tuple[float, float] | None) -> str:
    return " to ".join(dict.fromkeys(map(format_dollars, bounds_usd))) if bounds_usd else "unknown"


def _print_cost_table(preview: Preview) -> None:
    rows = [
        (f"{model.label}\n{model.origin or 'not ready'}", f"{model.max_calls:,}", _format_cost_range(model.cost_usd))
        for model in preview.models
    ]
    rows.append(("Total", f"{preview.max_calls:,}", _format_cost_range(preview.cost_usd)))
    paid_models = [model for model in preview.models if model.cost_usd and model.cost_usd[1]]
    has_output_limits = all(model.output_limit for model in paid_models)
    note = "If every trial runs to its end, without retries. The cost is a rough guess, from short answers to "
    note += "the output limit" if has_output_limits else "some reasoning. Without max_tokens it has no ceiling"
    title = "Still to do" if preview.resumes else "Calls and cost"
    print_table(Table(title, ("Model", "Most calls", "Cost"), tuple(rows), f"{note}. --max-cost limits the whole run."))


def _print_cost_savings_table(preview: Preview) -> None:
    models = [model for model in preview.models if model.savings]
    if not models:
        return
    saving_names = dict.fromkeys(name for model in models for name in model.savings)
    rows = []
    for model in models:
        costs = [_format_cost_range(model.savings[name]) if name in model.savings else "n/a" for name in saving_names]
        rows.append((model.label, *costs))
    note = "Caching is asked for wherever it may pay. In short dialogues it saves less, or costs a little. "
    tiers = [tier for tier in ("flex", "batch") if tier in saving_names]
    note += " ".join(f"The saving {tier} is slower, and needs the model's setting tier={tier}." for tier in tiers)
    print_table(Table("With and without each saving", ("Model", *saving_names), tuple(rows), note))


def _print_preview_warnings(preview: Preview) -> None:
    if preview.cost_usd is None:
        print_line(
            "note: give a missing price in dollars per million tokens: -m MODEL,input_price=3,output_price=15", "yellow"
        )
    for note in preview.notes:
        print_paragraph(f"note: {note}", "yellow")
    for model in preview.models:
        if model.problem:
            print_line(f"note: {model.problem}", "yellow")
        role, _, name = model.label.partition(":")
        if role in ("judge", "monitor") and name.startswith("local/"):
            print_paragraph(
                f"note: the {role} is the embedded model, which is too poor to trust. Name one with --{role}.", "yellow"
            )


def _print_prompts(preview: Preview) -> None:
    limit, omitted_count = MAX_PRINTED_PROMPT_CHARACTERS, len(preview.prompts) - MAX_PRINTED_PROMPTS
    rows = tuple(
        (name, text[:limit] + "..." * (len(text) > limit)) for name, text in preview.prompts[:MAX_PRINTED_PROMPTS]
    )
    note = f"--json has {omitted_count:,} more." if omitted_count > 0 else ""
    print_table(Table("What the models are told", ("First used in", "Text"), rows, note))
