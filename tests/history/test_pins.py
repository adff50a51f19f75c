import pytest

from closurescan.history.pins import lagging_pins, new_pins
from closurescan.model.forecasts import ForecastCause, Outlook
from closurescan.model.results import Forecast


def pinned(library, version, set_version):
    links, set_links = f"{library} {version}", f"{library} {set_version}"
    pin = ForecastCause("a-1.0", library, links, set_links, "", ("a-1.0",), "a.drv")
    return Forecast(Outlook.EXPOSED, causes=(pin,))


@pytest.mark.parametrize("library", ["numpy", "h5py", "urllib3"])
def test_a_digit_in_a_name_is_no_part_of_its_release(library):
    before = pinned(library, "2.1", "3.0")
    assert new_pins(before, pinned(library, "1.26", "3.0"))
    assert lagging_pins(before, pinned(library, "2.1", "4.0"))
    assert not new_pins(before, pinned(library, "2.0", "3.0"))
    assert not lagging_pins(before, pinned(library, "2.1", "3.1"))
