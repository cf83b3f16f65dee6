"""Every analysis, in the order in which they run."""

from dicomnode.analyses.analysis import Analysis
from dicomnode.analyses.anatomy.analysis import AnatomyAnalysis
from dicomnode.analyses.calcifications.analysis import CalcificationAnalysis
from dicomnode.analyses.density import DensityAnalysis
from dicomnode.analyses.masses.analysis import MassAnalysis
from dicomnode.analyses.positioning import PositioningAnalysis

ANALYSES: tuple[Analysis, ...] = (
    AnatomyAnalysis(),
    MassAnalysis(),
    CalcificationAnalysis(),
    DensityAnalysis(),
    PositioningAnalysis(),
)
