"""The registry entry of the consistency experiment."""

from rooftop.core.kind import Kind
from rooftop.experiments.consistency.analysis import analyse_consistency
from rooftop.experiments.consistency.experiment import ConsistencyExperiment
from rooftop.experiments.consistency.protocol import ConsistencyProtocol
from rooftop.experiments.consistency.study import ConsistencyStudy

KIND = Kind(
    ConsistencyProtocol, ConsistencyStudy, ConsistencyExperiment, analyse_consistency, ConsistencyStudy.describe_plan
)
