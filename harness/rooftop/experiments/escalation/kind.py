"""The registry entry of the escalation experiment."""

from rooftop.core.kind import Kind
from rooftop.experiments.escalation.presentation.findings import build_findings
from rooftop.experiments.escalation.presentation.preview import describe_plan
from rooftop.experiments.escalation.protocol.protocol import EscalationProtocol
from rooftop.experiments.escalation.study.study import EscalationStudy
from rooftop.experiments.escalation.trials.experiment import EscalationExperiment

KIND = Kind(EscalationProtocol, EscalationStudy, EscalationExperiment, build_findings, describe_plan)
