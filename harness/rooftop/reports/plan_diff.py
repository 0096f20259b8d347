"""What differs between the plans of two runs: their prompts as a line diff, and the rest as sentences."""

import difflib
import re
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass

from rooftop.core.study import Study
from rooftop.display.formatting import format_count, format_list
from rooftop.store.record import RunRecord

CONTEXT_LINES = 1
MAX_NAMES = 3

_PROMPT_FIELD = re.compile(r"(\S+\.)?(\w*system|\w*prompt|\w+_course|say|sent|orders|description|means|result)[\[ ]")
_CONDITION_INDEX = re.compile(r"^conditions\[[^\]]*\]")
_NEUTRAL_FIELDS = ("seed ", "name ", "trials ")


@dataclass(frozen=True)
class PromptDiff:
    """One edit, made in each of the prompts in `names`. `lines` are a unified diff without its file header."""

    names: tuple[str, ...]
    lines: tuple[str, ...]

    @property
    def title(self) -> str:
        """The prompts by what they are, such as "system in 20 conditions"."""
        conditions_by_part = defaultdict(list)
        for name in self.names:
            condition = _get_prompt_condition_name(name)
            conditions_by_part[name.removeprefix(f"{condition}, ")].append(condition)
        titles = []
        for part, conditions in conditions_by_part.items():
            scope = (
                format_count(len(conditions), "condition") if len(conditions) > MAX_NAMES else format_list(conditions)
            )
            titles.append(f"{part} in {scope}" if scope else part)
        return "; ".join(titles)


def diff_prompts(old: Study, new: Study) -> tuple[PromptDiff, ...]:
    """Return each distinct edit once. The prompts of a condition that only one study has are not edits."""
    old_prompts, new_prompts = _read_prompts(old), _read_prompts(new)
    shared_owners = set(map(_get_prompt_condition_name, old_prompts)) & set(
        map(_get_prompt_condition_name, new_prompts)
    )
    names_by_texts = defaultdict(list)
    for name in old_prompts | new_prompts:
        if _get_prompt_condition_name(name) in shared_owners and old_prompts.get(name) != new_prompts.get(name):
            names_by_texts[old_prompts.get(name, ()), new_prompts.get(name, ())].append(name)
    diffs: dict[tuple[str, ...], PromptDiff] = {}
    for (old_lines, new_lines), names in names_by_texts.items():
        _, _, *lines = difflib.unified_diff(old_lines, new_lines, n=CONTEXT_LINES, lineterm="")
        edit = tuple(line for line in lines if line.startswith(("+", "-")))
        existing = diffs.get(edit, PromptDiff((), tuple(lines)))
        diffs[edit] = PromptDiff((*existing.names, *names), existing.lines)
    return tuple(diffs.values())


def _read_prompts(study: Study) -> dict[str, tuple[str, ...]]:
    """Return the lines of each prompt. The wordings of one rung share a name, and follow each other."""
    lines: dict[str, list[str]] = defaultdict(list)
    for name, text in study.iter_prompts():
        lines[name] += text.split("\n")
    return {name: tuple(group) for name, group in lines.items()}


def _get_prompt_condition_name(prompt_name: str) -> str:
    """Return the condition that a prompt's name begins with, or "" for a prompt of the whole study."""
    condition, separator, _ = prompt_name.partition(", ")
    return condition if separator else ""


def list_differences(old: RunRecord, new: RunRecord) -> Iterator[str]:
    """Yield a sentence for each difference. One that several conditions share is given once."""
    seen_keys = set()
    for sentence in new.plan.iter_differences(old.plan, with_stimuli=False):
        key = _CONDITION_INDEX.sub("", sentence)
        if key not in seen_keys:
            seen_keys.add(key)
            yield sentence
    old_models = {agent.label: agent.model for agent in old.plan.agents}
    for label in (agent.label for agent in new.plan.agents if old_models.get(agent.label) == agent.model):
        old_names, new_names = old.ledger.accounts[label].served_models, new.ledger.accounts[label].served_models
        if old_names and new_names and old_names.keys() != new_names.keys():
            yield f"{label} was served as {format_list(old_names)} and now as {format_list(new_names)}"


def is_prompt_difference(sentence: str) -> bool:
    """Whether a sentence of `list_differences` is about a field whose text `diff_prompts` shows."""
    return _PROMPT_FIELD.match(sentence) is not None


def has_design_difference(old: RunRecord, new: RunRecord) -> bool:
    """Whether the studies differ in more than their seed, name and number of trials."""
    sentences = new.plan.iter_differences(old.plan, {"study"}, with_stimuli=False)
    return any(not sentence.startswith(_NEUTRAL_FIELDS) for sentence in sentences)
