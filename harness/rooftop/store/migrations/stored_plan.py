"""Decode the bytes of a `run.json` of any format."""

import json
from typing import NamedTuple

from pydantic import ValidationError

from rooftop.errors import StorageError
from rooftop.files.stored import compute_sha256, describe_first_validation_error
from rooftop.store.migrations.format_3 import JsonObject, hash_plan, is_builtin_study
from rooftop.store.migrations.plans import describe_newer_format, is_old_plan, migrate_plan
from rooftop.store.plan import PLAN_FORMAT, Plan


class StoredPlan(NamedTuple):
    """A migrated `plan`, the hash of its file's bytes, and the parsed file if it has an earlier format."""

    plan: Plan
    file_sha256: str
    original: JsonObject | None = None

    @property
    def stored_format(self) -> int:
        return int(self.original["format"]) if self.original else PLAN_FORMAT

    def compute_published_sha256(self) -> str:
        """Return the plan's hash as the release that began the run gave it."""
        if self.original is None:
            return self.plan.compute_sha256()
        if is_builtin_study(self.original):
            return hash_plan(self.original)
        return hash_plan(self.original, self.plan.dump_hashed_fields()["study"])


def decode_plan(content: bytes) -> StoredPlan:
    """Parse, migrate and validate `content`. The text of a StorageError is to follow the file's name."""
    try:
        document = json.loads(content)
        if problem := describe_newer_format(document):
            raise StorageError(problem)
        plan = Plan.model_validate(migrate_plan(document))
        # A migration step may edit the objects that `document` holds.
        original = json.loads(content) if is_old_plan(document) else None
        return StoredPlan(plan, compute_sha256(content), original)
    except ValidationError as error:
        problem = describe_first_validation_error(error)
    except KeyError as error:
        problem = f"the field {error} is missing"
    except ValueError, AttributeError, TypeError, IndexError, RecursionError:
        problem = "not a JSON object with the fields of a plan"
    raise StorageError(f"is damaged ({problem}). Restore it from a copy.")
