"""The long tests have the fixtures of the commands' tests."""

from tests.tools.conftest import *  # noqa: F403
