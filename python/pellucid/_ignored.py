"""Functions that programs written for onnxruntime call, and that have nothing to do here."""


def set_default_logger_severity(severity: int, /) -> None:
    """Pellucid keeps no log."""


def set_default_logger_verbosity(verbosity: int, /) -> None:
    """Pellucid keeps no log."""


def set_default_logger_callback(callback: object, severity: int = 2) -> None:
    """Pellucid keeps no log."""


def set_global_thread_pool_sizes(
    intra_op_num_threads: int = 0, inter_op_num_threads: int = 0
) -> None:
    """Each session's own `intra_op_num_threads` decides."""


def disable_telemetry_events() -> None:
    """Pellucid has no telemetry."""


def enable_telemetry_events() -> None:
    """Pellucid has no telemetry."""


def preload_dlls(
    cuda: bool = True, cudnn: bool = True, msvc: bool = True, directory: str | None = None
) -> None:
    """Pellucid loads no further library."""
