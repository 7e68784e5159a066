"""What can go wrong, and the exit code that each kind gives the command line."""


class TunerError(Exception):
    """A check failed, or a problem could not be tuned."""

    exit_code = 1


class InputError(TunerError, ValueError):
    """A config, a results file or an argument is not usable."""

    exit_code = 2


class NoGpuError(TunerError):
    """There is no GPU, or its driver or libraries do not work."""

    exit_code = 3


class NotTunedError(TunerError):
    """A problem has no result, where one was required."""


class FieldError(InputError):
    """An input error that one named field caused, so that a config can point at its line."""

    def __init__(self, field: str, reason: str) -> None:
        super().__init__(f"{field}: {reason}")
        self.field = field
        self.reason = reason


class PlanError(TunerError):
    """The library refused to run a plan. The device is still usable."""


class PartlyRunError(PlanError):
    """A step was refused after others had run, so the output may no longer be as it was."""


class UnsteadyError(PlanError):
    """A plan gave different bits on the same data."""


class OutOfMemoryError(TunerError):
    """A problem does not fit in the device's free memory."""


class DeviceError(TunerError):
    """The device faulted. Nothing more can run in this process."""
