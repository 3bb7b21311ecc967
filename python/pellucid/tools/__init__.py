"""The analysis helpers of onnx-extended and onnx-array-api, under the same names."""

from pellucid.tools._evaluator import CReferenceEvaluator
from pellucid.tools._files import example_path, ort_optimized_model
from pellucid.tools._frames import _process_shape, js_profile_to_dataframe, ort_profile
from pellucid.tools._merging import merge_ort_profile
from pellucid.tools._plots import plot_ort_profile, plot_ort_profile_timeline
from pellucid.tools._text import html_diff, onnx_simple_text_plot, text_diff
from pellucid.tools._timing import measure_time, unit_test_going

__all__ = [
    "CReferenceEvaluator",
    "_process_shape",
    "example_path",
    "html_diff",
    "js_profile_to_dataframe",
    "measure_time",
    "merge_ort_profile",
    "onnx_simple_text_plot",
    "ort_optimized_model",
    "ort_profile",
    "plot_ort_profile",
    "plot_ort_profile_timeline",
    "text_diff",
    "unit_test_going",
]
