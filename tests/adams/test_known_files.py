"""Files of known differentials: as people type them, when they clash, in commands and in jobs."""

import re

import pytest
from support import contents, refusal, run

import extforge
from extforge import ExtforgeError

CLEAN = "d3(h0 h4) = h0 d0\npermanent g\nhidden h1 * h0^3 h4 = Pc0\n"


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("pages") / "s.zarr"
    extforge.resolve("S_2", stem=24, store=path).d2()
    return path


@pytest.mark.parametrize(
    "typed",
    [
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        "  D_3 ( h_0 h_4 )=h0d0   # Toda\n\n\tPermanent:  g\rHIDDEN h1·h0³h4=Ph1^0 Pc0",
        "d₃(h₀h₄) = h₀ d₀\nd_{3}(h0 h4) = h0 d0\npermanent g\nd3(r) = h1 d0^2\n",
    ],
)
def test_a_file_as_it_is_typed_gives_the_clean_result(typed, store, tmp_path):
    (file := tmp_path / "known.txt").write_bytes(typed.encode())
    sphere = extforge.load(store)
    expected = list(sphere.adams(CLEAN.splitlines()).differentials())
    assert list(sphere.adams(file).differentials()) == expected


@pytest.mark.parametrize(
    ("lines", "message"),
    [
        ("d3 h0 h4 = h0 d0", 'line 2): expected a line such as "d3('),
        ("d1(h4) = 0", "the differentials are d2 to"),
        ("d3(h0 h4) = h0^2 d0", "ends at (n, s) = (14, 5), but the value lies at (n, s) = (14, 6)"),
        ("d3(h0 hh) = 0", 'line 2): class "h0 hh": "hh" is no name'),
        ("d3(h0 h1) = 0", '"h0 h1" is zero in Ext'),
        ("permanent x_14_4_3", "there is no x_14_4_3"),
        ("hidden h1 * h3 = h1 h3", "ends in stem 8 above filtration 2"),
        ("d3(h4) = d0", "h4 does not live to E3, as d2(h4) = h0 h3^2"),
        ("d3(h0 h3^2) = 0", "h0 h3^2 does not live to E3, as d2(h4) = h0 h3^2"),
        ("d4(h2 h4) = h0 e0 h0", "does not live to E4, as d2(f0) = h0^2 e0"),
        ("permanent e0", "e0 does not live to E∞, as d2(e0) = h1^2 d0"),
        ("d2(h4) = 0", "contradicts what is computed, by which d2(h4) = h0 h3^2"),
        ("d2(h1) = h0^3", "by which d2(h1) = 0"),
        ("hidden h1 * h4 = Pc0", "h4 does not live to E∞"),
    ],
)
def test_a_line_that_cannot_hold_is_refused_with_its_place(lines, message, store):
    with pytest.raises(ExtforgeError, match=re.escape(message)) as caught:
        extforge.load(store).adams(f"permanent g\n{lines}\n")
    assert "line 1" not in str(caught.value)


def test_only_the_lines_that_clash_are_named(store, tmp_path):
    (file := tmp_path / "known.txt").write_text(
        "permanent g\nd3(h0 h4) = h0 d0\npermanent c1\npermanent h0^2 h4\npermanent h1 h4\n"
    )
    message = refusal("page", store, "--known", file, ranks=2)
    assert re.findall(r"line (\d)", message) == ["4", "2"]
    assert "by which h0^2 h4 does not live to E∞, as d3(h0^2 h4) = h0^2 d0" in message


@pytest.mark.slow
def test_the_command_prints_pages_and_differentials(store, tmp_path):
    (file := tmp_path / "known.txt").write_text(CLEAN)
    before, sequence = contents(store), extforge.load(store).adams(file)
    assert (
        run("page", store, "--page", 4, "--known", file, ranks=2).stdout == sequence.page(4).csv()
    )
    result = run("page", store, "--known", "published", "--differentials", "--names", "--stem", 15)
    assert result.stdout.splitlines() == [
        "r,n,s,source,target,status",
        "2,15,1,h4,h0 h3^2,computed",
        "3,15,2,h0 h4,h0 d0,given",
        "3,15,3,h0^2 h4,h0^2 d0,deduced",
    ]
    assert "known line(s) lie outside the range" in result.stderr
    for _ in range(2):
        run("page", store, "--page", "INF", "-o", tmp_path / "page.csv")
    assert contents(store) == before
    assert "from 2 upwards" in refusal("page", store, "--page", 1)
    assert "cannot read" in refusal("page", store, "--known", tmp_path / "none.txt")
    assert "which is read" in refusal("page", store, "--known", file, "-o", file, "--overwrite")
    extforge.resolve("Ceta", stem=18, store=(cone := tmp_path / "cone.zarr"))
    rows = run("page", cone, "--differentials", "--map-to", store, "x0 -> x0", file).stdout
    assert re.search(r"\n3,15,2,x_15_2_\d,x_14_5_\d,deduced\n", rows)


def test_a_job_file_writes_a_page_and_checks_its_lines_first(tmp_path):
    (job := tmp_path / "job.toml").write_text(
        'module = "S_3"\nstore = "s.zarr"\nstem = 16\nstages = ["resolve", "page", "chart"]\n'
        'known = "known.txt"\npage = 3\nchart = ["svg"]'
    )
    (file := tmp_path / "known.txt").write_text("d2(h1) = b0\n")
    assert "but the value lies at" in refusal("run", job)
    assert not (tmp_path / "s.zarr").exists()
    file.write_text("d2(h1) = a0 b0\n")
    run("run", job)
    assert "\n11,1," not in (tmp_path / "s-page.csv").read_text()
    assert "\n2,11,1,x_11_1_0,x_10_3_0,given\n" in (tmp_path / "s-differentials.csv").read_text()
    assert "x_11_1_0" not in (tmp_path / "s.svg").read_text()
    assert "at p = 2" in refusal("page", tmp_path / "s.zarr", "--known", "published")
