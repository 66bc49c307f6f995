"""The web page, used in Chromium as a reader would."""

import random
import re
import shutil
import xml.etree.ElementTree as ET
from functools import cache

import pytest
from classes import SVG, compiled
from playwright.sync_api import sync_playwright

import extforge
from extforge.ext import algebra

HOSTILE = r"</script><script>alert(1)</script> \input{x} & $ /* DATA */"
KNOWN = ["published", "hidden h1 * h0^3 h4 = Pc0\n"]
POWERS = str.maketrans("⁰¹²³⁴⁵⁶⁷⁸⁹", "0123456789")


@cache
def ext(name, stem):
    return extforge.resolve(name, stem=stem)


@cache
def html(name, stem, is_known=False):
    return ext(name, stem).chart("html", **({"known": KNOWN, "title": HOSTILE} if is_known else {}))


@pytest.fixture(scope="module")
def browser():
    if (path := shutil.which("chromium")) is None:
        pytest.skip("there is no chromium on the PATH")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=path)


@pytest.fixture
def visit(browser, tmp_path):
    context, events, path = browser.new_context(), [], tmp_path / "chart.html"

    def opened(text, size=(1280, 720)):
        path.write_text(text, encoding="utf-8")
        page = context.new_page()
        page.set_viewport_size(dict(zip(("width", "height"), size, strict=True)))
        for name in ("pageerror", "dialog", "request"):
            page.on(name, lambda event: events.append(event))
        page.goto(path.as_uri())
        return page

    yield opened
    context.close()
    assert {getattr(event, "url", event) for event in events} == {path.as_uri()}


def search(page, text):
    page.fill("#search", text)
    page.press("#search", "Enter")
    return page.inner_text("#details")


def place(page, n, s):
    x, y = page.evaluate(f"[view.x({n}), view.y({s})]")
    return x, y + page.locator("canvas").bounding_box()["y"]


def test_the_search_selects_the_class_that_was_asked_for_or_none(visit):
    page = visit(html("S_2", 46))
    for text, heading in [
        ("g^2", "g² = x_40_8_0"), ("g2", "g2 = x_44_4_0"), ("x_20_4_0 h1", "h1 g = x_21_5_0"),
        ("h0 g", "h0 g = x_20_5_0"), ("h3^2", "h3² = x_14_2_0"), ("f0", "f0 = x_18_4_0"),
        ("h_4", "h4 = x_15_1_0"), (" h₄ ", "h4 = x_15_1_0"), ("h₀h₃²", "h0 h3² = x_14_3_0"),
        ("x_18_4_0 − x_18_4_1", "h0² h2 h4 + f0 = x_18_4_0 + x_18_4_1"), ("h0 h1", "0"),
        (r"\Delta h_1 d_0", "Δh1d0 = x_39_9_0"), ("P^2 d_0", "P2d0 = x_30_12_0"),
        ("(14, 4)", "d0 = x_14_4_0"), ("18 4", "Ext has dimension 2 at (18, 4)"),
    ]:  # fmt: skip
        assert search(page, text).splitlines()[0] == heading
    for text in (
        "g^3",
        "x_4_1_0",
        "h0 + h1",
        "gg",
        "h0 +",
        "<h0,h1,h0>",
        "constructor",
        "(" * 9999,
    ):
        assert search(page, text).startswith("No class is selected")
        assert page.evaluate("selection") is None


@pytest.mark.slow
@pytest.mark.parametrize(("name", "stem"), [("S_2", 46), ("S_3", 60), ("C2", 20)])
def test_the_page_reads_and_multiplies_as_eval_does(name, stem, visit):
    own, page, chance = ext(name, stem), visit(html(name, stem)), random.Random(name)
    factors = [row[0] for row in ext("S_3" if name == "S_3" else "S_2", stem).names()]
    classes = [x for at in own.table() for x in own.basis(*at)]
    texts = [str(x) for x in classes]
    for y, x in zip(chance.choices(factors, k=400), chance.choices(classes, k=400), strict=True):
        term = f"x_{x.n}_{x.s}_{x.vector.argmax()}"
        texts += [f"{y} * ({x})", f"{term} {y}"] if name != "C2" else [f"{y} * {term}"]
    found = page.evaluate(
        "texts => texts.map(text => { try { return find(text).vector } catch { return null } })",
        texts,
    )
    for text, vector in zip(texts, found, strict=True):
        try:
            expected = own[text].vector.tolist()
        except extforge.ExtforgeError:
            expected = None
        # A lone number is a stem, and two unnamed classes are not multiplied.
        assert vector == expected or (vector is None and (text == "1" or text.count("x_") > 1)), (
            text
        )


def test_past_the_named_stems_it_has_only_the_products_by_filtration_one(visit, monkeypatch):
    monkeypatch.setattr(algebra, "last_short_stem", lambda _: 15)
    page = visit(extforge.resolve("S_2", stem=40).chart("html"))
    assert search(page, "d0^2").startswith("d0² = x_28_8_0")
    assert search(page, "h1 h5").startswith("x_32_2_0")
    assert "does not hold that product" in search(page, "g^2")


def test_every_fate_is_the_one_that_python_gives(visit):
    sphere, page = ext("S_2", 46), visit(html("S_2", 46, True))
    sequence = sphere.adams(KNOWN)
    classes = [x for at in sphere.table() for x in [*sphere.basis(*at), sum(sphere.basis(*at))]]
    found = page.evaluate(
        "xs => xs.map(x => describe(x, page)[1].flat())"
        ".map(parts => parts.map(y => y.vector ? byName(y) : y).join(''))",
        [{"n": x.n, "s": x.s, "vector": x.vector.tolist()} for x in classes],
    )
    for x, panel in zip(classes, found, strict=True):
        fate = sequence.fate(x).split(", and ends")[0]
        if threat := re.search(r"an unknown d\d+ may hit", fate):
            fate = threat[0].capitalize()
        plain = re.sub("[⁰¹²³⁴⁵⁶⁷⁸⁹]+", lambda m: "^" + m[0].translate(POWERS), panel)
        assert ("It survives" if fate.endswith("survives") else fate) in plain


def test_the_panel_says_what_is_not_computed_and_lists_only_what_is_on_the_page(visit):
    plain = visit(extforge.resolve("S_2", stem=20).chart("html"))
    assert "d2(h4) is unknown: it is not computed" in search(plain, "h4")
    page = visit(html("S_2", 46, True))
    assert page.inner_text("h1") == HOSTILE
    assert "h4 · h1 = h1 h4" in search(page, "h1")
    page.select_option("#page", label="E3")
    assert "h4" not in page.inner_text("#details")
    assert "d2(h4) = h0 h3²\nSo it is not on E3." in search(page, "h4")
    page.click("#details >> text=h0 h3²")
    assert "It is hit: d2(h4) = h0 h3²" in page.inner_text("#details")
    assert "Hidden extension: h1 · h0³ h4 = Pc0" in search(page, "h0^3 h4")
    assert re.findall(r"d\w", page.inner_text("#legend").replace("hidden", "")) == ["d₃", "d₄"]


def test_the_address_holds_the_state_and_back_undoes_a_step(visit):
    page = visit(html("S_2", 46, True))
    search(page, "g")
    page.select_option("#page", label="E∞")
    search(page, "d0")
    address, seen = page.url, place(page, 14, 4)
    page.go_back()
    assert page.inner_text("#details strong") == "g = x_20_4_0"
    page.go_back()
    assert page.evaluate("page.name") == "E2"
    page.goto(address)
    page.reload()
    assert (page.evaluate("page.name"), page.inner_text("#details strong")[:2]) == ("E∞", "d0")
    assert place(page, 14, 4) == pytest.approx(seen, abs=1)
    page.goto(address.partition("#")[0] + "#page=9&view=1,x&class=%3Cb%3E")
    assert page.evaluate("[page.name, selection]") == ["E2", None]


def test_the_mouse_and_the_keys(visit):
    page = visit(html("S_2", 46))
    before, width = place(page, 17, 4), page.evaluate("view.across")
    page.mouse.move(*before)
    page.mouse.wheel(0, -400)
    page.wait_for_function(f"view.across > {1.5 * width}")
    page.mouse.down()
    page.mouse.move(before[0] - 90, before[1] - 40, steps=3)
    page.mouse.up()
    assert place(page, 17, 4) == pytest.approx((before[0] - 90, before[1] - 40), abs=2)
    assert page.is_hidden("#panel")
    page.fill("#search", "g")
    page.mouse.click(*place(page, 17, 4))
    for key, heading in [("ArrowUp", "h0 e0"), ("ArrowDown", "e0"), ("ArrowRight", "f0")]:
        page.keyboard.press(key)
        assert page.inner_text("#details strong").startswith(f"{heading} =")
    for _ in range(2):
        page.press("#search", "Enter")
        assert page.inner_text("#details strong").startswith("g =")
        page.keyboard.press("Escape")
        assert page.is_hidden("#panel")
    page.press("canvas", "?")
    assert "Step to the next dot" in page.inner_text("#help")


@pytest.mark.parametrize("size", [(667, 375), (375, 667)])
def test_on_a_phone_the_panel_leaves_its_class_in_sight_and_closes(size, visit):
    page = visit(html("S_2", 46), size)
    search(page, "e0")
    (x, y), box = place(page, 17, 4), page.locator("canvas").bounding_box()
    assert page.evaluate(f"document.elementFromPoint({x}, {y}).tagName") == "CANVAS"
    assert min(box["width"], box["height"]) > 200
    page.click("#close")
    assert page.is_hidden("#panel")


def test_a_flat_chart_fills_the_window_with_dots_that_can_be_seen(visit):
    page = visit(html("S_3", 120))
    assert page.evaluate("view.radius(page.dots[0])") >= 3
    top = page.evaluate("Math.min(...page.dots.filter(x => x.n).map(x => view.y(x.s)))")
    assert 0 < top < 100


def test_the_view_is_saved_as_svg_and_tikz(visit, tmp_path):
    page = visit(html("S_2", 46, True))
    search(page, "P2d0")
    for button in ("svg", "tikz"):
        with page.expect_download() as download:
            page.click(f"#{button}")
        download.value.save_as(tmp_path / download.value.suggested_filename)
    svg, tex = ET.parse(tmp_path / "chart.svg"), (tmp_path / "chart.tex").read_text()
    texts = {text.text for text in svg.iter(f"{SVG}text")}
    assert ("P²d₀" in texts, "h₁" in texts, svg.find(f"{SVG}title").text) == (True, False, HOSTILE)
    assert tex.count("circle[") == len(list(svg.iter(f"{SVG}circle"))) > 20
    assert compiled(tex, tmp_path) == 1


def test_a_motivic_page_shows_weights_and_powers_of_tau(visit):
    page = visit(extforge.resolve("S_2", motivic=True, max_t=52).chart("html"))
    for text, lines in [
        ("h0^2 h2", ["τ h1³ = τ x_3_3_0", "Stem 3, filtration 3, weight 2"]),
        ("h2", ["h2 = x_3_1_0", "Stem 3, filtration 1, weight 2", "No power of τ kills it."]),
        ("h1^7", ["h1⁷ = x_7_7_0", "Stem 7, filtration 7, weight 7", "τ kills it."]),
        (r"\tau^2 c_0 h_1", ["τ² h1 c0 = τ^2 x_9_4_0"]), ("tau h1^4", ["0"]), ("h1^2 τc0", ["0"]),
        ("h0^2 h2 + τh1^3", ["0"]), ("h1 τg", ["h1 τg = x_21_5_0"]),
        ("x_43_9_0", ["x_43_9_0", "Stem 43, filtration 9, weight 26", "τ³ kills it."]),
        ("τ x_43_9_0", ["τ x_43_9_0", "Stem 43, filtration 9, weight 25", "τ² kills it."]),
    ]:  # fmt: skip
        assert search(page, text).splitlines()[: len(lines)] == lines
    assert "h0 · h0 h2 = τ h1³" in search(page, "h0 h2")
    page.get_by_role("button", name="τ h1³").first.click()
    page.evaluate("restore()")
    assert "weight 2" in page.inner_text("#details")
    assert "different weights" in search(page, "h0^2 h2 + h1^3")
    assert "↗ h1-tower" in page.inner_text("#legend")
    assert 'fill="#d32f2f"' in page.evaluate("(fit(), asSvg(view, page))")
