"""The page in Chromium, over a replay that the real roles play in this process."""

import re
from contextlib import ExitStack

import pytest
from playwright.sync_api import expect

from corrfl_schemas.fields import to_iso
from corrfl_stream.settings.learning import Learning
from testbed.ops_tools import poll, text
from testbed.rooms import NODES, START, small_room
from testbed.watched import WatchedReplay, proxy, serving


@pytest.fixture
def stack():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def watch(page, stack):
    """Plays a replay for some seconds, and opens its page. `replay.play` plays on, and waits for the page."""

    def watch(seconds, rooms=None, **options):
        replay = WatchedReplay(rooms or [small_room(3000)], **options).run(seconds)
        replay.url = f"http://{stack.enter_context(serving(replay.routes.table()))}/"
        replay.play = lambda seconds: replay.run(seconds) and poll(page)
        page.clock.install()
        page.goto(replay.url)
        return replay

    return watch


def press(page, name):
    with page.expect_response("**/api/outage") as answer:
        page.get_by_role("button", name=name).click()
    assert answer.value.status == 204


def buttons(page):
    return page.get_by_role("button").all_inner_texts()


def shown(minute):
    return to_iso(START + minute)[:16].replace("T", " ")


def test_a_group_is_cut_and_restored_by_keyboard_and_each_outage_stands_by_itself(page, watch):
    replay = watch(30)
    assert text(page, "#headline") == "Every group is reporting" and "Simulated data" in text(page)
    assert page.locator(".outage").count() == 0
    assert page.locator("#traffic .frame .line").count() == 2 and " kB" in text(page, "#group-m1")
    page.get_by_role("button", name="Cut m3").focus()
    counts = []
    for seconds in (12, 4):
        with page.expect_response("**/api/outage"):
            page.keyboard.press("Enter")
        replay.play(seconds)
        expect(page.get_by_role("button", name="Restore m3")).to_be_focused()
        assert text(page, "#headline") == "m3 is silent, and its model is being rebuilt from m1 and m2"
        assert "Stands in for m3, using m1 and m2" in text(page, "#trainer")
        counts.append(int(re.search(r"(\d+) rebuilt models in this outage", text(page, "#group-m3"))[1]))
        with page.expect_response("**/api/outage"):
            page.keyboard.press("Space")
        replay.play(12)
        expect(page.get_by_role("button", name="Cut m3")).to_be_focused()
        assert "m3 is silent" not in text(page)
    assert 0 < counts[1] < counts[0]

    for group in ("m2", "m3"):
        press(page, f"Cut {group}")
    replay.play(6)
    titles = page.locator(".outage h2").all_inner_texts()
    assert sorted(titles) == ["Error during m2's outage", *["Error during m3's outage"] * 3]
    assert sum(" to 2019" in note for note in page.locator(".outage .note").all_inner_texts()) == 2
    first, second = (label.bounding_box() for label in page.locator("#co2 .lane span").all())
    assert first["y"] + first["height"] <= second["y"]


def test_the_co2_sensor_is_cut_and_restored_and_its_estimate_is_called_one(page, watch):
    replay = watch(10)
    press(page, "Cut the CO₂ sensor")
    replay.play(6)
    assert text(page, "#headline") == "The CO₂ sensor is cut, so CO₂ is an estimate"
    assert text(page, "#level").startswith("≈") and text(page, "#basis").startswith("Estimate from")
    assert buttons(page) == ["Restore the CO₂ sensor", "Cut m1", "Cut m2"]
    assert re.search(r"9\d min ago Silent$", text(page, "#device-d"))
    assert page.locator(".outage th").all_inner_texts() == [
        "Estimate",
        "Holding the last reading",
        "The usual week",
    ]
    assert page.locator("#co2 .frame :is(.estimate, .withheld)").count() == 2
    press(page, "Restore the CO₂ sensor")
    replay.play(3)
    assert (
        text(page, "#basis").startswith("Measured") and text(page, "#headline") == "Every group is reporting"
    )
    assert f"From {shown(160)} to {shown(256)}" in text(page, ".outage")


def test_a_cut_in_the_warm_up_gets_weights_that_are_called_frozen(page, watch):
    replay = watch(1, learning=Learning(mdf=1, cycle=32, warmup=960))
    assert re.search(r"warm-up has 16 h of data left, or \d+ s at this speed", text(page, "#story"))
    press(page, "Cut m3")
    replay.play(8)
    assert "frozen weights, because" in text(page, "#story") and "14 h of data left" in text(page, "#story")
    assert "its own frozen weights" in text(page, "#group-m3") and "Frozen, as sent" in text(page, ".outage")
    assert not re.search("Rebuilt|rebuilt|Stands in|m3, as sent", text(page))


@pytest.mark.parametrize(("source", "button"), [("m3", "m3"), ("labels", "the CO₂ sensor")])
def test_a_stopped_producer_is_named_with_its_command_for_as_long_as_it_is_stopped(
    page, watch, source, button
):
    replay = watch(5)
    page.get_by_role("button", name=f"Cut {button}").focus()
    replay.world.stop_producer(source)
    replay.play(8)
    assert text(page, "#headline") == f"producer-{source} has stopped"
    assert text(page, "#story code") == f"corrfl replay --group {source}"
    assert not [name for name in buttons(page) if name.endswith(button)]
    assert page.evaluate("document.activeElement.id") == ("group-m3" if source == "m3" else "outlook")
    replay.world.start_producer(source)
    replay.play(6)
    assert text(page, "#headline") == "Every group is reporting" and "stopped" not in text(page, "#story")
    assert f"Cut {button}" in buttons(page)


def test_with_every_group_cut_nothing_is_rebuilt_and_each_is_logged_when_it_fell_silent(page, watch):
    replay = watch(30)
    for group in ("m1", "m2", "m3"):
        cut_min = replay.world.elapsed_min
        press(page, f"Cut {group}")
        replay.play(2)
    replay.play(18)
    assert "Every group is silent" in text(page, "#story")
    assert page.locator(".arrow").count() == 0 and "Stands in" not in text(page)
    press(page, "Restore m1")
    replay.play(3)
    assert f"{shown(cut_min)} m3 went silent" in text(page, "#events")


@pytest.mark.parametrize("restored", [("m1", "m2", "m3"), ("m3", "m2", "m1")])
def test_the_last_group_to_go_has_the_same_outage_in_its_lane_the_events_and_its_card(page, watch, restored):
    replay, times = watch(8), []
    for group, cut in [("m1", True), ("m2", True), ("m3", True), *((group, False) for group in restored)]:
        times += [shown(replay.world.elapsed_min)] * (group == "m3")
        replay.order(group, cut)
        replay.play(3)
    period = " to ".join(times)
    assert page.locator(".lane", has_text="m3 silent").locator("title").all_text_contents() == [period]
    assert f"{times[0]} m3 went silent" in text(page, "#events")
    assert f"{times[1]} m3 is reporting again" in text(page, "#events")
    card = "#unscored" if restored[0] == "m3" else ".outage[id$='-m3']"
    assert f"From {period}." in text(page, card)
    lines = page.locator("#co2 .frame .frozen").all()
    assert len({line.evaluate("line => getComputedStyle(line).stroke") for line in lines}) == len(lines) > 1


def test_a_silent_groups_forecasts_stop_with_the_labels(page, watch):
    replay = watch(8)
    replay.world.stop_producer("m3")
    replay.play(8)
    replay.world.stop_producer("labels")
    stopped = START + replay.world.elapsed_min
    replay.play(16)
    drawn = [minute for minute, ppm in replay.board.ledger.rooms["lab"].trails.points("m3/frozen") if ppm > 0]
    assert max(drawn) <= stopped
    line = page.locator("#co2 .frame .frozen").bounding_box()
    lane = page.locator(".lane", has_text="CO₂ sensor silent").locator("rect").bounding_box()
    assert line["x"] + line["width"] < lane["x"] + lane["width"] / 5


def test_co2_that_still_comes_from_a_silent_device_is_explained(page, watch):
    replay = watch(8)
    assert page.locator("#apart").count() == 0
    press(page, "Cut m3")
    replay.play(3)
    assert text(page, "#basis").startswith("Measured") and "as the paper assumes" in text(page, "#apart")
    assert text(page, "#device-d").endswith("Silent, but its CO₂ is replayed separately")


def test_a_group_that_goes_with_the_co2_sensor_gets_no_card_and_its_frozen_weights_are_shown(page, watch):
    # The recording lacks the first label of the cut, so the group seems to go a minute before the sensor.
    replay = watch(10, [small_room(3000, gaps={"labels": [(160, 161)]})])
    press(page, "Cut the CO₂ sensor")
    replay.play(10)
    assert "it was sent its own frozen weights" in text(page, "#group-m3")
    press(page, "Restore the CO₂ sensor")
    replay.play(6)
    assert page.locator(".outage h2").all_inner_texts() == ["Error without the CO₂ sensor"]
    assert [report.errors.forecasts for report in replay.board.ledger.rooms["lab"].outages.values()] == [1]
    assert replay.board.ledger.summary(0)["rooms"]["lab"]["outages"] == []


def test_a_gap_in_the_recording_is_called_so_and_drawn_as_a_gap(page, watch):
    replay = watch(10, [small_room(900, gaps={name: [(100, 400)] for name in (*NODES, "labels")})])
    assert text(page, "#headline") == f"The recording has no data until {shown(400)}"
    assert buttons(page) == [] and "Every group is silent" not in text(page, "#story")
    replay.play(20)
    assert text(page, "#headline") == "Every group is reporting" and page.locator("#unscored").count() == 0
    assert page.locator("#co2 .frame .measured").get_attribute("d").count("M") == 2


def test_with_every_producer_killed_nothing_old_looks_current_and_no_line_crosses_the_gap(page, watch):
    replay = watch(8)
    assert re.fullmatch(r"\d+ ppm CO₂", text(page, "#level"))
    for source in list(replay.world.producers):
        replay.world.stop_producer(source)
    replay.play(12)
    assert not re.fullmatch(r"\d+ ppm CO₂", text(page, "#level")) and "Measured" not in text(page)
    assert "Reporting" not in text(page) and text(page, "#forecast") == "None now"
    assert buttons(page) == [] and page.locator("#story.fine, .arrow").count() == 0
    for source in list(replay.world.stopped):
        replay.world.start_producer(source)
    replay.play(8)
    assert page.locator("#co2 .frame .measured").get_attribute("d").count("M") == 2


def test_a_finished_replay_shows_its_record_and_no_present(page, watch):
    watch(14, [small_room(160)])
    assert text(page, "#headline") == "The replay has finished"
    assert buttons(page) == [] and page.locator("#level").count() == 0
    assert "Room forecast" in text(page, "#live-mae")


def test_behind_a_proxy_it_is_steered_room_by_room_and_says_when_the_monitor_is_gone(page, stack):
    replay = WatchedReplay([small_room(900), small_room(900, name="hall & stairs")]).run(4)
    requests = []
    page.on("request", lambda request: requests.append(request.url))
    page.clock.install()
    with serving(replay.routes.table()) as upstream:
        url = f"http://{stack.enter_context(serving(proxy('/air/corrfl', upstream)))}/air/corrfl/"
        page.goto(url)
        page.get_by_role("link", name="lab").click()
        press(page, "Cut m2")
        replay.run(3)
        poll(page)
        assert "m2 is silent" in text(page, "#story")
        page.get_by_role("link", name="All rooms").click()
        page.get_by_role("link", name="hall & stairs").click()
        assert (text(page, "h1"), text(page, "#headline")) == ("hall & stairs", "Every group is reporting")
        page.go_back()
        page.go_back()
        expect(page.locator("h1")).to_have_text("lab")
    page.clock.run_for(1000)
    expect(page.get_by_role("alert")).to_contain_text("nothing here is current")
    assert not re.search("ppm CO₂|Reporting|is silent|Ventilate|ago|just now", text(page)) and not buttons(
        page
    )
    with serving(replay.routes.table(), int(upstream.rpartition(":")[2])):
        poll(page)
        assert "Restore m2" in buttons(page) and page.get_by_role("alert").count() == 0
    assert all(request.startswith(url) for request in requests)


def test_an_order_that_fails_says_why_beside_its_button_until_it_no_longer_matters(page, watch):
    replay = watch(4)

    async def no_broker(*_):
        raise ConnectionError("Kafka does not answer.")

    replay.routes.steer = no_broker
    with page.expect_response("**/api/outage"):
        page.get_by_role("button", name="Cut m3").click()
    expect(page.locator("#group-m3").get_by_role("status")).to_have_text("Kafka does not answer.")
    replay.order("m3")
    replay.play(2)
    assert "Kafka" not in text(page)


def test_on_a_phone_co2_is_on_the_first_screen_and_buttons_fit_a_finger(page, watch):
    page.set_viewport_size({"width": 360, "height": 640})
    watch(4)
    assert page.locator("#level").bounding_box()["y"] < 200
    assert {button.bounding_box()["height"] >= 44 for button in page.get_by_role("button").all()} == {True}
    assert page.evaluate("document.documentElement.scrollWidth") <= 360
