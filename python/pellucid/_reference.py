"""Running a model on the plain kernels."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from pellucid._models import Model, load_engine
from pellucid._options import GraphOptimizationLevel, SessionOptions


class ReferenceEvaluator:
    """Runs the graph as written, node by node, on plain loops: the judge of a doubtful result."""

    def __init__(self, model: Model) -> None:
        options = SessionOptions(graph_optimization_level=GraphOptimizationLevel.ORT_DISABLE_ALL)
        self._engine = load_engine(model, options._to_native())

    @property
    def input_names(self) -> list[str]:
        """The inputs that every run needs."""
        return [name for name, _, _ in self._engine.inputs()]

    @property
    def output_names(self) -> list[str]:
        """The model's outputs."""
        return [name for name, _, _ in self._engine.outputs()]

    def run(
        self, output_names: Sequence[str] | None, feed_inputs: Mapping[str, ArrayLike]
    ) -> list[NDArray[Any]]:
        """Computes the named values, or all outputs, as `InferenceSession.run` does."""
        return self._engine.run_reference(output_names, feed_inputs)
