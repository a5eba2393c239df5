"""The tests' own PATH, which keeps them from taking a program for granted."""

import shutil

import pytest

from tests.support import parts


@pytest.fixture(scope="module")
def curl():
    return parts.program("curl")


def test_a_program_is_on_the_path_only_once_it_is_asked_for():
    assert shutil.which("sudo") is None
    parts.program("sudo")
    assert shutil.which("sudo")


@pytest.mark.parametrize("turn", ["first", "second"])
def test_what_a_shared_fixture_asked_for_reaches_each_of_its_tests(curl, turn):
    assert shutil.which("curl")


def test_what_other_tests_asked_for_is_gone_and_the_base_is_there():
    names = ["sudo", "curl", "git", "python3", "sh"]
    assert list(filter(shutil.which, names)) == ["git", "python3", "sh"]
