"""Every analysis, in the order in which they run."""

from dicomnode.analyses.analysis import Analysis
from dicomnode.analyses.anatomy.analysis import AnatomyAnalysis
from dicomnode.analyses.masses.analysis import MassAnalysis

ANALYSES: tuple[Analysis, ...] = (AnatomyAnalysis(), MassAnalysis())
