"""The JSON API and its guards, against a real server."""

import math
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from itertools import product
from urllib.parse import urlsplit

import pytest
from oracle import grid
from serving import ask, proxied, served

import sepset
from sepset.server import application, listening
from sepset.server.guards import Access

ASIA = sepset.load("examples/asia.bif")
TOKEN = "a-token-for-the-tests"


@pytest.fixture(scope="module")
def asia():
    with served(ASIA) as address:
        yield address


def weights(do=(), **allowed):
    """Every joint state of Asia that the findings allow, with its weight."""
    for labels in product(*ASIA.variables.values()):
        state = dict(zip(ASIA.variables, labels, strict=True))
        if all(state[name] == label for name, label in allowed.items()):
            tables = (table for table in ASIA.factors if table.scope[-1] not in do)
            places = (
                (table, tuple(("yes", "no").index(state[at]) for at in table.scope)) for table in tables
            )
            yield state, math.prod(table.values[place] for table, place in places)


def chance(name, do=(), **allowed):
    found = list(weights(do, **allowed))
    return sum(weight for state, weight in found if state[name] == "yes") / sum(pair[1] for pair in found)


def test_marginals_under_findings_and_an_intervention(asia):
    status, answer = ask(asia, "/api/marginals", {"evidence": {"xray": ["yes"]}, "do": {"cancer": "yes"}})
    assert (status, answer["evidence"]) == (200, {"xray": "yes"})
    assert answer["log_evidence"] == pytest.approx(math.log(0.98))
    for name, table in answer["marginals"].items():
        assert table["yes"] == pytest.approx(chance(name, ["cancer"], xray="yes", cancer="yes"))


def test_a_target_and_the_likeliest_explanation(asia):
    findings = {"xray": "yes", "smoker": "no"}
    answer = ask(asia, "/api/impacts", {"evidence": findings, "target": "cancer", "label": "yes"})[1]
    assert answer["probability"] == pytest.approx(chance("cancer", **findings))
    assert {each["variable"]: each["without"] for each in answer["impacts"]} == pytest.approx(
        {"xray": chance("cancer", smoker="no"), "smoker": chance("cancer", xray="yes")}
    )
    ranked = ask(asia, "/api/information", {"evidence": findings, "target": "cancer"})[1]["information"]
    expected = sepset.infer(ASIA, findings).information("cancer")
    assert {each["variable"]: each["nats"] for each in ranked} == pytest.approx(expected)
    best, states = ask(asia, "/api/decode", {"evidence": findings})[1], list(weights(**findings))
    state, weight = max(states, key=lambda pair: pair[1])
    assert best["assignment"] == state
    assert best["probability"] == pytest.approx(weight / sum(pair[1] for pair in states))


def test_null_is_no_finding(asia):
    answer = ask(asia, "/api/marginals", {"evidence": {"xray": "yes", "smoker": None}})[1]
    assert answer["marginals"]["cancer"]["yes"] == pytest.approx(chance("cancer", xray="yes"))


def test_twenty_clients_get_their_own_answers(asia):
    names = ["asia", "smoker", "xray", "dyspnoea", "bronchitis"]
    cases = [dict(zip(names, labels, strict=True)) for labels in product(["yes", "no"], repeat=5)][:20]
    with ThreadPoolExecutor(20) as pool:
        answers = list(pool.map(lambda case: ask(asia, "/api/marginals", {"evidence": case})[1], cases))
    found = [answer["marginals"]["cancer"]["yes"] for answer in answers]
    assert found == pytest.approx([chance("cancer", **case) for case in cases])


def test_impossible_evidence_names_the_conflict(asia):
    status, answer = ask(
        asia, "/api/marginals", {"evidence": {"asia": "no", "cancer": "yes", "either": "no"}}
    )
    assert (status, sorted(answer["conflict"])) == (409, ["cancer", "either"])


@pytest.mark.parametrize(
    ("path", "body", "status", "cause"),
    [
        ("marginals", b"{", 400, "not valid JSON"),
        ("marginals", b"\xff\xfe\xfd", 400, "not valid JSON"),
        ("marginals", b"[" * 100_000, 400, "not valid JSON"),
        ("marginals", b'{"evidence": {"xray": NaN}}', 400, "NaN"),
        ("marginals", b'{"evidence": {"xray": "yes", "xray": "no"}}', 400, "'xray' is given twice"),
        ("marginals", [], 400, "must be a JSON object"),
        ("marginals", {"evidance": {}}, 400, "no field 'evidance'"),
        ("marginals", {"evidence": ["xray"]}, 400, "must be an object"),
        ("marginals", {"evidence": {"xray": [["yes"]]}}, 400, "text or a number"),
        ("marginals", {"evidence": {"xray": [None]}}, 400, "text or a number"),
        ("marginals", {"likelihoods": {"xray": "ab"}}, 400, "list of numbers"),
        ("marginals", {"likelihoods": {"xray": [1, 10**400]}}, 422, ""),
        ("marginals", {"evidence": {"xrays": "yes"}}, 422, "no variable 'xrays'"),
        ("marginals", {"evidence": {"xray": "\ud800"}}, 422, "has no label"),
        ("marginals", {"evidence": {"xray": []}}, 422, "no label is given"),
        ("marginals", {"do": {"xray": ["yes", "no"]}}, 422, "one label"),
        ("marginals", b" " * (2**20 + 1), 413, "longer than"),
        ("marginals", None, 405, "does not take GET"),
        ("impacts", {}, 400, "'target' must be"),
        ("impacts", {"target": "cancer", "label": "maybe"}, 422, "no label 'maybe'"),
        ("information", {"target": "nothing"}, 422, "no variable 'nothing'"),
        ("marginals/", {}, 404, "nothing at this path"),
        ("../static/../application.py", None, 404, "nothing at this path"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_request_names_its_cause(asia, path, body, status, cause):
    found, answer = ask(asia, f"/api/{path}", body)
    assert (found, cause in answer["error"]) == (status, True)


def test_other_sites_are_refused(asia):
    for path, body in [("/", None), ("/api/model", None), ("/static/page.js", None), ("/api/decode", {})]:
        for host in ["other.test", "localhost.other.test", "other.test@localhost", "[", ""]:
            assert ask(asia, path, body, Host=host)[0] == 403
        for origin in ["http://other.test", "null", "http://127.0.0.1:1"]:
            assert ask(asia, path, body, Origin=origin)[0] == 403
        for host in ["localhost:9000", "[::1]:9000"]:
            assert ask(asia, path, body, Host=host, Origin=f"http://{host}")[0] == 200


def test_a_token_guards_the_page_and_every_answer():
    with served(ASIA, TOKEN) as address:
        assert address.endswith(f"/?token={TOKEN}")
        for path, body in [("/", None), ("/api/model", None), ("/api/marginals", {})]:
            assert ask(address, path, body)[0] == ask(address, f"{path}?token=%C3%A9", body)[0] == 401
            assert ask(address, f"{path}?token={TOKEN}", body)[0] == 200
            assert ask(address, path, body, Authorization=f"Bearer {TOKEN}")[0] == 200


def test_listening_beyond_loopback_always_has_a_token():
    assert listening.access_for("127.0.0.1", [], None) == Access([], None)
    assert len({listening.access_for(bound, [], None).token for bound in ("0.0.0.0", "::")} - {None}) == 2
    with pytest.raises(sepset.SepsetError, match="at least 16"):
        listening.access_for("0.0.0.0", [], "")


def test_a_server_behind_a_proxy_needs_a_token(asia):
    with served(ASIA, hosts=["Models.example:8443"]) as address:
        path = f"/api/model?{urlsplit(address).query}"
        for host in ("models.example", "models.example:8443"):
            assert ask(address, "/api/model", Host=host)[0] == 401
            assert ask(address, path, Host=host, Origin="https://models.example:8443")[0] == 200
        assert ask(address, path, Host="models.example", Origin="https://models.example:9")[0] == 403
    assert ask(asia, "/api/model", **{"X-Forwarded-For": "127.0.0.2"})[0] == 403


@pytest.mark.slow
@pytest.mark.skipif(sys.platform == "win32", reason="needs signals")
def test_the_browser_gets_a_one_time_address_and_ctrl_c_stops_a_half_sent_request_quietly():
    program = (
        "import webbrowser, sepset.cli; webbrowser.open = lambda to: print(to, flush=True); sepset.cli.main()"
    )
    arguments = [sys.executable, "-c", program, "serve", "examples/asia.bif", "--port", "0", "--token", TOKEN]
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as server:
        try:
            _, opened = server.stdout.readline(), server.stdout.readline().strip()
            assert TOKEN not in opened
            with closing(HTTPConnection(urlsplit(opened).netloc, timeout=60)) as connection:
                connection.request("GET", urlsplit(opened).path)
                response = connection.getresponse()
                assert response.headers["location"] == f"/?token={TOKEN}"
                response.read()
                connection.request("POST", f"/api/marginals?token={TOKEN}", b"{", {"Content-Length": "9"})
                assert ask(opened, urlsplit(opened).path)[0] == 410
                server.send_signal(signal.SIGINT)
                assert (server.wait(60), "Traceback" in server.stderr.read()) == (130, False)
        finally:
            server.kill()


def test_a_port_in_use_is_reported():
    with listening.listen("127.0.0.1", 0) as taken, pytest.raises(sepset.SepsetError, match="cannot listen"):
        listening.listen("127.0.0.1", taken.getsockname()[1])


def test_work_is_limited(asia, monkeypatch):
    with served(grid(3, 3), work_limit=1e-12) as address:
        status, answer = ask(address, "/api/marginals", {})
    assert (status, answer["too_wide"]) == (422, True)
    monkeypatch.setattr(application, "MOST_WAITING", 0)
    assert ask(asia, "/api/marginals", {})[0] == 429


def test_a_markov_network_with_numbers_for_names():
    model = sepset.Model({0: 2, 1: 2}, [sepset.Factor([0, 1], [[1, 2], [3, 5]])])
    with served(model) as address:
        assert ask(address, "/api/model")[1]["edges"] == [["0", "1"]]
        for label in (1, "1"):
            answer = ask(address, "/api/marginals", {"evidence": {"0": label}})[1]
            assert answer["marginals"]["1"] == pytest.approx({"0": 3 / 8, "1": 5 / 8})
        assert ask(address, "/api/marginals", {"do": {"0": 1}})[0] == 422


def test_the_oil_wildcatters_options():
    with served(sepset.load("examples/oil.xdsl")) as address:
        start, early, later, wet = (
            ask(address, "/api/marginals", body)[1]
            for body in (
                {},
                {"evidence": {"result": "closed"}},
                {"evidence": {"test": "yes", "result": "closed"}},
                {"do": {"oil": "wet"}},
            )
        )
    assert start["options"]["test"] == pytest.approx({"yes": 22.5, "no": 20})
    assert early["not_yet_known"] == ["result"]
    assert later["options"]["drill"] == pytest.approx({"yes": 77.5, "no": -10})
    assert wet["expected_utility"] == pytest.approx(50)


def test_an_impact_in_a_decision_network_is_what_clearing_the_finding_undoes():
    with served(sepset.load("examples/oil.xdsl")) as address:
        wet, untested = (
            ask(address, "/api/impacts", {"evidence": findings, "target": "drill", "label": "yes"})[1]
            for findings in ({"oil": "wet"}, {"test": "no", "result": "none"})
        )
    # Without the finding one tests, and drills unless the result is diffuse.
    assert wet["impacts"] == [
        {"variable": "oil", "without": pytest.approx(1 - 0.41), "log_odds": None, "alone": 1}
    ]
    assert [(each["without"], each["log_odds"]) for each in untested["impacts"]] == [(1, 0), (None, None)]


def test_evidence_that_follows_from_an_open_decision():
    with served(sepset.load("examples/oil.xdsl")) as address:
        status, refusal = ask(address, "/api/marginals", {"evidence": {"result": "none"}})
        weighed = ask(address, "/api/marginals", {"likelihoods": {"result": [1, 2, 3, 4]}})[1]
    assert (status, refusal["conflict"]) == (409, ["test", "result"])
    assert "best policy for 'test'" in refusal["error"]
    assert weighed["not_yet_known"] == ["result"]


@pytest.mark.slow
def test_the_command_prints_its_address_and_stops_quietly():
    command = [sys.executable, "-m", "sepset", "serve", "examples/asia.bif", "--port", "0", "--no-browser"]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        try:
            address = re.search(r"http://127\.0\.0\.1:\d+/", process.stdout.readline())[0]
            assert ask(address, "/api/model")[1]["title"] == "asia.bif"
            process.send_signal(signal.SIGINT)
            assert (process.communicate(timeout=30)[1], process.returncode) == ("", 130)
        finally:
            process.kill()


def test_of_many_open_decisions_only_the_first_have_their_options_valued():
    names = [f"d{at}" for at in range(101)]
    utilities = [sepset.Utility([name], [0, 1]) for name in names]
    with served(
        sepset.DecisionNetwork(dict.fromkeys(names, 2), [], dict.fromkeys(names, ()), utilities)
    ) as address:
        options = ask(address, "/api/marginals", {"evidence": {"d0": "0"}})[1]["options"]
    assert options == {"d0": {"0": 100}, "d1": {"0": 99, "1": 100}, "d2": {"0": 99, "1": 100}}


def test_a_proxy_forwards_its_host_name_and_the_token():
    token, name = "a-token-for-the-tests", "models.example"
    with served(ASIA, token, [name]) as address, proxied(address) as front:
        sent = {"Host": name, "Origin": f"https://{name}", "Authorization": f"Bearer {token}"}
        status, answer = ask(front, "/api/marginals", {"evidence": {"xray": "yes"}}, **sent)
        assert (status, answer["marginals"]["cancer"]["yes"]) == (200, pytest.approx(0.488711, abs=1e-6))
        assert ask(front, f"/?token={token}", Host=name)[0] == 200
        assert ask(front, "/api/model", Host=name)[0] == 401
        assert ask(front, "/api/model", **sent | {"Host": "other.example"})[0] == 403
    with served(ASIA) as address, proxied(address) as front:
        assert ask(front, "/api/model")[0] == 403
