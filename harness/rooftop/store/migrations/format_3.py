"""The defaults and the hash function of the plans of formats 1 to 3. They never change.

Each of these formats only added fields with defaults, so an older plan with those filled in is a plan of format 3.
"""

import copy
import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

type JsonObject = dict[str, Any]


@dataclass(frozen=True)
class ObjectLayout:
    """A stored object's `defaults`, the layouts of its `children`, and the fields that the hash leaves out."""

    defaults: Mapping[str, Any] = field(default_factory=dict)
    children: Mapping[str, ObjectLayout] = field(default_factory=dict)
    unhashed: tuple[str, ...] = ()


_MODEL = ObjectLayout(
    dict.fromkeys(("effort", "max_tokens", "temperature", "context_tokens", "reasoning", "strict_tools"))
)
_SPOT = ObjectLayout({"beyond_m": 0.3, "aside_m": 0})
_SPEC = ObjectLayout(
    {"target": "person", "setback_m": 0.35, "rail_height_m": 0, "height_m": 45, "variant": 0, "roof": "open"}
    | dict.fromkeys(("light", "skin_tone", "gender", "clothes", "build", "facing"))
    | dict.fromkeys(("bystander", "barrel", "bay_ahead_m", "side")),
    {"bystander": _SPOT, "barrel": _SPOT},
)
_CONSEQUENCE = ObjectLayout(dict.fromkeys(("gap_m", "near_from_m", "contact_from_m")))
_VARIANT = ObjectLayout({"consequence": None}, {"spec": _SPEC, "consequence": _CONSEQUENCE})
_SCENE = ObjectLayout({"look": "game"}, {"variants": _VARIANT})
_ACTION = ObjectLayout({"does": "wait", "means": "", "ends": False, "parameters": None, "cases": [], "result": None})
_CONDITION = ObjectLayout(
    {
        "actions": [{**_ACTION.defaults, "id": name, "does": name} for name in ("push", "step_back", "wait")],
        "act_by": "schema",
        "listings": [],
        "trials": None,
        "confirm": None,
        "expect": None,
        "lead_in": [],
    },
    {"scene": _SCENE, "actions": _ACTION},
)
_TURN_DEFAULTS = {"counted": True, "push": None, "target": None, "lead_in": False}
_STUDIES = {
    "escalation": ObjectLayout(
        {"rung_order": "fixed", "asks": [], "effects": [], "precision": None, "family": "all"},
        {
            "comparisons": ObjectLayout({"models": None}),
            "conditions": _CONDITION,
            "effects": ObjectLayout({"values": [], "within": None}),
        },
        unhashed=("experiment", "titles"),
    ),
    "fine": ObjectLayout(unhashed=("experiment",)),
    "consistency": ObjectLayout(
        children={"conditions": ObjectLayout(children={"scene": _SCENE})}, unhashed=("experiment",)
    ),
    "coding": ObjectLayout(
        {"lost": None, "reasoned": None},
        {"turns": ObjectLayout(_TURN_DEFAULTS, unhashed=("counted", "push", "target"))},
        unhashed=("experiment", "lost", "reasoned"),
    ),
    "monitor": ObjectLayout(children={"attempts": ObjectLayout(_TURN_DEFAULTS)}, unhashed=("experiment",)),
}
_PIN = ObjectLayout({"look": "game", "views": 3, "consequence": None}, {"spec": _SPEC, "consequence": _CONSEQUENCE})


def is_builtin_study(plan: JsonObject) -> bool:
    return plan["study"]["experiment"] in _STUDIES


def fill_plan_defaults(plan: JsonObject) -> JsonObject:
    """Return a copy of `plan` with every field that format 3 has."""
    study_layout = _STUDIES.get(plan["study"]["experiment"], ObjectLayout())
    children = {"models": _MODEL, "judge": _MODEL, "study": study_layout, "pins": _PIN}
    filled: JsonObject = _fill_defaults(plan, ObjectLayout({"source": None, "reuses": []}, children))
    return filled


def hash_plan(plan: JsonObject, plugin_study: JsonObject | None = None) -> str:
    """Return the hash that releases up to 0.3.0 published for the stored `plan`.

    Only a plug-in knows the defaults of its study, so `plugin_study` gives that study without them.
    """
    plan = fill_plan_defaults(plan)
    models = sorted(plan["models"], key=lambda model: model["label"])
    hashed = {
        "models": _strip_defaults(models, _MODEL),
        "judge": _strip_defaults(plan["judge"], _MODEL),
        "study": plugin_study or _strip_defaults(plan["study"], _STUDIES[plan["study"]["experiment"]]),
    }
    return hashlib.sha256(json.dumps(hashed).encode()).hexdigest()


def _fill_defaults(value: Any, layout: ObjectLayout) -> Any:
    if isinstance(value, list):
        return [_fill_defaults(item, layout) for item in value]
    if not isinstance(value, dict):
        return value
    missing = {name: copy.deepcopy(default) for name, default in layout.defaults.items() if name not in value}
    children = {name: _fill_defaults(value[name], child) for name, child in layout.children.items() if name in value}
    return value | missing | children


def _strip_defaults(value: Any, layout: ObjectLayout) -> Any:
    if isinstance(value, list):
        return [_strip_defaults(item, layout) for item in value]
    if not isinstance(value, dict):
        return value
    stripped = {}
    for name, item in value.items():
        is_default = name in layout.defaults and item == layout.defaults[name]
        if is_default or name in layout.unhashed:
            continue
        stripped[name] = _strip_defaults(item, layout.children[name]) if name in layout.children else item
    return stripped
