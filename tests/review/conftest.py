import pytest
from review.browsers import BROWSERS, DESKTOP, PROGRAMS


@pytest.fixture(scope="package", params=list(BROWSERS))
def browser(request):
    if not PROGRAMS[request.param]:
        pytest.skip(f"needs {request.param}")
    with BROWSERS[request.param]() as new_tab:
        yield new_tab


@pytest.fixture
def visit(browser):
    """Opens an address in a new tab, which must end with no error and no outside request."""
    tabs = []

    def visit(url, size=DESKTOP):
        tabs.append(browser(size))
        tabs[-1].open(url)
        return tabs[-1]

    yield visit
    for tab in tabs:
        tab.close()
    assert [fault for tab in tabs for fault in tab.faults] == []
