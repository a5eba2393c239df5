"""Tools for a model's files: look inside without loading it, and try another config on a copy."""

from orchestrator_tools.models.copying import ModelCopy
from orchestrator_tools.models.inspection import ModelArgs, ModelReport, model_inspect

__all__ = ["ModelArgs", "ModelCopy", "ModelReport", "model_inspect"]
