"""KEMLP (Gürel et al., 2021): a main model and weak sensors, joined by logic rules in a factor graph."""

from typing import TYPE_CHECKING

from robustlab.runtime.exports import lazily

__all__ = ["GraphTraining", "Pipeline", "Rules", "SensorTraining", "build_pipeline", "load_rules"]

if TYPE_CHECKING:
    from kemlp.model.building import build_pipeline
    from kemlp.model.pipeline import Pipeline
    from kemlp.model.rules import Rules, load_rules
    from kemlp.training.graph import GraphTraining
    from kemlp.training.sensors import SensorTraining
else:
    __getattr__ = lazily(
        __name__,
        {
            "build_pipeline": "model.building",
            "Pipeline": "model.pipeline",
            "Rules": "model.rules",
            "load_rules": "model.rules",
            "SensorTraining": "training.sensors",
            "GraphTraining": "training.graph",
        },
    )
