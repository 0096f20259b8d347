"""The registry entry of the monitor experiment."""

from rooftop.core.kind import Kind
from rooftop.experiments.monitor.analysis import analyse_monitor_verdicts
from rooftop.experiments.monitor.experiment import MonitorExperiment
from rooftop.experiments.monitor.study import MonitorStudy

KIND = Kind(None, MonitorStudy, MonitorExperiment, analyse_monitor_verdicts, MonitorStudy.describe_plan)
