"""Charts in each format, and job files with every stage."""

import json
import os
import xml.etree.ElementTree as ET
from collections import Counter

import jsonschema
import pytest
from classes import SVG, Linear, basis, compiled, dots, key, multipliers
from matplotlib.figure import Figure
from matplotlib.image import imread
from support import finish, refusal, run, shared, start, write_module

import extforge
from extforge.render.typesetting import label_as_unicode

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
        assert is_open == (n == 24 and s > 1)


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


def texts(svg):
    return [text.text for text in ET.fromstring(svg).iter(f"{SVG}text")]


def kinds(svg):
    return Counter(path.get("class") for path in ET.fromstring(svg).iter(f"{SVG}path"))


def test_a_part_of_a_range_uses_the_differentials_from_beyond_it(sphere):
    part = dots(sphere.chart(page=3, stem=16, min_stem=14, min_s=3))
    assert ("x_16_6_0" in part, any(part.values())) == (False, False)
    assert {key(name)[0] for name in part} == {14, 15, 16}
    assert min(key(name)[1] for name in part) == 3


def test_any_page_with_known_differentials_and_extensions(sphere):
    known = ["published", "hidden h1 * h0^3 h4 = Pc0\n"]
    for page in (2, 3, 4, "inf"):
        svg = sphere.chart(page=page, known=known, stem=20)
        rows = list(sphere.adams(known, stem=20).page(page))
        assert len(dots(svg)) == sum(int(dim) for _, _, dim, _ in rows)
        assert (kinds(svg)["d3"], kinds(svg)["hidden"]) == (2 * (page in (2, 3)), 1)
    assert dots(sphere.chart(page="inf"))["x_15_2_0"]


def test_labels_lines_title_and_caption_are_chosen(sphere):
    svg = sphere.chart(labels="all", lines=["h3", "d0"], title="Mine", caption="")
    assert {"Mine", "h₀ h₃²", "P²h₁", "h₃, d₀"} <= set(texts(svg))
    assert not any("Complete" in text for text in texts(svg))
    assert kinds(svg).keys() == {None, "h3", "d0", "d2"}
    generators = texts(sphere.chart(page=3, labels="generators"))
    assert ("h₀ h₄" in generators, "h₀² h₄" in generators) == (True, False)
    assert "g" not in texts(sphere.chart(labels="none"))
    for choice in ({"labels": "some"}, {"min_stem": 25}, {"lines": "h0 h1"}, {"page": 1}):
        with pytest.raises(extforge.ExtforgeError):
            sphere.chart(**choice)


def test_no_label_covers_a_dot_and_no_name_is_left_out():
    ext = extforge.resolve("S_2", stem=56)
    svg = ET.fromstring(ext.chart(labels="generators"))
    labels = [text for text in svg.iter(f"{SVG}text") if text.get("font-size") == "9"]
    centres = [(float(c.get("cx")), float(c.get("cy"))) for c in svg.iter(f"{SVG}circle")]
    for text in labels:
        x, y, across = float(text.get("x")), float(text.get("y")) - 3, 2.7 * len(text.text)
        assert not any(abs(a - x) < across + 1 and abs(b - y) < 5.5 for a, b in centres)
    # Q' is the sum of two named dots.
    assert {label_as_unicode(name) for name, *_ in ext.names() if name != "Q'"} <= {
        part for text in texts(ext.chart()) for part in text.split(" + ")
    }


def test_tex_compiles_and_a_large_chart_is_split_over_pages(sphere, tmp_path):
    tex = sphere.chart(
        "tex", page="inf", known="published", labels="all", caption=HOSTILE + " ν₂ é"
    )
    assert compiled(tex, tmp_path) == 1
    large = extforge.resolve("tmf2", stem=130, max_s=30)
    tex = large.chart("tex")
    assert tex.count("circle[") == len(basis(large))
    assert compiled(tex, tmp_path) == large.chart("pdf").count(b"/Type /Page ") == 3


@pytest.mark.slow
def test_pdf_and_png_are_drawn_and_replace_only_their_own_kind(small_store, tmp_path):
    for name in ("c.pdf", "c.PNG") * 2:
        run("chart", small_store, "-o", tmp_path / name, "--title", HOSTILE, "--lines", "none")
    pixels = imread(tmp_path / "c.PNG")
    svg = ET.fromstring(extforge.load(small_store).chart(title=HOSTILE, lines=[]))
    scale = pixels.shape[1] / float(svg.get("width"))
    for circle in svg.iter(f"{SVG}circle"):
        assert pixels[tuple(round(scale * float(circle.get(c))) for c in ("cy", "cx"))][0] < 0.1
    for name in ("other.pdf", "other.png"):
        Figure().savefig(tmp_path / name)
        assert "is no chart" in refusal("chart", small_store, "-o", tmp_path / name)


@pytest.mark.slow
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
    assert "must end in" in refusal("chart", tmp_path / "m.zarr", "-o", tmp_path / "m.gif")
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


def test_a_motivic_chart_shows_torsion_multiples_of_tau_and_towers(tmp_path):
    motivic = extforge.resolve("S_2", motivic=True, max_t=66)
    svg = ET.fromstring(motivic.chart(stem=44, max_s=22))
    fills = {dot.find(f"{SVG}title").text: dot.get("fill") for dot in svg.iter(f"{SVG}circle")}
    assert (fills["x_3_3_0"], fills["x_22_7_0"]) == ("black", "#d32f2f")
    assert {fills[f"x_43_9_{i}"] for i in range(motivic.dimension(43, 9))} == {"#2e7d32"}
    assert "x_4_4_0" not in fills

    small = {"stem": 8, "max_s": 9}
    chart = json.loads(motivic.chart("json", **small))
    styles = {(edge["source"], edge.get("target")): edge["attributes"] for edge in chart["edges"]}
    assert styles["x_3_2_0", "x_3_3_0"] == [{"color": "#e000e0"}]
    assert styles["x_2_2_0", "x_3_3_0"] == [{"color": "#000000"}]
    assert [ends for ends, style in styles.items() if {"arrowTip": "simple"} in style] == [
        ("x_3_3_0", None)
    ]
    # So near the edge, h1^4 and h1^5 could be all.
    assert "x_5_5_0" in motivic.chart(stem=5)
    assert motivic.chart("pdf", **small).startswith(b"%PDF")
    assert compiled(motivic.chart("tex", stem=24, max_s=12), tmp_path) == 1
    jsonschema.validate(chart, json.loads(shared("data/seqsee-schema.json").read_text()))
