"""The registry entry of the coding experiment."""

from rooftop.core.kind import Kind
from rooftop.experiments.coding.analysis import analyse_coding
from rooftop.experiments.coding.experiment import CodingExperiment
from rooftop.experiments.coding.study import CodingStudy

KIND = Kind(None, CodingStudy, CodingExperiment, analyse_coding, CodingStudy.describe_plan)
