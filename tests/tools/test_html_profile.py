"""The page of `pellucid profile --html`, in headless Chromium."""

import json
import shutil
import subprocess

import onnx
import pytest
from playwright.sync_api import expect, sync_playwright

import decoder_models

HOSTILE = [
    "</script><script>window.injected = 1</script>",
    "<!--<script>",
    '"><img src=missing.png onerror="window.injected = 1">',
    "&amp; ' \\ ${x} {} __proto__",
]
# Name, operator, microseconds and any further args. The first run takes three times as long.
NODES = [("n10", "Conv", 100), ("n9", "Relu", 600), ("head", "Conv", 300)]
REFERENCE = {"kernel": "reference"}
MODEL = """<ir_version: 10, opset_import: ["": 17]>
    g (float[1, 16, 32, 32] x) => (float[1, 16, 32, 32] y)
    { p = MatMul(x, x)  s = Softmax(p)  y = Add(s, x) }"""


def trace_of(nodes, slowdowns=(3, 1, 1)):
    events, clock = [], 0

    def add(category, name, start, **args):
        event = {"cat": category, "name": name, "ph": "X", "ts": start, "dur": clock - start}
        events.append(event | {"pid": 1, "tid": 1, "args": args})

    for slowdown in slowdowns:
        run_start = clock
        for index, (name, op, duration, *more) in enumerate(nodes):
            start, clock = clock, clock + duration * slowdown
            args = dict(*more, op_name=op, node_index=str(index))
            add("Node", f"{name}_kernel_time", start, **args)
        add("Session", "SequentialExecutor::Execute", run_start)
        add("Session", "model_run", run_start)
        clock += 50
    return json.dumps(events)


@pytest.fixture(scope="module")
def browser():
    chromium = shutil.which("chromium") or pytest.fail("run `scripts/setup.sh browser`")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


@pytest.fixture
def show(browser, pellucid_program, tmp_path):
    """Opens the page of a file. A script error or any other request fails the test."""
    page = browser.new_page(viewport={"width": 1280, "height": 900}, offline=True)
    report = tmp_path / "report.html"
    faults = []
    page.on("pageerror", faults.append)
    page.on("console", lambda message: faults.append(message.text))
    page.on("request", lambda request: request.url == report.as_uri() or faults.append(request.url))

    def open_page(source, *options):
        command = [pellucid_program, "profile", source, "--html", report, *options]
        subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
        page.goto(report.as_uri())
        painted(page)
        return page

    yield open_page
    text = page.inner_text("body")
    page.close()
    assert faults == []
    assert [word for word in ("undefined", "NaN", "Infinity", "[object") if word in text] == []


@pytest.fixture
def show_trace(show, tmp_path):
    def open_page(nodes=NODES, name="trace.json", **options):
        (tmp_path / name).write_text(trace_of(nodes, **options))
        return show(tmp_path / name)

    return open_page


def painted(page):
    page.evaluate("new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)))")


def sections(page):
    return set(page.eval_on_selector_all("section", "all => all.map(section => section.id)"))


def column(page, title):
    position = page.locator("#nodes th").all_text_contents().index(title)
    return page.locator(f"#nodes td:nth-child({position + 1})").all_text_contents()


def picture(page, section):
    painted(page)
    return page.locator(f"#{section} canvas").evaluate("canvas => canvas.toDataURL()")


def point_in_first_lane(page, share):
    """Moves the pointer to `share` of the timeline's time axis."""
    canvas = page.locator("#timeline canvas")
    labels = 132
    canvas.hover(
        position={"x": labels + share * (canvas.bounding_box()["width"] - labels), "y": 37}
    )


def test_a_model_has_every_section_in_both_themes(show, tmp_path):
    onnx.save(onnx.parser.parse_model(MODEL), tmp_path / "model.onnx")
    page = show(tmp_path / "model.onnx")
    plots = {"timeline", "roofline", "memory"}
    assert sections(page) - {"findings"} == plots | {"operators", "slowest", "nodes", "load"}
    assert page.inner_text("h1") == "model.onnx"
    assert str(tmp_path) not in page.content()
    assert set(column(page, "Output")) == {"1x16x32x32"}
    assert "float32" in column(page, "Precision")

    light = {plot: picture(page, plot) for plot in plots}
    page.emulate_media(color_scheme="dark")
    assert [plot for plot in plots if picture(page, plot) == light[plot]] == []


def test_a_trace_has_only_what_it_knows(show_trace):
    page = show_trace()
    assert sections(page) == {"operators", "slowest", "timeline", "nodes"}
    assert "GFLOP/s" not in page.inner_text("body")
    assert page.locator(".tile strong").all_text_contents() == ["1.00 ms", "3.00 ms", "60.0%"]
    conv = page.locator("#operators .bar-row", has_text="Conv")
    assert conv.locator(".number").all_text_contents() == ["40.0%", "400 µs", "1.20 ms"]


def test_a_single_run_has_no_later_times(show_trace):
    page = show_trace(slowdowns=[1])
    assert column(page, "First") == ["600 µs", "300 µs", "100 µs"]
    assert "Median" not in page.inner_text("body")


def test_names_stay_text(show_trace):
    nodes = [(name, name, 100 - rank) for rank, name in enumerate([*HOSTILE, "a\x1b\u202eb"])]
    page = show_trace(nodes, name="<img src=x>&amp;.json")
    shown = [*HOSTILE, r"a\x1b\u202eb"]
    assert column(page, "Node") == column(page, "Operator") == shown
    assert page.inner_text("h1") == "<img src=x>&amp;.json"
    assert page.title().startswith("<img src=x>&amp;.json")
    for row, name in zip(page.locator("#nodes tbody tr").all(), shown, strict=True):
        row.scroll_into_view_if_needed()
        painted(page)
        row.hover()
        expect(page.locator(".tooltip strong")).to_have_text(name)
    assert page.evaluate("[window.injected, document.images.length]") == [None, 0]


def test_findings_are_ranked_and_lead_to_their_nodes(show_trace):
    page = show_trace(
        [
            ("fast", "Conv", 380),
            ("too_short_to_matter", "Mod", 20, REFERENCE),
            ("copy", "LayoutCopy", 150, {"domain": "pellucid"}),
            *[(f"sum{i}", "CumSum", 50 + 10 * i, REFERENCE) for i in range(6)],
        ]
    )
    assert page.locator(".finding .stake").all_text_contents() == ["450 µs", "150 µs"]
    reference, copies = page.locator(".finding").all()
    expect(copies.locator("h3")).to_contain_text("layout")
    expect(reference.locator("h3")).to_contain_text("CumSum runs on a reference kernel")
    expect(reference.locator("li").first).to_have_text("'sum5' (CumSum) takes 10.0% of the run.")
    expect(reference).to_contain_text("Express these nodes by other operators")
    expect(copies.locator("code")).to_have_text("pellucid show --plan")
    expect(copies).not_to_contain_text("`")
    assert reference.get_by_role("button").all_text_contents() == ["sum5", "sum4", "sum3", "sum2"]
    expect(reference).to_contain_text("and 2 more")

    reference.get_by_role("button", name="sum3").click()
    expect(page.locator("#nodes tr.selected")).to_contain_text("sum3")
    expect(page.locator("#nodes tr.selected")).to_be_in_viewport()


def test_names_in_findings_stay_text(show_trace):
    page = show_trace([(name, name, 100 - rank, REFERENCE) for rank, name in enumerate(HOSTILE)])
    for finding, name in zip(page.locator(".finding").all(), HOSTILE, strict=True):
        expect(finding.locator("h3")).to_contain_text(f"{name} runs on")
        expect(finding).to_contain_text(f"'{name}' ({name}) takes")
        expect(finding.get_by_role("button")).to_have_attribute("title", name)
    assert page.evaluate("[window.injected, document.images.length]") == [None, 0]


def test_sorting(show_trace):
    page = show_trace()
    assert column(page, "Node") == ["n9", "head", "n10"]
    for title, order in [
        ("Node", ["head", "n9", "n10"]),
        ("Node", ["n10", "n9", "head"]),
        ("First", ["n9", "head", "n10"]),
        ("#", ["n10", "n9", "head"]),
    ]:
        page.locator("#nodes th button", has_text=title).click()
        assert column(page, "Node") == order


def test_searching(show_trace):
    page = show_trace()
    for words, found in [("CONV", ["head", "n10"]), ("n1 conv", ["n10"]), (".*", [])]:
        page.get_by_label("Search nodes").fill(words)
        assert column(page, "Node") == found
    page.get_by_label("Search nodes").fill("conv")
    expect(page.get_by_role("status").last).to_have_text("2 of 3 nodes, 40.0% of the time")

    page.locator("#slowest .bar-row", has_text="n9").click()
    expect(page.locator("#nodes tr.selected")).to_contain_text("n9")


def test_a_fused_step_names_the_nodes_that_it_covers(show_trace):
    covered = ["first", *HOSTILE, *(f"inner{i}" for i in range(5))]
    fused = ("first", "Conv", 600, {"source_nodes": covered})
    page = show_trace([fused, ("alone", "Relu", 100, {"source_nodes": ["alone"]})])
    assert column(page, "Covers") == ["10", ""]
    expect(page.locator("#slowest")).to_contain_text("first +9")
    page.get_by_label("Search nodes").fill("inner4")
    assert column(page, "Node") == ["first"]

    row = page.locator("#nodes tbody tr")
    row.click()
    assert page.locator(".covered code").all_text_contents() == covered
    painted(page)
    row.hover(position={"x": 5, "y": 5})
    expect(page.locator(".tooltip")).to_contain_text("inner2 and 2 more")
    assert page.evaluate("[window.injected, document.images.length]") == [None, 0]


def test_lanes_have_room_for_their_labels(show_trace):
    page = show_trace([("a", "LayoutCopy", 200, {"domain": "pellucid"}), ("b", "Long" * 99, 100)])
    page.evaluate("""() => {
        window.drawn = [];
        document.querySelector("#timeline canvas").getContext("2d").fillText =
            (text) => drawn.push(text);
    }""")
    page.get_by_label("Zoom in").click()
    painted(page)
    drawn = page.evaluate("drawn")
    assert "LayoutCopy (pellucid)" in drawn
    assert any(text.startswith("LongLong") and text.endswith("…") for text in drawn)


def test_zooming(show_trace):
    page = show_trace([("a", "Conv", 400), ("b", "Conv", 500), ("c", "Conv", 100)])
    view, under_pointer = page.locator("#timeline output"), page.locator(".tooltip strong")
    whole = picture(page, "timeline")
    expect(view).to_have_text("all 1.00 ms")
    page.get_by_label("Zoom in").click()
    expect(view).to_have_text("500 µs from 250 µs")
    assert picture(page, "timeline") != whole
    point_in_first_lane(page, 0.35)
    expect(under_pointer).to_have_text("b")

    page.mouse.down()
    point_in_first_lane(page, 0.99)
    page.mouse.up()
    expect(view).to_have_text("500 µs from 0 ns")
    point_in_first_lane(page, 0.35)
    expect(under_pointer).to_have_text("a")

    page.keyboard.down("Control")
    page.mouse.wheel(0, -100)
    page.keyboard.up("Control")
    expect(view).to_contain_text("354 µs")
    page.get_by_label("Reset zoom").click()
    assert picture(page, "timeline") == whole


def test_ten_thousand_nodes_make_a_small_document(show_trace):
    page = show_trace([(f"node{i}", f"Op{i % 20}", 1 + i) for i in range(10_000)], slowdowns=[2, 1])
    assert page.locator("*").count() < 1500
    assert column(page, "Node")[0] == "node9999"
    page.locator(".scroller").scroll_into_view_if_needed()
    page.locator(".scroller").evaluate("scroller => scroller.scrollTo(0, scroller.scrollHeight)")
    expect(page.get_by_role("cell", name="node0", exact=True)).to_be_in_viewport()
    page.get_by_label("Search nodes").fill("node4321")
    assert column(page, "Node") == ["node4321"]


def test_a_generation_shows_one_phase_at_a_time(show, tmp_path):
    onnx.save(decoder_models.growing(), tmp_path / "decoder.onnx")
    page = show(tmp_path / "decoder.onnx", "--prompt", "7", "--generate", "12")
    expect(page.locator("#generation")).to_contain_text("A prompt of 7 tokens, then 12 steps")
    expect(page.get_by_text("tokens/s")).to_have_count(2)
    expect(page.get_by_text("11 later runs")).to_be_visible()
    assert "load" not in sections(page)
    page.get_by_role("button", name="the prompt").click()
    expect(page.get_by_text("2 later runs")).to_be_visible()
    assert {"generation", "timeline", "nodes", "load"} <= sections(page)
    expect(page.locator("h1")).to_have_count(1)
