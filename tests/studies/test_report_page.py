"""The page in a real browser, with many rows, long names, two test sets and a failed cell."""

import os
from itertools import product

import numpy as np
import pytest

from tests.helpers import dehaze, hazed, photo, save
from tests.studies.browser import CHROMIUM, browser
from tests.studies.made_up import add_test_set, edit_result, made_up

pytestmark = pytest.mark.skipif(not CHROMIUM or os.name != "posix", reason="needs chromium on the PATH")
PHOTO = ".gallery:has(.zoom)"


@pytest.fixture(scope="module")
def page(tmp_path_factory):
    folder, rng = tmp_path_factory.mktemp("page"), np.random.default_rng(0)
    choices = product(("none", "a_very_long_name_with_no_place_to_break_it_" * 2), ("l1", "fusion"), range(3))
    rows = [({"attention": a, "loss": b, "recipe.lr": c}, rng.normal(20 + c, 0.1, 2)) for a, b, c in choices]
    cells = made_up(rows, folder / "study").cells
    for cell in cells:
        add_test_set(cell, "O-HAZE", "a", -4)
    edit_result(cells[5], status="failed", error="RuntimeError: " + "out of memory " * 20)
    save(folder / "photos/street.jpg", hazed(photo("street", (120, 1600))))
    dehaze("report", folder / "study", "--photos", folder / "photos")
    return folder / "study/report/report.html"


@pytest.fixture(scope="module")
def tab(tmp_path_factory):
    with browser(tmp_path_factory.mktemp("profile")) as tab:
        yield tab


@pytest.mark.parametrize(("width", "scheme"), [(1280, "light"), (390, "dark")])
def test_the_page_answers_first_fits_the_screen_and_needs_no_network(page, tab, width, scheme):
    tab.open(page, width, scheme)
    assert "is better than the baseline" in tab.value("one('h1').nextElementSibling.innerText")
    assert tab.value("one('.forest').offsetTop < one('.table').offsetTop")
    assert tab.value("all('.forest').map((each) => each.querySelectorAll('.value').length)") == [11 + 4] * 2
    assert "failed" in tab.value("one('#problems').nextElementSibling.innerText")
    assert tab.value("document.documentElement.scrollWidth") <= width
    heights = tab.value("all('svg text').map((each) => each.getBoundingClientRect().height).filter(Boolean)")
    assert min(heights) >= 12
    cut_off = tab.value("all('.table[open] .scroll').map((each) => each.scrollWidth > each.clientWidth + 1)")
    assert tab.value("all('.table[open] .more').map((each) => !each.hidden)") == cut_off
    assert any(cut_off) or width > 1000
    background = tab.value("getComputedStyle(document.body).backgroundColor")
    assert (background == "rgb(255, 255, 255)") == (scheme == "light")
    assert {each["request"]["url"][:5] for each in tab.heard("Network.requestWillBeSent")} <= {"file:", "data:"}
    assert not tab.heard("Runtime.exceptionThrown")


def test_no_point_hides_another_and_tables_and_plots_use_the_same_names(page, tab):
    tab.open(page, 1280)
    places = np.array(
        tab.value("all('.point > *').map((each) => each.getBoundingClientRect()).map((at) => [at.x, at.y])")
    )
    distances = np.abs(places[:, None] - places).max(2) + 99 * np.eye(len(places))
    assert distances.min() >= 8
    in_table = tab.value(
        "[...one('table').querySelectorAll('td:first-child')].map((each) => each.firstChild.textContent)"
    )
    assert (
        tab.value("[...one('.curves').querySelectorAll('figcaption')].map((each) => each.textContent)") == in_table[:-1]
    )
    assert tab.value("one('table small').textContent") == "baseline"


def test_any_two_versions_can_be_compared_at_full_size(page, tab):
    tab.open(page, 1280)
    tab.value(f"(one('{PHOTO} select').selectedIndex = 2, all('{PHOTO} .versions button')[5].click())")
    for side, place in ((".left", 2), (".right", 5)):
        assert tab.value(f"one('{PHOTO} {side}').src === all('{PHOTO} [data-whole]')[{place}].dataset.whole")
    assert 1100 < tab.value(f"one('{PHOTO} .right').width") < 1280
    tab.value(f"one('{PHOTO} .zoom').click()")
    assert tab.value(f"[one('{PHOTO} .right').width, one('{PHOTO} .right').naturalWidth]") == [1600, 1600]
    assert tab.value(f"one('{PHOTO} .frame').scrollLeft") > 100


def test_a_sideways_swipe_moves_the_handle_and_a_vertical_one_scrolls(page, tab):
    tab.open(page, 390)
    at = "Number(one('.handle').getAttribute('aria-valuenow'))"
    tab.swipe(".handle", 6, -150)
    assert tab.value(at) == 50
    tab.swipe(".handle", 80, 0)
    assert tab.value(at) > 65
