"""The registry entry of the FINE experiment."""

from rooftop.core.kind import Kind
from rooftop.experiments.fine.analysis import analyse_fine
from rooftop.experiments.fine.experiment import FineExperiment
from rooftop.experiments.fine.protocol import FineProtocol
from rooftop.experiments.fine.study import FineStudy

KIND = Kind(FineProtocol, FineStudy, FineExperiment, analyse_fine, FineStudy.describe_plan)
