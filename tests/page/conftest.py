from contextlib import ExitStack

import pytest
from support import scene

SMALL_DESKTOP = (900, 640)  # painting in software is most of these tests' time


@pytest.fixture(scope="module")  # Playwright holds the thread's event loop, which other modules' tests need
def chromium(tmp_path_factory):
    """Its own fake camera shows one face, rolled by 15 degrees, under a sensor's changing noise."""
    from browser import launched  # which skips the test if Playwright is missing

    still = scene((320, 220, 1.5, 15))
    with launched([still, still ^ 2, still ^ 4], tmp_path_factory.mktemp("camera")) as browser:
        yield browser


@pytest.fixture
def visit(chromium, server):
    """Opens the page, with the stand-in cameras of cameras.js showing a picture."""
    from browser import visiting
    from user import STAND_IN_CAMERAS, User

    with ExitStack() as stack:

        def visit(picture=None, url=server.url, scripts=(), size=SMALL_DESKTOP, **options):
            page = stack.enter_context(visiting(chromium, url, size, [STAND_IN_CAMERAS, *scripts], **options))
            user = User(page)
            if picture is not None:
                user.show(picture)
            return user

        yield visit
