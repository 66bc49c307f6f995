"""Charts in each format, the web page in Chromium, and job files with every stage."""

import json
import os
import re
import shutil
import xml.etree.ElementTree as ET

import jsonschema
import pytest
from classes import SVG, Linear, basis, dots, key, multipliers
from playwright.sync_api import sync_playwright
from support import finish, refusal, run, shared, start, write_module

import extforge

HOSTILE = r"<script>alert(1)</script> \input{x} & $"


@pytest.fixture(scope="module")
def sphere():
    fields = extforge.Module("S_2").json() | {"name": HOSTILE}
    found = extforge.resolve(fields, stem=24, max_s=12)
    found.d2()
    return found


def test_the_svg_has_every_class_product_and_differential(sphere):
    svg = sphere.chart()
    assert sorted(map(key, dots(svg))) == basis(sphere)
    maps = {f"h{i}": multipliers(sphere.products())[2**i - 1, 1, 0] for i in range(3)}
    paths = [p for p in ET.fromstring(svg).iter(f"{SVG}path") if not p.get("stroke-dasharray")]
    for kind, linear in (maps | {"d2": Linear(sphere.d2())}).items():
        terms = sum(len(image or ()) for image in linear.images.values())
        assert sum(path.get("class") == kind for path in paths) == terms > 0
    assert HOSTILE in ET.fromstring(svg).find(f"{SVG}text").text
    assert sphere._repr_svg_() == svg


def test_the_third_page_shows_no_unknown_class_as_surviving(sphere):
    third = dots(sphere.chart(page=3))
    assert {"x_15_1_0", "x_14_3_0", "x_17_4_0", "x_16_6_0"} & third.keys() == set()
    assert not third["x_14_4_0"]
    for name, is_open in third.items():
        n, s, _ = key(name.split(" + ")[0])
        assert is_open == ((s > 10 and n > 0) or (n == 24 and s > 1))


def test_a_d2_that_is_saved_for_part_of_the_range_leaves_the_rest_open():
    found = extforge.resolve("S_2", stem=24, max_s=12)
    assert not any(dots(found.chart()).values())
    found.d2(stem=16)
    drawn = dots(found.chart())
    assert (drawn["x_15_1_0"], drawn["x_17_4_0"], drawn["x_16_6_0"]) == (False, True, True)


def test_seqsee_json_is_valid_and_tex_keeps_text_as_text(sphere):
    tex = sphere.chart("tex")
    assert tex.count("circle[") == len(basis(sphere))
    assert r"\input" not in tex
    assert tex.count("{") == tex.count("}")
    schema = json.loads(shared("data/seqsee-schema.json").read_text())
    for found in (sphere, extforge.resolve("C3v1[-7]", max_t=40), extforge.resolve("C4", stem=9)):
        chart = json.loads(found.chart("json"))
        jsonschema.Draft7Validator(schema).validate(chart)
        assert sorted(map(key, chart["nodes"])) == basis(found)
        assert {edge.get("target", edge["source"]) for edge in chart["edges"]} <= set(
            chart["nodes"]
        )
        assert "<script" not in json.dumps(chart)


def test_the_web_page_pans_zooms_searches_and_shows_products(sphere, tmp_path):
    if (browser := shutil.which("chromium")) is None:
        pytest.skip("there is no chromium on the PATH")
    (path := tmp_path / "chart.html").write_text(sphere.chart("html"), encoding="utf-8")
    with sync_playwright() as playwright:
        page, events = playwright.chromium.launch(executable_path=browser).new_page(), []
        for name in ("pageerror", "dialog", "request"):
            page.on(name, lambda event: events.append(event))
        page.goto(path.as_uri())
        assert page.inner_text("h1").startswith(HOSTILE)

        def place(n, s):
            x, y = page.evaluate(f"[toX({n}), toY({s})]")
            return x, y + page.locator("canvas").bounding_box()["y"]

        before, width = place(17, 4), place(18, 4)[0] - place(17, 4)[0]
        page.mouse.move(*before)
        page.mouse.wheel(0, -400)
        page.wait_for_function(f"view.cell > {1.5 * width}")
        assert place(17, 4) == pytest.approx(before, abs=2)
        page.mouse.down()
        page.mouse.move(before[0] - 90, before[1] - 40, steps=3)
        page.mouse.up()
        assert place(17, 4) == pytest.approx((before[0] - 90, before[1] - 40), abs=2)
        assert page.is_hidden("#details")
        page.mouse.click(*place(17, 4))
        assert re.match(
            r"e0 = x_17_4_0.*h0 · x = x_17_5_0.*d2 x = x_16_6_0.*range: h4",
            page.inner_text("#details"),
            re.S,
        )
        page.click("#details >> text=x_16_6_0")
        assert page.inner_text("#details strong") == "x_16_6_0"
        for text, shown in [
            ("Ph1", "Ph1 = x_9_5_0"),
            ("18, 4, 1", "x_18_4_1"),
            ("x_4_1_0", "no class"),
        ]:
            page.fill("#search", text)
            page.press("#search", "Enter")
            assert shown in page.inner_text("#details")
        assert [event.url for event in events] == [path.as_uri()]


def test_a_job_file_runs_every_kind_of_stage(tmp_path):
    write_module(tmp_path / "m.json", {"x0": 0, "x1": 1}, "Sq1 x0 = x1")
    (job := tmp_path / "job.toml").write_text(
        'module = "m.json"\nstore = "m.zarr"\nstem = 16\nunit = "s.zarr"\nproducts = "All"\n'
        'stages = ["resolve", "prune", "products", "massey", "maps", "d2", "chart"]\n'
        'massey = ["h1", "h0", "x_0_0_0"]\nmaps = [["s.zarr", "x0 -> x0"]]\n'
        'chart = ["svg", ".HTML"]'
    )
    run("run", job, ranks=2)
    moore = extforge.resolve("C2", stem=16)
    expected = {
        "m-products.csv": moore.products(all=True),
        "m-massey-1.csv": moore.massey("h1", "h0", "x_0_0_0"),
        "m-map-1.csv": moore.induced_map(extforge.load(tmp_path / "s.zarr"), "x0 -> x0"),
        "m-d2.csv": moore.d2(),
    }
    for name, table in expected.items():
        assert (tmp_path / name).read_text() == table.csv()
    assert dots((tmp_path / "m.svg").read_text()) == dots(moore.chart())
    assert (tmp_path / "m.html").exists()
    assert "must end in" in refusal("chart", tmp_path / "m.zarr", "-o", tmp_path / "m.png")
    assert "cannot write" in refusal("d2", tmp_path / "m.zarr", "-o", tmp_path / "no" / "d2.csv")
    job.write_text('module = "S_3"\nstore = "t.zarr"\nstem = 9\nstages = ["resolve", "d2"]')
    assert "only at p = 2" in refusal("run", job)
    assert not (tmp_path / "t.zarr").exists()


def test_an_output_that_is_a_pipe_or_a_link_is_written_to_and_not_replaced(small_store, tmp_path):
    os.mkfifo(pipe := tmp_path / "pipe")
    (link := tmp_path / "link.csv").symlink_to(tmp_path / "real.csv")
    process = start("products", small_store, "-o", pipe)
    text = pipe.read_text()
    finish(process)
    run("products", small_store, "-o", link)
    assert (pipe.is_fifo(), link.is_symlink()) == (True, True)
    assert text == link.read_text() == extforge.load(small_store).products().csv()
