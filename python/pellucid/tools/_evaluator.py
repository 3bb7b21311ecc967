"""The reference evaluator, with onnx-extended's parameters."""

from collections.abc import Mapping, Sequence
from typing import Any

from numpy.typing import ArrayLike, NDArray

from pellucid._models import Model
from pellucid._reference import ReferenceEvaluator


class CReferenceEvaluator(ReferenceEvaluator):
    """Runs a whole model on the plain kernels. `verbose` has no effect."""

    def __init__(
        self,
        proto: Model,
        opsets: Mapping[str, int] | None = None,
        functions: Sequence[object] | None = None,
        verbose: int = 0,
        new_ops: Sequence[object] | None = None,
        save_intermediate: str | None = None,
    ) -> None:
        _refuse(
            opsets=opsets, functions=functions, new_ops=new_ops, save_intermediate=save_intermediate
        )
        super().__init__(proto)

    def run(
        self,
        output_names: Sequence[str] | None,
        feed_inputs: Mapping[str, ArrayLike],
        attributes: Mapping[str, object] | None = None,
    ) -> list[NDArray[Any]]:
        """Computes the named values, which may be intermediate ones, or all outputs."""
        _refuse(attributes=attributes)
        return super().run(output_names, feed_inputs)


def _refuse(**parameters: object) -> None:
    for name, value in parameters.items():
        if value:
            raise NotImplementedError(
                f"{name} is not supported: this evaluator runs a whole model on Pellucid's kernels"
            )
