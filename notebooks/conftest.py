"""For `pytest --nbval`, which here also draws each live figure at every end of its controls."""

import os

import pytest

os.environ["UQLIB_PROGRESS"] = "0"  # whether a bar appears depends on the machine's speed


def pytest_addoption(parser):
    text = "also record the widgets in build/live, which spares the book its own execution"
    parser.addoption("--keep-frames", action="store_true", help=text)


@pytest.hookimpl(tryfirst=True)
def pytest_runtest_call(item):
    if getattr(item, "cell_num", None) == 0:
        arguments = item.path.name, item.config.getoption("--keep-frames")
        kernel = item.parent.kernel
        reply = kernel.kc.execute(f"__import__('recorder').watch{arguments}", reply=True)
        assert reply["content"]["status"] == "ok", reply["content"]
