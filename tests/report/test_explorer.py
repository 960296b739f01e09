"""The explorer: its figures against enumeration, its words, and its pages in a real browser."""

import re
import socket
import threading
from queue import Queue
from urllib.error import HTTPError
from urllib.request import ProxyHandler, build_opener

import numpy as np
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose
from oracle import Truth, all_states, bar_directions, numbers_of
from scipy.special import expit

from beliefnet.cli.app import app
from beliefnet.explorer import pages, serving, views
from beliefnet.explorer.lessons import LESSONS, NUMBERED

JARGON = (
    "generative unit state visible hidden layer link weight directed undirected training Helmholtz RBM DBN Bayesian "
    "bias sigmoid recognition wake sleep dream bit sample prior posterior upward nat entropy likelihood field MLP"
)


def figures(view):
    return [float(x.replace(",", "")) for x in re.findall(r"\d[\d,]*\.?\d*", view.result)]


def heights(view, number):
    """Of each series of bars in one of its pictures."""
    list(view.pictures.values())[number](ax=(ax := Figure().subplots()))
    return [series.datavalues for series in ax.containers]


def posterior(chance, weight, bias):
    """table[a, b] for two independent causes, given that their effect is on."""
    table = np.outer(*[[1 - chance, chance]] * 2) * expit(bias + weight * np.add.outer([0, 1], [0, 1]))
    return table / table.sum()


@pytest.mark.parametrize(("weight", "bias"), [(0, -3), (5, -3), (10, -6), (1, 2)])
def test_rain_is_explained_away_through_the_grass_alone(weight, bias):
    table, view = posterior(0.2, weight, bias), views.explaining_away("wet grass, sprinkler on", weight, bias)
    rain = [0.2, table[1].sum(), table[1, 1] / table[:, 1].sum()]
    assert_allclose(heights(view, 0), [rain], atol=1e-6)
    assert_allclose(figures(view), rain, atol=0.0051)
    assert weight or figures(view) == [0.2] * 3
    assert figures(views.explaining_away("nothing", weight, bias)) == [0.2]


def test_wake_and_sleep_give_the_exact_cost_and_share_of_bars():
    model, states = views.bars_model(30), all_states(16)
    bars = states[np.logical_or(*bar_directions(states))]
    (down, top), (visible, hidden, prior), first, second = model.weights_, model.biases_, all_states(10), all_states(3)

    def chances(field, states):
        return np.where(states[:, None], expit(field), expit(-field)).prod(axis=2)

    p = chances(visible + first @ down.T, bars) @ chances(hidden + second @ top.T, first) @ chances(prior[None], second)
    shares = np.where(bars.std(axis=1) == 0, 2, 1) / 32
    cost, view = -shares @ np.log2(p[:, 0]), views.wake_and_sleep(30)
    assert_allclose(figures(view), [30, cost, 100 * p.sum()], atol=0.051)
    assert_allclose(heights(view, 2), [[16, cost, 5 - 1 / 8]], atol=1e-4)


def test_twice_the_units_have_four_times_the_links():
    assert views.counting_links(4, 3, 2, 0).result.endswith("= 18 links: 12 directed, 6 undirected.")
    assert views.counting_links(8, 6, 4, 0).result.endswith("= 72 links: 48 directed, 24 undirected.")
    assert views.counting_links(2, 1, 3, 5).result.endswith("= 20 links: 5 directed, 15 undirected.")


@pytest.mark.parametrize("n_samples", [10, 10_000])
def test_samples_settle_on_the_exact_probabilities(n_samples):
    named = np.array([list(map(int, name)) for name in views.TRIPLE_NAMES])
    truth, view = (
        np.exp(Truth.of(views.small_dbn()).log_likelihood())[numbers_of(named)],
        views.samples_settle(n_samples),
    )
    exact, seen = heights(view, 0)
    errors = np.sqrt(np.mean((seen - truth) ** 2)), np.sqrt(np.mean(truth * (1 - truth) / n_samples))
    assert_allclose(exact, truth, atol=1e-6)
    assert_allclose(figures(view), [n_samples, *errors], atol=6e-5)
    assert errors[0] < 2.5 * errors[1]


@pytest.mark.parametrize("size", [0, 1, 6])
def test_the_second_rbm_beats_the_prior_and_nears_the_entropy(size):
    joint, view = np.exp(Truth.of(views.first_rbm(size)).log_joint()), views.second_rbm(size)
    joint = joint[:, numbers_of(views.TRIPLES)]
    given = joint[numbers_of(np.array([[1, 1, 0, 0], [0, 0, 1, 1], [1, 1, 1, 1]]))]
    caused, prior = np.array([1 / 2, 1 / 3, 1 / 6]) @ (given / given.sum(axis=1, keepdims=True)), joint.sum(axis=0)
    assert_allclose(heights(view, 1), [caused, prior], atol=1e-6)
    second = heights(view, 2)[1]
    before, after, least = (-caused @ np.log2(p) for p in (prior, second, caused))
    assert_allclose([*figures(view), second.sum()], [before, after, 1], atol=0.0051)
    assert after < min(before + 0.005, least + 0.05)


@pytest.mark.parametrize("weight", [0, 6, 16])
def test_the_upward_pass_misses_only_explaining_away(weight):
    table, view = posterior(expit(-3), weight, -weight / 2), views.upward_pass(weight)
    alone = table[:, 0] / table[:, 0].sum()  # with the other cause off
    assert_allclose(heights(view, 0), [table.T.ravel(), np.outer(alone, alone).ravel()], atol=1e-6)
    assert_allclose(figures(view), [alone[1] ** 2, table[1, 1]], atol=6e-4)


def words_of(lesson):
    context = {"lesson": lesson, "lessons": [], "number": 0, "sliders": [], "result": "", "pictures": {}}
    return re.search("(?s)</h1>(.*)</main>", pages.TEMPLATES.get_template(f"{lesson.name}.html").render(context))[1]


def test_each_term_is_explained_in_the_sentence_that_first_uses_it():
    sentences = re.split(r"(?<=[.:?])\s|</p>|</li>", "".join(map(words_of, LESSONS.values())))
    for term in JARGON.split():
        first = next((x for x in sentences if re.search(rf"(?i)\b{term}s?\b", x)), None)
        assert first is None or re.search(rf"(?i)<dfn>[^<]*\b{term}", first), f"{term}: {first}"


@pytest.mark.parametrize("lesson", NUMBERED, ids=lambda lesson: lesson.name)
def test_each_symbol_is_explained_in_its_own_view(lesson):
    text = words_of(lesson)
    used, listed = (set(re.findall("<var>(.*?)</var>", x)) for x in (text, "".join(re.findall("<dt>.*?</dt>", text))))
    assert used == listed != set()


@pytest.fixture
def explore(monkeypatch):
    """Starts the command in a thread, and gives its server. A mock, `opened`, stands in for the user's browser."""
    servers, threads, started = [], [], Queue()
    forever = serving.Server.serve_forever
    monkeypatch.setattr(serving.Server, "serve_forever", lambda self: (started.put(self), forever(self, 0.01)))

    def start(*options):
        threads.append(threading.Thread(target=app, args=[["explore", *options]], kwargs={"standalone_mode": False}))
        threads[-1].start()
        servers.append(started.get(timeout=60))
        return "http://{}:{}".format(*servers[-1].server_address)

    def stop():
        while servers:
            servers.pop().shutdown()
            threads.pop().join()

    start.stop, start.opened = stop, Queue()
    monkeypatch.setattr(serving.webbrowser, "open", start.opened.put)
    yield start
    stop()


def test_explore_listens_on_loopback_and_opens_a_browser_unless_told_not_to(explore, capsys):
    quiet, address = explore("--headless"), explore()
    assert (explore.opened.get(timeout=60), explore.opened.empty()) == (f"{address}/", True)
    assert (address[:17], f"{quiet}/ " in capsys.readouterr().out) == ("http://127.0.0.1:", True)


def test_a_port_in_use_is_named():
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(OSError, match=r"port \d+: .* --port"):
        serving.serve(taken.getsockname()[1], headless=True)


def test_a_wrong_address_is_refused_and_stays_text(explore):
    address = explore("--headless")
    for path, status, message in [
        ("/nowhere", 404, "no such view"),
        ("/wake-and-sleep?steps=999999999", 400, "steps must be one of 0, 1,"),
        ("/upward-pass?w=<b>", 400, "not '&lt;b&gt;'"),
    ]:
        with pytest.raises(HTTPError) as caught:
            build_opener(ProxyHandler({})).open(address + path)
        with caught.value as response:
            assert (response.code, message in response.read().decode()) == (status, True)


def test_a_reader_goes_through_every_view(explore, browser, assert_legible):
    from playwright.sync_api import expect

    expect.set_options(timeout=60_000)
    address, page, faults = explore("--headless"), browser.new_page(), []
    page.on("pageerror", faults.append)
    page.on("request", lambda request: request.url.startswith((address, "data:")) or faults.append(request.url))
    page.goto(address)
    notice, result, reason, picture = (page.locator(x) for x in ("#notice", ".result", ".reason", "#view"))
    expect(page.locator("h1")).to_have_text("What these models are")
    assert_legible(page, "explorer-0")
    for number, lesson in enumerate(NUMBERED, 1):
        page.get_by_role("link", name=f"Next: {lesson.title}").click()
        expect(page.locator("h1")).to_have_text(lesson.title)
        expect(reason).to_be_hidden()
        for guess, verdict in ("input.wrong", "No,"), ("input.right", "Yes:"):
            page.locator(guess).first.check()
            assert reason.inner_text().startswith(verdict)
        before, pictures = result.inner_text(), picture.locator("img").evaluate_all("x => x.map(y => y.src)")
        page.get_by_role("slider").first.press("End")
        expect(result).not_to_have_text(before)
        assert picture.locator("img").evaluate_all("x => x.map(y => y.src)") != pictures
        assert_legible(page, f"explorer-{number}")
    trained = figures(views.wake_and_sleep(NUMBERED[1].sliders[0].stops[-1]))
    assert (round(trained[1]), trained[2] > 70) == (5, True)  # as its question says

    before = result.inner_text()
    page.reload()
    assert (result.inner_text(), page.locator("output").inner_text()) == (before, "16")
    expect(notice).to_be_hidden()
    explore.stop()
    page.get_by_role("slider").press("Home")
    expect(notice).to_contain_text("has stopped")
    assert_legible(page, "explorer-stopped")
    explore("--headless", "--port", address.rpartition(":")[2])
    expect(notice).to_be_hidden()
    expect(result).not_to_have_text(before)
    page.close()
    assert faults == []
