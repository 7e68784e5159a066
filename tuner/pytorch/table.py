"""The tables that switched modules and `use_tables` share, one on each GPU."""

from functools import cache

from tuner import backends
from tuner.core.plans.plan import DEFAULT
from tuner.pytorch.usage import UNBEATEN, Fate
from tuner.runtime.device_table import DeviceTable
from tuner.runtime.routes import Route
from tuner.runtime.tables import Tables


@cache
def table_on(tables: Tables, index: int) -> DeviceTable:
    table = DeviceTable(tables, backends.open_backend(index), "prefer")
    table.keep()  # A captured graph may use its kernels for as long as the process lasts.
    if tables.rows or tables.layers:
        table.dispatcher.warn_of_lost_gain("torch")
    return table


def lack_of_gain(route: Route) -> Fate | None:
    """Returns why PyTorch's own product is as good as the route's, if it is."""
    if not route.ways:
        return Fate(route.miss, is_miss=True)
    return UNBEATEN if route.ways[0].plan is DEFAULT else None
