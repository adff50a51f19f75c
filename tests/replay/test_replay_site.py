import re

import pytest

from examples.private_store import CUDA
from tests.support.browser import shown_packages, visiting


@pytest.mark.long
def test_the_site_of_two_nights(replay, browser, tmp_path):
    replay.cli("sweep", "python3Packages", "--label", "default")
    replay.cli("sweep", "python3Packages", *CUDA, "--label", "cuda")
    replay.cli("report", "-o", tmp_path, "--against", "default")
    with visiting(browser, tmp_path) as page:
        assert shown_packages(page) == ["jax", "jaxlib", "skorch", "torchvision"]
        assert {"jaxlib", "torch", "torchvision"} <= set(
            re.findall(r"\w+", page.inner_text(".causes"))
        )
        page.click("text=2 packages could not be checked")
        assert shown_packages(page) == ["aborts", "missingInput"]
        page.select_option("[name=verdict]", "at-risk")
        assert shown_packages(page) == ["jaxlib", "skorch", "torchvision"]
        page.fill("[name=text]", "packages.torchv")
        page.click(".rows li:visible a")
        assert "GCC 11" in page.text_content("svg")
        page.click("text=libstdc++ from GCC 11")
        assert "import torch, zmq" in page.inner_text("main")
