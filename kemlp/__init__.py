"""KEMLP (Gürel et al., 2021): a main model and weak sensors, joined by logic rules in a factor graph."""

from typing import TYPE_CHECKING

from robustlab.runtime.exports import lazily

__all__ = [
    "CertifiedPipeline",
    "GraphTraining",
    "LocalTraining",
    "Pipeline",
    "Rules",
    "SensorTraining",
    "build_certified_pipeline",
    "build_pipeline",
    "load_rules",
]

if TYPE_CHECKING:
    from kemlp.model.building import build_certified_pipeline, build_pipeline
    from kemlp.model.certified import CertifiedPipeline
    from kemlp.model.pipeline import Pipeline
    from kemlp.model.rules import Rules, load_rules
    from kemlp.training.graph import GraphTraining
    from kemlp.training.local import LocalTraining
    from kemlp.training.sensors import SensorTraining
else:
    __getattr__ = lazily(
        __name__,
        {
            "build_pipeline": "model.building",
            "build_certified_pipeline": "model.building",
            "CertifiedPipeline": "model.certified",
            "LocalTraining": "training.local",
            "Pipeline": "model.pipeline",
            "Rules": "model.rules",
            "load_rules": "model.rules",
            "SensorTraining": "training.sensors",
            "GraphTraining": "training.graph",
        },
    )
